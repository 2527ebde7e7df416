"""Find where monotone chains cross their thresholds, by bisection over the floats."""

from typing import NamedTuple

import numpy as np

from ort_treeop.conversion.monotone.chains import Chains
from ort_treeop.conversion.monotone.ranks import INFINITY, Array, last_true, to_float, to_rank

_SIZES = np.concatenate([[0], np.geomspace(1e-20, 1e20, 81), [np.inf]])
_GRID = np.concatenate([-_SIZES[:0:-1], _SIZES])
# A last digit errs over a run of floats that share an intermediate result. The runs may be of any
# length, and those that matter are among the nearest few, so the steps grow with the distance.
_STEPS = np.unique(np.concatenate([np.arange(48), 48 * 1.1 ** np.arange(110)]).astype(np.int64))
_STEPS = np.append(_STEPS, 2 ** np.arange(21, 51))
_NEIGHBOURS = np.concatenate([-_STEPS[::-1], _STEPS + 1])
_NARROW_NEIGHBOURS = np.union1d(_NEIGHBOURS, _NEIGHBOURS[abs(_NEIGHBOURS) < 2**21] * 2**29)
"""These count the floats of float32 too."""
_CLOSE_LOOK = 4096
_THRESHOLDS_PER_BATCH = 512
_MOST_PATCHES = 64


class Patch(NamedTuple):
    """The trees must read `value` in place of any number from `low` to `high`."""

    low: float
    high: float
    value: float


class Cuts:
    """Hold, for some chains, the range in which each is defined, and whether it rises there."""

    def __init__(self, chains: Chains, count: int) -> None:
        self._chains, every = chains, np.arange(count)
        self._neighbours = _NARROW_NEIGHBOURS if chains.is_narrow else _NEIGHBOURS
        values = chains(np.tile(_GRID, (count, 1)), every)
        is_number = ~np.isnan(values)
        first, last = is_number.argmax(axis=1), -1 - is_number[:, ::-1].argmax(axis=1)
        self.rises = values[every, first] < values[every, last]
        self.is_found = self.rises | (values[every, first] > values[every, last])

        def is_defined(ranks: Array) -> Array:
            return ~np.isnan(chains(to_float(ranks), every))

        beyond = np.full(count, INFINITY + 1)
        self.low = last_true(is_defined, to_rank(_GRID[first]), -beyond)
        self.high = last_true(is_defined, to_rank(_GRID[last]), beyond)

    def find(self, chain: Array, thresholds: Array) -> Array:
        """Give the last rank before each chain crosses from or to `value <= threshold`."""
        low, high = self.low[chain], self.high[chain]
        cuts = last_true(lambda ranks: self._is_before(ranks, chain, thresholds), low - 1, high + 1)
        return np.select([cuts < low, cuts == high], [-INFINITY - 1, INFINITY], cuts)

    def patches(
        self, chain: Array, thresholds: Array, cuts: Array
    ) -> dict[int, list[Patch] | None]:
        """Mend the chains that cross a threshold more than once. None if that cannot be done.

        The arrays are sorted by chain, and then by threshold.
        """
        mended = {}
        for number, found_edges in self.wobbles(chain, thresholds, cuts).items():
            own = slice(*np.searchsorted(chain, [number, number + 1]))
            mended[number] = self._mend(number, thresholds[own], cuts[own], found_edges)
        return mended

    def wobbles(self, chain: Array, thresholds: Array, cuts: Array) -> dict[int, list[Array]]:
        """Give the last rank before each crossing of a threshold that is crossed several times."""
        edges: dict[int, list[Array]] = {}
        for start in range(0, len(cuts) * self._chains.may_wobble, _THRESHOLDS_PER_BATCH):
            part = slice(start, start + _THRESHOLDS_PER_BATCH)
            ranks = self._near(cuts[part], self._neighbours, chain[part])
            is_before = self._is_before(ranks, chain[part], thresholds[part])
            is_wrong = is_before != (ranks <= cuts[part, None])
            for row in np.flatnonzero(is_wrong.any(axis=1)):
                one, reach = [start + row], np.abs(self._neighbours[is_wrong[row]]).max()
                found = self._crossings(chain[one], thresholds[one], cuts[one], int(reach))
                edges.setdefault(int(chain[start + row]), []).append(found)
        return edges

    def _is_before(self, ranks: Array, chain: Array, thresholds: Array) -> Array:
        passes = self._chains(to_float(ranks), chain) <= thresholds[:, None]
        return np.asarray(passes == self.rises[chain, None])

    def _near(self, cuts: Array, steps: Array, chain: Array) -> Array:
        low, high = self.low[chain, None], self.high[chain, None]
        return np.asarray((cuts[:, None].clip(low, high) + steps).clip(low, high))

    def _crossings(self, chain: Array, threshold: Array, cut: Array, reach: int) -> Array:
        """Give the last rank before each crossing of one threshold."""
        stride = 1 + min(reach, 2**48) * 8 // _CLOSE_LOOK
        steps = np.union1d(np.arange(-_CLOSE_LOOK, _CLOSE_LOOK) * stride, self._neighbours)
        ranks = self._near(cut, steps, chain)
        (sides,) = self._is_before(ranks, chain, threshold)
        (places,) = np.nonzero(sides[1:] != sides[:-1])
        chain, threshold = chain.repeat(len(places)), threshold.repeat(len(places))
        return last_true(
            lambda middle: self._is_before(middle, chain, threshold) == sides[places, None],
            ranks[0, places],
            ranks[0, places + 1],
        )

    def _mend(
        self, chain: int, thresholds: Array, cuts: Array, edges: list[Array]
    ) -> list[Patch] | None:
        """Replace each range that is on a wrong side of a cut by a number on the right sides."""
        cuts = np.sort(cuts)
        ends = np.unique(np.concatenate([*edges, cuts]).clip(self.low[chain] - 1, self.high[chain]))
        ends = np.union1d(ends, [self.low[chain] - 1, self.high[chain]])
        starts, ends = ends[:-1] + 1, ends[1:]
        (values,) = self._chains(to_float(starts)[None], np.array([chain]))
        crossed = np.searchsorted(thresholds, values)
        crossed = crossed if self.rises[chain] else len(cuts) - crossed
        is_wrong = crossed != np.searchsorted(cuts, starts)
        stand_ins = np.append(cuts, cuts[-1] + 1)[crossed[is_wrong]]
        has_room = np.array_equal(np.searchsorted(cuts, stand_ins), crossed[is_wrong])
        if not has_room or len(stand_ins) > _MOST_PATCHES or (abs(stand_ins) > INFINITY).any():
            return None
        return list(map(Patch, *map(to_float, (starts[is_wrong], ends[is_wrong], stand_ins))))
