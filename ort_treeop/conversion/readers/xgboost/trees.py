"""Read XGBoost's trees from its JSON layout."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ort_treeop.conversion.readers.known import unknown
from ort_treeop.conversion.readers.parsing import integer_list, integers, joined, singles
from ort_treeop.forest.forest import Mode, TreeArrays, check_range
from ort_treeop.forest.sets import Sets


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

    is_set = np.zeros(len(left), bool)
    if has_kinds:
        kinds = field(integers, "split_type") * (left >= 0)
        if (kinds >> 1).any():
            raise unknown("split_type", int(kinds[kinds >> 1 != 0][0]))
        is_set = kinds == 1
    # A value below the threshold goes left, but a category in the set goes right.
    return TreeArrays(
        true_child=np.where(is_set, right, left),
        false_child=np.where(is_set, left, right),
        feature=feature,
        threshold=condition,
        value=value * weights.repeat(sizes)[:, None],
        mode=np.where(is_set, np.uint8(Mode.MEMBER), np.uint8(Mode.LT)),
        missing_true=(default_left != 0) ^ is_set,
        sets=_sets(trees, sizes, is_set) if is_set.any() else {},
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


def _sets(trees: list[Any], n_nodes: NDArray[np.int64], is_set: NDArray[np.bool_]) -> Sets:
    """Read the sets of the trees that test any, in the order of their nodes."""
    ends = np.cumsum(n_nodes)
    having = np.unique(np.searchsorted(ends, np.flatnonzero(is_set), "right"))
    trees = [trees[number] for number in having]
    lists = [integer_list(tree["categories"], "categories") for tree in trees]
    lengths = np.array([len(each) for each in lists])
    n_sets = np.array([len(tree["categories_nodes"]) for tree in trees])
    nodes, starts, sizes = (
        joined(integers, [tree[name] for tree in trees], name, n_sets)
        for name in ("categories_nodes", "categories_segments", "categories_sizes")
    )
    owner = np.arange(len(trees)).repeat(n_sets)
    for extents in (starts, sizes, starts + sizes):
        _check_ranges("the extent of a set", extents, lengths[owner] + 1)
    totals = np.bincount(owner, sizes, len(trees)).astype(np.int64)
    _check_ranges("the extent of a set", totals, lengths + 1)

    is_inside = (nodes >= 0) & (nodes < n_nodes[having][owner])
    entry = np.full(len(is_set), -1)  # Of two sets for one node, the later counts.
    places = nodes + (ends - n_nodes)[having][owner]
    np.maximum.at(entry, places[is_inside], np.flatnonzero(is_inside))
    entry = entry[is_set]
    if entry.min() < 0:
        raise ValueError("a categorical split has no set")
    _check_ranges("a set's node", nodes, n_nodes[having][owner])

    starts, sizes = (starts + (np.cumsum(lengths) - lengths)[owner])[entry], sizes[entry]
    members = np.concatenate(lists, dtype=np.float64)
    gaps = starts - (np.cumsum(sizes) - sizes)
    if gaps.any():  # XGBoost itself writes the sets end to end.
        members = members[np.arange(sizes.sum()) + gaps.repeat(sizes)]
    return Sets(np.flatnonzero(is_set), sizes, members[: sizes.sum()])


def _check_ranges(what: str, indices: NDArray[np.int64], counts: NDArray[np.int64]) -> None:
    for bad in np.flatnonzero((indices < 0) | (indices >= counts))[:1]:
        check_range(what, indices[bad : bad + 1], counts[bad])
