"""Read each tree node of a model as a forest, with its names and what our kernel plans for it."""

from collections.abc import Sequence
from dataclasses import dataclass

import onnx

from ort_treeop.errors import TreeOpError
from ort_treeop.forest.forest import Forest
from ort_treeop.forest.lone_nodes import LoneNode, lone_nodes
from ort_treeop.graphs.opsets import without_functions
from ort_treeop.metadata import read_metadata, stored_version
from ort_treeop.runtime.reports import KernelReport
from ort_treeop.runtime.session import Session, SessionError
from ort_treeop.tools.inspect.names import Names
from ort_treeop.tools.inspect.origins import Origin, trace_origins


@dataclass(frozen=True)
class PlannedOperator:
    forest: Forest
    names: Names
    kernel: KernelReport
    trees: range
    """The numbers of its trees, which run on through the model's operators."""
    input: str
    """Its type, in words."""
    features_of: str | None
    """The value whose columns its features are. None if they are a converted model's own."""


def read_operators(model: onnx.ModelProto, features: Sequence[str] | None) -> list[PlannedOperator]:
    """`features`, if given, stands in for the names in the model's metadata."""
    metadata, model = read_metadata(model), without_functions(model)
    origins = trace_origins(model.graph, metadata.n_features) if metadata else {}
    inputs = {info.name for info in model.graph.input}
    nodes, operators, first = list(lone_nodes(model)), [], 0
    for lone in nodes:
        forest, rows = lone.operator.forest, lone.original.input[0]
        columns: Sequence[Origin] = origins.get(rows, ()) if metadata else range(lone.columns)
        if metadata and stored_version(model) == "1":
            columns = metadata.tree_columns or range(metadata.n_features)
        operators.append(
            PlannedOperator(
                forest,
                Names(lone, columns, metadata, features, gives_classes=len(nodes) == 1),
                _plan(lone),
                range(first, first := first + len(forest.roots)),
                f"{lone.dtype}{'' if rows in inputs else ', computed by earlier nodes'}",
                None if metadata else rows,
            )
        )
    return operators


def _plan(lone: LoneNode) -> KernelReport:
    try:
        (kernel,) = Session(lone.model, threads=1).kernels()
    except SessionError as error:
        raise TreeOpError(f"{lone.title} is not valid: {error.reason}") from error
    return kernel
