"""The one writer: from a `TreeModel` to an ONNX model."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray

from ort_treeop.conversion.model import Options, TreeModel
from ort_treeop.conversion.writer.links import sigmoid, sigmoid_of_negated, softmax
from ort_treeop.conversion.writer.tree_node import add_tree_node
from ort_treeop.errors import TreeOpError
from ort_treeop.forest.limits import MAX_FEATURES, check_bytes, check_count
from ort_treeop.graphs.builder import IR_VERSION, ML_DOMAIN, ML_OPSET, OPSET, Graph, element_type
from ort_treeop.metadata import Metadata, Scalar, write_metadata


def write_model(model: TreeModel, options: Options) -> onnx.ModelProto:
    """Build the graph, in `options.dtype` or else the precision in which the trainer compares."""
    metadata = model.metadata
    check_count("features", metadata.n_features, MAX_FEATURES)
    proto = onnx.ModelProto(ir_version=IR_VERSION, producer_name="ort-treeop")
    proto.opset_import.add(domain="", version=OPSET)
    proto.opset_import.add(domain=ML_DOMAIN, version=ML_OPSET)
    proto.graph.name = metadata.trainer
    graph = Graph(metadata.precision if options.dtype is None else options.dtype, proto.graph)
    proto.graph.input.append(
        onnx.helper.make_tensor_value_info(
            "X", element_type(graph.dtype), ["N", metadata.n_features]
        )
    )

    trees = add_tree_node(graph, model.forest, model.before(graph, "X"))
    metadata = _with_tree_columns(metadata, model.forest.n_features, trees.category_columns)
    sums = model.after(graph, trees.scores)
    if options.raw_scores:
        graph.output("prediction", _margins(graph, model, sums, 1), [model.width])
        metadata = _as_raw_scores(metadata, model.width)
    elif metadata.task == "classification" and model.outputs is None:
        _add_classifier_outputs(graph, model, sums)
    else:
        result = model.link(graph, _margins(graph, model, sums, model.slope))
        if model.outputs is None:
            graph.output("prediction", result, [model.width])
        else:
            model.outputs(graph, result)
    write_metadata(proto, metadata)
    _check_final_size(proto)
    return proto


def _margins(graph: Graph, model: TreeModel, sums: str, factor: ArrayLike) -> str:
    """The margins times `factor`. One margin times a list of factors gives a column for each."""
    scale, base = (np.multiply(term, factor) for term in (model.scale, model.base))
    scaled, shifted = np.any(scale != 1), np.any(base != 0)
    if model.width == 1 and (scaled or shifted):
        # Broadcasting over a single column costs ONNX Runtime 11 ns a row; this costs 2 to 4.
        return graph.add("Gemm", sums, scale.reshape(1, -1), base.reshape(-1))
    if scaled:
        sums = graph.add("Mul", sums, scale)
    return graph.add("Add", sums, base) if shifted else sums


def _add_classifier_outputs(graph: Graph, model: TreeModel, sums: str) -> None:
    classes = model.metadata.classes
    n_outputs, n_classes = len(classes), max(map(len, classes))
    shape = [n_classes] if n_outputs == 1 else [n_outputs, n_classes]
    if model.width == n_outputs * n_classes:
        margins = _margins(graph, model, sums, model.slope)
        if n_outputs > 1:
            margins = graph.add("Reshape", margins, graph.integers([0, *shape]))
        probabilities = model.link(graph, margins)
        # These links keep the order, and margins still differ where probabilities round alike.
        ranked = margins if model.link is softmax else probabilities
        winner = graph.add("ArgMax", ranked, axis=len(shape), keepdims=0)
    elif (model.width, n_classes) == (n_outputs, 2):
        winner, probabilities = _two_classes(graph, model, sums)
    else:
        raise TreeOpError(f"the model has {model.width} scores for {n_classes} classes")

    table = label_table(classes)
    if table.dtype != np.int64 or (table != np.arange(n_classes)).any():
        if n_outputs > 1:
            winner = graph.add("Add", winner, graph.integers(np.arange(n_outputs) * n_classes))
        winner = graph.add("Gather", graph.constant(table.ravel(), table.dtype), winner)
    graph.output("label", winner, shape[:-1], table.dtype)
    graph.output("probabilities", probabilities, shape)


def _two_classes(graph: Graph, model: TreeModel, sums: str) -> tuple[str, str]:
    """The winner's position and both probabilities, from one margin per output."""
    if model.link is sigmoid and model.width == 1 and model.cutoff == 0:
        # The usual case, in the fewest nodes: each costs half a microsecond a call.
        negated = _margins(graph, model, sums, [model.slope, -model.slope])
        last = int(model.second_wins_tie)
        winner = graph.add("ArgMin", negated, axis=1, keepdims=0, select_last_index=last)
        return winner, sigmoid_of_negated(graph, negated)

    margins = _margins(graph, model, sums, model.slope)
    if model.width > 1:
        margins = graph.add("Reshape", margins, graph.integers([0, model.width, 1]))
    if model.link is sigmoid:
        ranked, tie = margins, model.cutoff
        probabilities = sigmoid_of_negated(graph, graph.add("MatMul", margins, [[1, -1]]))
    else:
        ranked, tie = model.link(graph, margins), 0.5
        probabilities = graph.add("Add", graph.add("MatMul", ranked, [[-1, 1]]), [1, 0])
    ranked = graph.add("Squeeze", ranked, graph.integers([-1]))
    second = graph.add("GreaterOrEqual" if model.second_wins_tie else "Greater", ranked, tie)
    return graph.cast(second, np.int64), probabilities


def label_table(classes: Sequence[Sequence[Scalar]]) -> NDArray[Any]:
    """`[K, C]` labels as int64, float64, bool or strings. A short row repeats its last label."""
    n_classes = max(map(len, classes))
    rows = [[*labels, *[labels[-1]] * (n_classes - len(labels))] for labels in classes]
    table = np.array(rows)
    if table.dtype.kind == "U":
        if re.search("[\ud800-\udfff]", "".join(table.ravel())):
            raise TreeOpError("a class label is not valid Unicode")
        return np.array([[str(label) for label in row] for row in rows], object)
    if table.dtype.kind not in "ifb":
        raise TreeOpError("class labels must be text, booleans, floats or 64-bit signed integers")
    return table


def _with_tree_columns(metadata: Metadata, width: int | None, appended: list[int]) -> Metadata:
    if not appended:
        return metadata
    columns: Sequence[int | None] = metadata.tree_columns
    if not columns:
        columns = range(metadata.n_features) if width == metadata.n_features else ()
    if len(columns) != width:
        return metadata
    return dataclasses.replace(
        metadata, tree_columns=(*columns, *(columns[column] for column in appended))
    )


def _as_raw_scores(metadata: Metadata, n_scores: int) -> Metadata:
    return dataclasses.replace(
        metadata,
        task="regression",
        raw_scores=True,
        classes=(),
        class_dtype=None,
        predict_returns="prediction",
        predict_ndim=1 if n_scores == 1 else 2,
        proba_layout="matrix",
    )


def _check_final_size(proto: onnx.ModelProto) -> None:
    """The tree node was checked before it was built; large constants may still tip the scale."""
    size = sum(entry.ByteSize() for entry in proto.metadata_props) + sum(
        attribute.ByteSize() for node in proto.graph.node for attribute in node.attribute
    )
    check_bytes(size + 2**16)
