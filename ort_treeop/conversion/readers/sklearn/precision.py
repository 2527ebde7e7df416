"""Decide which types of the user's columns a model is written for, where its steps care."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from ort_treeop.categories.times import TIME_TYPES
from ort_treeop.columns.result_types import NULLABLE
from ort_treeop.columns.types import (
    FLOAT32,
    LARGE_INTEGERS,
    ColumnType,
    Container,
    TypeOf,
    Typing,
    is_fixed,
    listed_columns,
)
from ort_treeop.conversion.model import Model, Options
from ort_treeop.errors import TreeOpError
from ort_treeop.metadata import Metadata

SINGLE, DOUBLE = np.dtype(np.float32), np.dtype(np.float64)


def note_fitted_type(typing: Typing, type_of: TypeOf, dtype: np.dtype) -> None:
    """Note the type in which a step was fitted, which tells that of the columns behind it."""
    if dtype == FLOAT32:
        typing.shown_float32.update(typing.columns_behind(type_of))
    elif not is_fixed(type_of):
        typing.shown_wide.append(frozenset(typing.columns_behind(type_of)))


def settle(model: Model, typing: Typing, options: Options) -> Model:
    """Decide which column types the whole model is written for."""
    if not typing.choices:
        return model
    metadata = model.metadata
    names = metadata.feature_names or range(metadata.n_features)
    is_told = options.example is not None or options.dtype is not None
    for shown in (typing.shown_float32, set()):
        typing.made_for = _column_types(metadata, options, shown)
        try:
            typing.forms(typing.made_for, names)
            break
        except TreeOpError:  # It may still be exact for float64 rows.
            if not shown:
                raise
    typing.guess = None if is_told else _guess(typing, shown, names)

    coded = {*metadata.unused_columns, *(table.column for table in metadata.categories)}
    read = {each.dtype for n, each in enumerate(typing.made_for) if n not in coded}
    is_float32 = read == {SINGLE} and any(typing.own_forms)
    is_float32 &= not any(table.needs_float64 for table in metadata.categories)
    metadata = dataclasses.replace(
        metadata, column_types=_numpy_types(typing, names), type_rules=typing.to_json()
    )
    return dataclasses.replace(
        model, metadata=metadata, dtype=SINGLE if is_float32 else model.dtype
    )


def _guess(typing: Typing, shown: set[int], names: Sequence[str | int]) -> str | None:
    """Name the first step that computes otherwise for types which its columns may have had."""
    own_forms = typing.own_forms
    for dtype in (FLOAT32, "bool", "int64"):
        types = [
            each if n in shown or each.dtype == object else each._replace(dtype=np.dtype(dtype))
            for n, each in enumerate(typing.made_for)
        ]
        for choice, met, own in zip(typing.choices, typing.met(types), own_forms, strict=True):
            differs = met in choice.refused_for or (met in choice.other_for) != own
            if not differs or choice.other_for == LARGE_INTEGERS:  # Predictor guards those.
                continue
            columns = typing.columns_behind(choice.type)
            if not any(group.issubset(columns) for group in typing.shown_wide):
                which = listed_columns([repr(names[n]) for n in columns[:8]], len(columns))
                return f"the {choice.step} gives other values if it gets {which} as {dtype}"
    return None


def _column_types(metadata: Metadata, options: Options, shown: set[int]) -> list[ColumnType]:
    """Take the columns' types from the example, else from `dtype`, else from the fitted steps."""
    count = metadata.n_features
    dtypes: list[np.dtype] = [SINGLE if n in shown else DOUBLE for n in range(count)]
    if options.dtype is not None:
        dtypes = [options.dtype] * count
    for table in metadata.categories:
        if table.column is not None and table.value_type in ("string", "text", *TIME_TYPES):
            dtypes[table.column] = np.dtype(object)
    return _told_types(options, dtypes, metadata.feature_names)


def expected_types(options: Options, count: int, names: Sequence[str] | None) -> list[ColumnType]:
    """Give the columns' types as far as they are known before the steps are read."""
    return _told_types(options, [DOUBLE if options.dtype is None else options.dtype] * count, names)


def _told_types(
    options: Options, dtypes: Sequence[np.dtype], names: Sequence[str] | None
) -> list[ColumnType]:
    count = len(dtypes)
    given: Sequence[ColumnType | None] = [None] * count
    if options.example is not None:
        given = options.example.column_types(count, names)
    container: Container = "array" if names is None else "pandas"
    return [
        ColumnType(dtype, None, container) if each is None or each.container == "untyped" else each
        for each, dtype in zip(given, dtypes, strict=True)
    ]


def _numpy_types(typing: Typing, names: Sequence[str | int]) -> tuple[str, ...] | None:
    """Find NumPy column types for which the steps compute as they do in the graph, if any."""
    widened = [DOUBLE if each.container in NULLABLE else None for each in typing.made_for]
    container: Container = "array" if isinstance(names, range) else "pandas"
    for changes in ([None] * len(widened), widened):
        pairs = zip(typing.made_for, changes, strict=True)
        types = [
            ColumnType(each.dtype if to is None else to, None, container) for each, to in pairs
        ]
        if typing.met(types) == typing.met(typing.made_for):
            return tuple(each.dtype.name for each in types)
    return None
