"""Parse an ONNX file one attribute at a time, and keep its trees' long attributes as arrays.

Parsed whole, a large forest takes five times the room of its file.
"""

import copy
import ctypes
import itertools
import uuid
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import AttributeProto

from ort_treeop.runtime.library import native_functions
from ort_treeop.runtime.long_attributes import LongAttribute, as_long

Held = Mapping[str, LongAttribute]
"""An emptied attribute has its key here as its `ref_attr_name`."""

_LEAST_BYTES = 2**14
"""A smaller part of a file is parsed whole."""
_WAYS_TO_NODES = {
    onnx.ModelProto: ("graph", "functions"),
    onnx.GraphProto: ("node",),
    onnx.FunctionProto: ("node",),
}
_FIXED_BYTES = {1: 8, 5: 4}
_VARINT, _DELIMITED = 0, 2
_INTS_TAG = AttributeProto.INTS_FIELD_NUMBER << 3 | _VARINT

_Span = tuple[int, int]


class Outline:
    """This is a file whose trees' long attributes are emptied in `model`, and kept in `held`.

    has_trees: says whether a node, of the main graph or of a function, is one of those.
    """

    def __init__(self, data: bytes, has_trees: Callable[[onnx.NodeProto], bool]) -> None:
        self.n_bytes, self._has_trees = len(data), has_trees
        self.model, self.held = onnx.ModelProto(), dict[str, LongAttribute]()
        try:
            self._read(self.model, data, (0, len(data)))
        except (DecodeError, IndexError):  # Protobuf has the last word on what is valid.
            self.model, self.held = onnx.ModelProto.FromString(data), {}

    def whole(self) -> onnx.ModelProto:
        """Give the file as protobuf would have parsed it."""
        model = copy.deepcopy(self.model)
        for owner in (model.graph, *model.functions) if self.held else ():
            for attribute in (each for node in owner.node for each in node.attribute):
                refill(attribute, self.held)
        return model

    def _read(self, message: Any, data: bytes, span: _Span) -> None:
        if span[1] - span[0] < _LEAST_BYTES:
            message.MergeFromString(data[slice(*span)])
        elif isinstance(message, onnx.NodeProto):
            self._read_node(message, data, span)
        else:
            for name, inner in _take_apart(message, data, span, _WAYS_TO_NODES[type(message)]):
                part = getattr(message, name)
                self._read(part if name == "graph" else part.add(), data, inner)

    def _read_node(self, node: onnx.NodeProto, data: bytes, span: _Span) -> None:
        parts = _take_apart(node, data, span, ("attribute",))
        has_trees = self._has_trees(node)
        for _, inner in parts:
            attribute, entries = _read_attribute(data, *inner)
            if entries and has_trees and not attribute.HasField("ref_attr_name"):
                entries.empty(attribute)
                attribute.ref_attr_name = key = uuid.uuid4().hex
                self.held[key] = entries
            else:
                attribute = AttributeProto.FromString(data[slice(*inner)])
            node.attribute.add().CopyFrom(attribute)


def _read_attribute(
    data: bytes, start: int, end: int
) -> tuple[AttributeProto, LongAttribute | None]:
    """Read an attribute, which may lack its integers, and its entries if it is a long one."""
    first_two = itertools.islice(_fields(data, start, end), 2)  # A list follows its name.
    first = next((place for tag, place, _, _ in first_two if tag == _INTS_TAG), None)
    if first is not None:
        listed, taken = np.frombuffer(data, np.uint8)[first:end], ctypes.c_size_t()
        ints = np.empty(len(listed) // 2, np.int32)
        count = native_functions().ort_treeop_read_varints(
            listed.ctypes.data, len(listed), _INTS_TAG, ints.ctypes.data, ctypes.byref(taken)
        )
        rest = AttributeProto.FromString(data[start:first] + data[first + taken.value : end])
        if rest.type == AttributeProto.INTS and not rest.ints:
            return rest, as_long(rest, ints[:count])
    attribute = AttributeProto.FromString(data[start:end])
    return attribute, as_long(attribute)


def refill(attribute: AttributeProto, held: Held) -> None:
    """Give an attribute its entries back, if it was emptied."""
    if (entries := held.get(attribute.ref_attr_name)) is not None:
        attribute.ClearField("ref_attr_name")
        entries.fill(attribute)


def _take_apart(
    message: Any, data: bytes, span: _Span, names: tuple[str, ...]
) -> list[tuple[str, _Span]]:
    """Read all but the named fields into the message. Say where those are, in order."""
    wanted = {message.DESCRIPTOR.fields_by_name[name].number << 3 | 2: name for name in names}
    parts, others = [], []
    for tag, start, content, end in _fields(data, *span):
        if tag in wanted:
            parts.append((wanted[tag], (content, end)))
        else:
            others.append(memoryview(data)[start:end])
    message.MergeFromString(b"".join(others))
    return parts


def _fields(data: bytes, start: int, stop: int) -> Iterator[tuple[int, int, int, int]]:
    """Yield each field's tag, its start, the start of its content, and its end."""
    while start < stop:
        tag, content = _varint(data, start)
        if tag & 7 == _DELIMITED:
            size, content = _varint(data, content)
        elif tag & 7 == _VARINT:
            size = _varint(data, content)[1] - content
        else:
            size = _FIXED_BYTES.get(tag & 7, stop)
        if content + size > stop:
            raise DecodeError("a field is cut off, or of a kind that ONNX does not use")
        yield tag, start, content, content + size
        start = content + size


def _varint(data: bytes, start: int) -> tuple[int, int]:
    value = 0
    for place in range(10):
        value |= (data[start + place] & 127) << 7 * place
        if data[start + place] < 128:
            return value, start + place + 1
    raise DecodeError("a varint is too long")
