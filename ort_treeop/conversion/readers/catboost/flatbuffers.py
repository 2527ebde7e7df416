"""Find the fields of a `.cbm` file, which catboost's `model.fbs` and `features.fbs` number."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray


class FlatTable(NamedTuple):
    """Read the numbered fields of one FlatBuffers table."""

    data: bytes
    start: int

    def integer(self, field: int, dtype: DTypeLike = "<i4") -> int:
        place = self._place(field)
        return number_at(self.data, place, dtype) if place else 0

    def record(self, field: int) -> "FlatTable":
        return FlatTable(self.data, follow(self.data, self._place(field)))

    def records(self, field: int) -> list["FlatTable"]:
        count, first = self.extent(field)
        return [FlatTable(self.data, follow(self.data, first + 4 * n)) for n in range(count)]

    def array(self, field: int, dtype: DTypeLike) -> NDArray[Any]:
        return np.frombuffer(self.data, dtype, *self.extent(field))

    def extent(self, field: int) -> tuple[int, int]:
        """Give a vector's length, and where its items begin."""
        if not (place := self._place(field)):
            return 0, 0
        place = follow(self.data, place)
        return number_at(self.data, place, "<u4"), place + 4

    def _place(self, field: int) -> int:
        """Give the position of a field, or 0 if it is left out."""
        index = self.start - number_at(self.data, self.start, "<i4")
        if 4 + 2 * field >= number_at(self.data, index, "<u2"):
            return 0
        offset = number_at(self.data, index + 4 + 2 * field, "<u2")
        return offset and self.start + offset


def model_trees(cbm: bytes) -> FlatTable:
    """Give the model's table of trees and features. It follows "CBM1" and the model's size."""
    return FlatTable(cbm, follow(cbm, 8)).record(1)


def number_at(data: bytes, place: int, dtype: DTypeLike) -> int:
    return int(np.frombuffer(data, dtype, 1, place)[0])


def follow(data: bytes, place: int) -> int:
    return place + number_at(data, place, "<u4")
