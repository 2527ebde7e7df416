"""Hold the attributes that grow with a node's trees as arrays, which take far less room."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from onnx import AttributeProto, TensorProto

_LONG = ("nodes_", "leaf_", "target_", "class_", "membership_")
_ITEM_BYTES: dict[int, int] = {TensorProto.UINT8: 1, TensorProto.FLOAT: 4, TensorProto.DOUBLE: 8}
_STRINGS_AT_ONCE = 2**16


class LongAttribute(NamedTuple):
    is_tensor: bool
    element: int
    data: NDArray[Any]
    """A tensor's entries are unsigned integers of their size. Each string ends in a zero byte."""
    size: int

    def fill(self, attribute: AttributeProto) -> None:
        """Put the entries back into an attribute that was emptied."""
        if self.is_tensor:
            attribute.t.raw_data = self.data.tobytes()
        elif self.element == TensorProto.STRING:
            attribute.strings.extend(self.data.tobytes().split(b"\0")[:-1])
        elif self.element == TensorProto.FLOAT:
            _merge_packed(attribute, AttributeProto.FLOATS_FIELD_NUMBER, self.data.astype("<f4"))
        else:
            extend_ints(attribute, self.data)

    def empty(self, attribute: AttributeProto) -> None:
        """Take the entries out of the attribute that they were read from."""
        if self.is_tensor:
            attribute.t.ClearField("raw_data")
        else:
            attribute.ClearField(AttributeProto.AttributeType.Name(attribute.type).lower())


def as_long(attribute: AttributeProto, ints: NDArray[Any] | None = None) -> LongAttribute | None:
    """Give None for one that does not grow with the trees, or is unusual.

    ints: its integers, if the caller has read them already.
    """
    if not (isinstance(attribute.name, str) and attribute.name.startswith(_LONG)):
        return None
    ints = np.asarray(attribute.ints, np.int64) if ints is None else ints
    if attribute.type == AttributeProto.INTS and len(ints):
        least, largest = ints.min(), ints.max()
        for element, dtype in ((TensorProto.UINT8, np.uint8), (TensorProto.INT32, np.int32)):
            if np.iinfo(dtype).min <= least and largest <= np.iinfo(dtype).max:
                return LongAttribute(False, element, ints.astype(dtype), len(ints))
    if attribute.type == AttributeProto.FLOATS and attribute.floats:
        floats = np.array(attribute.floats, np.float32)
        return LongAttribute(False, TensorProto.FLOAT, floats, len(floats))
    if attribute.type == AttributeProto.STRINGS and (count := len(attribute.strings)):
        firsts = range(0, count, _STRINGS_AT_ONCE)
        parts = (b"\0".join(attribute.strings[n : n + _STRINGS_AT_ONCE]) for n in firsts)
        joined = b"\0".join([*parts, b""])
        if joined.count(0) == count:
            return LongAttribute(False, TensorProto.STRING, np.frombuffer(joined, np.uint8), count)
    tensor = attribute.t
    if attribute.type == AttributeProto.TENSOR and tensor.data_type in _ITEM_BYTES:
        data, item = tensor.raw_data, _ITEM_BYTES[tensor.data_type]
        is_inline = tensor.data_location == TensorProto.DEFAULT
        if data and is_inline and [size * item for size in tensor.dims] == [len(data)]:
            aligned = np.require(np.frombuffer(data, f"u{item}"), requirements="A")
            return LongAttribute(True, tensor.data_type, aligned, len(aligned))
    return None


def extend_ints(attribute: AttributeProto, values: ArrayLike) -> None:
    """Append to a list of integers, without making a Python object for each."""
    numbers = np.asarray(values, np.int64)
    if len(numbers) < 256 or numbers.min() < 0:
        attribute.ints.extend(numbers.tolist())
        return
    # Protobuf reads a varint that is longer than it need be, so all may have one length.
    varints = np.empty((len(numbers), max(1, -(-int(numbers.max()).bit_length() // 7))), np.uint8)
    for place, column in enumerate(varints.T):
        column[:] = (numbers >> 7 * place).astype(np.uint8) | 128 * (place + 1 < varints.shape[1])
    _merge_packed(attribute, AttributeProto.INTS_FIELD_NUMBER, varints)


def _merge_packed(attribute: AttributeProto, field: int, entries: NDArray[Any]) -> None:
    length = [entries.nbytes >> shift & 127 | 128 * (shift < 28) for shift in range(0, 35, 7)]
    attribute.MergeFromString(bytes([field << 3 | 2, *length]) + entries.tobytes())
