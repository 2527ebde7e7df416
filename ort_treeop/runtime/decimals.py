"""Read many lists of decimal numbers at once, with the reader of native/base/decimals.h."""

import enum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ort_treeop.runtime.library import native_functions


class ListKind(enum.IntEnum):
    """A list has only whole numbers, or any numbers, or a spelling that is left to the caller."""

    WHOLE = 0
    REAL = 1
    UNREAD = 2


class DecimalLists(NamedTuple):
    values: NDArray[np.float64]
    """The numbers of one list follow those of another. An unread list has none."""
    counts: NDArray[np.int64]
    kinds: NDArray[np.uint8]


def read_decimals(
    text: bytes, starts: NDArray[Any], ends: NDArray[Any], separator: bytes
) -> DecimalLists:
    """Read the list `text[start:end]` for each start and end."""
    bounds = np.column_stack([starts, ends]).astype(np.int64, order="C")
    values = np.empty(len(text) // 2 + len(bounds))
    counts, kinds = np.empty(len(bounds), np.int64), np.empty(len(bounds), np.uint8)
    lists = len(bounds), bounds.ctypes.data, counts.ctypes.data, kinds.ctypes.data
    read = native_functions().ort_treeop_read_decimals
    total = read(text, len(text), separator, *lists, values.ctypes.data, len(values))
    return DecimalLists(values[:total], counts, kinds)
