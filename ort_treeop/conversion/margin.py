"""What a model hands over so that its predictions can be explained: its forests, as they were read.

A model that hands over nothing cannot be explained. One that holds others passes on theirs through
`behind`, `inside` or `weighted_sum`, whichever is true of it.
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ort_treeop.forest.forest import Forest


class Derived(NamedTuple):
    """A column that a step computes."""

    sources: tuple[int, ...]
    """The columns of the step's input that it depends on."""
    name: str


@dataclass(frozen=True)
class Summand:
    """`forest(rows) * scale + base`, for each of the forest's targets."""

    forest: Forest
    rows: str
    """The graph's value that the forest reads."""
    scale: ArrayLike = 1.0
    base: ArrayLike = 0.0
    features: Sequence[int | tuple[int, ...] | None] = ()
    """For each column of `rows`, the trainer's feature; by default, the same column. Copies of a
    feature count as one. A combination of features counts as one, whose value they share."""
    steps: tuple[Sequence[Derived], ...] = ()
    """What lies between the trainer's features and the user's columns, from the trainer out."""
    node_columns: NDArray[np.int32] | None = None
    """If splits were moved, as from a one-hot column to its category's code: the column that each
    node read before. `features` then describes those columns."""


@dataclass(frozen=True)
class Margin:
    """The sum of `summands`, which is what SHAP values add up to."""

    summands: tuple[Summand, ...] = ()
    leaf_shape: tuple[int, ...] | None = None
    """The shape of the trainer's leaf numbers for one row, if it is not `[trees]`."""
    wrappers: tuple[str, ...] = ()
    """What goes on to change the margin, besides the link function, from the trainer out."""
    obstacle: str = (
        "it is not a sum of trees. Explain its members one by one, or use shap.Explainer on predict"
    )
    """Why it has no exact SHAP values, and what to do. Empty if it has them."""
    is_prediction: bool = False
    """No link function follows."""

    def behind(self, columns: Sequence[Derived]) -> "Margin":
        """For a model whose input is these columns."""
        summands = (dataclasses.replace(s, steps=(*s.steps, columns)) for s in self.summands)
        return dataclasses.replace(self, summands=tuple(summands))

    def inside(self, wrapper: str) -> "Margin":
        """For a wrapper that calibrates, thresholds or otherwise transforms the model's answer."""
        return dataclasses.replace(self, wrappers=(*self.wrappers, wrapper), is_prediction=False)


def weighted_sum(margins: Sequence[Margin], weights: Sequence[float]) -> Margin:
    """For members that read the same columns, and whose margins have the same targets."""
    summands = tuple(
        dataclasses.replace(s, scale=np.multiply(s.scale, weight), base=np.multiply(s.base, weight))
        for margin, weight in zip(margins, weights, strict=True)
        for s in margin.summands
    )
    return Margin(
        summands if all(margin.summands for margin in margins) else (),
        margins[0].leaf_shape if len(margins) == 1 else None,
        tuple(dict.fromkeys(name for margin in margins for name in margin.wrappers)),
        next((margin.obstacle for margin in margins if margin.obstacle), ""),
        all(margin.is_prediction for margin in margins),
    )
