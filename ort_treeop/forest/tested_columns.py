"""Renumber the columns that trees test, so that their input can leave out all the others."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


class TestedColumns:
    """These are the distinct columns among `features`, which are the splits' columns."""

    def __init__(self, features: ArrayLike) -> None:
        self.kept: NDArray[np.intp] = np.unique(np.asarray(features, np.intp))

    def __len__(self) -> int:
        return len(self.kept)

    def places(self, columns: ArrayLike) -> NDArray[Any]:
        """Give each column's place among the kept ones. Untested ones share the place after."""
        wanted = np.asarray(columns, np.intp)
        return np.where(np.isin(wanted, self.kept), np.searchsorted(self.kept, wanted), len(self))
