"""Hand a node's long attributes straight to our kernel, as native/ort/loans.h explains."""

import contextlib
import copy
import uuid
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import AttributeProto, TensorProto

from ort_treeop.runtime.library import native_functions

_LONG = ("nodes_", "leaf_", "target_", "class_", "membership_")
_ITEM_BYTES: dict[int, int] = {TensorProto.UINT8: 1, TensorProto.FLOAT: 4, TensorProto.DOUBLE: 8}

_Message = TypeVar("_Message", onnx.ModelProto, onnx.GraphProto, onnx.NodeProto)


class _Loan(NamedTuple):
    is_tensor: bool
    element: int
    data: NDArray[Any]
    size: int


@contextlib.contextmanager
def lending(
    model: onnx.ModelProto, borrows: Callable[[onnx.NodeProto], bool]
) -> Iterator[onnx.ModelProto]:
    """A small copy of the model, from which sessions can be created until the block ends."""
    light = _without(model, "graph")
    light.graph.CopyFrom(_without(model.graph, "node"))
    with contextlib.ExitStack() as loans:
        for node in model.graph.node:
            names = [each.name for each in node.attribute]
            can_lend = borrows(node) and len(set(names)) == len(names)
            light.graph.node.append(loans.enter_context(_lent(node)) if can_lend else node)
        yield light


@contextlib.contextmanager
def _lent(node: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
    native, key = native_functions(), uuid.uuid4().hex.encode()
    light, held = _without(node, "attribute"), []
    try:
        for attribute in node.attribute:
            if (loan := _as_loan(attribute)) is None:
                light.attribute.append(attribute)
                continue
            held.append(loan)
            entries = loan.is_tensor, loan.element, loan.data.ctypes.data, loan.size
            if not native.ort_treeop_lend(key, attribute.name.encode(), *entries):
                raise MemoryError
        if held:
            light.attribute.append(onnx.helper.make_attribute("ort_treeop.loan", key))
        yield light
    finally:
        native.ort_treeop_take_back(key)


def _as_loan(attribute: AttributeProto) -> _Loan | None:
    """None for one that does not grow with the trees, or is unusual, so ONNX Runtime reads it."""
    if not (isinstance(attribute.name, str) and attribute.name.startswith(_LONG)):
        return None
    if attribute.type == AttributeProto.INTS and attribute.ints:
        wide = np.array(attribute.ints, np.int64)
        narrow = wide.astype(np.int32)
        return (
            _Loan(False, TensorProto.INT32, narrow, len(wide)) if (narrow == wide).all() else None
        )
    if attribute.type == AttributeProto.FLOATS and attribute.floats:
        floats = np.array(attribute.floats, np.float32)
        return _Loan(False, TensorProto.FLOAT, floats, len(floats))
    if attribute.type == AttributeProto.STRINGS and (count := len(attribute.strings)):
        joined = b"\0".join(attribute.strings) + b"\0"
        loan = _Loan(False, TensorProto.STRING, np.frombuffer(joined, np.uint8), count)
        return loan if joined.count(0) == count else None
    tensor = attribute.t
    if attribute.type == AttributeProto.TENSOR and tensor.data_type in _ITEM_BYTES:
        data, item = tensor.raw_data, _ITEM_BYTES[tensor.data_type]
        is_inline = tensor.data_location == TensorProto.DEFAULT
        if data and is_inline and [size * item for size in tensor.dims] == [len(data)]:
            aligned = np.require(np.frombuffer(data, f"u{item}"), requirements="A")
            return _Loan(True, tensor.data_type, aligned, len(aligned))
    return None


def _without(message: _Message, name: str) -> _Message:
    fields = {field.name: value for field, value in message.ListFields() if field.name != name}
    try:
        return type(message)(**fields)
    except ValueError:  # Text that is not UTF-8 can be copied, but not assigned.
        whole = copy.deepcopy(message)
        whole.ClearField(name)
        return whole
