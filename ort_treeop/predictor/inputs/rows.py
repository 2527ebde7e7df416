"""Tell the forms apart in which users pass their rows."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from ort_treeop.errors import TreeOpError
from ort_treeop.predictor.inputs.columns import Column, as_array
from ort_treeop.predictor.inputs.features import Features
from ort_treeop.predictor.inputs.frames import ArrowTable, PandasTable, PolarsTable
from ort_treeop.predictor.inputs.sparse import SparseTable, is_sparse
from ort_treeop.predictor.inputs.table import ColumnTable, MatrixTable, RecordTable, Table

_FRAMES = (
    ("pandas", "DataFrame", PandasTable),
    ("polars", "DataFrame", PolarsTable),
    ("pyarrow", "Table", ArrowTable),
    ("pyarrow", "RecordBatch", ArrowTable),
)


def as_table(rows: Any) -> Table | None:
    """View anything with named columns as a `Table`. Returns None for anything else."""
    if isinstance(rows, Table):
        return rows
    for module, name, table_type in _FRAMES:
        if isinstance(rows, getattr(sys.modules.get(module), name, ())):
            return table_type(rows)
    if isinstance(rows, np.ndarray) and rows.dtype.names:
        rows = {name: rows[name] for name in rows.dtype.names}
    if isinstance(rows, Mapping):
        return _of_mapping(rows)
    if isinstance(rows, list | tuple) and rows and isinstance(rows[0], Mapping):
        return RecordTable(rows)
    return None


def view(rows: Any, features: Features) -> Table:
    """View any rows for a model, or refuse them."""
    if (table := as_table(rows)) is not None:
        return table
    if isinstance(rows, list) and not rows and features.count:
        return MatrixTable(np.empty((0, features.count)), holder="untyped")
    matrix = rows if is_sparse(rows) else as_array(rows)
    if matrix.ndim == 0:
        raise TreeOpError(
            f"cannot predict from a {type(rows).__name__}: pass a NumPy array, a pandas, Polars or "
            "Arrow table, a dict or a list of dicts, or a SciPy sparse matrix"
        )
    if matrix.ndim != 2:
        raise TreeOpError(
            f"the rows must have 2 dimensions, not shape {matrix.shape}: "
            "one row is X.reshape(1, -1), and one column X.reshape(-1, 1)"
        )
    if features.count not in (None, matrix.shape[1]):
        raise TreeOpError(
            f"the model takes {features.count} columns, but the rows have {matrix.shape[1]}"
        )
    if not isinstance(matrix, np.ndarray):
        return SparseTable(matrix.tocsr(), features.absent)
    candidates = features.text_categories if matrix.dtype == object else ()
    return MatrixTable(matrix, [n for n in candidates if any(map(_is_text, matrix[:, n]))])


def _of_mapping(rows: Mapping[Any, Any]) -> Table:
    """One record may hold lists beside its values. A dict of columns holds nothing else."""
    if any(isinstance(v, str | bytes) or not hasattr(v, "__len__") for v in rows.values()):
        return RecordTable([rows])
    is_typed = all(hasattr(cells, "dtype") for cells in rows.values())
    columns = [Column(as_array(cells)) for cells in rows.values()]
    return ColumnTable(list(map(str, rows)), columns, "pandas" if is_typed else "untyped")


def _is_text(value: Any) -> bool:
    return isinstance(value, str)
