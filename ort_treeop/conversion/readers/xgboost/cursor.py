"""Read binary data in order, never past its end."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ort_treeop.errors import TreeOpError


def cut_off(data: bytes, position: int, size: int) -> TreeOpError:
    return TreeOpError(
        f"the XGBoost model is cut off or damaged: it needs {size:,} bytes at byte "
        f"{position:,}, and has {len(data):,} in all"
    )


class Cursor:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self.position = 0

    def take(self, size: int) -> bytes:
        if not 0 <= size <= len(self._data) - self.position:
            raise cut_off(self._data, self.position, size)
        self.position += size
        return self._data[self.position - size : self.position]

    def skip(self, expected: bytes) -> bool:
        """Step over `expected` if it comes next."""
        found = self._data.startswith(expected, self.position)
        self.position += found * len(expected)
        return found

    def array(self, dtype: np.dtype, count: int) -> NDArray[Any]:
        return np.frombuffer(self.take(count * dtype.itemsize), dtype)

    def number(self, dtype: str) -> Any:
        return self.array(np.dtype(dtype), 1).item()
