"""Describe the columns of a `FeedPlan` to the binding's readers, which decide nothing themselves.

A reader takes only what is plainly right. For anything else it returns None, and the plan then
gives the answer or the refusal.
"""

import enum
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ort_treeop.categories import Codec
from ort_treeop.compiled import binding
from ort_treeop.data.cells import Cells
from ort_treeop.data.features import Features
from ort_treeop.data.table import MatrixTable, RecordTable, Table

ReadFrame = Callable[[Table, int, int], NDArray[Any] | None]


class Target(NamedTuple):
    """A target says where one column goes in the graph's matrix, and what its cells become."""

    place: int = -1
    """It is -1 if the column is never read."""
    codes: binding.Codes | None = None
    takes_none: bool = False
    rounds: bool = False
    """Its numbers go through float32."""
    is_exact: bool = False
    """A number which that would change is refused."""


class _Text(enum.IntEnum):
    """Text in a column of categories is part of an array's schema, so the reader checks for it."""

    EITHER, ABSENT, PRESENT = 0, 1, 2


class _Lists(enum.IntEnum):
    """Nested lists have an array's schema if NumPy would read them as this."""

    NEVER, FLOATS, OBJECTS = 0, 1, 2


class RowLayout(NamedTuple):
    """These are the arguments of `binding.RowReader`."""

    columns: tuple[tuple[Any, _Text, Target], ...]
    """Each starts with its key in a record."""
    array_type: np.dtype | None
    """It is None for records."""
    lists: _Lists
    width: int
    most_rows: int
    is_float32: bool
    is_one_cast: bool
    """An array has no cell that could be refused."""


def row_reader(
    features: Features, table: Table, targets: Mapping[int, Target], width: int, most_rows: int
) -> binding.RowReader | None:
    """Make a reader for arrays, lists or records of one schema. `targets` are by position."""
    dtype = features.inputs[0].dtype
    text: dict[int, _Text] = {}
    lists, is_one_cast = _Lists.NEVER, False
    if isinstance(table, RecordTable):
        keys, given = table.keys, None
    elif type(table) is MatrixTable and table.container(0) == "array":
        keys, given = (None,) * width, table.matrix.dtype
        if given.kind == "O":
            text = dict.fromkeys(features.text_categories, _Text.ABSENT)
            text |= dict.fromkeys(table.text, _Text.PRESENT)
            lists = _Lists.OBJECTS if table.text else _Lists.NEVER
        elif given.kind in "biuf":
            lists = _Lists.FLOATS if given == np.float64 else _Lists.NEVER
            is_one_cast = (given.kind == "f" or not features.exact_columns) and not any(
                each.codes or (each.is_exact and given != dtype) for each in targets.values()
            )
        else:
            return None
    else:
        return None
    columns = tuple(
        (key, text.get(position, _Text.EITHER), targets.get(position, Target()))
        for position, key in enumerate(keys)
    )
    layout = RowLayout(columns, given, lists, width, most_rows, dtype == np.float32, is_one_cast)
    return binding.RowReader(*layout)


def frame_reader(
    table: Table, targets: Mapping[int, Target], width: int, dtype: np.dtype
) -> ReadFrame:
    """Make a reader for these columns, by position, all of which the table `lends`."""
    lend, sources = table.lender(list(targets))
    columns = tuple(zip(sources, targets.values(), strict=True))
    read = binding.FrameReader(columns, width, dtype == np.float32).read
    return lambda table, start, stop: read(lend(table, start, stop), stop - start)


def encode_plain_cells(column: Cells, codec: Codec) -> NDArray[np.float64] | None:
    """Encode one column that Python has read."""
    if column.values.dtype.kind not in "biufO":
        return None
    reader = binding.FrameReader((((0, 0), Target(0, codec.codes)),), 1, False)
    codes = reader.read([(column.values, column.codes, column.missing)], column.n_rows)
    return None if codes is None else codes[:, 0]
