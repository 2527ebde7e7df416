"""The optional input `base_margin`: an offset for each row's margins."""

import numpy as np
import onnx
from numpy.typing import ArrayLike

from ort_treeop.errors import TreeOpError
from ort_treeop.graphs.builder import Graph, element_type

NAME = "base_margin"


def offset_input(graph: Graph, default: ArrayLike, width: int) -> str:
    """The input, in the graph's type. If it is not fed, it is one row of `default`."""
    kind = graph.proto.input[0].type.tensor_type.elem_type
    dtype = onnx.helper.tensor_dtype_to_np_dtype(kind)
    row = onnx.numpy_helper.from_array(np.broadcast_to(default, (1, width)).astype(dtype), NAME)
    earlier = next((each for each in graph.proto.initializer if each.name == NAME), None)
    if earlier is None:
        # In ONNX, an input that has an initializer is optional.
        graph.proto.input.append(onnx.helper.make_tensor_value_info(NAME, kind, ["M", width]))
        graph.proto.initializer.append(row)
    elif earlier != row:
        raise TreeOpError("the model's members have different base scores, so no one base_margin")
    return NAME if kind == element_type(graph.dtype) else graph.cast(NAME, graph.dtype)
