"""Make a graph take only the columns that its trees read, so that sparse rows stay small."""

import numpy as np
import onnx
from numpy.typing import NDArray

from ort_treeop.forest.nodes import is_tree_node
from ort_treeop.forest.tested_columns import TestedColumns
from ort_treeop.graphs.walking import feature_lists, graph_inputs, subgraphs


def narrow(model: onnx.ModelProto) -> NDArray[np.intp] | None:
    """Change the model, and return each former column's new place. Unread ones share the last.

    Returns None, and changes nothing, if anything but tree nodes could read the input.
    """
    matrix, *others = graph_inputs(model.graph)
    dims = matrix.type.tensor_type.shape.dim
    readers = [node for node in model.graph.node if matrix.name in node.input]
    is_output = any(value.name == matrix.name for value in model.graph.output)
    if others or is_output or len(dims) != 2 or list(subgraphs(model.graph.node)):
        return None
    lists = feature_lists(readers)
    if not lists or not all(map(is_tree_node, readers)):
        return None
    features = [np.array(each, np.intp) for each in lists]
    tested = TestedColumns(np.concatenate(features))
    # A legacy leaf may name any column, and a graph need not declare its width.
    if not len(tested) or tested.kept[0] < 0 or tested.kept[-1] >= dims[1].dim_value:
        return None
    places = tested.places(np.arange(dims[1].dim_value))
    for each, former in zip(lists, features, strict=True):
        each[:] = places[former].tolist()
    dims[1].dim_value = len(tested) + 1
    return places
