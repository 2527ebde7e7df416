"""The optional input `base_margin`: an offset for each row's margins."""

import dataclasses

import numpy as np
import onnx
from numpy.typing import ArrayLike

from ort_treeop.errors import TreeOpError
from ort_treeop.graphs.builder import Graph, prune
from ort_treeop.metadata import read_metadata, write_metadata

BASE_MARGIN = "base_margin"
_SHIFTS = "offset/"


def add_offsets(graph: Graph, sums: str, default: ArrayLike, scale: ArrayLike) -> str:
    """Shift the sums, which `scale` makes margins, by how far the input is from its `default`."""
    kind = graph.proto.input[0].type.tensor_type.elem_type
    default = np.array([default], onnx.helper.tensor_dtype_to_np_dtype(kind))
    row = onnx.numpy_helper.from_array(default, BASE_MARGIN)
    earlier = next((each for each in graph.proto.initializer if each.name == BASE_MARGIN), None)
    if earlier is None:
        # In ONNX, an input that has an initializer is optional.
        shape: list[str | int] = ["M", default.size]
        graph.proto.input.append(onnx.helper.make_tensor_value_info(BASE_MARGIN, kind, shape))
        graph.proto.initializer.append(row)
    elif earlier != row:
        raise TreeOpError("the model's members have different base scores, so no one base_margin")
    shift = graph.add("Div", graph.add("Sub", graph.cast(BASE_MARGIN, graph.dtype), default), scale)
    node = graph.node("Add", [sums, shift])
    node.name = _SHIFTS + node.name
    return str(node.output[0])


def drop_offsets(model: onnx.ModelProto) -> None:
    """Make the model one without that input, if we gave it one."""
    metadata = read_metadata(model)
    if metadata is None or metadata.base_margin == "none":
        return
    for node in model.graph.node:
        if node.name.startswith(_SHIFTS):
            node.op_type, node.input[:] = "Identity", node.input[:1]
    for values in (model.graph.input, model.graph.initializer):
        values.remove(next(each for each in values if each.name == BASE_MARGIN))
    prune(model.graph)
    write_metadata(model, dataclasses.replace(metadata, base_margin="none"))
