"""Read a TreeEnsemble node. The forest lists its splits, and then its leaves."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ort_treeop.errors import TreeOpError
from ort_treeop.forest.forest import LEAF, Forest, Mode, check_range
from ort_treeop.forest.limits import MAX_FEATURES, MAX_TARGETS, check_count
from ort_treeop.forest.operator import TRANSFORMS, TreeOperator
from ort_treeop.graphs.attributes import Attributes, widened

_AGGREGATES = ("AVERAGE", "SUM", "MIN", "MAX")
_FLOATS = ("FLOAT16", "FLOAT", "DOUBLE")


def read_v5(attributes: Attributes) -> TreeOperator:
    modes = attributes.vector("nodes_modes", ["UINT8"])
    check_range("an entry of nodes_modes", modes, len(Mode))
    splits = attributes.vector("nodes_splits", _FLOATS, len(modes))
    weights = attributes.vector("leaf_weights", _FLOATS)
    n_splits, n_leaves = len(modes), len(weights)
    n_targets = attributes.integer("n_targets")
    if n_targets is None:
        n_targets = int(attributes.integers("leaf_targetids").max(initial=0)) + 1
    check_count("targets", n_targets, MAX_TARGETS)

    def indices(name: str, length: int | None, count: int) -> NDArray[np.int32]:
        values = attributes.integers(name, length)
        check_range(f"an entry of {name}", values, count)
        return values.astype(np.int32)

    def with_leaves(values: NDArray[Any], dtype: type, filler: int = 0) -> NDArray[Any]:
        return np.concatenate([values.astype(dtype), np.full(n_leaves, filler, dtype)])

    def children(side: str) -> NDArray[np.int32]:
        is_leaf = indices(f"nodes_{side}leafs", n_splits, 2) == 1
        ids = attributes.integers(f"nodes_{side}nodeids", n_splits)
        check_range(f"a leaf in nodes_{side}nodeids", ids[is_leaf], n_leaves)
        check_range(f"a node in nodes_{side}nodeids", ids[~is_leaf], n_splits)
        return with_leaves(ids + n_splits * is_leaf, np.int32, LEAF)

    missing_true = np.zeros(n_splits, np.int32)
    if len(attributes.integers("nodes_missing_value_tracks_true")):
        missing_true = indices("nodes_missing_value_tracks_true", n_splits, 2)
    member_node, member_value = _read_sets(attributes, np.flatnonzero(modes == Mode.MEMBER))
    forest = Forest(
        roots=indices("tree_roots", None, n_splits),
        true_child=children("true"),
        false_child=children("false"),
        feature=with_leaves(indices("nodes_featureids", n_splits, MAX_FEATURES), np.int32),
        threshold=with_leaves(widened(splits), np.float64),
        mode=with_leaves(modes, np.uint8),
        missing_true=with_leaves(missing_true, bool),
        weight_node=n_splits + np.arange(n_leaves, dtype=np.int32),
        weight_target=indices("leaf_targetids", n_leaves, n_targets),
        weight_value=widened(weights),
        n_targets=n_targets,
        n_features=None,
        member_node=member_node,
        member_value=member_value,
    )
    aggregate = attributes.code("aggregate_function", _AGGREGATES, "SUM")
    transform = attributes.code("post_transform", TRANSFORMS, "NONE")
    operator = TreeOperator.of(forest, aggregate, transform)
    operator.dtype = splits.dtype
    return operator


def read_ordered(attributes: Attributes) -> TreeOperator:
    """Read our OrderedTrees, up to its sums. In a file, no formulas follow those."""
    operator = read_v5(attributes)
    operator.base = widened(attributes.vector("base_values", _FLOATS, operator.forest.n_targets))
    return operator


def _read_sets(attributes: Attributes, owners: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return each member's node and value. A NaN ends each set, but is optional after the last."""
    values = widened(attributes.vector("membership_values", _FLOATS))
    is_end = np.isnan(values)
    n_sets = np.count_nonzero(is_end[:-1]) + bool(len(values))
    if n_sets != len(owners):
        raise TreeOpError(
            f"membership_values holds {n_sets} sets, "
            f"but nodes_modes has {len(owners)} BRANCH_MEMBER nodes"
        )
    return owners[np.cumsum(is_end)[~is_end]].astype(np.int32), values[~is_end]
