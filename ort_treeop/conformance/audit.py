"""Validate a user's model, and turn each of its tree nodes into a case."""

from dataclasses import dataclass

import numpy as np
import onnx

from ort_treeop.conformance import oracle
from ort_treeop.conformance.case import Case
from ort_treeop.conformance.faults import Fault, faults_of
from ort_treeop.errors import TreeOpError
from ort_treeop.forest.lone_nodes import LoneNode, lone_nodes
from ort_treeop.forest.nodes import V5, tree_nodes
from ort_treeop.probes.rows import Probes
from ort_treeop.runtime.session import Session, SessionError

_ROWS = 2_000
_MOST_CELLS = 2**22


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
    try:
        Session(model, threads=1)
    except SessionError as error:
        raise InvalidModelError(error.reason) from error
    return [_audit_node(lone, f"node_{number}") for number, lone in enumerate(lone_nodes(model), 1)]


def _audit_node(lone: LoneNode, name: str) -> NodeAudit:
    _check_shape(lone)
    model, operator, forest = lone.model, lone.operator, lone.operator.forest
    node = model.graph.node[0]
    width = forest.n_targets if operator.labels is None else len(operator.labels)
    rows = min(_ROWS, max(1, _MOST_CELLS // max(lone.columns, width)))
    X = Probes(model).feeds(rows)["X"]
    tolerance = 2e-3 if lone.dtype == np.float16 else 1e-5
    counts = {"trees": len(forest.roots), "splits": forest.is_split.sum(), "outputs": width}
    sizes = ", ".join(f"{what} {count:,}" for what, count in counts.items())
    expected = oracle.evaluate(node, X)
    return NodeAudit(
        summary=f"{lone.title}: input {lone.dtype}, {sizes}, transform {operator.transform}",
        case=Case(name, lone.title, model, X, expected, rtol=tolerance, atol=tolerance),
        faults=faults_of(node, lone.dtype),
    )


def _check_shape(lone: LoneNode) -> None:
    """Such a model loads, and then fails on every input."""
    node, sizes = lone.original, lone.sizes
    if sizes is None:
        return
    what = f"the input {node.input[0]!r} of {node.op_type}"
    if len(sizes) != 2 and (node.op_type == V5 or len(sizes) != 1):
        raise InvalidModelError(f"{what} has rank {len(sizes)}, but must have rank 2")
    if 0 < sizes[-1] < lone.columns:
        raise InvalidModelError(
            f"{what} has {sizes[-1]} columns, but nodes_featureids holds {lone.columns - 1}"
        )
