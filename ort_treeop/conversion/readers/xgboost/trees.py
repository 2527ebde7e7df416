"""Read XGBoost's trees from its JSON layout."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ort_treeop.conversion.readers.known import unknown
from ort_treeop.conversion.readers.parsing import integers, joined, singles
from ort_treeop.forest.forest import Mode, TreeArrays, check_range


def leaf_width(tree: dict[str, Any]) -> int:
    return max(1, int(tree["tree_param"].get("size_leaf_vector", 1)))


def read_trees(
    trees: list[Any],
    groups: NDArray[np.int64],
    weights: NDArray[np.float64],
    starts: NDArray[np.float32],
) -> Iterator[TreeArrays]:
    """Read trees, each of which adds to the output in `groups`, scaled by its dart weight.

    A leaf keeps only the digits that it would have if it were added to its start in float32.
    """
    first = 0
    for _, run in itertools.groupby(trees, _form):
        alike = list(run)
        own = slice(first, first := first + len(alike))
        yield _read_alike(alike, groups[own], weights[own], starts[own])


def _form(tree: dict[str, Any]) -> tuple[int, bool, bool]:
    """Tell apart trees that cannot be read together. The trees of a real model all can."""
    return leaf_width(tree), "split_type" in tree, "sum_hessian" in tree


def _read_alike(
    trees: list[Any],
    groups: NDArray[np.int64],
    weights: NDArray[np.float64],
    starts: NDArray[np.float32],
) -> TreeArrays:
    sizes = np.array([int(tree["tree_param"]["num_nodes"]) for tree in trees], np.int64)
    width, has_kinds, has_cover = _form(trees[0])

    def field(read: Callable[[Any, str], NDArray[Any]], name: str) -> NDArray[Any]:
        return joined(read, [tree[name] for tree in trees], name, sizes)

    left, right, feature, default_left = (
        field(integers, name)
        for name in ("left_children", "right_children", "split_indices", "default_left")
    )
    if (left < -1).any():
        raise ValueError(f"left_children holds {left.min()}")
    ends = np.cumsum(sizes).tolist()
    spans = list(map(slice, [0, *ends], ends))
    condition = field(singles, "split_conditions")
    value = condition[:, None]
    if width > 1:
        pairs = zip(trees, spans, strict=True)
        value = np.concatenate([_vector_leaves(t, left[n], right[n], width) for t, n in pairs])

    if starts.any():
        start = starts.repeat(sizes)[:, None]
        value = value.astype(np.float32) + start - start

    is_set, sets = np.zeros(len(left), bool), {}
    if has_kinds:
        kinds = field(integers, "split_type") * (left >= 0)
        if (kinds >> 1).any():
            raise unknown("split_type", int(kinds[kinds >> 1 != 0][0]))
        is_set = kinds == 1
    for number in np.unique(np.searchsorted(ends, np.flatnonzero(is_set), "right")):
        own = _sets(trees[number], is_set[spans[number]])
        sets.update({spans[number].start + node: members for node, members in own.items()})
    # A value below the threshold goes left, but a category in the set goes right.
    return TreeArrays(
        true_child=np.where(is_set, right, left),
        false_child=np.where(is_set, left, right),
        feature=feature,
        threshold=condition,
        value=value * weights.repeat(sizes)[:, None],
        mode=np.where(is_set, np.uint8(Mode.MEMBER), np.uint8(Mode.LT)),
        missing_true=(default_left != 0) ^ is_set,
        sets=sets,
        # Trees with vector leaves have had the sums of their hessians only since 3.2.
        cover=field(singles, "sum_hessian") if has_cover else None,
        sizes=sizes,
        target_shift=groups,
    )


def _vector_leaves(
    tree: dict[str, Any], left: NDArray[np.int64], right: NDArray[np.int64], width: int
) -> NDArray[np.float64]:
    if "leaf_weights" not in tree:
        return singles(tree["base_weights"], "base_weights", len(left) * width).reshape(-1, width)
    # From 3.2 on, a leaf's right child is its row in a table of the leaves alone.
    table = singles(tree["leaf_weights"], "leaf_weights", int((left < 0).sum()) * width)
    table = table.reshape(-1, width)
    check_range("a leaf's row", right[left < 0], len(table))
    if len(left) >= 2 * len(table):
        raise ValueError("a tree has more splits than leaves")
    return table[np.where(left < 0, right, 0)]


def _sets(tree: dict[str, Any], is_set: NDArray[np.bool_]) -> dict[int, NDArray[np.int64]]:
    members = integers(tree["categories"], "categories")
    nodes = integers(tree["categories_nodes"], "categories_nodes")
    starts, sizes = (
        integers(tree[name], name, len(nodes))
        for name in ("categories_segments", "categories_sizes")
    )
    bounds = np.concatenate([starts, sizes, starts + sizes, sizes.sum(keepdims=True)])
    check_range("the extent of a set", bounds, len(members) + 1)
    if not set(nodes.tolist()).issuperset(np.flatnonzero(is_set).tolist()):
        raise ValueError("a categorical split has no set")
    check_range("a set's node", nodes, len(is_set))
    places = zip(nodes.tolist(), starts.tolist(), sizes.tolist(), strict=True)
    return {node: members[start : start + size] for node, start, size in places if is_set[node]}
