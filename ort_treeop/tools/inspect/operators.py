"""Read each tree node of a model as a forest, with its names and what our kernel plans for it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

import onnx

from ort_treeop.conversion.writer.lowering import COLUMN_NAMES
from ort_treeop.errors import TreeOpError
from ort_treeop.forest.forest import Forest
from ort_treeop.forest.lone_nodes import LoneNode, lone_nodes
from ort_treeop.forest.nodes import with_standard_nodes
from ort_treeop.graphs.opsets import without_functions
from ort_treeop.metadata import Metadata, read_metadata
from ort_treeop.runtime.reports import KernelReport
from ort_treeop.runtime.session import Session, SessionError
from ort_treeop.serving.exported import noted_classes
from ort_treeop.stored.origins import Origin, trace_origins
from ort_treeop.tools.inspect.names import Names


@dataclass(frozen=True)
class PlannedOperator:
    forest: Forest
    names: Names
    kernel: KernelReport
    trees: range
    """Its trees have these numbers, which count on from one operator to the next."""
    input: str
    """This describes the input's type in words."""
    features_of: str | None
    """Its features are the columns of this value. None stands for a converted model's columns."""


def read_operators(model: onnx.ModelProto, features: Sequence[str] | None) -> list[PlannedOperator]:
    """Read each tree node. `features`, if given, replaces the names in the model's metadata."""
    metadata, model = read_metadata(model), without_functions(with_standard_nodes(model))
    classes = next(filter(None, map(noted_classes, model.graph.output)), ())
    traced = trace_origins(model, metadata.n_features) if metadata else None
    inputs = {info.name for info in model.graph.input}
    nodes, operators, first = list(lone_nodes(model)), [], 0
    for lone in nodes:
        forest, rows = lone.operator.forest, lone.original.input[0]
        columns = _origins(lone, metadata) if traced is None else traced.get(rows, ())
        operators.append(
            PlannedOperator(
                forest,
                Names(lone, columns, metadata, features, len(nodes) == 1, classes),
                _plan(lone),
                range(first, first := first + len(forest.roots)),
                f"{lone.dtype}{'' if rows in inputs else ', computed by earlier nodes'}",
                None if metadata else rows,
            )
        )
    return operators


def _origins(lone: LoneNode, metadata: Metadata | None) -> Sequence[Origin]:
    """Find each column's origin. A node's metadata names those that differ from the input's."""
    origins: list[Origin] = list(range(lone.columns))
    named = [each.value for each in lone.original.metadata_props if each.key == COLUMN_NAMES]
    if metadata is None or not named:
        return (metadata and metadata.tree_columns) or origins
    try:
        for column, name in json.loads(named[0]).items():
            is_copy = len(name) == 1 and isinstance(name[0], int)
            parts = tuple(part if isinstance(part, int) else str(part) for part in name)
            if int(column) < len(origins):
                origins[int(column)] = name[0] if is_copy else parts or None
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise TreeOpError(f"the model's {COLUMN_NAMES} metadata is damaged: {error}") from error
    return origins


def _plan(lone: LoneNode) -> KernelReport:
    try:
        (kernel,) = Session(lone.model, threads=1).kernels()
    except SessionError as error:
        raise TreeOpError(f"{lone.title} is not valid: {error.reason}") from error
    return kernel
