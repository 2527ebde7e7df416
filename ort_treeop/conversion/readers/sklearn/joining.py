"""Put nodes in front of a converted model."""

import onnx

from ort_treeop.graphs.builder import Graph, element_type


def put_in_front(model: onnx.ModelProto, front: Graph, rows: str, n_features: int) -> None:
    """Make `model` read `rows`, which `front` computes from a new `X`.

    That `X` and the model's scores take the type of `front`. The model is changed in place, as its
    tree node may be too large to copy.
    """
    graph, wanted = model.graph, element_type(front.dtype)
    renamed = {"X": rows}
    for output in graph.output:
        if output.name != "label" and output.type.tensor_type.elem_type != wanted:
            output.type.tensor_type.elem_type = wanted
            renamed[output.name] = f"{output.name}_float64"
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [renamed.get(name, name) for name in names]
    for position, node in enumerate(front.proto.node):
        graph.node.insert(position, node)
    for name in sorted(renamed.keys() - {"X"}):
        graph.node.append(onnx.helper.make_node("Cast", [renamed[name]], [name], to=wanted))
    graph.input[0].CopyFrom(onnx.helper.make_tensor_value_info("X", wanted, ["N", n_features]))
