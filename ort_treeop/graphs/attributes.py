"""Read a node's attributes, checking their types and lengths."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import AttributeProto, TensorProto

from ort_treeop.errors import TreeOpError


class Attributes:
    """An absent list is empty. Where `length` is given, the list must have that many entries."""

    def __init__(self, node: onnx.NodeProto) -> None:
        self._by_name = {attribute.name: attribute for attribute in node.attribute}
        if len(self._by_name) < len(node.attribute):
            raise TreeOpError("an attribute is given twice")

    def integer(self, name: str) -> int | None:
        return int(self._get(name, AttributeProto.INT).i) if name in self else None

    def __contains__(self, name: str) -> bool:
        return name in self._by_name

    def string(self, name: str) -> bytes | None:
        return self._get(name, AttributeProto.STRING).s if name in self else None

    def code(self, name: str, choices: Sequence[str], default: str) -> str:
        """One of `choices`, which the node gives by its position."""
        code = self.integer(name)
        if code is not None and not 0 <= code < len(choices):
            raise TreeOpError(f"{name} = {code} is unknown: it must be 0 to {len(choices) - 1}")
        return default if code is None else choices[code]

    def choice(self, name: str, choices: Sequence[str]) -> str:
        """One of `choices`, by default the first."""
        if name not in self:
            return choices[0]
        text = self._get(name, AttributeProto.STRING).s[:40].decode(errors="replace")
        if text not in choices:
            raise TreeOpError(f"{name} = {text!r} is unknown")
        return text

    def integers(self, name: str, length: int | None = None) -> NDArray[np.int64]:
        values = _sized(name, self._get(name, AttributeProto.INTS).ints, length)
        return np.array(values, np.int64)

    def strings(self, name: str, length: int | None = None) -> list[bytes]:
        return list(_sized(name, self._get(name, AttributeProto.STRINGS).strings, length))

    def numbers(self, name: str, length: int | None = None) -> NDArray[np.float64]:
        """The list `name` or the tensor `name_as_tensor`, whichever is filled."""
        listed = np.array(self._get(name, AttributeProto.FLOATS).floats, np.float32)
        tensor = self.vector(f"{name}_as_tensor", ("FLOAT", "DOUBLE"))
        if len(listed) and len(tensor):
            raise TreeOpError(f"{name} and {name}_as_tensor are both set")
        return widened(_sized(name, tensor if len(tensor) else listed, length))

    def vector(self, name: str, types: Sequence[str], length: int | None = None) -> NDArray[Any]:
        """A 1-D tensor of one of `types`, which are spelled as in `TensorProto`."""
        if name not in self:
            return _sized(name, np.empty(0), length)
        tensor = self._get(name, AttributeProto.TENSOR).t
        if len(tensor.dims) != 1 or tensor.data_type not in map(TensorProto.DataType.Value, types):
            raise TreeOpError(f"{name} must be a 1-D tensor of {' or '.join(types).lower()}")
        if tensor.data_location == TensorProto.EXTERNAL:
            raise TreeOpError(f"{name} is in an external data file: pass the model's path")
        try:
            values = onnx.numpy_helper.to_array(tensor)
        except ValueError as error:
            raise TreeOpError(f"{name} is damaged: {error}") from error
        return _sized(name, values, length)

    def _get(self, name: str, kind: int) -> AttributeProto:
        if name not in self:
            return AttributeProto()
        if self._by_name[name].type != kind:
            raise TreeOpError(f"{name} must be of type {AttributeProto.AttributeType.Name(kind)}")
        return self._by_name[name]


def widened(values: NDArray[Any]) -> NDArray[np.float64]:
    with np.errstate(invalid="ignore"):  # A signalling NaN is a NaN like any other.
        return values.astype(np.float64)


def _sized(name: str, values: Any, length: int | None) -> Any:
    if length is not None and len(values) != length:
        raise TreeOpError(f"{name} has {len(values)} entries, where {length} are needed")
    return values
