"""Decode Universal Binary JSON, with typed arrays as NumPy arrays."""

import struct
from typing import Any

import numpy as np

from ort_treeop.conversion.readers.xgboost.cursor import cut_off

_FORMATS = dict(zip(b"iUIlLdD", (f">{code}" for code in "bBhiqfd"), strict=True))
_NUMBERS = {marker: struct.Struct(code) for marker, code in _FORMATS.items()}
_INTEGERS = {marker: _NUMBERS[marker] for marker in b"iUIlL"}
_DTYPES = {marker: np.dtype(code) for marker, code in _FORMATS.items()}
_CONSTANTS = dict(zip(b"ZTF", (None, True, False), strict=True))
# XGBoost writes every length in eight bytes.
_LONG_LENGTH = struct.Struct(">Bq").unpack_from
_LIST_HEAD = struct.Struct(">5sq")
_LIST_TYPES = {b"[$%c#L" % marker: dtype for marker, dtype in _DTYPES.items()}
_LONG, _LIST, _LIST_END, _OBJECT, _OBJECT_END, _STRING, _CHARACTER, _TYPE, _COUNT = b"L[]{}SC$#"

# A model has twenty values for each tree, so these functions are plain and make few calls.
# Each takes the position of what it reads, and gives the position after it too.


def decode(data: bytes) -> Any:
    try:
        return _value(data, 0)[0]
    except (IndexError, struct.error) as error:
        raise cut_off(data, len(data), 1) from error


def _value(data: bytes, at: int) -> tuple[Any, int]:
    marker, at = data[at], at + 1
    if marker in (_LIST, _OBJECT):
        return (_typed_list if data[at] == _TYPE else _container)(data, at, marker)
    if marker == _STRING:
        return _string(data, at)
    if number := _NUMBERS.get(marker):
        return number.unpack_from(data, at)[0], at + number.size
    if marker in _CONSTANTS:
        return _CONSTANTS[marker], at
    if marker == _CHARACTER:
        return bytes([data[at]]).decode(), at + 1
    raise ValueError(f"byte {at - 1} is {bytes([marker])!r}, which starts no UBJSON value")


def _typed_list(data: bytes, at: int, marker: int) -> tuple[Any, int]:
    dtype = _DTYPES.get(data[at + 1])
    if data[at + 2] != _COUNT or marker != _LIST or dtype is None:
        raise ValueError(f"the typed container before byte {at + 3} is no number list")
    count, at = _length(data, at + 3)
    end = at + count * dtype.itemsize
    if end > len(data):
        raise cut_off(data, at, end - at)
    return np.frombuffer(data, dtype, count, at), end


def _container(data: bytes, at: int, marker: int) -> tuple[Any, int]:
    count, at = _length(data, at + 1) if data[at] == _COUNT else (None, at)
    if marker == _OBJECT:
        return _object(data, at, count)
    items = list[Any]()
    while data[at] != _LIST_END if count is None else len(items) < count:
        item, at = _value(data, at)
        items.append(item)
    return items, at + (count is None)


def _object(data: bytes, at: int, count: int | None) -> tuple[dict[str, Any], int]:
    """Read XGBoost's own spelling of keys, strings and number lists without further calls."""
    fields, n_read, size = dict[str, Any](), 0, len(data)
    while data[at] != _OBJECT_END if count is None else n_read < count:
        n_read += 1
        marker, length = _LONG_LENGTH(data, at) if at + 9 <= size else (None, 0)
        end = at + 9 + length
        if marker == _LONG and length >= 0 and end + 13 <= size:
            key, at = data[at + 9 : end].decode(), end
            head, length = _LIST_HEAD.unpack_from(data, at)
            dtype = _LIST_TYPES.get(head)
            if dtype is not None and at + 13 <= (end := at + 13 + length * dtype.itemsize) <= size:
                fields[key], at = np.frombuffer(data, dtype, length, at + 13), end
                continue
            if head.startswith(b"SL"):
                end = at + 10 + _LONG_LENGTH(data, at + 1)[1]
                if at + 10 <= end <= size:
                    fields[key], at = data[at + 10 : end].decode(), end
                    continue
        else:
            key, at = _string(data, at)
        fields[key], at = _value(data, at)
    return fields, at + (count is None)


def _length(data: bytes, at: int) -> tuple[int, int]:
    number = _INTEGERS.get(data[at])
    if number is None or (length := number.unpack_from(data, at + 1)[0]) < 0:
        raise ValueError(f"a length was expected at byte {at}")
    return length, at + 1 + number.size


def _string(data: bytes, at: int) -> tuple[str, int]:
    length, at = _length(data, at)
    if at + length > len(data):
        raise cut_off(data, at, length)
    return data[at : at + length].decode(), at + length
