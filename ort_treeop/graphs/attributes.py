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
        return int(self._get(name, AttributeProto.INT).i) if name in self._by_name else None

    def choice(self, name: str, choices: Sequence[str]) -> str:
        """One of `choices`, by default the first."""
        if name not in self._by_name:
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
        tensor = self._vector(f"{name}_as_tensor")
        if len(listed) and len(tensor):
            raise TreeOpError(f"{name} and {name}_as_tensor are both set")
        with np.errstate(invalid="ignore"):  # A signalling NaN is a NaN like any other.
            return _sized(name, tensor if len(tensor) else listed, length).astype(np.float64)

    def _vector(self, name: str) -> NDArray[Any]:
        if name not in self._by_name:
            return np.empty(0)
        tensor = self._get(name, AttributeProto.TENSOR).t
        if len(tensor.dims) != 1 or tensor.data_type not in (TensorProto.FLOAT, TensorProto.DOUBLE):
            raise TreeOpError(f"{name} must be a 1-D tensor of float or double")
        if tensor.data_location == TensorProto.EXTERNAL:
            raise TreeOpError(f"{name} is in an external data file: pass the model's path")
        try:
            return onnx.numpy_helper.to_array(tensor)
        except ValueError as error:
            raise TreeOpError(f"{name} is damaged: {error}") from error

    def _get(self, name: str, kind: int) -> AttributeProto:
        if name not in self._by_name:
            return AttributeProto()
        if self._by_name[name].type != kind:
            raise TreeOpError(f"{name} must be of type {AttributeProto.AttributeType.Name(kind)}")
        return self._by_name[name]


def _sized(name: str, values: Any, length: int | None) -> Any:
    if length is not None and len(values) != length:
        raise TreeOpError(f"{name} has {len(values)} entries, where {length} are needed")
    return values
