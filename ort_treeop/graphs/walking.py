"""Walk a model's graphs, their subgraphs and its functions."""

import contextlib
from collections.abc import Iterable, Iterator, MutableSequence, Sequence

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


def with_inner(nodes: Sequence[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """The nodes of these nodes' subgraphs, at any depth, and then the nodes themselves."""
    for subgraph in subgraphs(nodes):
        yield from with_inner(subgraph.node)
    yield from nodes


def all_nodes(model: onnx.ModelProto) -> Iterator[onnx.NodeProto]:
    """The nodes of `graphs(model.graph)`, and then those of the model's functions."""
    for body in (model.graph, *model.functions):
        yield from with_inner(body.node)


def nodes_behind(graph: onnx.GraphProto, values: Iterable[str]) -> list[onnx.NodeProto]:
    """The nodes that it takes to compute these values, in the graph's order."""
    needed, nodes = set(values), []
    for node in reversed(graph.node):
        if not needed.isdisjoint(node.output):
            nodes.append(node)
            needed.update(name for each in with_inner([node]) for name in each.input if name)
    return nodes[::-1]


def feature_lists(nodes: Iterable[onnx.NodeProto]) -> list[MutableSequence[int]]:
    """The columns that each tree node's splits read. Changing a list changes its node."""
    return [a.ints for node in nodes for a in node.attribute if a.name == "nodes_featureids"]


def constants(graph: onnx.GraphProto) -> dict[str, onnx.TensorProto]:
    """The initializers, and the tensors of Constant nodes, by name."""
    return {tensor.name: tensor for tensor in graph.initializer} | {
        name: attribute.t
        for node in graph.node
        if node.op_type == "Constant"
        for name, attribute in zip(node.output, node.attribute, strict=False)
        if attribute.name == "value"
    }


def graph_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """The inputs that a caller must feed. Old files list their constants as inputs too."""
    stored = {tensor.name for tensor in graph.initializer}
    return [value for value in graph.input if value.name not in stored]


@contextlib.contextmanager
def naming(node: onnx.NodeProto) -> Iterator[None]:
    """Say which node a refusal is about."""
    try:
        yield
    except TreeOpError as error:
        name = f" {node.name!r}" if node.name else ""
        raise TreeOpError(f"the {node.op_type} node{name}: {error}") from error
