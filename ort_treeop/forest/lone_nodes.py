"""Take each tree node out of its model, so that the rest need not be a graph that we can run."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper

from ort_treeop.errors import TreeOpError
from ort_treeop.forest.nodes import V5, is_standard_node, read_tree_node, refuse_unknown_attributes
from ort_treeop.forest.operator import TreeOperator
from ort_treeop.graphs.builder import IR_VERSION, ML_DOMAIN, OPSET, element_type
from ort_treeop.graphs.opsets import opset_versions, without_functions
from ort_treeop.graphs.types import ValueTypes
from ort_treeop.graphs.walking import graphs, naming


@dataclass(frozen=True)
class LoneNode:
    original: onnx.NodeProto
    operator: TreeOperator
    dtype: np.dtype
    """This is the type of the node's input."""
    sizes: list[int] | None
    """This is the input's shape, with 0 for an unknown size, or None if the rank is unknown too."""
    opset: int

    @property
    def title(self) -> str:
        node = self.original
        return f"{node.op_type} {node.name!r}" if node.name else node.op_type

    @property
    def columns(self) -> int:
        """Return the fewest columns that the node's input may have."""
        return int(self.operator.forest.feature.max(initial=0)) + 1

    @property
    def model(self) -> onnx.ModelProto:
        """Make a model of this node alone, from `X` to `Y`. A classifier gives `label` too."""
        node, labels = self.original, self.operator.labels
        outputs = [_tensor("Y", self.dtype if node.op_type == V5 else np.float32, [None, None])]
        if labels is not None:
            outputs.insert(0, _tensor("label", labels.dtype, [None]))
        graph = helper.make_graph(
            [node], "trees", [_tensor("X", self.dtype, ["N", self.columns])], outputs
        )
        graph.node[0].input[:], graph.node[0].output[:] = ["X"], [info.name for info in outputs]
        opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid(ML_DOMAIN, self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)


def lone_nodes(model: onnx.ModelProto) -> Iterator[LoneNode]:
    refuse_unknown_attributes(model)
    model = without_functions(model)
    types, declared_opset = ValueTypes(model), opset_versions(model).get(ML_DOMAIN)
    for scope, graph in enumerate(graphs(model.graph)):
        for node in filter(is_standard_node, graph.node):
            with naming(node):
                operator = read_tree_node(node)
                dtype, sizes = _input(node, operator, types, scope)
            opset = declared_opset or (5 if node.op_type == V5 else 3)
            yield LoneNode(node, operator, dtype, sizes, opset)


def _input(
    node: onnx.NodeProto, operator: TreeOperator, types: ValueTypes, scope: int
) -> tuple[np.dtype, list[int] | None]:
    if len(node.input) == 1 and types.find(node.input[0], scope) is None:
        # The input comes from an operator that ONNX does not know, so go by the thresholds.
        if operator.dtype is not None:
            return operator.dtype, None
        double = any(each.t.data_type == onnx.TensorProto.DOUBLE for each in node.attribute)
        return np.dtype(np.float64 if double else np.float32), None
    tensor = types.of_input(node, scope).tensor_type
    if tensor.elem_type not in helper.get_all_tensor_dtypes():
        raise TreeOpError(f"its input has the unknown type {tensor.elem_type}")
    sizes = [dim.dim_value for dim in tensor.shape.dim] if tensor.HasField("shape") else None
    return helper.tensor_dtype_to_np_dtype(tensor.elem_type), sizes


def _tensor(name: str, dtype: Any, shape: list[Any]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, element_type(dtype), shape)
