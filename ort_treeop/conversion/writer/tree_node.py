"""Write a forest as one TreeEnsemble v5 node."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from ort_treeop.conversion.writer.layout import Layout, lay_out
from ort_treeop.conversion.writer.portability import respell, separate_lookalikes
from ort_treeop.forest.forest import Aggregate, Forest, Mode, Rounding
from ort_treeop.forest.limits import MAX_FEATURES, MAX_TARGETS, check_count
from ort_treeop.graphs.builder import Graph, IntList, Value


class TreeNode(NamedTuple):
    trees: Value
    scores: Value
    """`[N, n_targets]`, of the graph's type."""
    category_columns: list[int]
    """The columns whose rounded copies were appended to the node's input."""


def add_tree_node(graph: Graph, forest: Forest, rows: Value) -> TreeNode:
    """Evaluate `forest` on `rows`, a matrix of the graph's type.

    Most forests take just the one node. Sets add a few standard nodes (opset 11 or later) before.
    """
    rows, layout, category_columns = laid_out(graph, forest, rows, graph.dtype)
    layout = separate_lookalikes(layout)
    n_targets = max(forest.n_targets, int(layout.leaf_target.max()) + 1)
    trees = tree_ensemble(rows, layout, n_targets, forest.aggregate)
    return TreeNode(trees, graph.columns(trees, np.arange(forest.n_targets)), category_columns)


def tree_ensemble(
    rows: Value, layout: Layout, n_targets: int, aggregate: Aggregate = Aggregate.SUM
) -> Value:
    attributes = tree_attributes(layout) | leaf_attributes(layout)
    return Graph(layout.threshold.dtype).add(
        "TreeEnsemble", rows, n_targets=n_targets, aggregate_function=int(aggregate), **attributes
    )


def laid_out(
    graph: Graph, forest: Forest, rows: Value, weight_type: np.dtype
) -> tuple[Value, Layout, list[int]]:
    """Give a tree node's input, its layout, and its `category_columns`."""
    check_count("targets", forest.n_targets, MAX_TARGETS)
    forest.validate()
    forest = dataclasses.replace(forest, cover=None, node_id=None)  # Version 5 holds neither.
    # Respelling turns some members into EQ tests, which must read the value that the trainer
    # looks up: the plain column if it does not round, else the rounded copy.
    if forest.rounding == Rounding.EXACT:
        forest = respell(forest, graph.dtype)
        rows, forest, category_columns = round_categories(graph, forest, rows)
    else:
        rows, forest, category_columns = round_categories(graph, forest, rows)
        forest = respell(forest, graph.dtype)
    if _trainer_narrows(graph, forest) and (forest.mode == Mode.EQ).any():
        rows = _through_float32(graph, rows)
    return rows, lay_out(forest, graph.dtype, weight_type), category_columns


def round_categories(graph: Graph, forest: Forest, rows: Value) -> tuple[Value, Forest, list[int]]:
    """Append a rounded copy of each column that sets test, and point the sets at the copies."""
    is_set = (forest.mode == Mode.MEMBER) & forest.is_split
    if not is_set.any():
        return rows, forest, []
    width = forest.n_features
    if width is None:
        width = int(forest.feature[forest.is_split].max()) + 1
        rows = graph.add("Slice", rows, *(graph.integers([bound]) for bound in (0, width, 1)))
        rows.width = width
    columns, copy = np.unique(forest.feature[is_set], return_inverse=True)
    check_count("features", width + len(columns), MAX_FEATURES)

    values = graph.columns(rows, columns)
    if _trainer_narrows(graph, forest):
        values = _through_float32(graph, values)
    feature = forest.feature.copy()
    feature[is_set] = width + copy
    if forest.rounding == Rounding.FLOOR:
        values = graph.add("Floor", values)
    elif forest.rounding == Rounding.TRUNCATE:
        whole = graph.add("Floor", graph.add("Abs", values))
        values = graph.add("Mul", graph.add("Sign", values), whole)
    else:
        # The builtin would truncate a fraction. By now sets hold only whole numbers from 0.
        fractional = graph.add("Less", graph.add("Floor", values), values)
        values = graph.add("Where", fractional, -1, values)
    forest = dataclasses.replace(forest, feature=feature, n_features=width + len(columns))
    return graph.add("Concat", rows, values, axis=1), forest, columns.tolist()


def _trainer_narrows(graph: Graph, forest: Forest) -> bool:
    return forest.precision == "float32" and graph.dtype == np.float64


def _through_float32(graph: Graph, values: Value) -> Value:
    return graph.cast(graph.cast(values, np.float32), np.float64)


def tree_attributes(layout: Layout) -> dict[str, Any]:
    """Give the attributes for the splits, which our explaining operators take too."""
    attributes: dict[str, Any] = {
        "tree_roots": IntList(layout.roots),
        "nodes_featureids": IntList(layout.feature),
        "nodes_missing_value_tracks_true": IntList(layout.missing_true),
        "nodes_modes": layout.mode,
        "nodes_splits": layout.threshold,
    }
    for side, child in (("true", layout.true_child), ("false", layout.false_child)):
        attributes[f"nodes_{side}leafs"] = IntList(child < 0)
        attributes[f"nodes_{side}nodeids"] = IntList(np.where(child < 0, ~child, child))
    return attributes | ({"membership_values": layout.members} if len(layout.members) else {})


def leaf_attributes(layout: Layout) -> dict[str, Any]:
    return {"leaf_targetids": IntList(layout.leaf_target), "leaf_weights": layout.leaf_weight}
