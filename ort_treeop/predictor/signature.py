"""Read a graph's inputs and outputs, whoever exported it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ort_treeop.errors import TreeOpError
from ort_treeop.metadata import Metadata
from ort_treeop.predictor.inputs.features import Features, GraphInput

_V5_BRANCH_LT = 1
_PIPELINE_STEP = "steps/"  # How the names of a converted Pipeline's own nodes start.


def read_features(model: onnx.ModelProto, metadata: Metadata | None) -> Features:
    gives_values = (
        metadata.category_types_give == "values" if metadata else model.producer_name == "skl2onnx"
    )
    return Features(
        graph_inputs(model.graph),
        metadata,
        takes_category_values=gives_values,
        absent=_absent_value(model, metadata),
    )


def has_pipeline_steps(model: onnx.ModelProto) -> bool:
    return any(node.name.startswith(_PIPELINE_STEP) for node in model.graph.node)


def graph_inputs(graph: onnx.GraphProto) -> list[GraphInput]:
    constants = {initializer.name for initializer in graph.initializer}
    inputs = []
    for value in graph.input:
        if value.name in constants:
            continue
        tensor = value.type.tensor_type
        dims = tensor.shape.dim
        if tensor.elem_type not in helper.get_all_tensor_dtypes() or len(dims) > 2:
            raise TreeOpError(f"the model's input {value.name!r} is not a table of rows")
        width = dims[1].dim_value if len(dims) == 2 else len(dims)
        dtype = np.dtype(helper.tensor_dtype_to_np_dtype(tensor.elem_type))
        inputs.append(GraphInput(value.name, dtype, max(width, 0) or None, len(dims) == 1))
    if not inputs or not graph.output:
        raise TreeOpError("the model has no input or no output")
    return inputs


def class_labels(graph: onnx.GraphProto) -> list[Any] | None:
    """The labels of an exported classifier, in the order of its probabilities."""
    for operator in ("ZipMap", "TreeEnsembleClassifier"):
        nodes = [node for node in graph.node if node.op_type == operator]
        if len(nodes) == 1:
            for attribute in nodes[0].attribute:
                if attribute.name.startswith("classlabels") and (
                    attribute.ints or attribute.strings
                ):
                    return [
                        *attribute.ints,
                        *(s.decode(errors="replace") for s in attribute.strings),
                    ]
    return None


def serve_batches(graph: onnx.GraphProto) -> None:
    """Make an exported graph take any number of rows, and give arrays, not a dict for each row."""
    read = {name for node in graph.node for name in node.input}
    outputs = {value.name: value for value in graph.output}
    for node in [node for node in graph.node if node.op_type == "ZipMap"]:
        if node.output[0] in outputs and node.output[0] not in read:
            scores = helper.make_tensor_value_info(node.input[0], onnx.TensorProto.FLOAT, None)
            outputs[node.output[0]].CopyFrom(scores)
            graph.node.remove(node)
    for value in graph.output:
        if value.type.HasField("tensor_type"):
            value.type.tensor_type.ClearField("shape")
    fed = set() if _reshapes_to_fixed_rows(graph) else {each.name for each in graph_inputs(graph)}
    for value in graph.input:
        if value.name in fed:
            for dim in value.type.tensor_type.shape.dim[:1]:
                dim.dim_param = "N"
    del graph.value_info[:]


def _absent_value(model: onnx.ModelProto, metadata: Metadata | None) -> float | None:
    """What an entry that a sparse matrix leaves out stands for: NaN for XGBoost, else zero."""
    if metadata is not None:
        return {"missing": np.nan, "zero": 0.0, "undefined": None}[metadata.sparse_absent]
    # Of the four trainers, only XGBoost tests with `<`.
    for attribute in _tree_attributes(model.graph, "nodes_modes"):
        if b"BRANCH_LT" in attribute.strings:
            return np.nan
        if attribute.HasField("t") and _V5_BRANCH_LT in numpy_helper.to_array(attribute.t):
            return np.nan
    return 0.0


def splits_on_first_column(model: onnx.ModelProto, metadata: Metadata | None) -> bool:
    """Errs towards True: a legacy operator's leaves name column 0 too."""
    columns = metadata.tree_columns if metadata else ()
    first = {i for i, column in enumerate(columns) if column in (0, None)} if columns else {0}
    return any(
        not first.isdisjoint(attribute.ints)
        for attribute in _tree_attributes(model.graph, "nodes_featureids")
    )


def _reshapes_to_fixed_rows(graph: onnx.GraphProto) -> bool:
    """Such a graph would run several rows together, so its batch size must stand."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    constants |= {n.output[0]: n.attribute[0].t for n in graph.node if n.op_type == "Constant"}
    shapes = [constants.get(n.input[-1]) for n in graph.node if n.op_type == "Reshape"]
    return any((numpy_helper.to_array(s).ravel()[:1] > 0).any() for s in shapes if s and s.dims)


def _tree_attributes(graph: onnx.GraphProto, name: str) -> Iterator[onnx.AttributeProto]:
    for node in graph.node:
        if node.op_type.startswith("TreeEnsemble"):
            yield from (attribute for attribute in node.attribute if attribute.name == name)
