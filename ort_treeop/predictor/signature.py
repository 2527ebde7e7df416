"""Read what a graph takes, and how much room a row needs in it."""

import math

import numpy as np
import onnx
from onnx import helper

from ort_treeop.errors import TreeOpError
from ort_treeop.forest.nodes import CLASSIFIER, is_tree_node
from ort_treeop.graphs.types import ValueTypes
from ort_treeop.graphs.walking import graph_inputs
from ort_treeop.predictor.inputs.features import GraphInput

_TRIAL_ROWS = 10_007
"""A prime, by which the size of a value that does not grow with the rows is hardly divisible."""


def read_inputs(graph: onnx.GraphProto) -> list[GraphInput]:
    inputs = list(map(read_input, graph_inputs(graph)))
    if not inputs or not graph.output:
        raise TreeOpError("the model has no input or no output")
    return inputs


def read_input(value: onnx.ValueInfoProto) -> GraphInput:
    tensor = value.type.tensor_type
    dims = tensor.shape.dim
    if tensor.elem_type not in helper.get_all_tensor_dtypes() or len(dims) > 2:
        raise TreeOpError(f"the model's input {value.name!r} is not a table of rows")
    width = dims[1].dim_value if len(dims) == 2 else len(dims)
    dtype = np.dtype(helper.tensor_dtype_to_np_dtype(tensor.elem_type))
    return GraphInput(value.name, dtype, max(width, 0) or None, len(dims) == 1)


def widest_row(model: onnx.ModelProto) -> int:
    """The bytes that one row takes in the widest value of the graph, as far as ONNX can tell."""
    outline = _without_trees(model)
    types = ValueTypes(outline)
    widest = 1
    names = [value.name for value in outline.graph.input]
    for name in names + [name for node in outline.graph.node for name in node.output]:
        try:
            tensor = (types.find(name) or onnx.TypeProto()).tensor_type
        except TreeOpError:  # Whether the graph is valid is for ONNX Runtime to say.
            break
        cells, rest = divmod(math.prod(d.dim_value or 1 for d in tensor.shape.dim), _TRIAL_ROWS)
        if not rest and tensor.elem_type in helper.get_all_tensor_dtypes():
            size = np.dtype(helper.tensor_dtype_to_np_dtype(tensor.elem_type)).itemsize
            widest = max(widest, cells * size)
    return widest


def _without_trees(model: onnx.ModelProto) -> onnx.ModelProto:
    """A small copy for `_TRIAL_ROWS` rows, in which the tree nodes' outputs are inputs."""
    outline = onnx.ModelProto(ir_version=model.ir_version, opset_import=model.opset_import)
    graph = outline.graph
    graph.initializer.extend(model.graph.initializer)
    graph.input.extend(graph_inputs(model.graph))
    for value in graph.input:
        for dim in value.type.tensor_type.shape.dim[:1]:
            dim.dim_value = _TRIAL_ROWS
    for node in model.graph.node:
        if not is_tree_node(node):
            graph.node.append(node)
            continue
        width, kind = 1, onnx.TensorProto.FLOAT
        for each in node.attribute:
            if each.name == "n_targets" or each.name.startswith("classlabels"):
                width = max(width, each.i, len(each.ints), len(each.strings))
            elif each.name == "leaf_weights":
                kind = each.t.data_type
        for name in node.output[node.op_type == CLASSIFIER :]:
            graph.input.append(helper.make_tensor_value_info(name, kind, [_TRIAL_ROWS, width]))
    return outline
