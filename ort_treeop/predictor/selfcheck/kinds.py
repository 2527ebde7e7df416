"""Probe rows by kind, so that those which a trainer refuses can be left out."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ort_treeop.errors import TreeOpError
from ort_treeop.probes.rows import Probes

UNSEEN = -1
"""In a column that has a category table, the cell for a category that is not in it."""

_ROWS, _LEAST_ROWS, _MOST_CELLS = 512, 16, 2**19
_ODD_SHARE = 0.3
_HUGE = 1e30  # Trainers refuse what float32 cannot hold, and some refuse a sum of such numbers.


class Block(NamedTuple):
    kinds: list[NDArray[Any]]
    """The rows of each kind."""

    @property
    def cells(self) -> NDArray[Any]:
        return np.concatenate(self.kinds)

    def parts(self) -> list["Block"]:
        """What to try once these rows are refused: each kind alone, and then its halves."""
        rows = self.kinds[0]
        if len(self.kinds) > 1:
            return [Block([kind]) for kind in self.kinds]
        if len(rows) == 1 or np.isinf(rows).any():  # Whoever refuses infinity does so anywhere.
            return []
        return [Block([half]) for half in np.array_split(rows, 2)]


def probe_blocks(probes: Probes) -> list[Block]:
    """Half of the rows are plain. The others hold NaN, zeros, unseen categories or infinity."""
    count = int(np.clip(_MOST_CELLS // probes.cells.width, _LEAST_ROWS, _ROWS))
    rows = probes.rows(count).clip(-_HUGE, _HUGE)
    is_tame = _are_tame(probes, rows)
    edges = np.array([8, 12, 13, 15]) * is_tame.sum() // 16
    plain, missing, zeros, unseen, infinite = np.split(rows[is_tame], edges)
    numbers = probes.are_numbers
    missing[_odd_cells(probes, missing, np.ones_like(numbers))] = np.nan
    zeros[_odd_cells(probes, zeros, numbers)] = 0
    unseen[_odd_cells(probes, unseen, ~numbers)] = UNSEEN
    chosen = _odd_cells(probes, infinite, numbers)
    infinite[chosen] = probes.random.choice([-np.inf, np.inf], chosen.sum())
    groups = [[plain, missing, zeros, unseen], [infinite], [rows[~is_tame]]]
    return [
        Block([kind for kind in group if len(kind)]) for group in groups if any(map(len, group))
    ]


def _are_tame(probes: Probes, rows: NDArray[Any]) -> NDArray[np.bool_]:
    """The rows for which no step overflows or gives NaN."""
    try:
        parts = probes.trees.read(probes.cells.feeds(rows))
        sizes = [np.abs(np.hstack(matrices)).max(axis=1) for matrices in parts]
    except TreeOpError:
        return np.ones(len(rows), bool)
    return np.concatenate(sizes) <= _HUGE


def _odd_cells(probes: Probes, rows: NDArray[Any], allowed: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Each quarter of the rows takes a quarter of the columns, since only some may refuse NaN."""
    chosen, columns = np.zeros(rows.shape, bool), np.flatnonzero(allowed)
    bands = np.array_split(columns, min(4, len(columns))) if len(columns) else []
    for part, band in zip(np.array_split(chosen, len(bands) or 1), bands, strict=False):
        part[:, band] = probes.random.random((len(part), len(band))) < _ODD_SHARE
        part[np.arange(len(part)), probes.random.choice(band, len(part))] = True
    return chosen
