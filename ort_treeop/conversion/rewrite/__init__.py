"""Rewrite a model's TreeEnsembleRegressor and TreeEnsembleClassifier nodes as TreeEnsemble v5."""

import itertools
from collections.abc import Iterator

import onnx

from ort_treeop.conversion.model import Options
from ort_treeop.conversion.rewrite.replacement import correct_declared_ranks, replacement
from ort_treeop.errors import TreeOpError
from ort_treeop.forest.limits import check_bytes
from ort_treeop.forest.nodes import is_legacy_node, tree_nodes
from ort_treeop.graphs.builder import ML_DOMAIN, element_type
from ort_treeop.graphs.opsets import (
    declare_opsets,
    opset_versions,
    upgrade_label_encoder,
    with_usable_standard_opset,
)
from ort_treeop.graphs.types import ValueTypes
from ort_treeop.graphs.walking import all_nodes, graphs, naming


def read(model: onnx.ModelProto, options: Options) -> onnx.ModelProto:
    """Return a rewritten copy of `model`, with the same inputs and outputs."""
    options.refuse("rounds", "raw_scores", source="an ONNX model, whose outputs are kept")
    input_types = {value.type.tensor_type.elem_type for value in model.graph.input}
    if options.dtype is not None and element_type(options.dtype) not in input_types:
        raise TreeOpError(f"an ONNX model keeps its inputs, and none of them is {options.dtype}")
    model = with_usable_standard_opset(model)
    _require_text_names(model)
    if not tree_nodes(model):
        raise TreeOpError("this ONNX model has no tree node")

    rewritten = onnx.ModelProto()
    rewritten.CopyFrom(model)
    _rewrite_nodes(rewritten, ValueTypes(model))
    declare_opsets(rewritten)
    graph = rewritten.graph
    check_bytes(sum(part.ByteSize() for part in (*graph.node, *graph.initializer)))
    return rewritten


def _require_text_names(model: onnx.ModelProto) -> None:
    """protobuf hands over a name that is not UTF-8 as bytes, and will not take it back."""
    names = [entry.domain for entry in model.opset_import]
    names += [name for node in all_nodes(model) for name in (*node.input, *node.output)]
    for name in names:
        if not isinstance(name, str):
            raise TreeOpError(f"the model is damaged: the name {name!r:.60} is not valid text")


def _rewrite_nodes(model: onnx.ModelProto, types: ValueTypes) -> None:
    has_old_encoders = opset_versions(model).get(ML_DOMAIN, 1) == 1
    prefixes = _unused_prefixes(model)
    for scope, graph in enumerate(list(graphs(model.graph))):
        for position, node in reversed(list(enumerate(graph.node))):
            with naming(node):
                if is_legacy_node(node):
                    nodes = replacement(node, types.of_input(node, scope), next(prefixes))
                    correct_declared_ranks(graph, node)
                    del graph.node[position]
                    for offset, new in enumerate(nodes):
                        graph.node.insert(position + offset, new)
                elif has_old_encoders and (node.domain, node.op_type) == (
                    ML_DOMAIN,
                    "LabelEncoder",
                ):
                    upgrade_label_encoder(node, types.of_input(node, scope))


def _unused_prefixes(model: onnx.ModelProto) -> Iterator[str]:
    names = [
        each.name for graph in graphs(model.graph) for each in (*graph.input, *graph.initializer)
    ]
    names += [name for node in all_nodes(model) for name in (node.name, *node.output)]
    taken = {str(name).partition("/")[0] for name in names}
    stems = (f"trees_{number}" for number in itertools.count())
    return (f"{stem}/" for stem in stems if stem not in taken)
