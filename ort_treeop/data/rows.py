"""Recognize the containers in which users may pass their rows, and refuse any other by name."""

import functools
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ort_treeop.columns.types import ColumnType
from ort_treeop.compiled import binding
from ort_treeop.data.cells import Cells, as_array, as_objects
from ort_treeop.data.features import Features
from ort_treeop.data.frames import ArrowTable, PandasTable, PolarsTable, arrow_column
from ort_treeop.data.names import ColumnCountError, NameMatcher, listed
from ort_treeop.data.sparse import is_sparse, is_sparse_frame, sparse_frame_table, sparse_table
from ort_treeop.data.table import ColumnTable, MatrixTable, RecordTable, Table
from ort_treeop.errors import TreeOpError

_FRAMES = (
    ("pandas.DataFrame", PandasTable),
    ("polars.DataFrame", PolarsTable),
    ("pyarrow.Table", ArrowTable),
    ("pyarrow.RecordBatch", ArrowTable),
)
_SEQUENCES = (list, tuple, range, np.ndarray)
_TAKEN = (
    "pass a NumPy array or nested lists; a pandas, Polars or Arrow table; a dict of columns; one "
    "record or a list of them (dicts, pandas Series or pydantic models); or a SciPy sparse matrix"
)


class ExampleRows:
    """A user's example tells a reader about its columns, in any form that Predictor takes."""

    def __init__(self, rows: Any) -> None:
        self.rows = rows

    def column_names(self) -> Sequence[str] | None:
        table = as_table(self.rows)
        return None if table is None else [n for n in table.names if n not in table.index_names]

    def width(self) -> int:
        names = self.column_names()
        return len(names) if names is not None else int(np.shape(self.rows)[-1])

    def column_types(self, count: int, names: Sequence[str] | None) -> list[ColumnType | None]:
        if count == 1 and names is None and is_vector(self.rows):
            return [None]
        if is_sparse(self.rows):
            return [ColumnType(self.rows.dtype, container="sparse")] * count
        if is_sparse_frame(self.rows):
            common = np.result_type(*(each.subtype for each in self.rows.dtypes))
            return [ColumnType(common, container="sparse")] * count
        table = as_table(self.rows)
        if table is None:
            return [ColumnType(as_matrix(self.rows).dtype)] * count
        try:
            found = NameMatcher(names, count).present_in(table.names, table.index_names)
        except ColumnCountError as error:
            raise TreeOpError(
                f"the model takes {count} columns, but the example has {len(error.given)}"
            ) from None
        positions = map(found.get, range(count if names is None else len(names)))
        return [None if n is None else table.column_type(n, table.n_rows) for n in positions]

    def column_values(self, count: int, names: Sequence[str] | None, number: int) -> list[Any]:
        if self.column_types(count, names)[number] is None or is_sparse(self.rows):
            return []
        if (table := as_table(self.rows)) is None:
            return list(as_matrix(self.rows)[:, number])
        found = NameMatcher(names, count).present_in(table.names, table.index_names)
        return table.read(found[number], 0, table.n_rows).tolist()


def as_table(rows: Any) -> Table | None:
    """View anything with named columns as a `Table`. Return None for anything else."""
    if isinstance(rows, Table):
        return rows
    for name, table_type in _FRAMES:
        if _is_a(rows, name):
            return table_type(rows)
    if isinstance(rows, np.ndarray) and rows.dtype.names:
        rows = {name: rows[name] for name in rows.dtype.names}
    if isinstance(rows, Mapping) and not any(map(_is_scalar, rows.values())):
        return _of_columns(rows)
    if _is_record(rows):
        return RecordTable([_as_mapping(rows)])
    if isinstance(rows, list | tuple) and rows and _is_record(rows[0]):
        return RecordTable(rows if isinstance(rows[0], Mapping) else list(map(_as_mapping, rows)))
    return None


def is_vector(rows: Any) -> bool:
    """Say whether the rows are one sequence of lone values."""
    if isinstance(rows, list | tuple):
        return not rows or (_is_scalar(rows[0]) and not _is_record(rows[0]))
    if isinstance(rows, np.ndarray):
        return rows.ndim == 1 and not rows.dtype.names
    return _is_a(rows, "pandas.Series", "polars.Series", "pyarrow.Array", "pyarrow.ChunkedArray")


def as_matrix(rows: Any) -> Any:
    """Return the array or sparse matrix for rows without column names, or refuse them."""
    if is_sparse(rows):
        return rows
    if not isinstance(rows, _SEQUENCES):
        raise TreeOpError(f"cannot predict from a {_type_name(rows)}: {_TAKEN}")
    matrix = as_array(rows)
    if not isinstance(rows, np.ndarray) and matrix.ndim == 2:
        for row in {type(row): row for row in rows}.values():
            if not isinstance(row, _SEQUENCES):
                raise TreeOpError(f"a row cannot be a {_type_name(row)}: {_TAKEN}")
    if matrix.ndim != 2:
        first = matrix[0] if matrix.ndim == 1 and len(matrix) else None
        if first is not None and not np.isscalar(first):
            raise TreeOpError(f"a row cannot be a {_type_name(first)}: {_TAKEN}")
        raise TreeOpError(
            f"the rows must have 2 dimensions, not shape {matrix.shape}: "
            "one row is np.reshape(X, (1, -1)), and one column np.reshape(X, (-1, 1))"
        )
    return matrix


def view(rows: Any, features: Features) -> Table:
    """View rows of any supported kind as a `Table` for these features, or refuse them."""
    if features.takes_documents and is_vector(rows):
        return MatrixTable(
            as_objects(_as_column("text", rows).tolist())[:, None], container="untyped"
        )
    table = as_table(rows)
    if isinstance(table, PandasTable) and table.has_sparse_columns:
        return sparse_frame_table(rows, table, features)
    if isinstance(table, RecordTable) and isinstance(rows, Mapping):
        return _broadcast_record(rows, table, features)
    if table is not None:
        return table
    if isinstance(rows, list) and not rows and features.count:
        return MatrixTable(np.empty((0, features.count)), container="untyped")
    matrix = as_matrix(rows)
    if features.count not in (None, matrix.shape[1]):
        raise TreeOpError(
            f"the model takes {features.count} columns, but the rows have {matrix.shape[1]}"
        )
    if is_sparse(matrix):
        return sparse_table(matrix, features)
    if not isinstance(rows, np.ndarray):
        matrix = _as_trainer_reads(rows, matrix, features)
    candidates = features.text_categories if matrix.dtype == object else ()
    return MatrixTable(matrix, [n for n in candidates if binding.has_text(matrix[:, n])])


def _as_trainer_reads(rows: Sequence[Any], matrix: NDArray[Any], features: Features) -> Any:
    """Give nested lists the type that the trainer would read them in.

    NumPy gives them one common type, while some trainers take each cell as it is.
    """
    if matrix.dtype.kind not in "iuf":
        return matrix
    if matrix.dtype == np.float64:
        has_ids = features.reads_integers and (np.abs(matrix) >= 2**53).any()
        return np.asarray(rows, object) if has_ids else matrix
    if features.lists == "either" and (matrix.dtype.kind == "f" or np.abs(matrix).max() > 2**24):
        raise TreeOpError(
            f"the model's parts would each round these lists of {matrix.dtype} in another way: "
            "pass a NumPy array or a frame"
        )
    return matrix.astype(object) if features.lists == "objects" else matrix


def _broadcast_record(rows: Mapping[Any, Any], record: RecordTable, features: Features) -> Table:
    """View a dict that mixes single values with columns, by repeating the values for each row.

    It is one record if no feature is a column. Keys that are not features may hold anything.
    """
    if all(map(_is_scalar, rows.values())):
        return record
    keys = [record.keys[position] for position in features.positions_in(record.names).values()]
    count = next((len(rows[key]) for key in keys if not _is_scalar(rows[key])), None)
    if count is None:
        return record
    columns = {key: rows[key] for key in keys if not _is_scalar(rows[key])}
    return _of_columns({key: columns.get(key, [cell] * count) for key, cell in rows.items()})


def _of_columns(columns: Mapping[Any, Any]) -> Table:
    is_typed = all(hasattr(cells, "dtype") for cells in columns.values())
    read = [_as_column(name, cells) for name, cells in columns.items()]
    shapes = {(c.values if c.codes is None else c.codes).shape for c in read}
    if len(shapes) != 1 or len(shapes.pop()) != 1:
        raise TreeOpError("each column must be a sequence with one value a row, of the same length")
    return ColumnTable(list(map(str, columns)), read, "pandas" if is_typed else "untyped")


def _as_column(name: Any, cells: Any) -> Cells:
    if isinstance(cells, list | tuple):
        # NumPy would round large ids that stand beside floats, and stack cells that are lists.
        are_alike = set(map(type, cells)) in ({float}, {int}, {bool})
        return Cells(as_array(cells) if are_alike else as_objects(cells))
    if isinstance(cells, _SEQUENCES):
        return Cells(as_array(cells))
    if _is_a(cells, "pandas.Series", "pandas.Index", "pandas.api.extensions.ExtensionArray"):
        if isinstance(cells.dtype, np.dtype):
            return Cells(np.asarray(cells))
        return PandasTable(sys.modules["pandas"].DataFrame({0: cells})).read(0, 0, len(cells))
    if _is_a(cells, "polars.Series"):
        return PolarsTable(cells.to_frame()).read(0, 0, len(cells))
    if _is_a(cells, "pyarrow.Array", "pyarrow.ChunkedArray"):
        return arrow_column(cells)
    raise TreeOpError(
        f"column {name!r} cannot be a {_type_name(cells)}: give a list, or a NumPy, pandas, Polars "
        "or Arrow column"
    )


def _is_record(row: Any) -> bool:
    return isinstance(row, Mapping) or _is_a(row, "pandas.Series", "pydantic.BaseModel")


def _as_mapping(record: Any) -> Any:
    if _is_a(record, "pydantic.BaseModel"):
        return record.model_dump(by_alias=True)
    if not _is_a(record, "pandas.Series"):
        return record
    if record.index.has_duplicates:
        repeated = list(map(str, record.index[record.index.duplicated()]))
        raise TreeOpError(f"a Series is one row, but its index repeats {listed(repeated)}")
    return dict(zip(record.index.tolist(), record.tolist(), strict=True))


def _is_a(value: Any, *classes: str) -> bool:
    """Do `isinstance` by class name, without importing a library that the user has not."""
    for name in classes:
        module, _, kind = _split(name)
        if isinstance(value, getattr(sys.modules.get(module), kind, ())):
            return True
    return False


@functools.cache
def _split(name: str) -> tuple[str, str, str]:
    return name.rpartition(".")


def _is_scalar(value: Any) -> bool:
    is_0d = getattr(value, "ndim", None) == 0
    return is_0d or isinstance(value, str | bytes) or not hasattr(value, "__len__")


def _type_name(value: Any) -> str:
    package = type(value).__module__.partition(".")[0]
    return type(value).__name__ + ("" if package in ("builtins", "__main__") else f" of {package}")
