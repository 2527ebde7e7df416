"""Validate a user's model, and turn each of its tree nodes into a case."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import onnx
import onnx.inliner
import onnxruntime as ort
from onnx import helper

from ort_treeop.conformance import oracle
from ort_treeop.conformance.builders import make_model, tensor_info
from ort_treeop.conformance.case import Case
from ort_treeop.conformance.faults import Fault, faults_of
from ort_treeop.conformance.forest import read_forest
from ort_treeop.conformance.nodes import DOMAIN, V5, all_nodes, tree_nodes
from ort_treeop.conformance.rows import rows_around_thresholds
from ort_treeop.diagnostics import TracedSession
from ort_treeop.errors import TreeOpError
from ort_treeop.runtime.library import register

_ROWS = 2_000
_MOST_CELLS = 2**22
_EXTENSIONS_DOMAIN = "ai.onnx.contrib"


class InvalidModelError(TreeOpError):
    """The model breaks the spec, or passes one of the plugin's limits."""


@dataclass(frozen=True)
class NodeAudit:
    summary: str
    case: Case
    """The node alone, on rows around its thresholds, with the oracle's answer."""
    faults: list[Fault]


def audit_model(model: onnx.ModelProto) -> list[NodeAudit]:
    """Describe each tree node of a valid model. Raises InvalidModelError for any other."""
    if not tree_nodes(model):
        raise TreeOpError("the model has no tree operator, so there is nothing to check")
    _load_on_the_plugin(model)
    if model.functions:
        model = onnx.inliner.inline_local_functions(model)
    types = dict(_tensor_types(onnx.shape_inference.infer_shapes(model).graph))
    opset = max((o.version for o in model.opset_import if o.domain == DOMAIN), default=5)
    return [
        _audit_node(node, f"node_{number}", types.get(node.input[0]), opset)
        for number, node in enumerate(tree_nodes(model), 1)
    ]


def _load_on_the_plugin(model: onnx.ModelProto) -> None:
    options = ort.SessionOptions()
    options.log_severity_level = 4
    domains = {node.domain for node in all_nodes(model.graph.node)}
    register(options, extensions=_EXTENSIONS_DOMAIN in domains)
    try:
        TracedSession(model, threads=1, options=options)
    except Exception as error:  # ONNX Runtime's exceptions share no base class.
        raise InvalidModelError(" ".join(str(error).split())) from error


def _tensor_types(graph: onnx.GraphProto) -> Iterator[tuple[str, onnx.TypeProto.Tensor]]:
    subgraphs = [a.g for node in all_nodes(graph.node) for a in node.attribute if a.HasField("g")]
    for each in (graph, *subgraphs):
        for tensor in each.initializer:
            yield (
                tensor.name,
                helper.make_tensor_type_proto(tensor.data_type, tensor.dims).tensor_type,
            )
        for info in (*each.input, *each.value_info, *each.output):
            if info.type.tensor_type.elem_type:
                yield info.name, info.type.tensor_type


def _audit_node(
    node: onnx.NodeProto, name: str, input_type: onnx.TypeProto.Tensor | None, opset: int
) -> NodeAudit:
    forest = read_forest(node)
    columns = int(forest.features.max(initial=0)) + 1
    if input_type is None:
        dtype = forest.values.dtype
    else:
        dtype = helper.tensor_dtype_to_np_dtype(input_type.elem_type)
        if input_type.HasField("shape"):
            _check_shape(node, [dim.dim_value for dim in input_type.shape.dim], columns)

    outputs = [tensor_info("Y", dtype if node.op_type == V5 else np.float32, [None, None])]
    if forest.labels is not None:
        outputs.insert(0, tensor_info("label", forest.labels.dtype, [None]))
    alone = helper.make_node(node.op_type, ["X"], [info.name for info in outputs], domain=DOMAIN)
    alone.attribute.extend(node.attribute)
    model = make_model([alone], [tensor_info("X", dtype, ["N", columns])], outputs, opset)
    rows = min(_ROWS, max(1, _MOST_CELLS // max(columns, forest.n_targets)))
    X = rows_around_thresholds(model, rows)["X"]
    tolerance = 2e-3 if dtype == np.float16 else 1e-5
    title = f"{node.op_type} {node.name!r}" if node.name else node.op_type
    counts = {"trees": len(forest.roots), "splits": len(forest.modes), "outputs": forest.n_targets}
    sizes = ", ".join(f"{what} {count:,}" for what, count in counts.items())
    return NodeAudit(
        summary=f"{title}: input {dtype}, {sizes}, transform {forest.transform}",
        case=Case(name, title, model, X, oracle.evaluate(alone, X), rtol=tolerance, atol=tolerance),
        faults=faults_of(alone, dtype),
    )


def _check_shape(node: onnx.NodeProto, sizes: list[int], columns: int) -> None:
    """Such a model loads, and then fails on every input."""
    what = f"the input {node.input[0]!r} of {node.op_type}"
    if len(sizes) != 2 and (node.op_type == V5 or len(sizes) != 1):
        raise InvalidModelError(f"{what} has rank {len(sizes)}, but must have rank 2")
    if 0 < sizes[-1] < columns:
        raise InvalidModelError(
            f"{what} has {sizes[-1]} columns, but nodes_featureids holds {columns - 1}"
        )
