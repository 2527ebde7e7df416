"""Write the outputs `contributions` and `leaves`, from two operators of our own."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ort_treeop.columns.one_hot import compact_columns, move_splits
from ort_treeop.conversion.tree_sum import Term, TreeSum
from ort_treeop.conversion.writer.explained_columns import ExplainedColumns
from ort_treeop.conversion.writer.layout import Layout, entries_of, lay_out
from ort_treeop.conversion.writer.lowering import Lowering
from ort_treeop.conversion.writer.tree_node import round_categories, tree_attributes
from ort_treeop.errors import TreeOpError
from ort_treeop.forest.forest import Aggregate, Rounding
from ort_treeop.forest.tested_columns import TestedColumns
from ort_treeop.graphs.builder import OWN_DOMAIN, Graph, IntList, Value
from ort_treeop.graphs.writing import Output
from ort_treeop.metadata import Metadata

CONTRIBUTIONS = "contributions"
LEAVES = "leaves"
USE_BACKGROUND = "explain against rows of your own with background=rows (--background FILE)"

_WIDE = Graph(np.float64)


class _LaidOut(NamedTuple):
    rows: Value
    layout: Layout
    """Its `leaf_target` holds each leaf's node in the term's forest."""
    inputs: NDArray[Any]
    """For each of the layout's features, its column of `rows`."""
    columns: NDArray[Any]
    """For each of the layout's features, its place among the term's columns."""


class ShapNode:
    """This holds what both operators for SHAP values take of one term."""

    def __init__(self, lowering: Lowering, term: Term, columns: ExplainedColumns) -> None:
        forest = term.forest
        if forest.aggregate != Aggregate.SUM:
            raise TreeOpError(
                "the model takes the least or greatest of its trees, so it has no exact SHAP "
                "values: use shap.Explainer on predict"
            )
        if not len(forest.roots):
            roots = np.array([len(forest.true_child)], np.int32)
            forest = dataclasses.replace(forest, roots=roots, cover=np.zeros(roots)).append_nodes(1)
            term = dataclasses.replace(term, forest=forest)
        trees = _lay_out(lowering, term)
        self.forest, self.leaves = forest, trees.layout.leaf_target
        self.rows, self._inputs, self.width = trees.rows, trees.inputs, trees.rows.width or 0
        self.base = np.broadcast_to(term.base, forest.n_targets).astype(np.float64)
        players, credits = _players(term, trees.columns, columns)
        self._attributes: dict[str, Any] = {
            "n_targets": forest.n_targets,
            "n_columns": len(columns.all),
            "feature_playerids": IntList(players),
            "credits_playerids": IntList(credits[:, 0]),
            "credits_columnids": IntList(credits[:, 1]),
        }
        self._attributes |= _weights(term, self.leaves) | tree_attributes(trees.layout)

    def on_tested_columns(self) -> "ShapNode":
        """Read only the columns that a split tests, so that a background keeps no others."""
        tested = TestedColumns(self._inputs)
        self._inputs, self.width = tested.places(self._inputs), len(tested)
        self.rows = Graph(self.forest.precision).columns(self.rows, tested.kept)
        return self

    def value(self, operator: str, inputs: Sequence[Value], attributes: dict[str, Any]) -> Value:
        """Give the float64 contributions, `[N, columns + 1, targets]`."""
        is_infinite = np.isinf(self.base)
        attributes = attributes | self._attributes
        attributes["base_values"] = np.where(is_infinite, 0, self.base)
        attributes["feature_inputids"] = IntList(self._inputs)
        values = Value(operator, (self.rows, *inputs), attributes, OWN_DOMAIN, _WIDE.dtype)
        if not is_infinite.any():
            return values
        # A class without training rows has the margin -inf, which the operators do not take.
        infinities = np.zeros((attributes["n_columns"] + 1, len(self.base)))
        infinities[-1] = np.where(is_infinite, self.base, 0)
        return _WIDE.add("Add", values, infinities)


def contributions(
    lowering: Lowering, tree_sum: TreeSum, metadata: Metadata, dtype: np.dtype
) -> tuple[Output, dict[str, Any]]:
    """Give the output, and the `Metadata.contributions` that describes its columns."""
    check_supported(tree_sum)
    columns = ExplainedColumns(tree_sum, metadata)
    parts = [_shap_values(lowering, term, columns) for term in tree_sum.terms]
    return total_output(lowering, parts, tree_sum, columns, dtype)


def check_supported(tree_sum: TreeSum) -> None:
    if tree_sum.unsupported:
        raise TreeOpError(f"the model has no exact SHAP values, as {tree_sum.unsupported}")


def total_output(
    lowering: Lowering,
    parts: list[Value],
    tree_sum: TreeSum,
    columns: ExplainedColumns,
    dtype: np.dtype,
) -> tuple[Output, dict[str, Any]]:
    """Add up the contributions of the terms, and describe their columns."""
    if lowering.offsets is not None:
        parts = [*parts, _offsets(lowering.offsets, len(columns.all))]
    total = functools.reduce(functools.partial(_WIDE.add, "Add"), parts)
    shape = [len(columns.all) + 1, tree_sum.terms[0].forest.n_targets]
    if shape[-1] == 1:
        total, shape = _WIDE.add("Reshape", total, _WIDE.integers([0, shape[0]])), shape[:1]
    sources = [None if column.mixture else column.sources[0] for column in columns.all]
    legend = {"names": columns.names, "sources": sources, "wrappers": list(tree_sum.wrappers)}
    return Output.of(CONTRIBUTIONS, _WIDE.cast(total, dtype), shape), legend


def leaves(lowering: Lowering, tree_sum: TreeSum) -> Output:
    """Give the int32 leaf numbers. The trees of several members stand side by side."""
    if not tree_sum.terms:
        raise TreeOpError("the model is not one set of trees: apply its members one by one")
    numbers = _WIDE.concat([_leaf_numbers(lowering, term) for term in tree_sum.terms])
    shape = tree_sum.leaf_shape
    if shape is None:
        return Output.of(LEAVES, numbers, [sum(len(t.forest.roots) for t in tree_sum.terms)])
    return Output.of(LEAVES, _WIDE.add("Reshape", numbers, _WIDE.integers([0, *shape])), shape)


def _offsets(offsets: Value, n_columns: int) -> Value:
    """Give what `base_margin` changes: the base value alone, and nothing if it is not fed."""
    change = _WIDE.add("Sub", _WIDE.cast(offsets, _WIDE.dtype), offsets.attributes["default"])
    change = _WIDE.add("Unsqueeze", change, _WIDE.integers([1]))
    return _WIDE.add("Pad", change, _WIDE.integers([0, n_columns, 0, 0, 0, 0]))


def _leaf_numbers(lowering: Lowering, term: Term) -> Value:
    numbers = term.forest.node_id
    if numbers is None or not len(term.forest.roots):
        raise TreeOpError("the model has no trees whose leaves its trainer numbers")
    trees = _lay_out(lowering, term)
    layout = dataclasses.replace(trees.layout, feature=trees.inputs[trees.layout.feature])
    # The operator takes no negative number, and -1 stands for a row that reaches no leaf.
    numbers = numbers[layout.leaf_target].astype(np.int64)
    shift = int((numbers < 0).any())
    attributes = tree_attributes(layout) | {"leaf_ids": IntList(numbers + shift)}
    found = Value("TreeLeaves", (trees.rows,), attributes, OWN_DOMAIN, np.dtype(np.int32))
    return Graph(np.int32).add("Sub", found, shift) if shift else found


def _shap_values(lowering: Lowering, term: Term, columns: ExplainedColumns) -> Value:
    node = ShapNode(lowering, term, columns)
    forest = node.forest
    if forest.cover is None:
        raise TreeOpError(
            "SHAP values weigh each leaf by the training rows that reached it, and this model does "
            f"not record them: {USE_BACKGROUND}, or use the trainer's own object, or a file that "
            "it saved in full"
        )
    covers = forest.cover[~forest.is_split]
    if not (np.isfinite(covers) & (covers >= 0)).all():
        raise TreeOpError(
            "SHAP values weigh each leaf by the training rows that reached it, and a leaf's weight "
            f"is negative or not a number: {USE_BACKGROUND}, or train without negative sample "
            "weights"
        )
    return node.value("TreeShap", (), {"leaf_covers": forest.cover[node.leaves]})


def _lay_out(lowering: Lowering, term: Term) -> _LaidOut:
    """Our operators test exactly, so the trees need none of the tree writer's changes."""
    compact, original = compact_columns(term.columns), term.forest.feature
    forest, graph = move_splits(term.forest, compact), Graph(term.forest.precision)
    rows = lowering.matrix(compact.columns, graph.dtype)
    if forest.rounding != Rounding.EXACT:
        rows, forest, _ = round_categories(graph, forest, rows)
    split = forest.is_split
    pairs, feature = np.unique(
        forest.feature[split].astype(np.int64) << 32 | original[split], return_inverse=True
    )
    features = np.zeros_like(forest.feature)
    features[split] = feature

    leaves = np.flatnonzero(~split).astype(np.int32)
    is_number = ~np.isnan(forest.member_value)
    forest = dataclasses.replace(
        forest,
        feature=features,
        weight_node=leaves,
        weight_target=leaves,
        weight_value=np.ones(len(leaves)),
        n_targets=len(split),
        member_node=forest.member_node[is_number],
        member_value=forest.member_value[is_number],
        cover=None,
        node_id=None,
        precision="float64",
        aggregate=Aggregate.SUM,
    )
    # A root must be a split. One whose two leaves are the same changes nothing.
    lone = np.flatnonzero(~split[forest.roots])
    roots = forest.roots.copy()
    roots[lone] = len(split) + np.arange(len(lone))
    forest = forest.append_nodes(
        len(lone), true_child=forest.roots[lone], false_child=forest.roots[lone]
    )
    layout = lay_out(dataclasses.replace(forest, roots=roots), np.dtype(np.float64))
    if not len(pairs):
        pairs = np.zeros(1, np.int64)
    return _LaidOut(rows, layout, pairs >> 32, pairs & 0xFFFFFFFF)


def _players(
    term: Term, tree_columns: NDArray[Any], columns: ExplainedColumns
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Give each column's player, and the pairs of a player and a column of the explanation."""
    numbers: dict[tuple[int, ...], int] = {}
    players = []
    for column in tree_columns.tolist():
        features = term.players[column]
        if features is None:
            raise TreeOpError(
                "the trees read a computed value that belongs to no column, so the model has no "
                "exact SHAP values: use shap.Explainer on predict"
            )
        key = features if isinstance(features, tuple) else (int(features),)
        players.append(numbers.setdefault(key, len(numbers)))
    credits = [
        (player, columns.position(term, feature))
        for key, player in numbers.items()
        for feature in key
    ]
    return np.array(players), np.array(credits)


def _weights(term: Term, leaves: NDArray[Any]) -> dict[str, Any]:
    forest = term.forest
    weights, counts = entries_of(leaves, forest.weight_node, len(forest.true_child))
    targets = forest.weight_target[weights]
    scale = np.broadcast_to(term.scale, forest.n_targets)
    values = forest.weight_value[weights] * scale[targets]
    if not np.isfinite(values).all():
        raise TreeOpError("a leaf's value is infinite or NaN, so SHAP values are not defined")
    return {
        "weights_leafids": IntList(np.arange(len(leaves)).repeat(counts)),
        "weights_targetids": IntList(targets),
        "weights_values": values,
    }
