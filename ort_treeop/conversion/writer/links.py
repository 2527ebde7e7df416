"""Link functions, as standard nodes. Each takes the graph and the margins."""

from collections.abc import Callable

from ort_treeop.graphs.builder import Graph

Step = Callable[[Graph, str], str]
"""Adds nodes that take one value to another, both of the graph's type."""


def identity(graph: Graph, margins: str) -> str:
    return margins


def sigmoid(graph: Graph, margins: str) -> str:
    return sigmoid_of_negated(graph, graph.add("Neg", margins))


def sigmoid_of_negated(graph: Graph, negated: str) -> str:
    # ONNX Runtime's Sigmoid is an approximation: it can exceed 1, and gives 0 for small values.
    return graph.add("Reciprocal", graph.add("Add", graph.add("Exp", negated), 1))


def softmax(graph: Graph, margins: str) -> str:
    return graph.add("Softmax", margins, axis=-1)


def exp(graph: Graph, margins: str) -> str:
    return graph.add("Exp", margins)


def step(graph: Graph, margins: str) -> str:
    return graph.cast(graph.add("Greater", margins, 0), graph.dtype)


def signed_square(graph: Graph, margins: str) -> str:
    return graph.add("Mul", margins, graph.add("Abs", margins))


def softplus(graph: Graph, margins: str) -> str:
    # Spelled out because ONNX Runtime's Softplus takes only float32.
    tail = graph.add("Exp", graph.add("Neg", graph.add("Abs", margins)))
    return graph.add("Add", graph.add("Relu", margins), graph.add("Log", graph.add("Add", tail, 1)))
