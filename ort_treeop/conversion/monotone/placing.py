"""Make a monotone step exact for a later step that only compares its values with some edges."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ort_treeop.columns.graph import Columns, apply, look_up, where
from ort_treeop.columns.types import Typing
from ort_treeop.conversion.monotone.chains import Chains, alike, chain_behind
from ort_treeop.conversion.monotone.cuts import Cuts
from ort_treeop.conversion.monotone.formulas import STAIRCASE
from ort_treeop.conversion.monotone.ranks import INFINITY, Array, to_float
from ort_treeop.conversion.writer.thresholds import graph_thresholds
from ort_treeop.forest.forest import Mode


def placed_among(columns: Columns, edges: Sequence[Any], typing: Typing) -> Columns:
    """Replace each chain by a staircase, which is on the same side of each of its column's edges.

    A stair runs from one crossing of an edge to the next, and has the chain's value at its start.
    """
    new = list(columns)
    for chains in alike(enumerate(chain_behind(each, typing) for each in columns)):
        compute = Chains(list(chains.values()))
        cuts, listed = Cuts(compute, len(chains)), [_thresholds(edges[n]) for n in chains]
        owners, thresholds = np.arange(len(chains)).repeat([*map(len, listed)]), np.hstack(listed)
        found = cuts.find(owners, thresholds)
        wobbles = cuts.wobbles(owners, thresholds, found)
        for n, (number, chain) in enumerate(chains.items()):
            if not cuts.is_found[n]:
                continue
            ends = [found[owners == n], *wobbles.get(n, []), cuts.low[n] - 1, cuts.high[n]]
            ranks = np.unique(np.hstack(ends)) + 1
            starts = to_float(ranks[(ranks > -INFINITY) & (ranks <= INFINITY)])
            (stairs,) = compute(np.hstack([-np.inf, starts, np.nan])[None], np.array([n]), True)
            given = Columns.of([chain.base]).cast("float64")
            place = where(np.isnan(given), np.nan, apply("search_sorted", given, edges=[starts]))
            placed = look_up(place, range(len(starts) + 1), stairs)
            placed = placed.named([(0,)], columns[number], own_values=STAIRCASE)
            new[number] = placed.held_as(new[number].type).at(0)
            for each in chain.assumed:
                typing.pin(each)
    return Columns.of(new)


def _thresholds(edges: Any) -> Array:
    """List the tests `value <= threshold` that settle any comparison, in float64 or float32."""
    with np.errstate(over="ignore"):
        edges = np.hstack([edges, np.float32(edges), -np.inf, np.inf]).astype(np.float64)
        edges = np.append(edges, np.nextafter(edges, -np.inf))
    modes = np.full(len(edges), Mode.LEQ, np.uint8)
    edges = np.append(edges, graph_thresholds(edges, modes, "float32", np.dtype(np.float64)))
    return np.unique(edges[~np.isnan(edges)])
