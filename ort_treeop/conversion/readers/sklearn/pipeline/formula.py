"""Describe a numeric step: how it computes, and how it treats its columns' types."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ort_treeop.columns.graph import Name, OwnValues
from ort_treeop.columns.types import Reading


@dataclass(frozen=True)
class Formula:
    compute: Callable[..., Any]
    """Takes the columns and the `Precision` that they have been cast to, and gives the result."""
    names: str | Sequence[Name]
    """A name for each column of the result, or a word to put before each given column's name."""
    compute_sparse: Callable[..., Any] | None = None
    """Takes the place of `compute` on a sparse matrix, if the step computes otherwise there."""
    reading: Reading = "floats"
    gives_floats: bool = False
    """The result is of a float type, even though its `reading` keeps integers."""
    operand_type: np.dtype | None = None
    """It computes in this type at least."""
    rounds: bool = True
    """Its values depend on whether it computes in float32 or in float64."""
    exact: bool = True
    """Its last digits are scikit-learn's. Those of long sums, exp and log differ by library."""
    computes_wide: bool = False
    """It rounds to float32 only at the end, which removes such differences."""
    edge: float | None = None
    """It compares its input with this threshold, so the input's last digits matter."""
    takes_columns: bool = False
    """`compute` can be told, as `columns`, which of the step's columns it is given."""
    keeps_sparse: bool = True
    fitted_type: Any = None
    """The type that it was fitted in, if the fitted step shows that."""
    own_values: Sequence[OwnValues] = ()
    """For a monotone step, the ways in which versions of scikit-learn compute it."""
    needs_parity_check: bool = True
    """Whether test rows must agree with scikit-learn."""
