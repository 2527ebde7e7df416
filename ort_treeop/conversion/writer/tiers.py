"""Keep a few leaves with many weights from multiplying the whole of their trees.

Version 5 has one weight in a leaf, so a tree is written once for each weight of its fullest leaf.
Where that would be wasteful, a tree keeps each leaf's first weight. The next three go to a copy
that is pruned to the leaves that have them, the next twelve to another, and so on.
"""

import dataclasses

import numpy as np
from numpy.typing import NDArray

from ort_treeop.forest.forest import Forest
from ort_treeop.forest.shape import largest_below, measure

_WIDENING = 4
# Whole copies evaluate faster, so they stay unless they are both many and mostly empty.
_FEW_LEAVES = 2**20
_MOST_WASTE = 16


def in_tiers(forest: Forest) -> Forest:
    """The same forest, or an equal one that takes fewer nodes in version 5."""
    n_nodes, owner = len(forest.mode), forest.weight_node
    counts = np.bincount(owner, minlength=n_nodes)
    allowed = max(_FEW_LEAVES, _MOST_WASTE * (n_nodes + len(owner)))
    if counts.max(initial=0) * n_nodes <= allowed:
        return forest
    fullest = largest_below(forest, counts)
    if fullest[forest.roots] @ measure(forest).leaves[forest.roots] <= allowed:
        return forest

    order = np.argsort(owner, kind="stable")
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order)) - np.searchsorted(owner[order], owner[order])
    tiered, new_owner, first = forest, owner.copy(), 1
    trees = [np.arange(len(forest.roots))]
    while (fullest > first).any():
        trees.append(np.flatnonzero(fullest[forest.roots] > first))
        tiered, place = _with_pruned_copy(tiered, forest, np.flatnonzero(fullest > first))
        new_owner[rank >= first] = place[owner[rank >= first]]
        first *= _WIDENING
    # A copy follows its tree, which keeps the order of each target's sum.
    roots = tiered.roots[np.argsort(np.concatenate(trees), kind="stable")]
    return dataclasses.replace(tiered, roots=roots, weight_node=new_owner)


def _with_pruned_copy(
    grown: Forest, forest: Forest, kept: NDArray[np.intp]
) -> tuple[Forest, NDArray[np.int32]]:
    """Append these nodes of `forest`, and say where each went. An empty leaf replaces the rest."""
    empty = len(grown.mode)
    place = np.full(len(forest.mode), empty, np.int32)
    place[kept] = empty + 1 + np.arange(len(kept))
    copy = forest.take_nodes(kept)
    grown = grown.append_nodes(1).append_nodes(
        len(kept),
        true_child=np.where(copy.is_split, place[copy.true_child], copy.true_child),
        false_child=np.where(copy.is_split, place[copy.false_child], copy.false_child),
        feature=copy.feature,
        threshold=copy.threshold,
        mode=copy.mode,
        missing_true=copy.missing_true,
    )
    roots, sets = place[forest.roots], place[forest.member_node]
    return dataclasses.replace(
        grown,
        roots=np.append(grown.roots, roots[roots != empty]),
        member_node=np.append(grown.member_node, sets[sets != empty]),
        member_value=np.append(grown.member_value, forest.member_value[sets != empty]),
    ), place
