"""Give the user's example as a trainer takes it, and any row as a refusal shows it."""

import importlib
import importlib.util
import sys
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ort_treeop.categories import codec_for
from ort_treeop.categories.times import TIME_TYPES, as_times
from ort_treeop.categories.values import is_missing
from ort_treeop.data.casts import PLAIN_NUMBERS, encode_cells
from ort_treeop.data.cells import Cells, as_array, as_objects
from ort_treeop.data.frames import PandasTable, PolarsTable
from ort_treeop.data.names import NameMatcher
from ort_treeop.data.rows import as_table, is_vector
from ort_treeop.data.table import Table
from ort_treeop.errors import TreeOpError
from ort_treeop.metadata import Metadata, takes_documents

_FRAME_LIBRARIES = ("pandas", "polars")
_MOST_SHOWN = 40


def frame_library(wants_polars: bool = False) -> ModuleType | None:
    """Return pandas or Polars, whichever the user has imported or else installed, or None."""
    if wants_polars:
        return sys.modules["polars"]
    installed = [name for name in _FRAME_LIBRARIES if importlib.util.find_spec(name)]
    installed.sort(key=lambda name: name not in sys.modules)
    return importlib.import_module(installed[0]) if installed else None


def make_frame(
    library: ModuleType, columns: dict[Any, tuple[NDArray[Any], list[Any] | None]]
) -> Any:
    """Make a frame from each column's values (NaN if missing) and its categories or None."""
    series = {}
    for name, (values, categories) in columns.items():
        if library.__name__ == "pandas":
            series[name] = values if categories is None else library.Categorical(values, categories)
        elif values.dtype == object:
            is_text = categories is not None and all(isinstance(each, str) for each in categories)
            kind = library.Enum(categories) if is_text else None
            cells = [v if v == v else None for v in values]
            is_empty = kind is None and not any(cell is not None for cell in cells)
            series[str(name)] = library.Series(cells, dtype=library.String if is_empty else kind)
        else:
            series[str(name)] = library.Series(values, nan_to_null=True)
    return library.DataFrame(series)


def for_trainer(rows: Any, metadata: Metadata) -> Any:
    """Return the rows as a trainer takes them: only its columns, in order, in an array or frame."""
    table = as_table(rows)
    if takes_documents(metadata) and is_vector(rows):
        return rows.to_pylist() if hasattr(rows, "to_pylist") else rows
    if table is None:
        return rows if hasattr(rows, "dtype") else as_array(rows)
    places, names = _positions(table, metadata), metadata.feature_names
    positions = list(places.values())
    if isinstance(table, PandasTable | PolarsTable):
        is_pandas = isinstance(table, PandasTable)
        own = rows.iloc[:, positions] if is_pandas else rows[:, positions]
        respelled = {
            label: names[feature]
            for feature, label in zip(places, own.columns, strict=True)
            if names and isinstance(label, str) and label != names[feature]
        }
        return own.rename(columns=respelled) if is_pandas else own.rename(respelled)
    columns = [table.read(position, 0, table.n_rows) for position in positions]
    library = frame_library()
    if library is None or metadata.feature_names is None:
        matrix = np.column_stack([_cells(column) for column in columns])
        return matrix[:, 0] if takes_documents(metadata) else matrix
    # The boosters that keep lists of categories refuse text that has no category type.
    listed = {each.column: each for each in metadata.categories if each.arrays_hold != "values"}
    times = {t.column: codec_for(t) for t in metadata.categories if t.value_type in TIME_TYPES}
    named: dict[Any, tuple[NDArray[Any], list[Any] | None]] = {}
    for feature, column in zip(places, columns, strict=True):
        if feature in times:
            values = as_times(encode_cells(column, times[feature]), times[feature].table.value_type)
            if column.values.dtype.kind in "mM":  # As a number, a time is a count of its unit.
                values = values.astype(column.values.dtype)
            named[metadata.feature_names[feature]] = values, None
            continue
        categories = _distinct(column) if column.categorical or feature in listed else None
        if categories and not column.categorical and {*categories} <= {*listed[feature].values}:
            # The order counts: with missing=0, XGBoost takes a frame's first category for missing.
            categories = list(listed[feature].values)
        named[metadata.feature_names[feature]] = _cells(column), categories
    return make_frame(library, named)


def distinct_values(rows: Any, metadata: Metadata, feature: int) -> list[Any]:
    table = as_table(rows)
    if table is None:
        return _distinct(Cells(as_array(rows)[:, feature]))
    position = _positions(table, metadata).get(feature)
    return [] if position is None else _distinct(table.read(position, 0, table.n_rows))


def shown_row(rows: Any, row: int) -> str:
    if is_vector(rows) and isinstance(text := list(rows)[row], str):
        return repr(text)
    table = as_table(rows)
    if table is None:
        cells = rows.tocsr()[[row]].toarray() if hasattr(rows, "tocsr") else rows[row]
        shown, width = list(map(repr, np.ravel(cells)[:_MOST_SHOWN].tolist())), np.size(cells)
    else:
        names, width = table.names[:_MOST_SHOWN], len(table.names)
        values = (_cells(table.read(n, row, row + 1)).item() for n in range(len(names)))
        shown = [f"{name}={value!r}" for name, value in zip(names, values, strict=True)]
    return ", ".join(shown) + (f" and {width - _MOST_SHOWN:,} more" if width > _MOST_SHOWN else "")


def _positions(table: Table, metadata: Metadata) -> dict[int, int]:
    """Find each of the model's columns. One that it drops unread may be absent."""
    names = metadata.feature_names
    absent = [n for n in metadata.unused_columns if names and names[n] not in table.names]
    try:
        return NameMatcher(names, unused=absent).positions_in(table.names, table.index_names)
    except TreeOpError as error:
        raise TreeOpError(f"the example does not fit the model: {error}") from error


def _cells(column: Cells) -> NDArray[Any]:
    """Make an array with NaN for missing values. Not every trainer takes numbers as objects."""
    if column.values.dtype.kind in "biuf":
        return column.numbers()
    cells = [np.nan if is_missing(cell) else cell for cell in column.tolist()]
    return np.array(cells) if PLAIN_NUMBERS.issuperset(map(type, cells)) else as_objects(cells)


def _distinct(column: Cells) -> list[Any]:
    return [value for value in dict.fromkeys(column.values.tolist()) if not is_missing(value)]
