"""Offer a trainer plain rows and then edge cases, such as NaN, to compare on all that it takes.

A trainer refuses a whole batch for one value, so a refused batch is split and offered again.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ort_treeop.columns.graph import INPUT, nodes_behind
from ort_treeop.conversion.model import Model
from ort_treeop.errors import TreeOpError
from ort_treeop.verify.probes.rows import Probes

Array = NDArray[Any]
Offer = Callable[[Array], bool]
"""An offer compares the answers for some cells, and says whether the trainer took them."""

UNSEEN = -1
"""In a column that has a category table, this cell stands for an unseen category."""

_ROWS, _LEAST_ROWS, _MOST_CELLS = 512, 16, 2**19
_ROWS_A_COLUMN, _LEAST_SINGLE_ROWS = 8, 128
_DENSE_ROWS, _DENSE_SHARE = 32, 0.3
# Each offer costs a call of the trainer, which can take 20 ms however few the rows.
_MOST_GROUPS, _MOST_HALVES = 32, 8
_HUGE = 1e30  # Trainers refuse what float32 cannot hold, and some refuse a sum of such numbers.


def offer_rows(model: Model, probes: Probes, offer: Offer) -> None:
    """Offer plain rows, and then zeros, NaN, infinities and unseen categories in every column.

    The number of rows does not grow with the table's width, so the time is linear in it.
    """
    width, numbers = probes.cells.width, probes.are_numbers
    count = int(np.clip(_MOST_CELLS // width, _LEAST_ROWS, _ROWS))
    rows = probes.rows(count).clip(-_HUGE, _HUGE)
    is_bounded = _are_bounded(probes, rows)
    if not _offer_halves(rows[is_bounded], offer):
        # A step may fail outside its domain, as feature-engine's logarithm does.
        middle = rows.clip(*np.quantile(rows, [0.25, 0.75], axis=0, method="nearest"))
        offer(np.where(numbers, middle, rows))

    sweep, groups = _sweep(probes, count), _groups(model, numbers)
    takes_unseen = ~numbers
    for table in model.metadata.categories:
        if table.column is not None and table.unseen == "error":
            takes_unseen[table.column] = False
    for values, allowed in (
        ((0.0, -0.0), numbers),
        ((np.nan,), np.ones(width, bool)),
        ((np.inf, -np.inf), numbers),
        ((UNSEEN,), takes_unseen),
    ):
        parts = [part for group in groups if len(part := group[allowed[group]])]
        if len(parts) > 1 and offer(sweep.cells(values, np.flatnonzero(allowed))):
            continue
        for columns in parts:
            if not offer(sweep.cells(values, columns)):
                _offer_parts(sweep, values, columns, offer)
    _offer_halves(rows[~is_bounded], offer)


class _Sweep(NamedTuple):
    """A sweep holds plain rows, and marks the cells in them that get an edge case."""

    rows: Array
    chosen: NDArray[np.bool_]

    def cells(self, values: Sequence[float], columns: Array) -> Array:
        """Repeat the rows for each value, and put it in the chosen cells of these columns."""
        used = np.flatnonzero(self.chosen[:, columns].any(axis=1))
        row, place = np.nonzero(self.chosen[np.ix_(used, columns)])
        cells = np.repeat(self.rows[None, used], len(values), axis=0)
        cells[:, row, columns[place]] = np.array(values)[:, None]
        return np.concatenate(cells)


def _sweep(probes: Probes, count: int) -> _Sweep:
    """Choose the cells that get an edge case.

    First come rows with one such cell, which reach a split on its column. Then come rows with many.
    """
    width, random = probes.cells.width, probes.random
    # Aims that share a row get in each other's way, so a wide table has fewer for each column.
    each = max(min(_ROWS_A_COLUMN, count // width), _LEAST_SINGLE_ROWS // width, 1)
    rows, constraints = probes.rows_by_column(min(count, each * width), each)
    rows = rows.clip(-_HUGE, _HUGE)
    is_bounded = _are_bounded(probes, rows)
    bounded = np.flatnonzero(is_bounded)

    constraints = constraints.where(random.permutation(np.flatnonzero(is_bounded[constraints.row])))
    constraints = constraints.where(np.argsort(constraints.column, kind="stable"))
    rank = np.arange(len(constraints.row)) - np.searchsorted(constraints.column, constraints.column)
    constraints = constraints.where(rank < each)
    # A column that a step mixes with others, or that no tree reads, takes any rows.
    lacking = max(1, min(each, count // width)) - np.bincount(constraints.column, minlength=width)
    others = np.arange(width).repeat(lacking.clip(0))
    row = np.append(constraints.row, random.choice(bounded, len(others)))
    column = np.append(constraints.column, others)
    # Each cell has a row to itself, unless the table is too wide for that.
    base, row = (row, np.arange(len(row))) if len(row) <= count else (np.arange(len(rows)), row)

    dense = random.random((min(_DENSE_ROWS, count // 4), width)) < _DENSE_SHARE
    dense[0] = True
    chosen = np.vstack([np.zeros((len(base), width), bool), dense])
    chosen[row, column] = True
    return _Sweep(rows[np.append(base, random.choice(bounded, len(dense)))], chosen)


def _groups(model: Model, are_numbers: NDArray[np.bool_]) -> list[Array]:
    """Group the columns that the same steps read, since a step refuses a value in all or none.

    Each category column stands alone, as what it takes depends on its training data.
    """
    steps: list[list[int]] = [[] if each else [-1 - n] for n, each in enumerate(are_numbers)]
    for number, node in enumerate(nodes_behind(model.head.values())):
        for first, positions in (run for each in node.inputs for run in each.runs):
            if first.node is INPUT and node.function != "trees" and len(positions) < len(steps):
                for column in np.unique(positions):
                    steps[column].append(number)
    alike: dict[tuple[int, ...], list[int]] = {}
    for column, key in enumerate(steps):
        alike.setdefault(tuple(key), []).append(column)
    groups = list(alike.values())
    step = -(-len(groups) // _MOST_GROUPS)
    return [np.concatenate(groups[n : n + step]) for n in range(0, len(groups), step)]


def _offer_parts(sweep: _Sweep, values: Sequence[float], columns: Array, offer: Offer) -> None:
    """Split a refused offer into halves of its columns, or else by value, and offer the parts.

    If no part is taken either, the trainer refuses these values throughout.
    """
    by_columns = [(values, half) for half in np.array_split(columns, 2)]
    by_value = [([value], columns) for value in values]
    for parts in (by_columns if len(columns) > 1 else [], by_value if len(values) > 1 else []):
        refused = [part for part in parts if not offer(sweep.cells(*part))]
        if len(refused) < len(parts):
            for part in refused:
                _offer_parts(sweep, *part, offer)
            return


def _offer_halves(rows: Array, offer: Offer) -> bool:
    """Offer the rows, and then halves of whatever is refused, a bounded number of times.

    Say whether any were taken.
    """
    queue, is_taken = [rows] if len(rows) else [], False
    for part in itertools.islice(queue, 1 + _MOST_HALVES):
        if offer(part):
            is_taken = True
        elif len(part) > 1:
            queue.extend(np.array_split(part, 2))
    return is_taken


def _are_bounded(probes: Probes, rows: Array) -> NDArray[np.bool_]:
    """Mark the rows for which no step overflows or gives NaN, or all rows if there is none."""
    try:
        parts = probes.trees.read(probes.cells.feeds(rows))
        sizes = [np.abs(np.hstack(matrices)).max(axis=1) for matrices in parts]
    except TreeOpError:  # If the trainer takes such a row, the comparison meets this error again.
        return np.ones(len(rows), bool)
    is_bounded = np.concatenate(sizes) <= _HUGE
    return is_bounded if is_bounded.any() else ~is_bounded
