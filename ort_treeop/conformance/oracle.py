"""The right answer for a valid tree node, written for reading. docs/semantics.md is its text.

It shares nothing with the native kernel, and it does not validate: give it valid nodes only.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import onnx

from ort_treeop.conformance.nodes import (
    AGGREGATES,
    CLASSIFIER,
    MODES,
    TRANSFORMS,
    V5,
    Attributes,
    member_sets,
    read_attributes,
)

# One weight for each of some rows: (rows, targets, weights). No row is listed twice.
Votes = tuple[np.ndarray, np.ndarray, np.ndarray]


def evaluate(node: onnx.NodeProto, X: np.ndarray) -> list[np.ndarray]:
    """Return the outputs of a tree node: `[scores]`, or `[labels, scores]` for a classifier."""
    attributes = read_attributes(node)
    with np.errstate(all="ignore"):
        if node.op_type == V5:
            return [_tree_ensemble(attributes, X.astype(np.float64)).astype(X.dtype)]
        X = np.atleast_2d(X if X.dtype.kind == "f" else X.astype(np.float32)).astype(np.float64)
        if node.op_type == CLASSIFIER:
            labels, scores = _classifier(attributes, X)
            return [labels, scores.astype(np.float32)]
        return [_regressor(attributes, X).astype(np.float32)]


@dataclass
class _Splits:
    """The tests of a forest. A child `c` is split `c`, or leaf `~c` when it is negative."""

    features: np.ndarray
    modes: np.ndarray
    values: np.ndarray
    nan_is_true: np.ndarray
    true_children: np.ndarray
    false_children: np.ndarray
    sets: dict[int, np.ndarray]

    def leaves(self, root: int, X: np.ndarray) -> np.ndarray:
        """Walk every row from `root` to its leaf."""
        at = np.full(len(X), root)
        while (rows := np.flatnonzero(at >= 0)).size:
            nodes = at[rows]
            passed = self._test(nodes, X[rows, self.features[nodes]])
            at[rows] = np.where(passed, self.true_children[nodes], self.false_children[nodes])
        return ~at

    def _test(self, nodes: np.ndarray, x: np.ndarray) -> np.ndarray:
        value, modes = self.values[nodes], self.modes[nodes]
        member = np.zeros(len(x), bool)
        for node in np.unique(nodes[modes == MODES.index("MEMBER")]):
            member[nodes == node] = np.isin(x[nodes == node], self.sets[node])
        outcomes = [x <= value, x < value, x >= value, x > value, x == value, x != value, member]
        return np.where(np.isnan(x), self.nan_is_true[nodes], np.choose(modes, outcomes))


def _tree_ensemble(a: Attributes, X: np.ndarray) -> np.ndarray:
    def children(side: str) -> np.ndarray:
        ids = a[f"nodes_{side}nodeids"]
        return np.where(a[f"nodes_{side}leafs"], ~ids, ids)

    splits = _Splits(
        a["nodes_featureids"],
        a["nodes_modes"],
        a["nodes_splits"],
        _nan_is_true(a),
        children("true"),
        children("false"),
        member_sets(a),
    )
    targets, weights = a["leaf_targetids"], a["leaf_weights"]
    reached = (splits.leaves(root, X) for root in a["tree_roots"])
    scores = _aggregate(
        ((np.arange(len(X)), targets[leaves], weights[leaves]) for leaves in reached),
        AGGREGATES[a.get("aggregate_function", 1)],
        shape=(len(X), a["n_targets"] if "n_targets" in a else targets.max() + 1),
        trees=len(a["tree_roots"]),
    )
    return _transform(scores, TRANSFORMS[a.get("post_transform", 0)])


def _regressor(a: Attributes, X: np.ndarray) -> np.ndarray:
    scores = _aggregate(
        _legacy_votes(a, "target", X),
        a.get("aggregate_function", "SUM"),
        shape=(len(X), a["n_targets"] if "n_targets" in a else a["target_ids"].max() + 1),
        trees=len(np.unique(a["nodes_treeids"])),
    )
    return _transform(scores + _base(a), a.get("post_transform", "NONE"))


def _classifier(a: Attributes, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    has_strings = len(a.get("classlabels_strings", ()))
    labels = a["classlabels_strings" if has_strings else "classlabels_int64s"]
    transform = a.get("post_transform", "NONE")
    scores = _aggregate(_legacy_votes(a, "class", X), "SUM", shape=(len(X), len(labels)))
    scores += _base(a)
    if len(labels) == 2 and not a["class_ids"].any() and _base(a).size == 1:
        # One score, though filed under class 0, speaks for the second label.
        m = scores[:, 0].astype(np.float32).astype(np.float64)
        is_margin = transform == "LOGISTIC" or (a["class_weights"] < 0).any()
        scores = np.stack([-m if is_margin else 1 - m, m], axis=1)
    return labels[scores.astype(np.float32).argmax(axis=1)], _transform(scores, transform)


def _legacy_votes(a: Attributes, prefix: str, X: np.ndarray) -> Iterator[Votes]:
    """Leaves are nodes too, named by (tree id, node id). A tree's first node is its root."""
    trees = a["nodes_treeids"].tolist()
    names = zip(trees, a["nodes_nodeids"].tolist(), strict=True)
    is_leaf = a["nodes_modes"] == "LEAF"
    child = {name: ~index if is_leaf[index] else index for index, name in enumerate(names)}

    def children(side: str) -> np.ndarray:
        ids = a[f"nodes_{side}nodeids"].tolist()
        return np.array([child.get(name, 0) for name in zip(trees, ids, strict=True)])

    modes = [0 if mode == "LEAF" else MODES.index(mode[7:]) for mode in a["nodes_modes"]]
    splits = _Splits(
        a["nodes_featureids"],
        np.array(modes),
        a["nodes_values"],
        _nan_is_true(a),
        children("true"),
        children("false"),
        sets={},
    )
    owners = zip(a[f"{prefix}_treeids"].tolist(), a[f"{prefix}_nodeids"].tolist(), strict=True)
    owner = np.array([~child[name] for name in owners], np.int64)
    by_owner = np.argsort(owner, kind="stable")
    starts = np.searchsorted(owner[by_owner], np.arange(len(trees) + 1))
    for first in np.unique(trees, return_index=True)[1]:
        leaves = splits.leaves(~first if is_leaf[first] else first, X)
        counts = starts[leaves + 1] - starts[leaves]
        for nth in range(counts.max(initial=0)):
            rows = np.flatnonzero(counts > nth)
            vote = by_owner[starts[leaves[rows]] + nth]
            yield rows, a[f"{prefix}_ids"][vote], a[f"{prefix}_weights"][vote]


def _nan_is_true(a: Attributes) -> np.ndarray:
    flags = a.get("nodes_missing_value_tracks_true", ())
    return flags == 1 if len(flags) else np.zeros(len(a["nodes_modes"]), bool)


def _base(a: Attributes) -> np.ndarray:
    return a["base_values"] if len(a.get("base_values", ())) else np.zeros(1)


def _aggregate(
    votes: Iterable[Votes], how: str, *, shape: tuple[int, int], trees: int = 1
) -> np.ndarray:
    combine = {"MIN": np.minimum, "MAX": np.maximum}.get(how, np.add)
    scores, reached = np.zeros(shape), np.zeros(shape, bool)
    for rows, targets, weights in votes:
        cells = rows, targets
        scores[cells] = np.where(reached[cells], combine(scores[cells], weights), weights)
        reached[cells] = True
    return scores / max(trees, 1) if how == "AVERAGE" else scores


def _transform(scores: np.ndarray, name: str) -> np.ndarray:
    match name:
        case "SOFTMAX":
            powers = np.exp(scores - scores.max(axis=1, keepdims=True))
            return powers / powers.sum(axis=1, keepdims=True)
        case "SOFTMAX_ZERO":
            is_zero = np.abs(scores) <= 1e-7
            return np.where(is_zero, 0, _transform(np.where(is_zero, -np.inf, scores), "SOFTMAX"))
        case "LOGISTIC":
            power = np.exp(-np.abs(scores))
            return np.where(scores < 0, power, 1) / (1 + power)
        case "PROBIT":
            return np.vectorize(_probit, otypes=[np.float64])(scores)
    return scores


def _probit(p: float) -> float:
    if 0 < p < 1:
        return NormalDist().inv_cdf(p)
    return {0.0: -math.inf, 1.0: math.inf}.get(p, math.nan)
