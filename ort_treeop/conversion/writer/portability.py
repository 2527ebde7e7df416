"""Respell the forms of tree that ONNX Runtime's builtin operator refuses or gets wrong.

Each function keeps the meaning that the spec gives, so a file is right with and without the plugin.
"""

import dataclasses
from typing import Any

import numpy as np

from ort_treeop.conversion.writer.layout import Layout
from ort_treeop.forest.forest import Forest, Mode
from ort_treeop.forest.sets import blocks, runs

_LARGEST_MEMBER = 2**31 - 1


def respell(forest: Forest, dtype: np.dtype) -> Forest:
    """Return the same forest without lone leaves, NEQ tests or sets that the builtin refuses."""
    forest = _without_lone_leaves(forest)
    forest = _without_not_equal(forest)
    forest = _without_impossible_values(forest, dtype)
    return _without_odd_members(forest)


def _without_lone_leaves(forest: Forest) -> Forest:
    """The builtin reads the wrong leaf of a one-leaf tree, and needs at least one tree."""
    if len(forest.roots) == 0:
        root = np.array([len(forest.mode)], np.int32)
        forest = dataclasses.replace(forest.append_nodes(1), roots=root)
    lone = ~forest.is_split[forest.roots]
    if not lone.any():
        return forest
    leaves, roots = forest.roots[lone], forest.roots.copy()
    roots[lone] = len(forest.mode) + np.arange(len(leaves))
    forest = forest.append_nodes(len(leaves), true_child=leaves, false_child=leaves)
    return dataclasses.replace(forest, roots=roots)


def _without_not_equal(forest: Forest) -> Forest:
    """The builtin sends NaN down the true branch of NEQ, whatever the node says."""
    swap = (forest.mode == Mode.NEQ) & forest.is_split
    if not swap.any():
        return forest
    return dataclasses.replace(
        forest,
        mode=np.where(swap, np.uint8(Mode.EQ), forest.mode),
        true_child=np.where(swap, forest.false_child, forest.true_child),
        false_child=np.where(swap, forest.true_child, forest.false_child),
        missing_true=forest.missing_true ^ swap,
    )


def _without_impossible_values(forest: Forest, dtype: np.dtype) -> Forest:
    """Drop what no input can equal. A test left with nothing becomes `x < -inf`."""
    is_set, is_equal = forest.mode == Mode.MEMBER, forest.mode == Mode.EQ
    if not (is_set.any() or is_equal.any()):
        return forest
    narrowest = np.float32 if forest.precision == "float32" else dtype
    node, value = forest.member_node, forest.member_value
    with np.errstate(over="ignore"):
        if not all((some.astype(narrowest) == some).all() for some in blocks(value)):
            possible = value.astype(narrowest) == value
            node, value = node[possible], value[possible]
        never = is_equal & (forest.threshold.astype(narrowest) != forest.threshold)
    is_empty = is_set.copy()
    is_empty[runs(node)[0]] = False
    never |= is_empty
    return dataclasses.replace(
        forest,
        mode=np.where(never, np.uint8(Mode.LT), forest.mode),
        threshold=np.where(never, -np.inf, np.where(is_set, 0, forest.threshold)),
        member_node=node,
        member_value=value,
    )


def _without_odd_members(forest: Forest) -> Forest:
    """The builtin's sets hold only whole numbers. Test any other member with an EQ of its own."""
    node, value = forest.member_node, forest.member_value
    if not any(_is_odd(some).any() for some in blocks(value)):
        return forest
    odd = _is_odd(value) & (forest.mode[node] == Mode.MEMBER) & forest.is_split[node]
    if not odd.any():
        return forest
    order = np.argsort(node[odd], kind="stable")
    owner, members = node[odd][order], value[odd][order]
    added = len(forest.mode) + np.arange(len(owner))
    last = np.append(owner[1:] != owner[:-1], True)
    first = np.roll(last, 1)
    forest = dataclasses.replace(forest, member_node=node[~odd], member_value=value[~odd])
    forest = forest.append_nodes(
        len(owner),
        true_child=forest.true_child[owner],
        false_child=np.where(last, forest.false_child[owner], added + 1),
        feature=forest.feature[owner],
        threshold=members,
        mode=Mode.EQ,
    )
    forest.false_child[owner[first]] = added[first]
    emptied = np.setdiff1d(owner, forest.member_node)
    forest.mode[emptied], forest.threshold[emptied] = Mode.LT, -np.inf
    return forest


def _is_odd(members: np.ndarray) -> np.ndarray:
    return np.asarray((members != np.floor(members)) | (members < 0) | (members > _LARGEST_MEMBER))


def separate_lookalikes(layout: Layout) -> Layout:
    """Keep the builtin from merging equality tests whose true branches only look the same.

    It merges a test with one on the same column below its false branch if their true branches
    have the same splits and weights, overlooking targets and NaN directions. A split that every
    row passes, put between the two, stops that.
    """
    tests_equality = layout.mode >= Mode.EQ
    upper = np.flatnonzero(tests_equality & (layout.false_child >= 0))
    lower = layout.false_child[upper]
    chained = tests_equality[lower] & (layout.feature[upper] == layout.feature[lower])
    upper, lower = upper[chained], lower[chained]
    at_risk = layout.missing_true[upper] != layout.missing_true[lower]
    alike = np.ones(len(upper), bool)

    # Compare all the pairs of true branches at once, level by level.
    pair, one, other = np.arange(len(upper)), layout.true_child[upper], layout.true_child[lower]
    while len(pair):
        alike[pair[(one < 0) != (other < 0)]] = False
        leaf = (one < 0) & (other < 0)
        alike[pair[leaf][_differ(layout.leaf_weight, ~one[leaf], ~other[leaf])]] = False
        at_risk[pair[leaf][_differ(layout.leaf_target, ~one[leaf], ~other[leaf])]] = True
        go_on = (one >= 0) & (other >= 0) & alike[pair]
        pair, one, other = pair[go_on], one[go_on], other[go_on]
        alike[pair[_differ(layout.feature, one, other)]] = False
        at_risk[pair[_differ(layout.missing_true, one, other)]] = True
        # Sets are not compared, so two of them may differ in any way.
        has_set = (layout.mode[one] == Mode.MEMBER) | (layout.mode[other] == Mode.MEMBER)
        at_risk[pair[has_set]] = True
        pair = np.tile(pair, 2)
        one, other = (np.append(layout.true_child[n], layout.false_child[n]) for n in (one, other))

    upper, lower = upper[alike & at_risk], lower[alike & at_risk]
    if len(upper) == 0:
        return layout
    added = np.arange(len(upper))
    arrays: dict[str, Any] = {}
    for name, values in {
        "true_child": lower,
        "false_child": ~(len(layout.leaf_weight) + added),
        "feature": layout.feature[upper],
        "threshold": np.inf,
        "mode": Mode.LEQ,
        "missing_true": True,
        "leaf_target": 0,
        "leaf_weight": 0,
    }.items():
        old = getattr(layout, name)
        arrays[name] = np.append(old, np.broadcast_to(values, len(added)).astype(old.dtype))
    arrays["false_child"][upper] = len(layout.mode) + added
    return dataclasses.replace(layout, **arrays)


def _differ(values: np.ndarray, one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.asarray(values[one] != values[other])
