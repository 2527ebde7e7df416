"""Turn the cells of a graph's input into rows as a user would pass them to the trainer."""

import functools
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ort_treeop.categories import codec_for
from ort_treeop.categories.times import TIME_TYPES, as_times
from ort_treeop.columns.result_types import NULLABLE
from ort_treeop.columns.types import ColumnType
from ort_treeop.data.rows import ExampleRows
from ort_treeop.errors import TreeOpError
from ort_treeop.metadata import CategoryTable, Metadata
from ort_treeop.serving.loaded import LoadedModel
from ort_treeop.serving.variants import Variant
from ort_treeop.verify.edge_cases import UNSEEN
from ort_treeop.verify.tables import distinct_values, frame_library, make_frame

Array = NDArray[Any]
Form = Callable[[Array], Any]

_UNSEEN_TEXT = "(unseen)"
_AWKWARD_WORDS = ("Éa\u0301ß", "İ", "the", "a", "x_1", "don't", "ﬁ", "東京", "\t", "!")
_LAST_TIME = 2.0**53
"""Nanoseconds still hold so many microseconds."""
_FLOAT64 = np.dtype(np.float64)


def forms_for(loaded: LoadedModel, dtype: np.dtype, example: ExampleRows | None) -> list[Form]:
    """List the forms in which the trainer may take rows, with the likeliest first.

    A form is a function from cells to an array or a frame. Models do not say which they need.
    """
    metadata = loaded.metadata
    assert metadata is not None
    types: Sequence[ColumnType | None] = [None] * metadata.n_features
    if example is not None:
        types = example.column_types(metadata.n_features, metadata.feature_names)
    dtypes = [dtype if each is None else each.dtype for each in types]
    maker = _RowMaker(metadata, list(map(np.dtype, metadata.column_types or dtypes)))
    maker.may_widen = _may_widen(loaded, maker.dtypes)
    if any(table.column is None for table in metadata.categories):
        return [maker.array]
    for table in metadata.categories:
        assert table.column is not None
        if table.value_type == "text":
            seen = _documents(loaded, table.column)
        elif table.value_type in TIME_TYPES and example is not None:
            seen = example.column_values(metadata.n_features, metadata.feature_names, table.column)
        else:
            seen = [] if example is None else distinct_values(example.rows, metadata, table.column)
        maker.add(table.column, table, seen)
    if loaded.features.takes_documents:
        return [lambda cells: maker.array(cells)[:, 0], maker.array]
    containers = {each.container for each in types if each}
    # Polars has category types only for text.
    typed = (table.values for table in metadata.categories if table.arrays_hold != "values")
    fits_polars = all(isinstance(value, str) for values in typed for value in values[:1])
    library = (
        frame_library("polars" in containers and fits_polars) if maker.has_readable_names else None
    )
    frames: list[Form] = [] if library is None else [functools.partial(maker.frame, library)]
    is_pandas = library is not None and library.__name__ == "pandas"
    if metadata.column_types is None:  # No NumPy types compute as the example's do.
        if "sparse" in containers:
            return [lambda cells: sys.modules["scipy.sparse"].csr_matrix(maker.array(cells))]
        if is_pandas:
            frames.insert(0, functools.partial(_with_nullable_types, types, frames[0]))
        return [*frames, maker.array]
    is_plain = not metadata.categories and len(set(maker.dtypes)) == 1
    forms = [maker.array, *frames] if is_plain else [*frames, maker.array]
    return forms + [functools.partial(_as_objects, form) for form in forms if is_pandas]


def _documents(loaded: LoadedModel, column: int) -> list[str]:
    """Make up texts from the terms that the trees test, other terms, and awkward characters."""
    random, tested, others = np.random.default_rng(0), [""], list(_AWKWARD_WORDS)
    for counter in loaded.sessions.plain.term_counters.values():
        if counter.column == column:
            vocabulary = counter.vectorizer.vocabulary
            tested += [vocabulary[number] for number in counter.wanted]
            others += [vocabulary[number] for number in random.integers(len(vocabulary), size=32)]

    def document(number: int) -> str:
        pools = tested, tested[:32], others
        words = [pool[n] for pool in pools for n in random.integers(len(pool), size=number % 11)]
        text = (" ", " ", ", ", "  \n", "")[number % 5].join(words)
        return text.title() if number % 7 == 0 else text

    return list(map(document, range(256)))


def _may_widen(loaded: LoadedModel, dtypes: Sequence[np.dtype]) -> bool:
    """Say whether the same graph serves if columns of whole numbers come as float64."""
    widened = [_FLOAT64 if dtype.kind in "biu" else dtype for dtype in dtypes]
    try:
        variant = loaded.maker.variants.choose(
            [ColumnType(each, container="pandas") for each in widened]
        )
    except TreeOpError:
        return False
    return variant == Variant()


def _with_nullable_types(types: Sequence[ColumnType | None], form: Form, cells: Array) -> Any:
    """Make a pandas frame in which the example's nullable columns are nullable too."""
    frame = form(cells)
    for name, each in zip(frame.columns, types, strict=True):
        if each and each.container in NULLABLE and each.categories is None:
            backend = "pyarrow" if each.container == "pandas_arrow" else "numpy_nullable"
            kinds = {"convert_string": False, "convert_integer": each.dtype.kind in "iu"}
            frame[name] = frame[name].convert_dtypes(**kinds, dtype_backend=backend)
    return frame


def _as_objects(form: Form, cells: Array) -> Any:
    """Make the rows as objects, which a step that was fitted on booleans and floats may require."""
    return form(cells).astype(object)


class _RowMaker:
    def __init__(self, metadata: Metadata, dtypes: list[np.dtype]) -> None:
        self.dtypes = [dtype if dtype.kind in "biuf" else _FLOAT64 for dtype in dtypes]
        self.may_widen, self.has_readable_names = False, True
        # A function may drop a column by its type.
        self._unused_text = {n for n in metadata.unused_columns if dtypes[n].kind == "O"}
        self._names = metadata.feature_names or range(metadata.n_features)
        self._time_types: dict[int, np.dtype] = {}
        self._tables: dict[int, tuple[CategoryTable, Array]] = {}

    def add(self, column: int, table: CategoryTable, example_values: list[Any]) -> None:
        """Record the categories that a column's cells stand for, followed by an unseen one."""
        codec, first = codec_for(table), next(iter(example_values), None)
        if isinstance(first, np.datetime64 | np.timedelta64):  # A time's number is of its unit.
            self._time_types[column] = first.dtype
        try:
            codec.for_column(example_values)
        except TreeOpError:  # No frame can hold names that stay garbled, but an array holds codes.
            self.has_readable_names = False
        values = codec.sample_categories(example_values)
        is_text = any(isinstance(value, str) for value in values)
        unseen = _UNSEEN_TEXT if is_text else max(values, default=0) + 1
        self._tables[column] = table, np.array([*values, unseen], object)

    def array(self, cells: Array) -> Array:
        numbers = self._cast(cells, np.result_type(*set(self.dtypes)))
        named = {
            column: self._categories(column, cells[:, column])
            for column, (table, _) in self._tables.items()
            if table.arrays_hold == "values"
        }
        if any(values.dtype.kind in "OmM" for values in named.values()):
            numbers = numbers.astype(object)
        for column, values in named.items():
            numbers[:, column] = values
        return numbers

    def frame(self, library: ModuleType, cells: Array) -> Any:
        columns: dict[Any, tuple[Array, list[Any] | None]] = {}
        for column, name in enumerate(self._names):
            columns[name] = self._cast(cells[:, column], self.dtypes[column]), None
            if column in self._unused_text and library.__name__ == "pandas":
                columns[name] = columns[name][0].astype(object), None
            if column in self._tables:
                table, known = self._tables[column]
                listed = known if (cells[:, column] == UNSEEN).any() else known[:-1]
                has_type = table.arrays_hold != "values"
                # CatBoost crashes on a Polars column of floats, so integers stay so beside nulls.
                values = self._categories(column, cells[:, column], library.__name__ == "polars")
                columns[name] = values, listed.tolist() if has_type else None
        return make_frame(library, columns)

    def _categories(self, column: int, cells: Array, keeps_integers: bool = False) -> Array:
        table, known = self._tables[column]
        if table.value_type in TIME_TYPES:
            times = as_times(cells, table.value_type)
            if column not in self._time_types:
                return times
            held = np.where(np.abs(cells) < _LAST_TIME, times, times.dtype.type("NaT"))
            return held.astype(self._time_types[column])
        codes = np.nan_to_num(cells).astype(np.int64)
        values = known[np.where(codes == UNSEEN, -1, codes % max(len(known) - 1, 1))]
        values[np.isnan(cells)] = np.nan
        if isinstance(known[-1], str):
            return values
        numbers = np.array(values.tolist())
        is_rounded = (
            numbers.dtype.kind == "f"
            and isinstance(known[-1], int)
            and (keeps_integers or known[-1] > 2**53)
        )
        return values if is_rounded else numbers

    def _cast(self, cells: Array, dtype: np.dtype) -> Array:
        """Cast to a new array. Integers become float64 where they must hold NaN or infinity."""
        if dtype.kind == "f":
            return cells.astype(dtype)
        is_finite, whole = np.isfinite(cells), _whole(cells, dtype)
        if is_finite.all() or not self.may_widen:
            return whole
        return np.where(is_finite, whole.astype(_FLOAT64), cells)


def _whole(cells: Array, dtype: np.dtype) -> Array:
    cells = np.nan_to_num(cells.astype(_FLOAT64), posinf=0, neginf=0).round()
    if dtype.kind == "b":
        return cells > 0
    limits = np.iinfo(dtype)
    return cells.clip(max(limits.min, -(2**53)), min(limits.max, 2**53)).astype(dtype)
