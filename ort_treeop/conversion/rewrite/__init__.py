"""Rewrite a model's TreeEnsembleRegressor and TreeEnsembleClassifier nodes as TreeEnsemble v5."""

import contextlib
import copy
import itertools
import re
from collections.abc import Iterator

import onnx

from ort_treeop.conversion.model import Options
from ort_treeop.conversion.rewrite.replacement import correct_declarations, replacement
from ort_treeop.errors import MissingExtraError, TreeOpError
from ort_treeop.forest.limits import check_bytes
from ort_treeop.forest.nodes import is_legacy_node, refuse_unknown_attributes, tree_nodes
from ort_treeop.graphs.builder import ML_DOMAIN, ML_OPSET, element_type
from ort_treeop.graphs.opsets import (
    declare_opsets,
    opset_versions,
    upgrade_label_encoder,
    with_usable_standard_opset,
)
from ort_treeop.graphs.types import ValueTypes
from ort_treeop.graphs.walking import all_nodes, graphs, naming
from ort_treeop.runtime.outline import Outline
from ort_treeop.runtime.session import Session, SessionError

_LABEL_ENCODER = (ML_DOMAIN, "LabelEncoder")
# Where the model may be sound, and only this ONNX Runtime lacks something.
_RUNTIME_LACKS = re.compile(
    "not a registered function/op|NOT_IMPLEMENTED|Unsupported model IR|under development"
    "|during initialization"
)


def read(model: onnx.ModelProto, options: Options) -> onnx.ModelProto:
    """Return a rewritten copy of `model`, with the same inputs and outputs."""
    options.refuse("rounds", "raw_scores", source="an ONNX model, whose outputs are kept")
    input_types = {value.type.tensor_type.elem_type for value in model.graph.input}
    if options.dtype is not None and element_type(options.dtype) not in input_types:
        raise TreeOpError(f"an ONNX model keeps its inputs, and none of them is {options.dtype}")
    model = with_usable_standard_opset(model)
    if not tree_nodes(model):
        raise TreeOpError("this ONNX model has no tree node")
    refuse_unknown_attributes(model)

    types = ValueTypes(model)
    rewritten = _rewritten(model, types, wide_scores=False)
    if (fault := _load_error(rewritten)) and "tensor(double)" in fault:
        # skl2onnx's float64 exports take the scores for double, which the legacy operators never
        # give. No runtime loads those, but version 5 can do as they meant.
        rewritten = _rewritten(model, types, wide_scores=True)
        fault = _load_error(rewritten)
    if fault:
        raise TreeOpError(f"the graph around the trees is not valid: {fault}")
    return rewritten


def with_repair(model: onnx.ModelProto, reason: str) -> str:
    """Replace ONNX Runtime's reason for not loading a model, if rewriting it is the remedy."""
    if "tensor(double)" not in reason or not any(map(is_legacy_node, all_nodes(model))):
        return reason
    try:
        read(model, Options())
    except TreeOpError:
        return reason
    return (
        "it takes its trees' scores for float64, as skl2onnx's float64 exports do, but the legacy "
        "tree operators give float32: repair it with ort_treeop.convert(model), or with the "
        "command ort-treeop convert"
    )


@contextlib.contextmanager
def advising(model: onnx.ModelProto | Outline) -> Iterator[None]:
    """Name that remedy in a refusal to load the model."""
    try:
        yield
    except SessionError as error:
        if error.action == "load":
            whole = model.whole() if isinstance(model, Outline) else model
            error.reason = with_repair(whole, error.reason)
            error.args = error.action, error.reason
        raise


def _load_error(model: onnx.ModelProto) -> str | None:
    try:
        Session(model, threads=1, optimize=False, engine="walker")
    except MissingExtraError:
        pass
    except SessionError as error:
        return None if _RUNTIME_LACKS.search(error.reason) else error.reason
    return None


def _rewritten(original: onnx.ModelProto, types: ValueTypes, wide_scores: bool) -> onnx.ModelProto:
    model = copy.deepcopy(original)
    has_old_encoders = opset_versions(model).get(ML_DOMAIN, ML_OPSET) == 1
    prefixes = _unused_prefixes(model)
    for scope, graph in enumerate(list(graphs(model.graph))):
        for position, node in reversed(list(enumerate(graph.node))):
            with naming(node):
                if is_legacy_node(node):
                    rows = types.of_input(node, scope)
                    nodes = replacement(node, rows, next(prefixes), wide_scores)
                    correct_declarations(graph, node)
                    del graph.node[position]
                    for offset, new in enumerate(nodes):
                        graph.node.insert(position + offset, new)
                elif has_old_encoders and (node.domain, node.op_type) == _LABEL_ENCODER:
                    upgrade_label_encoder(node, types.of_input(node, scope))
    declare_opsets(model)
    check_bytes(sum(part.ByteSize() for part in (*model.graph.node, *model.graph.initializer)))
    return model


def _unused_prefixes(model: onnx.ModelProto) -> Iterator[str]:
    names = [
        each.name for graph in graphs(model.graph) for each in (*graph.input, *graph.initializer)
    ]
    names += [name for node in all_nodes(model) for name in (node.name, *node.output)]
    taken = {str(name).partition("/")[0] for name in names}
    stems = (f"trees_{number}" for number in itertools.count())
    return (f"{stem}/" for stem in stems if stem not in taken)
