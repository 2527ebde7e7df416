"""Find the tree nodes of a model and read their attributes as arrays."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto

DOMAIN = "ai.onnx.ml"
V5, REGRESSOR, CLASSIFIER = "TreeEnsemble", "TreeEnsembleRegressor", "TreeEnsembleClassifier"

# Version 5 stores the position in these lists; the legacy operators store the name.
MODES = ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ", "MEMBER")
AGGREGATES = ("AVERAGE", "SUM", "MIN", "MAX")
TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")

Attributes = dict[str, Any]


def is_tree_node(node: onnx.NodeProto) -> bool:
    return node.domain == DOMAIN and node.op_type in (V5, REGRESSOR, CLASSIFIER)


def all_nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """Yield the nodes, and those of their subgraphs."""
    for node in nodes:
        yield node
        for attribute in node.attribute:
            if attribute.type == AttributeProto.GRAPH:
                yield from all_nodes(attribute.g.node)


def tree_nodes(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    """Every tree node of the graph, its subgraphs and the model's functions."""
    bodies = [model.graph.node, *(function.node for function in model.functions)]
    return [node for body in bodies for node in all_nodes(body) if is_tree_node(node)]


def read_attributes(node: onnx.NodeProto, only: Iterable[str] | None = None) -> Attributes:
    """Lists and tensors become arrays. `name_as_tensor` is stored under `name`."""
    wanted = None if only is None else set(only)
    found: Attributes = {}
    for attribute in node.attribute:
        name = attribute.name.removesuffix("_as_tensor")
        if wanted is None or name in wanted:
            value = _read(attribute)
            if name not in found or np.size(value):
                found[name] = value
    return found


def _read(attribute: AttributeProto) -> Any:
    match attribute.type:
        case AttributeProto.INTS:
            return np.array(attribute.ints, np.int64)
        case AttributeProto.FLOATS:
            return np.array(attribute.floats, np.float32)
        case AttributeProto.STRINGS:
            return np.array([text.decode(errors="replace") for text in attribute.strings], object)
        case AttributeProto.STRING:
            return attribute.s.decode(errors="replace")
        case AttributeProto.TENSOR:
            return onnx.numpy_helper.to_array(attribute.t)
    return onnx.helper.get_attribute_value(attribute)
