"""List the values that a column can hold, where they are few enough for a look-up table."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ort_treeop.categories.values import is_missing
from ort_treeop.columns.graph import Column, Columns, look_up
from ort_treeop.conversion.model import NoExampleError
from ort_treeop.conversion.readers.sklearn.pipeline.inputs import Inputs
from ort_treeop.conversion.readers.sklearn.pipeline.matrix import place_of
from ort_treeop.errors import TreeOpError
from ort_treeop.metadata import NO_EXACT_ANSWER

Values = NDArray[np.float64]

RANGE = "range"
"""Among a node's `facts`, the whole numbers that it gives, besides NaN."""
_MOST = 2**14
_CYCLE = np.arange(367.0)
"""These hold the months, hours, minutes and days of a year."""
_ARITHMETIC = ("add", "subtract", "multiply", "divide", "fmod", "negative", "floor", "ceil")


def possible_values(
    column: Column, of_input: Callable[[Column], Values | None] = lambda _: None
) -> Values | None:
    """List at least all that a column can hold if its steps compute in float64, or give None."""

    @functools.cache
    def values(column: Column) -> Values | None:
        node, name = column.node, column.node.function
        if column.source is not None:
            return of_input(column)
        if RANGE in node.facts:
            return np.append(node.facts[RANGE], np.nan)
        if name == "look_up":
            return np.unique(node.params["table"][:, column.position])
        if name == "search_sorted":
            return np.arange(len(node.params["edges"][column.position]) + 1.0)
        places = {"identity": [0], "first": [0], "choose": [0, 1], "where": [1, 2]}.get(name)
        if places is None and name not in _ARITHMETIC:
            return None
        operands: list[Any] = [each.at(min(column.position, len(each) - 1)) for each in node.inputs]
        for place, constant in sorted(node.constants.items()):
            operands.insert(place, np.take(constant, [column.position], mode="clip"))
        given = operands if places is None else [operands[n] for n in places]
        parts: Any = [values(each) if isinstance(each, Column) else each for each in given]
        if any(each is None for each in parts):
            return None
        if places is None and np.prod(list(map(len, parts))) > _MOST:
            return None
        with np.errstate(all="ignore"):
            found = np.concatenate(parts) if places else getattr(np, name)(*np.meshgrid(*parts))
        return np.unique(found)

    return values(column)


def tabulating(function: np.ufunc, column: Column, inputs: Inputs) -> Callable[[Columns], Columns]:
    """Give a function as a table of NumPy's own results, which refuses any other value."""
    name = function.__name__
    keys = possible_values(column, functools.partial(_whole_numbers, inputs))
    if keys is None:
        raise (TreeOpError if inputs.example else NoExampleError)(
            f"{name} converts only on few values: on a part of a date, or on a column "
            "that example= shows to hold whole numbers from 0 to 366"
        )
    refusal = f"{NO_EXACT_ANSWER}: {name} takes whole numbers from 0 to 366 in {place_of(column)}"
    refused = [False] * len(keys) + [True]
    with np.errstate(all="ignore"):
        table = [*function(keys), 0]
    return lambda given: look_up(given, keys.tolist(), table, refused, refusal)


def _whole_numbers(inputs: Inputs, column: Column) -> Values | None:
    shown = {each for each in inputs.shown(column) if not is_missing(each)}
    return np.append(_CYCLE, np.nan) if shown and shown <= set(_CYCLE) else None
