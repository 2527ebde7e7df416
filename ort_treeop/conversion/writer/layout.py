"""Lay a forest out as TreeEnsemble v5 wants it: proper trees, and one weight in each leaf."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ort_treeop.conversion.writer.thresholds import graph_thresholds
from ort_treeop.conversion.writer.tiers import in_tiers
from ort_treeop.errors import TreeOpError
from ort_treeop.forest.forest import LEAF, Aggregate, Forest, Mode
from ort_treeop.forest.limits import MAX_NODES, check_growth, check_size
from ort_treeop.forest.sets import blocks, runs

Indices = NDArray[np.integer[Any]]

_UNFOLDING_FACTOR = 64
_UNFOLDING_FLOOR = 2**20


@dataclass
class Layout:
    """The arrays of a v5 node. A child is a split's position, or `~position` of a leaf."""

    roots: Indices
    true_child: Indices
    false_child: Indices
    feature: Indices
    threshold: NDArray[np.floating]
    mode: NDArray[np.uint8]
    missing_true: NDArray[np.bool_]
    members: NDArray[np.floating]
    """Each MEMBER split's set in turn, ended by NaN."""
    leaf_target: Indices
    leaf_weight: NDArray[np.floating]


def lay_out(forest: Forest, dtype: np.dtype, weight_type: np.dtype | None = None) -> Layout:
    """Lay out a valid forest in which no root is a leaf.

    A tree with vector leaves is repeated. Under MIN and MAX, a leaf with nothing to say in some
    copy votes for the spare target `n_targets`.
    """
    source_size = len(forest.mode) + len(forest.weight_node)
    forest, tree_of_node = _unfold(in_tiers(forest))
    n_trees, split = len(forest.roots), forest.is_split
    weight_tree = tree_of_node[forest.weight_node]
    weight_copy, copy_tree, copy_target = _plan_copies(forest, weight_tree)

    splits, leaves = np.flatnonzero(split), np.flatnonzero(~split)
    tree_splits = np.bincount(tree_of_node[splits], minlength=n_trees)
    owners, set_sizes = runs(forest.member_node)
    tree_members = np.bincount(tree_of_node[owners], set_sizes, n_trees)
    copy_splits = tree_splits[copy_tree]
    check_growth(int(copy_splits.sum()), source_size)
    check_size(len(copy_tree), int(copy_splits.sum()), dtype, int(tree_members[copy_tree].sum()))

    # A node's position among the splits, or the leaves, of its own tree.
    position = np.empty(len(split), np.int32)
    position[splits] = _ranges(np.zeros(n_trees, np.int64), tree_splits)
    position[leaves] = _ranges(np.zeros(n_trees, np.int64), tree_splits + 1)
    first_split, first_leaf = _starts(copy_splits), _starts(copy_splits + 1)
    source = splits[_ranges(_starts(tree_splits)[copy_tree], copy_splits)]

    # A leaf's link counts down from -1, and a split's up from 0.
    link = np.where(split, position, ~position)
    split_shift, leaf_shift = (first.repeat(copy_splits) for first in (first_split, first_leaf))

    def children(child: Indices) -> Indices:
        own = link.take(child)
        return own + split_shift - (own < 0) * (split_shift + leaf_shift)

    leaf_target = np.repeat(copy_target, copy_splits + 1)
    leaf_weight = np.zeros(len(leaf_target), dtype if weight_type is None else weight_type)
    slot = first_leaf[weight_copy] + position[forest.weight_node]
    leaf_target[slot] = forest.weight_target
    with np.errstate(over="ignore"):
        leaf_weight[slot] = forest.weight_value
    if (np.isinf(leaf_weight[slot]) & np.isfinite(forest.weight_value)).any():
        raise TreeOpError("a leaf's value is too large for float32: convert with dtype float64")

    mode = forest.mode[source]
    sets, members = source[mode == Mode.MEMBER], forest.member_value
    if not np.array_equal(sets, owners):  # A tree is repeated, or a set is empty.
        entries, set_sizes = entries_of(sets, forest.member_node, len(forest.mode))
        members = members[entries]
    return Layout(
        roots=first_split,
        true_child=children(forest.true_child[source]),
        false_child=children(forest.false_child[source]),
        feature=forest.feature[source],
        threshold=graph_thresholds(forest.threshold[source], mode, forest.precision, dtype),
        mode=mode,
        missing_true=forest.missing_true[source],
        members=_delimited(members, set_sizes, dtype),
        leaf_target=leaf_target,
        leaf_weight=leaf_weight,
    )


def _unfold(forest: Forest) -> tuple[Forest, Indices]:
    """Keep the reachable nodes, tree by tree, copying shared ones. Also give each node's tree."""
    if (tree_of_node := _trees_if_unfolded(forest)) is not None:
        return forest, tree_of_node
    n_nodes = len(forest.true_child)
    limit = min(max(_UNFOLDING_FACTOR * n_nodes, _UNFOLDING_FLOOR), max(2 * MAX_NODES, n_nodes))
    levels, level_trees = [forest.roots], [np.arange(len(forest.roots), dtype=np.int32)]
    total = len(forest.roots)
    while len(levels[-1]):
        split = forest.true_child[levels[-1]] != LEAF
        parents = levels[-1][split]
        total += 2 * len(parents)
        if total > limit or len(levels) > n_nodes:
            raise TreeOpError(
                "the model's trees hold a cycle, or share too many nodes to unfold (the limit is "
                f"{limit:,} nodes): convert the trainer's own model instead"
            )
        levels.append(
            np.column_stack([forest.true_child[parents], forest.false_child[parents]]).ravel()
        )
        level_trees.append(level_trees[-1][split].repeat(2))

    # Level by level, the children of the k-th split are the k-th pair after the roots.
    source, tree_of_node = np.concatenate(levels), np.concatenate(level_trees)
    del levels, level_trees
    order = np.argsort(tree_of_node, kind="stable")
    place = np.empty(total, np.int32)
    place[order] = np.arange(total, dtype=np.int32)
    n_roots = len(forest.roots)
    parent_places = place[forest.true_child[source] != LEAF]
    true_child, false_child = np.full((2, total), LEAF, np.int32)
    true_child[parent_places] = place[n_roots::2]
    false_child[parent_places] = place[n_roots + 1 :: 2]
    source = source[order]

    leaves = np.flatnonzero(true_child == LEAF)
    weights, weight_counts = entries_of(source[leaves], forest.weight_node, n_nodes)
    sets = np.flatnonzero((forest.mode[source] == Mode.MEMBER) & (true_child != LEAF))
    members, member_counts = entries_of(source[sets], forest.member_node, n_nodes)
    unfolded = forest.take_nodes(
        source,
        roots=place[:n_roots],
        true_child=true_child,
        false_child=false_child,
        weight_node=leaves.astype(np.int32).repeat(weight_counts),
        weight_target=forest.weight_target[weights],
        weight_value=forest.weight_value[weights],
        member_node=sets.astype(np.int32).repeat(member_counts),
        member_value=forest.member_value[members],
    )
    return unfolded, tree_of_node[order]


def _trees_if_unfolded(forest: Forest) -> Indices | None:
    """Give each node's tree, if `_unfold` has nothing to do, as with most trainers' forests."""
    roots, is_split = forest.roots, forest.is_split
    sizes, splits = np.diff(roots, append=len(is_split)), np.flatnonzero(is_split)
    if not len(roots) or roots[0] != 0 or sizes.min() < 1:
        return None
    tree_of_node = np.arange(len(roots), dtype=np.int32).repeat(sizes)
    ends = np.cumsum(sizes)[tree_of_node[splits]]
    is_linked = np.zeros(len(is_split), bool)
    is_linked[roots] = True
    for children in (forest.true_child[splits], forest.false_child[splits]):
        if ((children <= splits) | (children >= ends)).any():
            return None
        is_linked[children] = True
    weights, members = forest.weight_node, runs(forest.member_node)[0]
    is_unfolded = (
        is_linked.all()
        and len(is_split) == len(roots) + 2 * len(splits)  # So no node has two links.
        and all((owners[1:] >= owners[:-1]).all() for owners in (weights, members))
        and not is_split[weights].any()
        and (is_split[members] & (forest.mode[members] == Mode.MEMBER)).all()
    )
    return tree_of_node if is_unfolded else None


def _plan_copies(forest: Forest, weight_tree: Indices) -> tuple[Indices, Indices, Indices]:
    """Give each weight's copy, each copy's tree, and the target of a copy's empty leaves.

    A tree gets a copy per target, which evaluates fastest. But if its leaves are sparse (pure
    ones above all), or name a target twice, copy `c` takes each leaf's `c`-th weight instead.
    """
    n_trees, node, target = len(forest.roots), forest.weight_node, forest.weight_target
    tree_target = np.zeros(n_trees, np.int32)
    tree_target[weight_tree] = target
    is_plain = (node[1:] != node[:-1]).all() and (tree_target[weight_tree] == target).all()
    if is_plain and forest.aggregate == Aggregate.SUM:  # As in most boosters, no tree is repeated.
        return weight_tree, np.arange(n_trees), tree_target

    rank = np.arange(len(node)) - np.searchsorted(node, node)
    fullest_leaf = np.ones(n_trees, np.int64)
    np.maximum.at(fullest_leaf, weight_tree, rank + 1)

    pair_of_weight = weight_tree.astype(np.int64) * forest.n_targets + target
    pairs = np.unique(pair_of_weight)
    pair_tree, pair_target = np.divmod(pairs, forest.n_targets)
    tree_targets = np.bincount(pair_tree, minlength=n_trees)
    by_target = (tree_targets > 0) & (tree_targets < 2 * fullest_leaf)
    out_of_order = (rank[1:] > 0) & (target[1:] <= target[:-1])
    by_target[weight_tree[1:][out_of_order]] = False

    copies = np.where(by_target, tree_targets, fullest_leaf)
    copy_tree = np.arange(n_trees).repeat(copies)
    target_rank = np.searchsorted(pairs, pair_of_weight) - _starts(tree_targets)[weight_tree]
    weight_copy = _starts(copies)[weight_tree] + np.where(by_target[weight_tree], target_rank, rank)
    copy_target = np.full(len(copy_tree), forest.n_targets, np.int32)
    if forest.aggregate == Aggregate.SUM:
        copy_target[:] = 0
        copy_target[by_target[copy_tree]] = pair_target[by_target[pair_tree]]
    return weight_copy, copy_tree, copy_target


def _delimited(members: NDArray[Any], sizes: Indices, dtype: np.dtype) -> NDArray[np.floating]:
    ends = np.cumsum(sizes + 1) - 1
    delimited = np.empty(len(members) + len(ends), dtype)
    is_member = np.ones(len(delimited), bool)
    is_member[ends], delimited[ends] = False, np.nan
    taken = 0
    for block, is_own in zip(blocks(delimited), blocks(is_member), strict=True):
        block[is_own] = members[taken : (taken := taken + int(np.count_nonzero(is_own)))].astype(
            dtype
        )
    return delimited


def entries_of(nodes: Indices, owner: Indices, n_nodes: int) -> tuple[Indices, Indices]:
    """The positions in `owner` that name each of `nodes` in turn, and how many each has."""
    if len(nodes) == 0:
        return np.empty(0, np.int64), np.empty(0, np.int64)
    owned = np.bincount(owner, minlength=n_nodes)
    counts = owned[nodes]
    if counts.sum() > max(MAX_NODES, len(owner)):
        raise TreeOpError("the model's trees share too many weights or sets to unfold")
    return np.argsort(owner, kind="stable")[_ranges(_starts(owned)[nodes], counts)], counts


def _starts(counts: Indices) -> Indices:
    return np.cumsum(counts) - counts


def _ranges(starts: Indices, counts: Indices) -> Indices:
    """`range(start, start + count)` for each pair, end to end."""
    return np.arange(counts.sum()) + np.repeat(starts - _starts(counts), counts)
