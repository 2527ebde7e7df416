"""Walk a model's graphs, their subgraphs and its functions."""

import contextlib
from collections.abc import Iterable, Iterator

import onnx

from ort_treeop.errors import TreeOpError


def subgraphs(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.GraphProto]:
    """The graphs that these nodes hold themselves, such as the branches of an If."""
    for node in nodes:
        for attribute in node.attribute:
            yield from [attribute.g] if attribute.HasField("g") else attribute.graphs


def graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """The graph and all within it. A subgraph comes before its owner, so `graph` is the last."""
    for subgraph in subgraphs(graph.node):
        yield from graphs(subgraph)
    yield graph


def all_nodes(model: onnx.ModelProto) -> Iterator[onnx.NodeProto]:
    """The nodes of `graphs(model.graph)`, and then those of the model's functions."""
    for body in (model.graph, *model.functions):
        for subgraph in subgraphs(body.node):
            yield from (node for graph in graphs(subgraph) for node in graph.node)
        yield from body.node


def graph_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """The inputs that a caller must feed. Old files list their constants as inputs too."""
    constants = {tensor.name for tensor in graph.initializer}
    return [value for value in graph.input if value.name not in constants]


@contextlib.contextmanager
def naming(node: onnx.NodeProto) -> Iterator[None]:
    """Say which node a refusal is about."""
    try:
        yield
    except TreeOpError as error:
        name = f" {node.name!r}" if node.name else ""
        raise TreeOpError(f"the {node.op_type} node{name}: {error}") from error
