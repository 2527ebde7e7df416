"""Append standard ONNX nodes to a graph, in one line each."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike

OWN_DOMAIN = "ort_treeop"
ML_DOMAIN = "ai.onnx.ml"
ML_OPSET = 5
OPSET = 21
IR_VERSION = 10


def element_type(dtype: DTypeLike) -> int:
    """ONNX's number for a NumPy type."""
    return onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def new_model(name: str) -> onnx.ModelProto:
    """An empty model, of the opsets that `Graph` writes."""
    model = onnx.ModelProto(ir_version=IR_VERSION, producer_name="ort-treeop")
    model.opset_import.add(domain="", version=OPSET)
    model.opset_import.add(domain=ML_DOMAIN, version=ML_OPSET)
    model.graph.name = name
    return model


def import_own_domain(model: onnx.ModelProto) -> None:
    if all(opset.domain != OWN_DOMAIN for opset in model.opset_import):
        model.opset_import.add(domain=OWN_DOMAIN, version=1)


def prune(graph: onnx.GraphProto) -> None:
    """Remove the nodes that no output needs, from a graph without subgraphs."""
    needed = {output.name for output in graph.output}
    for position in reversed(range(len(graph.node))):
        if needed.isdisjoint(graph.node[position].output):
            del graph.node[position]
        else:
            needed.update(graph.node[position].input)


def drop_outputs(graph: onnx.GraphProto, names: Collection[str]) -> None:
    """Remove these outputs, and the nodes that only they need."""
    if dropped := [value for value in graph.output if value.name in names]:
        for value in dropped:
            graph.output.remove(value)
        prune(graph)


def rename(graph: onnx.GraphProto, old: str, new: str) -> None:
    """Rename a value in the nodes of a graph without subgraphs."""
    for node in graph.node:
        for names in (node.input, node.output):
            if old in names:
                names[:] = [new if name == old else name for name in names]


class Graph:
    """Builds into `proto`, computing in `dtype`. Values are known by their names.

    New names start with `prefix`. Constants are Constant nodes, so `proto.node` alone can be
    spliced into another graph.
    """

    def __init__(
        self, dtype: DTypeLike, proto: onnx.GraphProto | None = None, prefix: str = ""
    ) -> None:
        self.dtype = np.dtype(dtype)
        self.proto = onnx.GraphProto() if proto is None else proto
        self._prefix = prefix

    def of_type(self, dtype: DTypeLike) -> "Graph":
        """The same graph, computing in another type."""
        return Graph(dtype, self.proto, self._prefix)

    def input(self, name: str, shape: Sequence[int]) -> str:
        """Declare an input of the graph's type and of shape `[N, *shape]`."""
        kind = element_type(self.dtype)
        self.proto.input.append(onnx.helper.make_tensor_value_info(name, kind, ["N", *shape]))
        return name

    def add(self, operator: str, *inputs: str | ArrayLike, **attributes: Any) -> str:
        """Add a node and return its output. An input that is not a name is a `dtype` constant."""
        return str(self.node(operator, inputs, **attributes).output[0])

    def node(
        self,
        operator: str,
        inputs: Sequence[str | ArrayLike],
        *,
        n_outputs: int = 1,
        domain: str = "",
        **attributes: Any,
    ) -> onnx.NodeProto:
        """Like `add`, but return the node itself, which may have several outputs."""
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        name = f"{self._prefix}{operator}_{len(self.proto.node)}"
        outputs = [f"{name}_{position}" for position in range(n_outputs)]
        node = self.proto.node.add(
            op_type=operator, name=name, input=names, output=outputs, domain=domain
        )
        node.attribute.extend(onnx.helper.make_attribute(*item) for item in attributes.items())
        return node

    def constant(self, value: ArrayLike, dtype: DTypeLike | None = None) -> str:
        """Add a constant of `dtype`, by default the graph's. Strings take `object`."""
        with np.errstate(over="ignore"):
            array = np.asarray(value, self.dtype if dtype is None else dtype)
        return self.add("Constant", value=onnx.numpy_helper.from_array(array))

    def integers(self, value: ArrayLike) -> str:
        """Add an int64 constant: indices, axes or a shape."""
        return self.constant(value, np.int64)

    def cast(self, value: str, dtype: DTypeLike) -> str:
        return self.add("Cast", value, to=element_type(dtype))

    def columns(self, matrix: str, indices: ArrayLike) -> str:
        return self.add("Gather", matrix, self.integers(indices), axis=1)

    def concat(self, matrices: Sequence[str]) -> str:
        """Join matrices side by side."""
        return matrices[0] if len(matrices) == 1 else self.add("Concat", *matrices, axis=1)

    def take(self, table: ArrayLike, rows: str, refusal: str) -> str:
        """Rows of a constant table. One that is out of range fails the run.

        The error quotes `refusal`. Telemetry may too, so it must hold none of the user's names.
        """
        node = self.node("Gather", [table, rows])
        node.name += f": {refusal}"
        return str(node.output[0])

    def look_up(
        self,
        value: str,
        keys: ArrayLike,
        results: ArrayLike,
        default: float,
        key_type: DTypeLike = np.float64,
    ) -> str:
        """Map keys, NaN too, to int64 or float64 results: whichever `default` is."""
        dtype = np.asarray(default).dtype
        tables = {
            "keys_tensor": np.asarray(keys, key_type),
            "values_tensor": np.asarray(results, dtype),
            "default_tensor": np.array([default]),
        }
        tensors = {name: onnx.numpy_helper.from_array(table) for name, table in tables.items()}
        return self.add("LabelEncoder", value, domain=ML_DOMAIN, **tensors)

    def output(
        self, name: str, value: str, shape: Sequence[int], dtype: DTypeLike | None = None
    ) -> None:
        """Make `value` the output `name`, of shape `[N, *shape]`. Its old name is then gone."""
        if value in (output.name for output in self.proto.output):
            value = self.add("Identity", value)
        rename(self.proto, value, name)
        kind = element_type(self.dtype if dtype is None else dtype)
        self.proto.output.append(onnx.helper.make_tensor_value_info(name, kind, ["N", *shape]))
