"""Find the types and shapes of a model's values."""

import functools
from collections import ChainMap
from collections.abc import Iterator

import onnx

from ort_treeop.errors import TreeOpError
from ort_treeop.graphs.builder import ML_DOMAIN, OPSET
from ort_treeop.graphs.walking import subgraphs

# Operators of `ai.onnx.ml` for which ONNX infers nothing. Imputer, the other one, keeps its type.
_GIVE_FLOAT = ("FeatureVectorizer", "LinearRegressor", "Normalizer", "SVMRegressor", "Scaler")
_FLOAT = onnx.helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, None)

_Types = ChainMap[str, onnx.TypeProto]


class ValueTypes:
    """The tensors' types in a model that does not change, inferred only if need be.

    A `scope` is a graph's position in `walking.graphs`. The default is the main graph.
    """

    def __init__(self, model: onnx.ModelProto) -> None:
        self._model = model
        self._declared = [types for _, types in _scopes(model.graph)]

    def find(self, name: str, scope: int = -1) -> onnx.TypeProto | None:
        if name in self._declared[scope]:
            return self._declared[scope][name]
        return self._inferred[scope].get(name)

    def of_input(self, node: onnx.NodeProto, scope: int = -1) -> onnx.TypeProto:
        """The type of the one input of `node`, or a refusal."""
        if len(node.input) != 1:
            raise TreeOpError(f"it has {len(node.input)} inputs, where 1 is needed")
        if (found := self.find(node.input[0], scope)) is None:
            raise TreeOpError(
                f"the type of its input {node.input[0]!r} cannot be inferred: "
                "add it to the graph's value_info"
            )
        return found

    @functools.cached_property
    def _inferred(self) -> list[_Types]:
        try:
            inferred = onnx.shape_inference.infer_shapes(_inferable(self._model))
        except (
            onnx.shape_inference.InferenceError,
            onnx.checker.ValidationError,
            ValueError,
        ) as error:
            raise TreeOpError(f"the graph is not valid: {error}") from error
        return [types for _, types in _scopes(inferred.graph)]


def _scopes(
    graph: onnx.GraphProto, outer: _Types | None = None
) -> Iterator[tuple[onnx.GraphProto, _Types]]:
    """Each graph with the declared types that it can see."""
    own = {
        tensor.name: onnx.helper.make_tensor_type_proto(tensor.data_type, tensor.dims)
        for tensor in graph.initializer
    }
    for value in (*graph.output, *graph.value_info, *graph.input):
        if value.type.tensor_type.elem_type:
            own[value.name] = value.type
    types = ChainMap(own) if outer is None else outer.new_child(own)
    for subgraph in subgraphs(graph.node):
        yield from _scopes(subgraph, types)
    yield graph, types


def _inferable(model: onnx.ModelProto) -> onnx.ModelProto:
    """A copy in which types flow past the operators that have no inference of their own.

    A node whose input's type cannot be known is disguised: some releases of onnx crash on it.
    """
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    if all(entry.domain for entry in copy.opset_import):
        copy.opset_import.add(domain="", version=OPSET)
    unknown: set[str] = set()
    for graph, types in reversed(list(_scopes(copy.graph))):
        for node in graph.node:
            undeclared = [name for name in node.output if name and name not in types]
            if node.domain == ML_DOMAIN and node.op_type == "Imputer":
                node.domain, node.op_type = "", "Identity"
            if node.domain == ML_DOMAIN and node.op_type in _GIVE_FLOAT:
                graph.value_info.extend(
                    onnx.ValueInfoProto(name=n, type=_FLOAT) for n in undeclared
                )
            elif not onnx.defs.has(node.op_type, "" if node.domain == "ai.onnx" else node.domain):
                unknown.update(undeclared)
            elif node.op_type != "Cast" and not unknown.isdisjoint(node.input):
                unknown.update(undeclared)
                node.op_type = "Unknown"
    return copy
