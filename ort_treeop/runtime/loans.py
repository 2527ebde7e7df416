"""Hand a node's long attributes straight to our kernel, as native/ort/loans.h explains."""

import collections
import contextlib
import copy
import uuid
from collections.abc import Callable, Iterator
from typing import TypeVar

import onnx

from ort_treeop.runtime.library import native_functions
from ort_treeop.runtime.long_attributes import as_long
from ort_treeop.runtime.outline import Held, refill

_Message = TypeVar("_Message", onnx.ModelProto, onnx.GraphProto, onnx.NodeProto)


@contextlib.contextmanager
def lending(
    model: onnx.ModelProto, borrows: Callable[[onnx.NodeProto], bool], held: Held | None = None
) -> Iterator[onnx.ModelProto]:
    """Give a small copy of the model, from which sessions can be created until the block ends.

    held: the entries of the attributes that an `Outline` has emptied.
    """
    light = _without(model, "graph")
    light.graph.CopyFrom(_without(model.graph, "node"))
    with contextlib.ExitStack() as loans:
        for node in model.graph.node:
            own = loans.enter_context(_lent(node, held or {})) if borrows(node) else node
            light.graph.node.append(own)
        yield light


@contextlib.contextmanager
def _lent(node: onnx.NodeProto, held: Held) -> Iterator[onnx.NodeProto]:
    native, key = native_functions(), uuid.uuid4().hex.encode()
    light, lent = _without(node, "attribute"), []
    names = collections.Counter(each.name for each in node.attribute)
    try:
        for attribute in node.attribute:
            loan = held.get(attribute.ref_attr_name) or as_long(attribute)
            if loan is None or names[attribute.name] > 1:  # ONNX Runtime reads it, or refuses.
                light.attribute.append(attribute)
                refill(light.attribute[-1], held)
                continue
            lent.append(loan)
            entries = loan.is_tensor, loan.element, loan.data.ctypes.data, loan.size
            if not native.ort_treeop_lend(key, attribute.name.encode(), *entries):
                raise MemoryError
        if lent:
            light.attribute.append(onnx.helper.make_attribute("ort_treeop.loan", key))
        yield light
    finally:
        native.ort_treeop_take_back(key)


def _without(message: _Message, name: str) -> _Message:
    fields = {field.name: value for field, value in message.ListFields() if field.name != name}
    try:
        return type(message)(**fields)
    except ValueError:  # Text that is not UTF-8 can be copied, but not assigned.
        whole = copy.deepcopy(message)
        whole.ClearField(name)
        return whole
