"""Hold a LightGBM model as its text file and its JSON dump both describe it."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ort_treeop.columns.linear_leaves import LinearLeaves as LinearLeaves
from ort_treeop.forest.sets import Sets

# The bits of a split's decision type.
CATEGORICAL = 1
DEFAULT_LEFT = 2
MISSING_MASK = 12
MISSING_TYPES = {"None": 0, "Zero": 4, "NaN": 8}

_PER_NODE = ("left", "right", "feature", "threshold", "decision", "value", "leaf_number", "n_rows")


@dataclass
class BoostedTrees:
    """Hold trees end to end, as arrays with an entry per node.

    Children count from their tree's first node, which is its root. A leaf's children are -1.
    """

    sizes: NDArray[np.int64]
    """Each tree has so many nodes."""
    left: NDArray[np.int64]
    right: NDArray[np.int64]
    feature: NDArray[np.int64]
    threshold: NDArray[np.float64]
    decision: NDArray[np.int64]
    value: NDArray[np.float64]
    sets: Sets
    linear: list[LinearLeaves | None]
    """This has an entry for each tree."""
    leaf_number: NDArray[np.int64]
    n_rows: NDArray[np.float64] | None
    """How many training rows reached each node. The oldest files do not say."""

    def __len__(self) -> int:
        return len(self.sizes)

    def first(self, count: int) -> "BoostedTrees":
        """Keep only so many trees."""
        end = self.sizes[:count].sum()
        arrays = {name: getattr(self, name) for name in _PER_NODE}
        return dataclasses.replace(
            self,
            sizes=self.sizes[:count],
            sets=self.sets.only(self.sets.nodes < end),
            linear=self.linear[:count],
            **{name: array[:end] for name, array in arrays.items() if array is not None},
        )


class ColumnRange(NamedTuple):
    """Record what training saw in a column."""

    is_categorical: bool
    least: float
    largest: float


@dataclass
class Booster:
    objective: str | None
    """With its options, like `binary sigmoid:1`. None if the source does not say."""
    trees_per_round: int
    averages: bool
    feature_names: list[str]
    trees: BoostedTrees
    pandas_categories: list[list[Any]]
    columns: dict[int, ColumnRange] = field(default_factory=dict)
