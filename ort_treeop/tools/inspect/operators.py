"""Read each tree node of a model as a forest, with what our kernel plans for it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import onnx

from ort_treeop.errors import TreeOpError
from ort_treeop.forest.forest import Forest
from ort_treeop.forest.lone_nodes import LoneNode, lone_nodes
from ort_treeop.runtime.reports import KernelReport
from ort_treeop.runtime.session import Session, SessionError


@dataclass(frozen=True)
class PlannedOperator:
    kernel: KernelReport
    dtype: np.dtype
    """The type of the operator's input."""
    reads_graph_input: bool
    forest: Forest
    labels: list[str]
    """The class behind each target, if the operator itself has classes."""


def read_operators(model: onnx.ModelProto) -> Iterator[PlannedOperator]:
    inputs = {info.name for info in model.graph.input}
    for lone in lone_nodes(model):
        operator = lone.operator
        labels = [
            label.decode(errors="replace") if isinstance(label, bytes) else str(label)
            for label in ([] if operator.labels is None else operator.labels)
        ]
        labels = labels[1:] if operator.mirror else labels
        is_first = lone.original.input[0] in inputs
        yield PlannedOperator(_plan(lone), lone.dtype, is_first, operator.forest, labels)


def _plan(lone: LoneNode) -> KernelReport:
    try:
        (kernel,) = Session(lone.model, threads=1).kernels()
    except SessionError as error:
        raise TreeOpError(f"{lone.title} is not valid: {error.reason}") from error
    return kernel
