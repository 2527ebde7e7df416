"""Rewrite a model's forests to read what goes into its monotone steps."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from ort_treeop.columns.graph import (
    IN_FLOAT32,
    Column,
    Columns,
    Node,
    apply,
    nodes_behind,
    where,
)
from ort_treeop.columns.one_hot import sparing_one_hot
from ort_treeop.columns.types import Typing
from ort_treeop.conversion.model import ChangedForest, Model
from ort_treeop.conversion.monotone.chains import (
    Chain,
    Chains,
    alike,
    chain_behind,
    exact_chain_behind,
)
from ort_treeop.conversion.monotone.cuts import Cuts, Patch
from ort_treeop.conversion.monotone.ranks import INFINITY, to_float
from ort_treeop.conversion.writer.thresholds import graph_thresholds
from ort_treeop.forest.forest import Forest, Mode

_SCALING = ("subtract", "multiply", "divide", "quantile_shares")
_MOST_NODES = 2**17
"""A larger forest would take long to move, and its run dwarfs that of an exact step."""

_ChainOf = Callable[[Column, Forest], Chain | None]


def with_moved_thresholds(model: Model, n_inputs: int, typing: Typing) -> Model:
    """Give a model whose trees skip the inexact steps. Its input has so many columns.

    Thresholds hold for one form of a step, so `typing` is changed to refuse any other.
    """

    def chain_of(column: Column, forest: Forest) -> Chain | None:
        chain = chain_behind(column, typing)
        # Rounding to float32 hides last digits, so it is not worth refusing any form of rows.
        is_needed = forest.precision == "float64" or str(column.inexact_step).endswith(IN_FLOAT32)
        return chain if chain and (is_needed or chain.compares or not chain.assumed) else None

    return _with_chains_moved(model, n_inputs, chain_of, typing.pin)


def without_scaling(model: Model, forms: Sequence[bool], dtype: np.dtype) -> Model:
    """Give a model whose trees skip the exact steps too, for one graph's forms and input type.

    The stored model keeps these steps, so that it serves columns of any types.
    """
    trees = [node for node in nodes_behind(model.head.values()) if node.function == "trees"]
    read = [node.inputs[0] for node in trees]
    is_small = sum(len(node.params["forest"].mode) for node in trees) <= _MOST_NODES
    if not is_small or all(node.function not in _SCALING for node in nodes_behind(read)):
        return model

    def chain_of(column: Column, _: Forest) -> Chain | None:
        return exact_chain_behind(column, forms, dtype)

    return _with_chains_moved(model, model.metadata.n_features, chain_of, lambda _: None)


def _with_chains_moved(
    model: Model, n_inputs: int, chain_of: _ChainOf, pin: Callable[[int], None]
) -> Model:
    moved: dict[object, tuple[Forest, Columns]] = {}  # A node and its term share one forest.

    def move(forest: Forest, columns: Columns) -> ChangedForest:
        key = id(forest), *((run[0].node, run[1].tobytes()) for run in columns.runs)
        if key not in moved:
            moved[key] = _moved(forest, columns, chain_of, pin)
        return *moved[key], None

    return model.with_forests(n_inputs, move)


def _moved(
    forest: Forest, columns: Columns, chain_of: _ChainOf, pin: Callable[[int], None]
) -> tuple[Forest, Columns]:
    forest.validate()
    is_order = forest.mode < Mode.EQ
    matched = set(forest.feature[forest.is_split & ~is_order].tolist())
    groups = alike(
        (n, chain_of(each, forest)) for n, each in enumerate(columns) if n not in matched
    )
    if not groups:
        return forest, columns

    wide = graph_thresholds(forest.threshold, forest.mode, forest.precision, np.dtype(np.float64))
    moved = dataclasses.replace(
        forest,
        threshold=np.where(is_order & forest.is_split, wide, forest.threshold),
        mode=forest.mode.copy(),
        missing_true=forest.missing_true.copy(),
        precision="float64",
    )
    new, patches = list(columns), dict[int, list[Patch]]()
    for chains in groups:
        for number, own in _move_splits(moved, chains).items():
            new[number], patches[number] = chains[number].base, own
            for n in chains[number].assumed:
                pin(n)
    if not patches:
        return forest, columns
    if matched and forest.precision == "float32":
        rounded = Node("to_float32", (columns[sorted(matched)],), len(matched))
        for number, column in zip(sorted(matched), sparing_one_hot(rounded), strict=True):
            new[number] = column
    return moved, _patched(new, patches)


def _move_splits(forest: Forest, chains: dict[int, Chain]) -> dict[int, list[Patch]]:
    """Change the splits on these columns in place. Give the patches of each column that moved."""
    numbers, compute = np.array(list(chains)), Chains(list(chains.values()))
    cuts = Cuts(compute, len(chains))
    nodes = np.flatnonzero(forest.is_split & np.isin(forest.feature, numbers))
    chain, mode = np.searchsorted(numbers, forest.feature[nodes]), forest.mode[nodes]
    # Each test is `value <= bound` or its opposite.
    is_strict, wants_less = np.isin(mode, (Mode.LT, Mode.GTE)), mode <= Mode.LT
    bounds = forest.threshold[nodes]
    can_move = cuts.is_found.copy()
    can_move[chain[np.isnan(bounds) | (is_strict & (bounds == -np.inf))]] = False
    bounds = np.where(is_strict, np.nextafter(bounds, -np.inf), bounds)

    # The ends of a range that counts as missing are found like thresholds.
    limits = {n: c.missing_within for n, c in enumerate(chains.values())}
    gaps = [(n, limit) for n, limit in limits.items() if limit is not None]
    ends = [(n, end) for n, limit in gaps for end in (np.nextafter(-limit, -np.inf), limit)]
    asked = np.append(chain + 0j, [n for n, _ in ends])  # Complex numbers sort as pairs do.
    asked.imag = np.append(bounds, [end for _, end in ends])
    pairs, places = np.unique(asked, return_inverse=True)
    owners, thresholds = pairs.real.astype(np.intp), pairs.imag
    found = cuts.find(owners, thresholds)
    mended = cuts.patches(owners, thresholds, found)
    can_move[[n for n, own in mended.items() if own is None]] = False
    patches = {n: mended.get(n) or [] for n in np.flatnonzero(can_move).tolist()}
    cut, gap_ends = found[places[: len(nodes)]], found[places[len(nodes) :]].reshape(-1, 2)
    for (n, _), (before, last) in zip(gaps, np.sort(gap_ends), strict=True):
        if n in patches and before < last:
            low, high = to_float(np.array([before + 1, last]))
            patches[n].append(Patch(low, high, np.nan))

    missing = np.full((len(chains), 1), np.nan)
    filled = compute(missing, np.arange(len(chains)), fills=True)[chain, 0]
    missing_true = np.where(
        np.isnan(filled), forest.missing_true[nodes], (filled <= bounds) == wants_less
    )
    wants_low = wants_less == cuts.rises[chain]
    # Outside its domain a step gives NaN, which needs no patch if it goes where those values go.
    for sign, edge, is_low in ((-1, cuts.low, cut >= -INFINITY), (1, cuts.high, cut == INFINITY)):
        for n in np.unique(chain[(is_low == wants_low) != missing_true]).tolist():
            if n in patches and abs(edge[n]) < INFINITY:
                low, high = sorted(to_float(np.array([edge[n] + sign, sign * INFINITY])))
                patches[n].append(Patch(low, high, np.nan))

    is_strict = (is_strict & (cut < INFINITY)) | (cut < -INFINITY)
    modes = np.array([[Mode.GT, Mode.GTE], [Mode.LEQ, Mode.LT]])
    kept = can_move[chain]
    forest.mode[nodes[kept]] = modes[wants_low.astype(int), is_strict.astype(int)][kept]
    forest.threshold[nodes[kept]] = to_float(cut + is_strict)[kept]
    forest.missing_true[nodes[kept]] = missing_true[kept]
    return {int(numbers[n]): own for n, own in patches.items()}


def _patched(columns: list[Column], patches: dict[int, list[Patch]]) -> Columns:
    """Apply every column's first patch, then every second one, and so on."""
    for turn in range(max(map(len, patches.values()))):
        numbers = [number for number, own in patches.items() if turn < len(own)]
        low, high, value = np.array([patches[number][turn] for number in numbers]).T
        given = Columns.of(columns[number] for number in numbers).cast("float64")
        is_inside = given <= high
        if (low > -np.inf).any():
            is_inside = apply("logical_and", given >= low, is_inside)
        for number, column in zip(numbers, where(is_inside, value, given), strict=True):
            columns[number] = column
    return Columns.of(columns)
