"""A `Margin` as plain lists and arrays, so that later releases can open a pickled Predictor."""

from typing import Any

from ort_treeop.conversion.margin import Derived, Margin, Summand
from ort_treeop.forest.forest import Aggregate, Forest, Rounding


def margin_state(margin: Margin | None) -> dict[str, Any] | None:
    if margin is None:
        return None
    return vars(margin) | {"summands": [_summand_state(each) for each in margin.summands]}


def restore_margin(state: dict[str, Any] | None) -> Margin | None:
    if state is None:
        return None
    state = state | {"summands": tuple(map(_restore_summand, state["summands"]))}
    return Margin(**state)


def _summand_state(summand: Summand) -> dict[str, Any]:
    forest = summand.forest
    names = {"rounding": forest.rounding.name, "aggregate": forest.aggregate.name}
    return vars(summand) | {
        "forest": vars(forest) | names,
        "features": list(summand.features),
        "steps": [[tuple(column) for column in step] for step in summand.steps],
    }


def _restore_summand(state: dict[str, Any]) -> Summand:
    forest = state["forest"]
    members = {
        "rounding": Rounding[forest["rounding"]],
        "aggregate": Aggregate[forest["aggregate"]],
    }
    steps = tuple([Derived(*column) for column in step] for step in state["steps"])
    state = state | {"forest": Forest(**forest | members), "steps": steps}
    return Summand(**state)
