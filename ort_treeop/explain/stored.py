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
        "forest": vars(forest) | names | {name: _packed(each) for name, each in arrays.items()},
        "features": list(summand.features),
        "steps": [[tuple(column) for column in step] for step in summand.steps],
    }


def _restore_summand(state: dict[str, Any]) -> Summand:
    forest: dict[str, Any] = {
        name: _unpacked(*value) if isinstance(value, tuple) else value
        for name, value in state["forest"].items()
    }
    members: dict[str, Any] = {
        "rounding": Rounding[forest["rounding"]],
        "aggregate": Aggregate[forest["aggregate"]],
    }
    steps = tuple([Derived(*column) for column in step] for step in state["steps"])
    state = state | {"forest": Forest(**forest | members), "steps": steps}
    return Summand(**state)


def _packed(array: NDArray[Any]) -> tuple[Any, ...]:
    """Every leaf has the same filler where it has no split, and a forest's last node is a leaf."""
    bits = array.view(f"u{array.itemsize}")
    differs = bits != bits[-1:]
    return array[-1:].copy(), len(array), np.packbits(differs), _narrowed(array[differs])


def _unpacked(
    filler: NDArray[Any], length: int, differs: NDArray[np.uint8], others: NDArray[Any]
) -> NDArray[Any]:
    array = filler.repeat(length)
    array[np.unpackbits(differs, count=length).view(bool)] = others
    return array


def _narrowed(array: NDArray[Any]) -> NDArray[Any]:
    """The same numbers, in the smallest type that holds them."""
    for smaller in map(np.dtype, ("i1", "i2", "u2", "f4")):
        if smaller.itemsize < array.itemsize:
            with np.errstate(all="ignore"):
                narrow = array.astype(smaller)
            if narrow.astype(array.dtype).tobytes() == array.tobytes():
                return narrow
    return array
