"""Decode Universal Binary JSON, with typed arrays as NumPy arrays."""

from typing import Any

import numpy as np

from ort_treeop.conversion.readers.xgboost.cursor import Cursor

_INTEGERS = {b"i": ">i1", b"U": ">u1", b"I": ">i2", b"l": ">i4", b"L": ">i8"}
_NUMBERS = {**_INTEGERS, b"d": ">f4", b"D": ">f8"}
_CONSTANTS = {b"Z": None, b"T": True, b"F": False}


def decode(data: bytes) -> Any:
    cursor = Cursor(data)
    return _value(cursor, cursor.take(1))


def _value(cursor: Cursor, marker: bytes) -> Any:
    if marker in _NUMBERS:
        return cursor.number(_NUMBERS[marker])
    if marker in _CONSTANTS:
        return _CONSTANTS[marker]
    if marker == b"S":
        return _string(cursor)
    if marker == b"C":
        return cursor.take(1).decode()
    if marker not in (b"[", b"{"):
        raise ValueError(f"byte {cursor.position - 1} is {marker!r}, which starts no UBJSON value")

    if cursor.skip(b"$"):
        item_type, count_marker = cursor.take(1), cursor.take(1)
        if marker != b"[" or item_type not in _NUMBERS or count_marker != b"#":
            raise ValueError(f"the typed container before byte {cursor.position} is no number list")
        return cursor.array(np.dtype(_NUMBERS[item_type]), _length(cursor))
    count = _length(cursor) if cursor.skip(b"#") else None
    end = b"]" if marker == b"[" else b"}"
    items: list[Any] = []
    while not cursor.skip(end) if count is None else len(items) < count:
        if marker == b"[":
            items.append(_value(cursor, cursor.take(1)))
        else:
            items.append((_string(cursor), _value(cursor, cursor.take(1))))
    return items if marker == b"[" else dict(items)


def _length(cursor: Cursor) -> int:
    marker = cursor.take(1)
    length = cursor.number(_INTEGERS[marker]) if marker in _INTEGERS else -1
    if length < 0:
        raise ValueError(f"a length was expected before byte {cursor.position}")
    return int(length)


def _string(cursor: Cursor) -> str:
    return cursor.take(_length(cursor)).decode()
