"""Give a booster the code of a category that an earlier step has filled in, encoded or binned."""

import dataclasses
from typing import Any

import numpy as np

from ort_treeop.categories import codec_for
from ort_treeop.categories.catboost_hash import catboost_hash
from ort_treeop.categories.codecs import Codec
from ort_treeop.columns.graph import Column, Columns, look_up, where
from ort_treeop.conversion.readers.sklearn.categories import NAN, is_missing
from ort_treeop.conversion.readers.sklearn.fitted import name_of
from ort_treeop.conversion.readers.sklearn.pipeline.encoders import ColumnProbes
from ort_treeop.conversion.readers.sklearn.pipeline.few_values import possible_values
from ort_treeop.conversion.readers.sklearn.pipeline.inputs import REST, Inputs
from ort_treeop.errors import TreeOpError
from ort_treeop.metadata import CategoryTable


def category_column(column: Column, table: CategoryTable, final: Any, inputs: Inputs) -> Column:
    """Give a column that holds what the `final` model's own table asks for."""
    fills, codec = dict(column.fills), codec_for(table)
    # If a step has looked the column up too, `X` cannot hold the model's own codes.
    if REST in fills or inputs.categories(column):
        shown = dict.fromkeys([*inputs.shown(column), *fills.values()])
        seen = [each for each in shown if isinstance(each, str)]
        name = inputs.describe(column.source).removeprefix("column ").strip("'")
        known = [] if REST in fills else codec.all_categories(name, seen)
        probes = ColumnProbes.about(final, column, np.array(known, object), False, inputs)
        codes = [_code(codec, each) for each in probes.asked]
        probes.refused |= [each is None for each in codes]
        return probes.looked_up(np.c_[[each or 0 for each in codes]], "float64").at(0)
    if table.value_type != "catboost_hash" or not (fills or column.source is None):
        inputs.pass_on(column, table)
        return column

    rows = Columns.of([column._replace(fills=())])
    if column.source is not None and NAN in fills and all(map(is_missing, fills)):
        if all(isinstance(each, str) and each == fills[NAN] for each in fills.values()):
            fill = catboost_hash(fills[NAN])
            own = {"nan_code": fill, "none_code": fill if None in fills else None}
            inputs.pass_on(rows.at(0), dataclasses.replace(table, **own))  # type: ignore[arg-type]
            return where(np.isnan(rows), float(codec.encode(fills[NAN])), rows).at(0)
    elif not fills and (values := possible_values(column)) is not None:
        keys = [each for each in values.tolist() if _is_category(each)]
        refusal = f"a step gives the {name_of(final)} a missing category, which it does not take"
        refused = [False] * len(keys) + [True]
        return look_up(rows, keys, [*map(codec.encode, keys), 0], refused, refusal).at(0)
    raise TreeOpError(
        f"the {name_of(final)} hashes {inputs.describe(column.source)} as a category, which "
        "converts only straight from the rows, from an imputer of NaN in text, or from a step that "
        "encodes or bins: make the column text with NaN for missing values, and fit again"
    )


def _code(codec: Codec, label: Any) -> float | None:
    """Give None for a label that the model does not take."""
    try:
        return codec.encode(label)
    except TreeOpError:
        return None


def _is_category(value: Any) -> bool:
    return isinstance(value, str | int) or (isinstance(value, float) and value.is_integer())
