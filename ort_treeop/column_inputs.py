"""Plan the inputs of a file that takes each column by its name, with Predictor's look-ups."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ort_treeop.categories import Codec, codec_for
from ort_treeop.categories.codecs import ASK_FOR_EXAMPLE
from ort_treeop.categories.times import TIME_TYPES
from ort_treeop.columns.result_types import PANDAS_EXTENSIONS
from ort_treeop.columns.types import ColumnType
from ort_treeop.conversion.model import Model
from ort_treeop.conversion.writer.inputs import MISSING_TEXT, CategoryInput, NamedInput
from ort_treeop.data.rows import ExampleRows
from ort_treeop.errors import TreeOpError
from ort_treeop.metadata import CategoryTable, Metadata
from ort_treeop.verify.tables import distinct_values

# ONNX Runtime's Python API writes None, NaN and NA as these words. They are ordinary text, so where
# an unseen category is not scored as a missing one, there is no telling which answer is wanted.
_MISSING_WORDS = ("None", "nan", "<NA>")
_DOUBLE, _TEXT = np.dtype(np.float64), np.dtype(object)
_EXAMPLE = "pass the training rows as example= (in the command, --example)"


def named_inputs(model: Model, example: ExampleRows | None) -> dict[int, NamedInput]:
    """Plan an input of shape `[N]` for each column that the model reads."""
    metadata = model.metadata
    tables = {table.column: table for table in metadata.categories}
    if None in tables:
        raise TreeOpError(f"the model does not say which columns are categories: {_EXAMPLE}")
    count = metadata.n_features
    types: Sequence[ColumnType | None] = [None] * count
    names: Sequence[str] | None = metadata.feature_names
    if example is not None:
        types = example.column_types(count, names)
        names = names or example.column_names()
    names = names or [f"x{column}" for column in range(count)]
    inputs = {}
    for column in sorted(set(range(count)).difference(metadata.unused_columns)):
        name, given = names[column], types[column]
        if column in tables and tables[column].value_type in (*TIME_TYPES, "text"):
            inputs[column] = NamedInput(name, _DOUBLE)
        elif column in tables:
            seen = [] if example is None else distinct_values(example.rows, metadata, column)
            inputs[column] = NamedInput(name, category_input(name, tables[column], given, seen))
        else:
            inputs[column] = NamedInput(name, _number_type(model.dtype, metadata, column, given))
    return inputs


def _number_type(
    matrix_type: np.dtype, metadata: Metadata, column: int, given: ColumnType | None
) -> np.dtype:
    would_round = matrix_type == np.float32 and metadata.precision == "float64"
    if metadata.column_types:  # A Pipeline's steps were written for these.
        dtype = np.dtype(metadata.column_types[column])
    elif given is None or given.container in ("untyped", *PANDAS_EXTENSIONS) or would_round:
        dtype = matrix_type
    else:
        dtype = given.dtype
    if dtype.kind in "biu" and _may_be_missing(given):
        return _DOUBLE
    return dtype if dtype.kind in "biuf" else matrix_type


def _may_be_missing(given: ColumnType | None) -> bool:
    """Say whether a column can have missing values. NumPy's integers and booleans cannot."""
    is_numpy = given is not None and given.container in ("array", "sparse", "pandas")
    return not (is_numpy and given is not None and given.dtype.kind in "biu")


def category_input(
    name: str, table: CategoryTable, given: ColumnType | None, seen: list[Any]
) -> CategoryInput:
    """Plan the input for a category column, whose type and distinct values an example may give."""
    try:
        codec = codec_for(table).for_column(seen or [""])
    except TreeOpError:
        raise TreeOpError(
            f"XGBoost garbled the categories of {name!r}: {ASK_FOR_EXAMPLE}"
        ) from None
    values = codec.all_categories(name, seen)
    dtype = _key_type(values, given, codec.is_hashed)

    refused: list[str] = []
    if dtype.kind != "O":
        codes = {value: codec.codes.get(value) for value in values}
        if dtype.kind == "f" and not codec.is_hashed:
            codes[np.nan] = np.nan
    elif codec.is_hashed:
        codes = {codec.input_text(value): codec.codes.get(value) for value in values}
        if table.nan_code is not None:
            codes.setdefault(MISSING_TEXT, np.nan)
        refused = [word for word in (MISSING_TEXT, *_MISSING_WORDS) if word not in codes]
    else:
        codes = _text_codes(name, codec)
        if table.unseen != "missing":
            refused = [word for word in _MISSING_WORDS if word not in codes]

    results = [*codes.values(), *table.unseen_codes]
    positions = [*range(len(codes)), *[len(results)] * len(refused)]
    refusal = f"the model has not seen this category of column {table.column}"
    if refused:
        refusal += (
            ", and CatBoost takes no missing category, so fill it as in training"
            if codec.is_hashed and table.nan_code is None
            else ", and a missing one is the empty string, not None, nan or <NA>"
        )
    return CategoryInput(dtype, [*codes, *refused], positions, len(codes), results, refusal)


def _key_type(values: Sequence[Any], given: ColumnType | None, is_hashed: bool) -> np.dtype:
    """Choose a type that holds every category, and a missing value if there can be one."""
    kind = "O" if given is None else given.dtype.kind
    if any(isinstance(value, str | bytes) for value in values):
        return _TEXT
    is_boolean = bool(values) and all(isinstance(value, bool | np.bool_) for value in values)
    if kind == "O" and not is_boolean and (is_hashed or not values):
        return _TEXT
    is_whole = all(float(value).is_integer() for value in values)
    if is_whole and (kind != "f" if is_hashed else not _may_be_missing(given)):
        if is_boolean:
            return np.dtype(np.bool_)
        if all(-(2**63) <= int(value) < 2**63 for value in values):
            return np.dtype(np.int64)
    # From 2**53, a double stands for several ids.
    return _DOUBLE if all(isinstance(v, float) or abs(int(v)) < 2**53 for v in values) else _TEXT


def _text_codes(name: str, codec: Codec) -> dict[Any, float]:
    if MISSING_TEXT in codec.categories:
        raise TreeOpError(
            f"the empty string is a category of {name!r}, but in a string input it marks a missing "
            "value: rename that category and train again, or use inputs='matrix'"
        )
    codes: dict[Any, float] = {MISSING_TEXT: np.nan}
    for value in codec.categories:
        if str(value) in codes:
            raise TreeOpError(
                f"{name!r} has both the text and the number {value} as categories, which a string "
                "input cannot tell apart: rename one and train again, or use inputs='matrix'"
            )
        codes |= dict.fromkeys(codec.spellings(value), codec.codes.get(value))
    return codes
