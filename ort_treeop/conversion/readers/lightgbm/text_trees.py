"""Read the trees of LightGBM's text format, one field of all the trees at a time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ort_treeop.conversion.readers.known import unknown
from ort_treeop.conversion.readers.lightgbm.booster import (
    CATEGORICAL,
    MISSING_MASK,
    BoostedTrees,
    LinearLeaves,
)
from ort_treeop.forest.forest import check_range
from ort_treeop.forest.sets import Sets
from ort_treeop.runtime.decimals import ListKind, read_decimals

Block = dict[str, str]
"""A block maps each key of the header, or of one tree, to the text after it."""


def read_trees(blocks: list[Block]) -> BoostedTrees:
    """Read the trees. In each, the splits keep their numbers, and the leaves follow them."""
    n_leaves = np.array([int(block["num_leaves"]) for block in blocks], np.int64)
    n_splits = n_leaves - 1
    value = _field(blocks, "leaf_value", float, n_leaves)
    threshold = _field(blocks, "threshold", float, n_splits)
    feature, decision, left, right = (
        _field(blocks, key, int, n_splits)
        for key in ("split_feature", "decision_type", "left_child", "right_child")
    )
    tree = np.arange(len(blocks)).repeat(n_splits)
    own_splits = n_splits[tree]
    is_outside = np.maximum(left, right) >= own_splits
    is_outside |= np.minimum(left, right) < -1 - own_splits
    _refuse(blocks, tree[is_outside], "a child in {} is out of range")
    if len(odd := decision[(decision < 0) | (decision >= MISSING_MASK)]):
        raise unknown("decision_type", int(odd[0]))

    sizes = n_splits + n_leaves
    splits = np.arange(len(tree)) + _starts(n_leaves)[tree]
    leaves = np.arange(len(value)) + np.cumsum(n_splits).repeat(n_leaves)

    def by_node(values: NDArray[Any], filler: int = 0, at: NDArray[Any] = splits) -> NDArray[Any]:
        array = np.full(sizes.sum(), filler, values.dtype)
        array[at] = values
        return array

    def children(written: NDArray[np.int64]) -> NDArray[np.int64]:
        is_leaf = written < 0  # Leaf `n` is written as `-n - 1`.
        return by_node(np.abs(written) + is_leaf * (own_splits - 1), -1)

    n_rows = None
    if counts := _row_counts(blocks, n_leaves):
        n_rows = by_node(counts[0])
        n_rows[leaves] = counts[1]
    tests_set = np.flatnonzero(decision & CATEGORICAL != 0)
    set_sizes, members = _sets(blocks, tree[tests_set], threshold[tests_set])
    return BoostedTrees(
        sizes=sizes,
        left=children(left),
        right=children(right),
        feature=by_node(feature),
        threshold=by_node(threshold),
        decision=by_node(decision),
        value=by_node(value, at=leaves),
        sets=Sets(splits[tests_set], set_sizes, members),
        linear=list(map(_linear_leaves, blocks, n_leaves)),
        leaf_number=by_node(np.arange(len(value)) - _starts(n_leaves).repeat(n_leaves), -1, leaves),
        n_rows=n_rows,
    )


def _field(blocks: list[Block], key: str, dtype: type, counts: NDArray[Any]) -> NDArray[Any]:
    """Join the blocks' lists of this key, which must have so many numbers each."""
    pairs = zip(blocks, counts.tolist(), strict=True)
    texts = [block[key] if count else block.get(key, "") for block, count in pairs]
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    data, starts = "".join(texts).encode("ascii", "replace"), _starts(lengths)
    values, found, kinds = read_decimals(data, starts, starts + lengths, b" ")

    # Python reads the rest, such as lists that hold `inf`.
    unread = kinds != ListKind.WHOLE if dtype is int else kinds == ListKind.UNREAD
    if unread.any():
        lists: list[Any] = np.split(values, np.cumsum(found)[:-1])
        for number in np.flatnonzero(unread):
            lists[number] = list(map(dtype, texts[number].split()))
            found[number] = len(lists[number])
        values = np.concatenate([np.array(each, dtype) for each in lists])
    for number in np.flatnonzero(found != counts)[:1]:
        name = blocks[number]["Tree"]
        raise ValueError(f"{key} in tree {name} has {found[number]} entries, not {counts[number]}")
    return values.astype(dtype, copy=False)


def _refuse(blocks: list[Block], faulty: NDArray[Any], message: str) -> None:
    """Refuse the first of these trees, if there is any."""
    if len(faulty):
        raise ValueError(message.format(f"tree {blocks[faulty[0]]['Tree']}"))


def _row_counts(blocks: list[Block], n_leaves: NDArray[np.int64]) -> list[NDArray[np.float64]]:
    """Give the counts at the splits and at the leaves, or nothing if a tree lacks them."""
    is_grown = n_leaves > 1  # Some releases leave the count of a lone leaf empty, or 0.
    is_counted = is_grown & np.array(["leaf_count" in block for block in blocks], bool)
    counted = [blocks[number] for number in np.flatnonzero(is_counted)]
    at_splits = _field(counted, "internal_count", float, n_leaves[is_counted] - 1)
    at_leaves = np.ones(n_leaves.sum())
    at_leaves[is_counted.repeat(n_leaves)] = _field(
        counted, "leaf_count", float, n_leaves[is_counted]
    )
    return [at_splits, at_leaves] if (is_counted == is_grown).all() else []


def _sets(
    blocks: list[Block], trees: NDArray[Any], numbers: NDArray[np.float64]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Give the sets' sizes and members. A split's threshold numbers a bitset of 32-bit words."""
    if len(trees) == 0:
        return np.empty(0, np.int64), np.empty(0, np.int64)
    having, trees, n_sets = np.unique(trees, return_inverse=True, return_counts=True)
    blocks, first_set = [blocks[number] for number in having], _starts(n_sets)[trees]
    is_odd = numbers[np.lexsort((numbers, trees))] != np.arange(len(trees)) - first_set
    _refuse(blocks, trees[is_odd], "the categorical splits of {} do not match its sets")

    bounds, last = _field(blocks, "cat_boundaries", int, n_sets + 1), np.cumsum(n_sets + 1) - 1
    previous = np.roll(bounds, 1)
    previous[last - n_sets] = 0
    faulty = np.searchsorted(last, np.flatnonzero(bounds < previous))
    _refuse(blocks, faulty, "cat_boundaries in {} is out of order")
    words = _field(blocks, "cat_threshold", int, bounds[last])
    check_range("a word of cat_threshold", words, 2**32)

    used = np.flatnonzero(words != 0)
    flags = np.unpackbits(words[used].astype("<u4").view("u1"), bitorder="little")
    bits = np.flatnonzero(flags.view(bool))
    bits = used[bits >> 5] * 32 + (bits & 31)
    own = first_set + trees + numbers.astype(np.int64)
    low, high = (32 * (_starts(bounds[last])[trees] + bounds[own + n]) for n in (0, 1))
    starts, ends = np.searchsorted(bits, [low, high])
    sizes = ends - starts
    places = np.arange(sizes.sum()) + (starts - _starts(sizes)).repeat(sizes)
    return sizes, bits[places] - low.repeat(sizes)


def _linear_leaves(block: Block, n_leaves: int) -> LinearLeaves | None:
    if (is_linear := block.get("is_linear", "0")) == "0":
        return None
    if is_linear != "1":
        raise unknown("is_linear", is_linear)

    def field(key: str, dtype: type, count: int) -> NDArray[Any]:
        return _field([block], key, dtype, np.array([count]))

    n_terms = field("num_features", int, n_leaves)
    check_range("a linear leaf's count of features", n_terms, 2**24)
    return LinearLeaves(
        constant=field("leaf_const", float, n_leaves),
        n_terms=n_terms,
        feature=field("leaf_features", int, int(n_terms.sum())),
        coefficient=field("leaf_coeff", float, int(n_terms.sum())),
    )


def _starts(counts: NDArray[Any]) -> NDArray[Any]:
    return np.cumsum(counts) - counts
