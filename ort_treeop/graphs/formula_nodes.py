"""Arithmetic on a matrix's columns as one node of our own, in place of a chain of standard nodes.

Only what IEEE 754 fixes to the last bit is fused, so no answer changes.
"""

import enum
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto
from onnx.external_data_helper import uses_external_data

from ort_treeop.errors import TreeOpError
from ort_treeop.graphs.builder import OWN_DOMAIN, import_own_domain, prune
from ort_treeop.graphs.types import ValueTypes
from ort_treeop.graphs.walking import subgraphs

_MOST_COLUMNS = 64
"""On more, a standard node's own work outweighs its call, and it needs no transposing."""
_MOST_NODES = 128
"""In one formula, which is written out by recursion."""

_OPERATORS: dict[int, str] = {
    TensorProto.FLOAT: "FloatFormulas",
    TensorProto.DOUBLE: "DoubleFormulas",
}
_NAMES = "Add Sub Mul Div Abs Neg Sign Floor Ceil Less LessOrEqual Equal IsNaN Where ToFloat"
Operation = enum.IntEnum("Operation", _NAMES, start=0)  # type: ignore[misc]
"""In the order of native/fused/formulas.h."""

# Each of these is a step whose operands are the node's inputs, by position, or numbers.
_SPELLINGS: dict[str, tuple[Any, ...]] = {
    **{name: (name, 0, 1) for name in ("Add", "Sub", "Mul", "Div", "Less", "LessOrEqual", "Equal")},
    **{name: (name, 0) for name in ("Abs", "Neg", "Sign", "Floor", "Ceil", "IsNaN")},
    "Greater": ("Less", 1, 0),
    "GreaterOrEqual": ("LessOrEqual", 1, 0),
    "Reciprocal": ("Div", 1.0, 0),
    "Where": ("Where", 0, 1, 2),
    "Not": ("Equal", 0, 0.0),
    "And": ("Where", 0, 1, 0.0),
    "Or": ("Where", 0, 1.0, 1),
}
_TRUTHS = ("Less", "LessOrEqual", "Equal", "IsNaN")
_ROUNDING = ("Add", "Sub", "Mul", "Div")


class _Step:
    """Two steps are the same only if they are one object, as a formula can be a deep graph."""

    def __init__(self, operation: str, *operands: "_Term") -> None:
        self.operation, self.operands = operation, operands


_Term = int | float | _Step
"""An int is a column of the source, and a float is a constant."""


class _Matrix(NamedTuple):
    source: str
    """The value that the formulas read. Empty for a constant."""
    n_columns: int
    """Of the source."""
    kind: int
    columns: Sequence[_Term]
    nodes: frozenset[int] = frozenset()
    """Those that cost time on the way from the source."""


def fuse_formulas(model: onnx.ModelProto, types: ValueTypes) -> None:
    """Change a model, which then needs the plugin."""
    graph = model.graph
    if list(subgraphs(graph.node)):
        return
    tracer = _Tracer(types)
    try:
        for position, node in enumerate(graph.node):
            tracer.trace(position, node)
    except (TreeOpError, LookupError, TypeError, ValueError):
        return  # What is wrong with a damaged graph is for ONNX Runtime to say.
    needed = {value.name for value in graph.output}
    for node in reversed(graph.node):
        if needed.isdisjoint(node.output):
            continue
        matrix = tracer.matrices.get(node.output[0])
        if matrix and matrix.kind in _OPERATORS and len(matrix.nodes) > 1:
            node.CopyFrom(_fused(node, matrix))
            import_own_domain(model)
        needed.update(node.input)
    prune(graph)


class _Tracer:
    def __init__(self, types: ValueTypes) -> None:
        self._types = types
        self._constants: dict[str, NDArray[Any]] = {}
        self.matrices: dict[str, _Matrix] = {}

    def trace(self, position: int, node: onnx.NodeProto) -> None:
        if node.domain or len(node.output) != 1:
            return
        name, operator = node.output[0], node.op_type
        settings = {each.name: each for each in node.attribute}
        if operator == "Constant" and "value" in settings:
            tensor = settings["value"].t
            if math.prod(tensor.dims) <= _MOST_COLUMNS**2 and not uses_external_data(tensor):
                self._constants[name] = onnx.numpy_helper.to_array(tensor)
            return
        if operator not in (*_SPELLINGS, "Identity", "Cast", "Gather", "Concat"):
            return
        found = [self._matrix(each) for each in node.input[: 1 if operator == "Gather" else None]]
        inputs = [each for each in found if each is not None]
        sources = {(each.source, each.n_columns) for each in inputs if each.source}
        nodes = frozenset().union(*(each.nodes for each in inputs))
        if len(inputs) < len(found) or len(sources) != 1 or len(nodes) >= _MOST_NODES:
            return
        result = self._result(node, {key: each.i for key, each in settings.items()}, inputs)
        if result is not None and result[1]:
            is_free = operator == "Identity" or (operator == "Cast" and result[0] == inputs[0].kind)
            own = nodes if is_free else nodes | {position}
            self.matrices[name] = _Matrix(*sources.pop(), *result, own)

    def _result(
        self, node: onnx.NodeProto, settings: dict[str, int], inputs: list[_Matrix]
    ) -> tuple[int, Sequence[_Term]] | None:
        """The element type and the columns."""
        operator, last = node.op_type, inputs[-1]
        if operator == "Identity":
            return last.kind, last.columns
        if operator in ("Gather", "Concat") and settings.get("axis") not in (1, -1):
            return None
        if operator == "Concat":
            fits = all(each.source and each.kind == last.kind for each in inputs)
            return (last.kind, [term for each in inputs for term in each.columns]) if fits else None
        if operator == "Gather":
            wanted, width = self._constants.get(node.input[-1]), len(last.columns)
            if wanted is None or wanted.ndim != 1 or wanted.dtype.kind != "i":
                return None
            fits = all(-width <= n < width for n in wanted.tolist())
            return (last.kind, [last.columns[n] for n in wanted.tolist()]) if fits else None
        if operator == "Cast":
            kind = settings.get("to", 0)
            if kind not in _OPERATORS:
                return None
            if (last.kind, kind) != (TensorProto.DOUBLE, TensorProto.FLOAT):
                return kind, last.columns
            fits = len(last.columns) <= _MOST_COLUMNS
            return (kind, [_Step("ToFloat", term) for term in last.columns]) if fits else None
        return _elementwise(_SPELLINGS[operator], inputs)

    def _matrix(self, name: str) -> _Matrix | None:
        if name in self.matrices:
            return self.matrices[name]
        if name in self._constants:
            array = self._constants[name]
            if array.dtype not in ("f4", "f8", "?") or array.shape[:-1] not in ((), (1,)):
                return None
            kind = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
            return _Matrix("", 0, kind, array.astype(float).ravel().tolist())
        tensor = (self._types.find(name) or onnx.TypeProto()).tensor_type
        width = tensor.shape.dim[1].dim_value if len(tensor.shape.dim) == 2 else 0
        if width < 1 or tensor.elem_type not in _OPERATORS:
            return None
        return _Matrix(name, width, tensor.elem_type, range(width))


def _elementwise(
    spelling: tuple[Any, ...], inputs: list[_Matrix]
) -> tuple[int, Sequence[_Term]] | None:
    operation, *operands = spelling
    widths = {len(each.columns) for each in inputs}
    positions = {each for each in operands if isinstance(each, int)}
    if len(inputs) != len(positions) or len(widths - {1}) > 1 or max(widths) > _MOST_COLUMNS:
        return None
    kind = TensorProto.BOOL if operation in _TRUTHS else inputs[-1].kind

    def column(place: int) -> _Step:
        terms = [each.columns[place % len(each.columns)] for each in inputs]
        step = _Step(operation, *(terms[n] if isinstance(n, int) else n for n in operands))
        # Rounding the exact double again gives what float32 arithmetic gives.
        rounds = kind == TensorProto.FLOAT and operation in _ROUNDING
        return _Step("ToFloat", step) if rounds else step

    return None if 0 in widths else (kind, list(map(column, range(max(widths)))))


def _fused(node: onnx.NodeProto, matrix: _Matrix) -> onnx.NodeProto:
    outputs = matrix.columns
    if matrix.kind == TensorProto.FLOAT:  # Writing the output rounds it.
        outputs = [
            each.operands[0] if isinstance(each, _Step) and each.operation == "ToFloat" else each
            for each in outputs
        ]
    constants: dict[str, int] = {}  # By their spelling, as 0.0 equals -0.0 and NaN nothing.
    steps: dict[_Step, int] = {}

    def visit(term: _Term) -> None:
        if isinstance(term, float):
            constants.setdefault(term.hex(), len(constants))
        elif isinstance(term, _Step) and term not in steps:
            for operand in term.operands:
                visit(operand)
            steps[term] = len(steps)

    def number(term: _Term) -> int:
        if isinstance(term, _Step):
            return matrix.n_columns + len(constants) + steps[term]
        return matrix.n_columns + constants[term.hex()] if isinstance(term, float) else term

    for term in outputs:
        visit(term)
    fused = onnx.helper.make_node(
        _OPERATORS[matrix.kind],
        [matrix.source],
        node.output,
        node.name,
        domain=OWN_DOMAIN,
        n_columns=matrix.n_columns,
        constants=onnx.numpy_helper.from_array(np.array([*map(float.fromhex, constants)], float)),
    )
    lists = {
        "operations": [Operation[step.operation] for step in steps],
        "operands": [number(term) for step in steps for term in (step.operands * 3)[:3]],
        "outputs": list(map(number, outputs)),
    }
    for name, values in lists.items():
        fused.attribute.add(name=name, type=onnx.AttributeProto.INTS, ints=values)
    return fused
