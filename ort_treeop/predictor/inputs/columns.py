"""One view of pandas, Polars and Arrow tables. None of those libraries is imported here."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ort_treeop.errors import TreeOpError


class CellError(TreeOpError):
    """One value is refused. Each layer that knows more about its place fills that in."""

    def __init__(self, row: int, reason: str, column: str | int | None = None) -> None:
        super().__init__(row, reason, column)
        self.row, self.reason, self.column = row, reason, column

    def __str__(self) -> str:
        return f"row {self.row} (from 0), column {self.column!r}: {self.reason}"

    def at(self, unit: str, places: Sequence[int]) -> str:
        """The message for a file, whose rows have these numbers and whose columns count from 1."""
        column = self.column + 1 if isinstance(self.column, int) else repr(self.column)
        row = f"{unit} {places[self.row]}, " if places else ""
        return f"{row}column {column}: {self.reason}"


@contextmanager
def placing(column: str | int | None = None, first_row: int = 0) -> Iterator[None]:
    """Give a `CellError` its column, or count its row from the start of the whole table."""
    try:
        yield
    except CellError as error:
        known = column if error.column is None else error.column
        raise CellError(first_row + error.row, error.reason, known) from None


class Column(NamedTuple):
    """Plain `values`, or distinct `values` with one code a row (-1 where it is missing)."""

    values: NDArray[Any]
    codes: NDArray[Any] | None = None
    categorical: bool = False
    """The table declares the column to be categories; text has codes too, for speed alone."""

    def numbers(self) -> NDArray[Any]:
        """Each row's number, with NaN where it is missing."""
        if self.codes is None:
            return self.values
        has_missing = (self.codes < 0).any()
        return (np.append(self.values, np.nan) if has_missing else self.values)[self.codes]


class Table(NamedTuple):
    names: Sequence[str]
    n_rows: int
    read: Callable[[int, int, int], Column]
    """Given a column's position, a first row and an end row, returns those cells."""
    index_names: Sequence[str] = ()
    """Columns that hold a pandas index, which are features only if the model names them."""


def is_missing(value: Any) -> bool:
    if isinstance(value, float | np.floating):
        return bool(value != value)
    return value is None or value is getattr(sys.modules.get("pandas"), "NA", None)


def as_table(rows: Any) -> Table | None:
    """View anything with named columns as a `Table`. Returns None for anything else."""
    if isinstance(rows, Table):
        return rows
    if _is_instance(rows, "pandas", "DataFrame"):
        return _pandas_table(rows)
    if _is_instance(rows, "polars", "DataFrame"):
        return Table(rows.columns, rows.height, lambda i, a, b: _polars(rows.to_series(i)[a:b]))
    if _is_instance(rows, "pyarrow", "Table") or _is_instance(rows, "pyarrow", "RecordBatch"):
        return Table(
            rows.schema.names,
            rows.num_rows,
            lambda i, a, b: arrow_column(rows.column(i)[a:b]),
            pandas_index_names(rows.schema),
        )
    if isinstance(rows, np.ndarray) and rows.dtype.names:
        rows = {name: rows[name] for name in rows.dtype.names}
    if isinstance(rows, Mapping):
        return table_of(list(map(str, rows)), [Column(as_array(cells)) for cells in rows.values()])
    return None


def table_of(names: Sequence[str], columns: Sequence[Column]) -> Table:
    shapes = {(column.values if column.codes is None else column.codes).shape for column in columns}
    if len(shapes) != 1 or len(shape := shapes.pop()) != 1:
        raise TreeOpError("each column must be a sequence with one value a row, of the same length")

    def read(position: int, start: int, stop: int) -> Column:
        column = columns[position]
        if column.codes is None:
            return column._replace(values=column.values[start:stop])
        return column._replace(codes=column.codes[start:stop])

    return Table(names, shape[0], read)


def as_array(cells: Any) -> NDArray[Any]:
    """Like `np.asarray`, but masked values are missing, and numbers beside text stay numbers."""
    if isinstance(cells, np.ma.MaskedArray) and np.ma.is_masked(cells):
        missing: Any = np.nan if cells.dtype.kind in "biuf" else None
        return np.where(cells.mask, missing, cells.data)
    try:
        array = np.asarray(cells)
    except ValueError as error:
        raise TreeOpError(f"the rows do not form a table: {error}") from error
    return np.asarray(cells, object) if array.dtype.kind in "UST" else array


def pandas_index_names(schema: Any) -> list[str]:
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    return [name for name in index if isinstance(name, str)]


def arrow_column(cells: Any) -> Column:
    arrow = sys.modules["pyarrow"]
    if isinstance(cells, arrow.ChunkedArray):
        cells = cells.combine_chunks()
    categorical = arrow.types.is_dictionary(cells.type)
    is_text = cells.type in (arrow.string(), arrow.large_string(), arrow.string_view())
    # With nulls, NumPy would get integers as floats, which cannot tell large ids apart.
    if categorical or is_text or (cells.null_count and arrow.types.is_integer(cells.type)):
        encoded = cells if categorical else cells.dictionary_encode()
        codes = encoded.indices.cast(arrow.int64()).fill_null(-1).to_numpy()
        return Column(encoded.dictionary.to_numpy(zero_copy_only=False), codes, categorical)
    return Column(cells.to_numpy(zero_copy_only=False))


def _is_instance(value: Any, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _pandas_table(frame: Any) -> Table:
    def read(position: int, start: int, stop: int) -> Column:
        cells = frame.iloc[:, position].array[start:stop]
        if cells.dtype.name == "category":
            return Column(cells.categories.to_numpy(), cells.codes, categorical=True)
        if cells.dtype.name.startswith("dictionary<"):
            return arrow_column(cells.__arrow_array__())
        if cells.dtype.kind == "f":
            dtype = getattr(cells.dtype, "numpy_dtype", np.float64)
            return Column(cells.to_numpy(dtype, na_value=np.nan))
        if cells.dtype.kind in "biu" and not cells.isna().any():
            return Column(cells.to_numpy())
        try:
            codes, values = cells.factorize()
        except (TypeError, NotImplementedError):  # Lists, say: refused later, by row.
            return Column(cells.to_numpy())
        return Column(values.to_numpy(), codes)

    return Table([str(name) for name in frame.columns], len(frame), read)


def _polars(cells: Any) -> Column:
    polars = sys.modules["polars"]
    categorical = cells.dtype in (polars.Categorical, polars.Enum)
    if categorical:
        cells = cells.cast(polars.String)
    if cells.dtype == polars.String or (cells.has_nulls() and cells.dtype.is_integer()):
        codes = cells.rank("dense").cast(polars.Int64).fill_null(0).to_numpy() - 1
        return Column(cells.drop_nulls().unique().sort().to_numpy(), codes, categorical)
    return Column(
        np.array(cells.to_list(), object) if cells.dtype.is_nested() else cells.to_numpy()
    )
