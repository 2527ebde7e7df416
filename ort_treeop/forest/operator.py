"""What an ONNX tree node computes, whichever of the three operators it is."""

from dataclasses import dataclass, field
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from ort_treeop.forest.forest import Aggregate, Forest

# Version 5 stores the position in this list; the legacy operators store the name.
TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")


@dataclass
class TreeOperator:
    """`transform(mirror(forest(X) / divisor + base))`."""

    forest: Forest
    transform: str
    divisor: int = 1
    """The number of trees under AVERAGE."""
    base: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))
    """One value for each of the forest's targets, or none."""
    labels: NDArray[Any] | None = None
    """A classifier's labels: int64, or `bytes` objects."""
    mirror: Literal["negate", "complement"] | None = None
    """How a single score `m` serves two classes: as `[-m, m]` or as `[1 - m, m]`."""
    dtype: np.dtype | None = None
    """The type of the input, where the attributes fix it: in version 5."""

    @classmethod
    def of(cls, forest: Forest, aggregate: str, transform: str) -> Self:
        if aggregate == "AVERAGE":
            return cls(forest, transform, divisor=max(len(forest.roots), 1))
        forest.aggregate = Aggregate[aggregate]
        return cls(forest, transform)
