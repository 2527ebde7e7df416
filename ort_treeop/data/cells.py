"""`Cells` holds some rows of one column, and `CellError` refuses one of them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ort_treeop.errors import TreeOpError

FEW_ROWS = 64
"""With so few rows, it is quicker to look at each cell than to find the distinct ones first."""


class CellError(TreeOpError):
    """One value is refused. Each layer that knows more about its place fills that in."""

    def __init__(self, row: int, reason: str, column: str | int | None = None) -> None:
        super().__init__(row, reason, column)
        self.row, self.reason, self.column = row, reason, column

    def __str__(self) -> str:
        column = "" if self.column is None else f", column {self.column!r}"
        return f"row {self.row} (from 0){column}: {self.reason}"

    def after(self, rows: int) -> "CellError":
        """Return the same error, with its row counted from `rows` rows earlier."""
        return CellError(rows + self.row, self.reason, self.column)

    def at(self, unit: str, places: Sequence[int]) -> str:
        """Write the message for a file. `places` numbers its rows, and its columns count from 1."""
        parts = [f"{unit} {places[self.row]}"] if places else []
        if self.column is not None:
            number = self.column + 1 if isinstance(self.column, int) else repr(self.column)
            parts.append(f"column {number}")
        return f"{', '.join(parts)}: {self.reason}"


@contextmanager
def placing(column: str | int) -> Iterator[None]:
    """Add the column to any `CellError` that the block raises."""
    try:
        yield
    except CellError as error:
        raise CellError(error.row, error.reason, column) from None


class Cells(NamedTuple):
    """A column is plain `values`, or distinct `values` with one code a row (-1 if missing)."""

    values: NDArray[Any]
    codes: NDArray[Any] | None = None
    categorical: bool = False
    """The table gives the column a category type. Plain text may have `codes` too, for speed."""
    missing: Any = None
    """A code of -1 stands for this value: None, NaN or `pandas.NA`."""

    @property
    def n_rows(self) -> int:
        return len(self.values if self.codes is None else self.codes)

    def numbers(self) -> NDArray[Any]:
        """Return each row's number, with NaN where it is missing."""
        if self.codes is None:
            return self.values
        has_missing = (self.codes < 0).any()
        return (np.append(self.values, np.nan) if has_missing else self.values)[self.codes]

    def tolist(self) -> list[Any]:
        """Return each row's value as a Python object."""
        # Python has no nanoseconds, so NumPy would give such a date as an integer.
        values = as_objects(list(self.values)) if self.values.dtype.kind in "mM" else self.values
        if self.codes is None:
            return values.tolist()
        return [self.missing if code < 0 else values.item(code) for code in self.codes.tolist()]

    def part(self, start: int, stop: int) -> "Cells":
        if self.codes is None:
            return Cells(self.values[start:stop], None, self.categorical, self.missing)
        return Cells(self.values, self.codes[start:stop], self.categorical, self.missing)


def as_array(cells: Any) -> NDArray[Any]:
    """Make an array in which masked values are missing, and numbers beside text stay numbers."""
    if isinstance(cells, np.ma.MaskedArray) and np.ma.is_masked(cells):
        missing: Any = np.nan if cells.dtype.kind in "biuf" else None
        return np.where(cells.mask, missing, cells.data)
    if isinstance(cells, list) and cells and isinstance(cells[0], str):
        return as_objects(cells)
    try:
        # NumPy would first write every number beside the text as text, which takes far longer.
        if _starts_with_text(cells) and (objects := np.asarray(cells, object)).ndim == 2:
            return objects
        array = np.asarray(cells)
    except ValueError as error:
        raise TreeOpError(f"the rows do not form a table: {error}") from error
    return np.asarray(cells, object) if array.dtype.kind in "UST" else array


def _starts_with_text(rows: Any) -> bool:
    first = rows[0] if isinstance(rows, list | tuple) and rows else None
    return isinstance(first, list | tuple) and str in map(type, first)


def as_objects(cells: Sequence[Any]) -> NDArray[Any]:
    """Make a vector with one object for each cell, even if the cells are lists."""
    return np.fromiter(cells, object, len(cells))
