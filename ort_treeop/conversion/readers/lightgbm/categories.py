"""Match LightGBM's pandas category lists to their columns, which its files do not record."""

import itertools

from ort_treeop.conversion.readers.lightgbm.booster import Booster
from ort_treeop.metadata import CategoryTable, category_table


def read_categories(booster: Booster) -> tuple[CategoryTable, ...]:
    lists = booster.pandas_categories
    if not all(isinstance(values, list) for values in lists):
        raise ValueError("pandas_categorical is not a list of lists")
    return tuple(map(category_table, _columns(booster) or itertools.repeat(None), lists))


def _columns(booster: Booster) -> list[int] | None:
    """The categorical columns, unless there are signs that the lists belong to others.

    An ordered pandas category is a numeric column, and a plain integer column may be categorical.
    """
    seen = booster.columns
    columns = sorted(column for column, found in seen.items() if found.is_categorical)
    if len(columns) != len(booster.pandas_categories):
        return None
    numeric_ends = {found.largest for found in seen.values() if not found.is_categorical}
    for column, values in zip(columns, booster.pandas_categories, strict=True):
        largest, last_code = seen[column].largest, len(values) - 1
        if largest > max(last_code, 0) or (0 < largest < last_code and last_code in numeric_ends):
            return None
    return columns
