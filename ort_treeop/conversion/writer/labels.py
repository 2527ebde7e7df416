"""A classifier's outputs, from its winners and its probabilities."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ort_treeop.conversion.model import Output
from ort_treeop.errors import TreeOpError
from ort_treeop.graphs.builder import Graph
from ort_treeop.metadata import Scalar

WINNER = "winner"
"""An output for the models that hold a classifier: its label's position among its classes."""


def classifier_outputs(
    graph: Graph, classes: Sequence[Sequence[Scalar]], winner: str, probabilities: str | None
) -> dict[str, Output]:
    """`winner` holds each label's position among the classes of its output."""
    table, label = _label_table(classes), winner
    n_outputs, n_classes = table.shape
    shape = [n_classes] if n_outputs == 1 else [n_outputs, n_classes]
    if table.dtype != np.int64 or (table != np.arange(n_classes)).any():
        if n_outputs > 1:
            label = graph.add("Add", label, graph.integers(np.arange(n_outputs) * n_classes))
        label = graph.add("Gather", graph.constant(table.ravel(), table.dtype), label)
    outputs = {"label": Output(label, shape[:-1], table.dtype)}
    if probabilities is not None:
        outputs["probabilities"] = Output(probabilities, shape, graph.dtype)
    return outputs | {WINNER: Output(winner, shape[:-1], np.dtype(np.int64))}


def _label_table(classes: Sequence[Sequence[Scalar]]) -> NDArray[Any]:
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
