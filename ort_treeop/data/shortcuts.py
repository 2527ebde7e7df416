"""Take the quickest way from an array, lists, records or a sparse row to a graph's one matrix.

A shortcut takes only what is plainly right. For anything else it returns None, and the `FeedPlan`
for the same schema then gives the answer or the refusal.
"""

import enum
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ort_treeop.compiled import binding
from ort_treeop.data.features import Features
from ort_treeop.data.plan import FeedPlan, Match, SparseFeedPlan
from ort_treeop.data.sparse import SparseTable
from ort_treeop.data.table import MatrixTable, RecordTable, Table

ReadRows = Callable[[Any], NDArray[Any] | None]


class _Text(enum.IntEnum):
    """Text in a column of categories is part of an array's schema, so the reader checks for it."""

    EITHER, ABSENT, PRESENT = 0, 1, 2


class _Lists(enum.IntEnum):
    """Nested lists have an array's schema if NumPy would read them as this."""

    NEVER, FLOATS, OBJECTS = 0, 1, 2


class _Column(NamedTuple):
    key: Any
    place: int
    """It is -1 if the column is never read."""
    codes: binding.Codes | None
    takes_none: bool
    rounds: bool
    text: _Text


class Layout(NamedTuple):
    """A layout tells the compiled reader, `native/python/reader.h`, how to read one schema."""

    columns: tuple[_Column, ...]
    array_type: np.dtype | None
    """It is None for records."""
    lists: _Lists
    width: int
    most_rows: int
    is_float32: bool
    may_round: bool
    is_one_cast: bool
    """An array has no cell that could be refused."""


def compiled_reader(
    features: Features, table: Table, found: Match, plan: FeedPlan, most_rows: int
) -> binding.Reader | None:
    """Describe what a plan does to the compiled reader, if the schema is one that it reads."""
    singles, dtype = plan.single_columns(), features.inputs[0].dtype
    places = {position: feature for feature, position in found.positions.items()}
    if singles is None or not places or len(places) < len(found.positions):
        return None
    text: dict[int, _Text] = {}
    lists, is_one_cast = _Lists.NEVER, False
    if isinstance(table, RecordTable):
        keys, given = table.keys, None
    elif type(table) is MatrixTable and table.container(0) == "array":
        keys, given = (None,) * found.width, table.matrix.dtype
        if given.kind == "O":
            text = dict.fromkeys(features.text_categories, _Text.ABSENT)
            text |= dict.fromkeys(table.text, _Text.PRESENT)
            lists = _Lists.OBJECTS if table.text else _Lists.NEVER
        elif given.kind in "biuf":
            lists = _Lists.FLOATS if given == np.float64 else _Lists.NEVER
            is_exact = given.kind == "f" or not features.exact_columns
            may_cast = given == dtype or found.rounds or features.may_round
            is_one_cast = not singles and is_exact and may_cast
        else:
            return None
    else:
        return None

    def column(position: int, key: Any) -> _Column:
        place = places.get(position, -1)
        codec, is_plain = singles.get(place), place not in singles
        rounds, holds = is_plain and found.rounds, text.get(position, _Text.EITHER)
        return _Column(key, place, codec.codes if codec else None, is_plain, rounds, holds)

    columns = tuple(column(position, key) for position, key in enumerate(keys))
    rules = dtype == np.float32, features.may_round, is_one_cast
    return binding.Reader(*Layout(columns, given, lists, found.width, most_rows, *rules))


def sparse_reader(plan: SparseFeedPlan, table: SparseTable, features: Features) -> ReadRows | None:
    """Make a reader of one CSR row of the table's type and width."""
    takes_zeros = features.metadata is None or features.metadata.stored_zeros == "zero"
    if plan.rounds or table.matrix.dtype.kind != "f" or not takes_zeros:
        return None
    blank = np.full(plan.target.width or 0, table.absent, plan.target.dtype)
    place, dtype, shape = plan.places.take, table.matrix.dtype, (1, table.matrix.shape[1])

    def matrix(row: Any) -> NDArray[Any] | None:
        if type(row).__name__ not in ("csr_matrix", "csr_array"):
            return None
        if row.shape != shape or row.data.dtype != dtype:
            return None
        if len(row.indptr) != 2 or row.indices.itemsize != 4:
            return None
        first, last = row.indptr.tolist()
        columns, cells = row.indices[first:last], blank.copy()
        if len(set(columns.tolist())) < last - first:
            return None
        # Viewed as unsigned, a negative column is out of range too.
        try:
            cells[place(columns.view(np.uint32))] = row.data[first:last]
        except (LookupError, TypeError, ValueError):
            return None
        return cells[None]

    return matrix
