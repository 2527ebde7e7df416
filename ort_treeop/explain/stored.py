"""A `Margin` as plain lists and arrays: small until it is needed, and safe for later releases."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ort_treeop.conversion.margin import Derived, Margin, Summand
from ort_treeop.forest.forest import Aggregate, Forest, Rounding

MarginState = dict[str, Any]


def margin_state(margin: Margin) -> MarginState:
    return vars(margin) | {"summands": [_summand_state(each) for each in margin.summands]}


def restore_margin(state: MarginState) -> Margin:
    state = state | {"summands": tuple(map(_restore_summand, state["summands"]))}
    return Margin(**state)


def _summand_state(summand: Summand) -> dict[str, Any]:
    forest = summand.forest
    names = {"rounding": forest.rounding.name, "aggregate": forest.aggregate.name}
    arrays = {name: each for name, each in vars(forest).items() if isinstance(each, np.ndarray)}
    return vars(summand) | {
        "forest": vars(forest) | names | {name: _narrowed(each) for name, each in arrays.items()},
        "features": list(summand.features),
        "steps": [[tuple(column) for column in step] for step in summand.steps],
    }


def _restore_summand(state: dict[str, Any]) -> Summand:
    forest: dict[str, Any] = {
        name: value[0].astype(value[1]) if isinstance(value, tuple) else value
        for name, value in state["forest"].items()
    }
    members: dict[str, Any] = {
        "rounding": Rounding[forest["rounding"]],
        "aggregate": Aggregate[forest["aggregate"]],
    }
    steps = tuple([Derived(*column) for column in step] for step in state["steps"])
    state = state | {"forest": Forest(**forest | members), "steps": steps}
    return Summand(**state)


def _narrowed(array: NDArray[Any]) -> NDArray[Any] | tuple[NDArray[Any], str]:
    """The array itself, or the same numbers in a smaller type and the name of their own."""
    for smaller in map(np.dtype, ("i1", "i2", "u2", "f4")):
        if smaller.itemsize < array.itemsize:
            with np.errstate(all="ignore"):
                narrow = array.astype(smaller)
            if narrow.astype(array.dtype).tobytes() == array.tobytes():
                return narrow, array.dtype.str
    return array
