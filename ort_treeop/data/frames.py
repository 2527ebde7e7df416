"""View pandas, Polars and Arrow as tables. None of those libraries is imported here."""

import functools
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ort_treeop.columns.types import Container
from ort_treeop.data.cells import FEW_ROWS, Cells, as_objects
from ort_treeop.data.table import BlockReader, Lender, Table, as_index

_TEXT_TYPES = ("string", "large_string", "string_view")
_FEW_TEXTS = 640
"""For so few cells, making a `str` of each is quicker than having Polars or Arrow encode them."""


class PandasTable(Table):
    """This table reads a frame's own arrays, as `frame[name]` costs more than scoring a row."""

    def __init__(self, frame: Any) -> None:
        self.n_rows, self._labels = len(frame), frame.columns.tolist()
        self._arrays, self._array_of, self._row_of = _pandas_storage(frame)
        types = [a.dtype if type(a) is np.ndarray else a.dtype.name for a in self._arrays]
        self.schema = self._labels, types, self._array_of.tobytes(), self._row_of.tobytes()
        self.has_sparse_columns = sys.modules["pandas"].arrays.SparseArray in map(
            type, self._arrays
        )

    @functools.cached_property
    def names(self) -> Sequence[str]:
        return list(map(str, self._labels))

    def read(self, position: int, start: int, stop: int) -> Cells:
        cells = self._arrays[self._array_of[position]]
        if cells.ndim == 2:
            return Cells(np.asarray(cells[self._row_of[position], start:stop]))
        if stop - start < self.n_rows:
            cells = cells[start:stop]
        if getattr(cells.dtype, "storage", None) == "pyarrow":
            return arrow_column(cells.__arrow_array__(), _missing_value(cells.dtype))
        if cells.dtype.name == "category":
            categories = cells.categories
            return Cells(categories.to_numpy(), cells.codes, True, _missing_value(categories.dtype))
        if not type(cells).__module__.startswith("pandas."):
            return Cells(as_objects([cells.dtype] * len(cells)))  # Each is refused by this name.
        if cells.dtype.kind == "f":
            dtype = getattr(cells.dtype, "numpy_dtype", np.float64)
            return Cells(cells.to_numpy(dtype, na_value=np.nan))
        if cells.dtype.kind in "biu" and cells.isna().any():
            codes, values = cells.factorize()
            return Cells(values.to_numpy(), codes, missing=np.nan)
        return Cells(cells.to_numpy())

    def lends(self, position: int) -> bool:
        cells = self._arrays[self._array_of[position]]
        if type(cells) is np.ndarray:
            return cells.dtype.char in "?bhilqBHILQfdO" and cells.dtype.isnative
        if getattr(cells.dtype, "storage", None) == "pyarrow":
            return _is_lent(cells.__arrow_array__().type)
        return _is_masked(cells) or type(cells).__name__ in ("Categorical", "StringArray")

    def lender(self, positions: Sequence[int]) -> tuple[Lender, list[tuple[int, int]]]:
        used, sources = np.unique(self._array_of[positions], return_inverse=True)
        lenders = [(n, _pandas_lender(self._arrays[n])) for n in used.tolist()]

        def lend(table: PandasTable, start: int, stop: int) -> list[Any]:
            arrays, part = table._arrays, slice(start, stop)
            if stop - start == table.n_rows:
                return [source(arrays[n]) for n, source in lenders]
            return [
                source(arrays[n][:, part] if arrays[n].ndim == 2 else arrays[n][part])
                for n, source in lenders
            ]

        return lend, list(zip(sources.tolist(), self._row_of[positions].tolist(), strict=True))

    def container(self, position: int) -> Container:
        cells = self._arrays[self._array_of[position]]
        if cells.ndim == 2:
            return "pandas"
        return "pandas_arrow" if hasattr(cells.dtype, "pyarrow_dtype") else "extension"

    def block_type(self, position: int) -> np.dtype | None:
        cells = self._arrays[self._array_of[position]]
        if type(cells) is np.ndarray:
            return cells.dtype if cells.dtype.kind in "biufO" else None
        if _is_masked(cells):
            return cells.dtype.numpy_dtype
        return _NUMBER_TYPES.get(str(getattr(cells.dtype, "pyarrow_dtype", None)))

    def storage(self, position: int) -> object:
        return type(self._arrays[self._array_of[position]])

    def block_reader(self, positions: Sequence[int]) -> BlockReader:
        if self.container(positions[0]) != "pandas":
            own = self._array_of[positions].tolist()
            join = _masked_block if _is_masked(self._arrays[own[0]]) else _arrow_block
            return lambda table, a, b: join([table._arrays[n] for n in own], a, b)
        used, place = np.unique(self._array_of[positions], return_inverse=True)
        numbers = used.tolist()
        firsts = np.cumsum([0, *(len(self._arrays[n]) for n in numbers)])
        index = as_index(firsts[place] + self._row_of[positions])
        if len(numbers) == 1:
            return lambda table, a, b: table._arrays[numbers[0]][index, a:b].T
        if firsts[-1] > 2 * len(positions):  # Most of what the arrays hold is not wanted.
            return super().block_reader(positions)

        def read(table: PandasTable, start: int, stop: int) -> NDArray[Any]:
            arrays = [table._arrays[n] for n in numbers]
            if stop - start < table.n_rows:
                arrays = [array[:, start:stop] for array in arrays]
            return np.concatenate(arrays)[index].T

        return read


def _pandas_lender(cells: Any) -> Callable[[Any], Any]:
    """Make a function that gives the source for an array of this type, as a `Lender` lists it."""
    if type(cells) is np.ndarray:
        return np.asarray
    if _is_masked(cells):
        return lambda cells: (cells._data, cells._mask, np.nan)
    if type(cells).__name__ == "Categorical":
        return _CategoricalLender().source
    missing = _missing_value(cells.dtype)
    # A schema does not tell whether text is kept in Arrow's buffers or in objects.
    objects = sys.modules["pandas"].arrays.StringArray
    return lambda cells: (
        np.asarray(cells) if objects in type(cells).__mro__ else cells.__arrow_array__(),
        None,
        missing,
    )


class _CategoricalLender:
    """A schema does not tell the categories' type. Any that the binding lacks, it hands back."""

    _last: tuple[Any, NDArray[Any] | None, Any] = None, None, None

    def source(self, cells: Any) -> Any:
        dtype, (last, values, missing) = cells.dtype, self._last
        if dtype is not last or values is None:
            categories = dtype.categories
            values, missing = None, _missing_value(categories.dtype)
            # Making an object of each category pays only if later frames share the type.
            if dtype is last or type(categories.array).__name__ != "ArrowStringArray":
                values = categories.to_numpy()
            self._last = dtype, values, missing
            if values is None:
                return categories.array.__arrow_array__(), cells.codes, missing
        return values, cells.codes, missing


def _is_lent(kind: Any) -> bool:
    """Say whether the binding reads Arrow columns of this type."""
    if sys.modules["pyarrow"].types.is_dictionary(kind):
        return str(kind.value_type) in _TEXT_TYPES or str(kind.value_type).startswith("int")
    return str(kind) in _NUMBER_TYPES or str(kind) in _TEXT_TYPES


def _missing_value(dtype: Any) -> Any:
    """Return what NumPy gets for a missing cell. Only among text does `pandas.NA` stay itself."""
    return getattr(dtype, "na_value", np.nan) if dtype.kind in "OU" else np.nan


def _is_masked(cells: Any) -> bool:
    """Detect a nullable type such as Int64, if it still has the private arrays that we read."""
    is_pandas = type(cells).__name__ in ("BooleanArray", "IntegerArray", "FloatingArray")
    return is_pandas and hasattr(cells, "_data") and hasattr(cells, "_mask")


def _arrow_block(arrays: Sequence[Any], start: int, stop: int) -> NDArray[Any]:
    columns = [cells.__arrow_array__() for cells in arrays]
    if stop - start < len(columns[0]):
        columns = [cells.slice(start, stop - start) for cells in columns]
    return np.array([cells.to_numpy() for cells in columns]).T


def _masked_block(arrays: Sequence[Any], start: int, stop: int) -> NDArray[Any]:
    numbers = np.array([cells._data[start:stop] for cells in arrays])
    missing = np.array([cells._mask[start:stop] for cells in arrays])
    if missing.any():
        numbers = numbers if numbers.dtype.kind == "f" else numbers.astype(float)
        np.putmask(numbers, missing, np.nan)
    return numbers.T


def _pandas_storage(frame: Any) -> tuple[list[Any], NDArray[np.intp], NDArray[np.intp]]:
    """Return the arrays, and each column's array and row there. An extension array is 1-D."""
    try:
        manager = frame._mgr
        return [block.values for block in manager.blocks], manager.blknos, manager.blklocs
    except AttributeError:  # Those names are not public, so a later pandas may drop them.
        columns = [column for _, column in frame.items()]
        arrays = [c.to_numpy()[None] if isinstance(c.dtype, np.dtype) else c.array for c in columns]
        return arrays, np.arange(len(arrays)), np.zeros(len(arrays), np.intp)


class PolarsTable(Table):
    def __init__(self, frame: Any) -> None:
        self._frame, self.n_rows = frame, frame.height
        self.schema = self.names, self._types = frame.columns, frame.dtypes

    def read(self, position: int, start: int, stop: int) -> Cells:
        return next(self.read_each([position], start, stop))

    def read_each(self, positions: Sequence[int], start: int, stop: int) -> Iterator[Cells]:
        polars = sys.modules["polars"]
        columns = {n: self._part(self._frame.to_series(n), start, stop) for n in positions}
        kinds: tuple[type, ...] = (polars.Enum,)
        if stop - start > _FEW_TEXTS:
            kinds += polars.Categorical, polars.String
        coded = {n: _polars_coded(columns[n]) for n in columns if isinstance(self._types[n], kinds)}
        codes = dict(zip(coded, _polars_codes(list(coded.values())), strict=True))
        for n in positions:
            cells, dtype = columns[n], self._types[n]
            categorical = isinstance(dtype, polars.Categorical | polars.Enum)
            if n in coded:
                yield Cells(*_polars_values(coded[n], codes[n], dtype), categorical)
            # With nulls, NumPy would get integers as floats, which cannot tell large ids apart.
            elif (
                self.block_type(n) is not None and (dtype.is_float() or not cells.has_nulls())
            ) or (
                dtype in (polars.Date, polars.Datetime, polars.Duration)
                and not getattr(dtype, "time_zone", None)
            ):
                yield Cells(cells.to_numpy())
            else:
                yield Cells(as_objects(cells.to_list()), None, categorical)

    def lends(self, position: int) -> bool:
        polars = sys.modules["polars"]
        is_text = isinstance(
            self._types[position], polars.String | polars.Categorical | polars.Enum
        )
        return is_text or self.block_type(position) is not None

    def lender(self, positions: Sequence[int]) -> tuple[Lender, list[tuple[int, int]]]:
        lent = _lent_columns(self, positions)
        is_whole = len(lent) == len(self.names)

        def lend(table: PolarsTable, start: int, stop: int) -> Any:
            frame = table._frame
            if not is_whole:
                frame = type(frame)([frame.to_series(n) for n in lent])
            return frame.slice(start, stop - start)  # Lending may rearrange a frame's chunks.

        return lend, [(lent[n], 0) for n in positions]

    def container(self, position: int) -> Container:
        return "polars"

    def block_type(self, position: int) -> np.dtype | None:
        return _NUMBER_TYPES.get(str(self._types[position]).lower())

    def block_reader(self, positions: Sequence[int]) -> BlockReader:
        names = [self.names[position] for position in positions]
        is_whole = names == self.names

        def read(table: PolarsTable, start: int, stop: int) -> NDArray[Any]:
            frame = table._frame if is_whole else table._frame[names]
            return table._part(frame, start, stop).to_numpy()

        # Polars takes some names for patterns.
        has_pattern = any(name == "*" or name.startswith("^") for name in names)
        return super().block_reader(positions) if has_pattern else read

    def _part(self, rows: Any, start: int, stop: int) -> Any:
        return rows.slice(start, stop - start) if stop - start < self.n_rows else rows


_NUMBER_TYPES = {
    **{np.dtype(code).name: np.dtype(code) for code in "bhiqBHIQfd"},
    **dict.fromkeys(["boolean", "bool"], np.dtype(bool)),
    "float": np.dtype(np.float32),
    "double": np.dtype(np.float64),
}
"""The keys are the types' names in Polars and in Arrow."""


def _polars_coded(cells: Any) -> Any:
    polars = sys.modules["polars"]
    if not isinstance(cells.dtype, polars.String):
        return cells
    # In a release with `Categories`, a plain Categorical would add to those of the whole process.
    own = [polars.Categories.random()] if hasattr(polars, "Categories") else []
    return cells.cast(polars.Categorical(*own))


def _polars_codes(coded: Sequence[Any]) -> list[NDArray[Any]]:
    """Get all the codes by one query, as a query costs as much as encoding thousands of cells."""
    if not coded:
        return []
    polars = sys.modules["polars"]
    frame = polars.DataFrame({str(number): cells for number, cells in enumerate(coded)})
    return [
        np.fmax(codes.to_numpy(), -1).astype(np.intp) if codes.has_nulls() else codes.to_numpy()
        for codes in frame.select(polars.all().to_physical()).get_columns()
    ]


def _polars_values(
    cells: Any, codes: NDArray[Any], dtype: Any
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the distinct values, and codes for them. `dtype` is the column's own."""
    polars = sys.modules["polars"]
    if isinstance(dtype, polars.Enum):
        return dtype.categories.to_numpy(), codes
    listed = getattr(cells.dtype, "categories", None)
    if isinstance(dtype, polars.String) and isinstance(listed, Iterable):
        return as_objects(list(listed)), codes
    # A Categorical shares its codes with other columns, so find one row for each code that occurs.
    codes, rows = codes.astype(np.intp, copy=False), np.arange(len(cells))
    by_code = np.empty(codes.max() + 2, np.intp)
    by_code[codes] = rows
    by_code[-1] = -1
    samples = np.flatnonzero(by_code.take(codes) == rows)
    by_code[codes[samples]] = np.arange(len(samples))
    return as_objects(cells[samples].to_list()), by_code.take(codes)


class ArrowTable(Table):
    """The rows are an Arrow Table or a RecordBatch."""

    def __init__(self, rows: Any) -> None:
        self._rows, self.n_rows = rows, rows.num_rows
        self.schema = rows.schema, rows.schema.metadata

    @functools.cached_property
    def names(self) -> Sequence[str]:
        return self._rows.schema.names

    @functools.cached_property
    def index_names(self) -> Sequence[str]:
        return pandas_index_names(self._rows.schema)

    def read(self, position: int, start: int, stop: int) -> Cells:
        cells = self._rows.column(position)
        return arrow_column(cells[start:stop] if stop - start < self.n_rows else cells)

    def lends(self, position: int) -> bool:
        return _is_lent(self._rows.schema.field(position).type)

    def lender(self, positions: Sequence[int]) -> tuple[Lender, list[tuple[int, int]]]:
        lent = _lent_columns(self, positions)
        selected = list(lent) if len(lent) < len(self.names) else None

        def lend(table: ArrowTable, start: int, stop: int) -> Any:
            rows = table._rows if selected is None else table._rows.select(selected)
            return rows.slice(start, stop - start) if stop - start < table.n_rows else rows

        return lend, [(lent[n], 0) for n in positions]

    def container(self, position: int) -> Container:
        return "columnar"

    def block_type(self, position: int) -> np.dtype | None:
        return _NUMBER_TYPES.get(str(self._rows.schema.field(position).type))

    def block_reader(self, positions: Sequence[int]) -> BlockReader:
        def read(table: ArrowTable, start: int, stop: int) -> NDArray[Any]:
            rows = table._rows.select(positions)
            if stop - start < table.n_rows:
                rows = rows.slice(start, stop - start)
            batches = rows.to_batches() if hasattr(rows, "to_batches") else [rows]
            if len(batches) > 1 and rows.num_rows < FEW_ROWS * len(batches):
                batches = rows.combine_chunks().to_batches()
            parts = [arrow_matrix(batch) for batch in batches]
            if len(parts) == 1:
                return parts[0]
            return np.concatenate([np.empty((0, len(positions)), dtype), *parts])

        dtype = self.block_type(positions[0])
        return read


def _lent_columns(table: Table, positions: Sequence[int]) -> dict[int, int]:
    """Number the columns to lend. A few plain ones too many cost less than leaving them out."""
    every = range(len(table.names))
    is_whole = 2 * len(positions) >= len(every) and all(map(table.lends, every))
    return {position: n for n, position in enumerate(every if is_whole else sorted(positions))}


def arrow_matrix(batch: Any) -> NDArray[Any]:
    """Read a RecordBatch of numbers, with NaN for null."""
    if not batch.num_rows or str(batch.schema.field(0).type) == "bool":
        return np.array([cells.to_numpy(zero_copy_only=False) for cells in batch.columns]).T
    return batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()


def pandas_index_names(schema: Any) -> list[str]:
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    return [name for name in index if isinstance(name, str)]


def arrow_column(cells: Any, missing: Any = None) -> Cells:
    """Read an Array or a ChunkedArray. `missing` stands for a null."""
    arrow = sys.modules["pyarrow"]
    chunks = cells.chunks if isinstance(cells, arrow.ChunkedArray) else [cells]
    if arrow.types.is_dictionary(cells.type):
        return _arrow_categories(chunks or [arrow.array([], cells.type)], missing)
    is_text = str(cells.type) in _TEXT_TYPES
    cells = chunks[0] if len(chunks) == 1 else cells.combine_chunks()
    if is_text and len(cells) <= _FEW_TEXTS:
        texts = _arrow_values(cells)
        if cells.null_count:
            texts = as_objects([missing if text is None else text for text in texts.tolist()])
        return Cells(texts)
    # With nulls, NumPy would get integers as floats, which cannot tell large ids apart.
    if is_text or (cells.null_count and arrow.types.is_integer(cells.type)):
        encoded = _without_views(cells).dictionary_encode()
        return Cells(_arrow_values(encoded.dictionary), _arrow_codes(encoded), missing=missing)
    return Cells(_arrow_values(cells))


def _arrow_categories(chunks: Sequence[Any], missing: Any) -> Cells:
    """Unite the chunks' dictionaries, which Arrow cannot do for those that hold a null."""
    first = chunks[0].dictionary
    if not first.null_count and all(chunk.dictionary.equals(first) for chunk in chunks[1:]):
        codes = np.concatenate(list(map(_arrow_codes, chunks)))
        return Cells(_arrow_values(first), codes, True, missing)
    positions: dict[Any, int] = {}
    parts = []
    for chunk in chunks:
        values = chunk.dictionary.to_pylist()
        own = [-1 if v is None else positions.setdefault(v, len(positions)) for v in values]
        parts.append(np.array([*own, -1]).take(_arrow_codes(chunk)))
    return Cells(as_objects(list(positions)), np.concatenate(parts), True, missing)


def _arrow_codes(encoded: Any) -> NDArray[Any]:
    codes = encoded.indices
    if codes.null_count or str(codes.type) == "uint64":
        codes = codes.cast("int64").fill_null(-1)
    return codes.to_numpy()


def _arrow_values(cells: Any) -> NDArray[Any]:
    if hasattr(cells.type, "storage_type"):  # What an extension type stores need not be its value.
        return as_objects([cells.type] * len(cells))
    if getattr(cells.type, "tz", None):  # NumPy would drop the time zone.
        return as_objects(cells.to_pylist())
    try:
        return _without_views(cells).to_numpy(zero_copy_only=False)
    except NotImplementedError:  # NumPy has no such type. Its cells are refused later, by row.
        return as_objects(cells.to_pylist())


def _without_views(cells: Any) -> Any:
    return cells.cast("large_string") if str(cells.type) == "string_view" else cells
