"""Fuse a chain of standard nodes that do arithmetic on a matrix's columns into one node of ours.

Only what IEEE 754 fixes to the last bit is fused, so no answer changes. Predictor's graphs also
have steps that no standard node takes, and their last formulas join the node of the trees.
"""

import enum
import functools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ort_treeop.graphs.builder import (
    ORDERED_TREES,
    OWN_DOMAIN,
    OWN_STEP,
    IntList,
    Value,
    element_type,
)
from ort_treeop.graphs.walking import upstream
from ort_treeop.graphs.writing import fused, values_behind

_MOST_COLUMNS = 64
"""On more, a standard node's own work outweighs its call, and it needs no transposing."""
_MOST_NODES = 128
"""In one formula, which keeps the search for them short."""

_FLOAT, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)
_OPERATORS: dict[Any, str] = {_FLOAT: "FloatFormulas", _DOUBLE: "DoubleFormulas"}

_NAMES = "Add Sub Mul Div Abs Neg Sign Floor Ceil Less LessOrEqual Equal IsNaN Where ToFloat"
_NAMES += " ExpDouble ExpFloat Log1pDouble Log1pFloat CatBoostExpDouble LogitDouble LogitFloat"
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
_ROUNDING = ("Add", "Sub", "Mul", "Div")


class _Step:
    """Two steps are the same only if they are one object, as a formula can be a deep graph."""

    def __init__(self, operation: str, *operands: "_Term") -> None:
        self.operation, self.operands = operation, operands


_Term = int | float | _Step
"""An int is a column of the source, and a float is a constant."""


class _Matrix(NamedTuple):
    source: Value | None
    """The matrix that the formulas read. None for a constant."""
    columns: Sequence[_Term]
    nodes: frozenset[Value] = frozenset()
    """Those that cost time on the way from the source."""


def own_step(name: str, x: Value, width: int) -> Value:
    """Make a value that `fuse_formulas` must turn into steps, as it has no standard node."""
    return Value(OWN_STEP, (x,), {"name": name}, "", x.dtype, width)


def plain_head(width: int, dtype: np.dtype) -> dict[str, Any]:
    """Give the attributes with which OrderedTrees writes its sums as they are."""
    return _program(width, range(width)) | {"n_results": width, "output_type": element_type(dtype)}


def fuse_formulas(outputs: Iterable[Value]) -> None:
    """Change the values behind these outputs."""
    needed = dict.fromkeys(outputs)
    values, matrices = _traced_behind(needed)
    if trees := [each for each in values if each.operator == ORDERED_TREES and each.body is None]:
        for each in trees:
            _join_head(each, values, matrices, needed)
        values, matrices = _traced_behind(needed)
    # From the outputs back, so that each function is written from standard nodes alone.
    for value in reversed(values):
        if value in needed:
            matrix = matrices.get(value)
            if (
                matrix
                and value.dtype in _OPERATORS
                and (len(matrix.nodes) > 1 or value.operator == OWN_STEP)
            ):
                value.become(_fused(value, matrix))
            needed.update(dict.fromkeys(value.inputs))


def _traced_behind(outputs: Iterable[Value]) -> tuple[list[Value], dict[Value, _Matrix]]:
    values, matrices = values_behind(outputs), dict[Value, _Matrix]()
    for value in values:
        if (matrix := _traced(value, matrices)) is not None:
            matrices[value] = matrix
    return values, matrices


def _join_head(
    trees: Value, values: list[Value], matrices: dict[Value, _Matrix], outputs: Iterable[Value]
) -> None:
    """Let the node compute all that is made of its sums, if that fits its three outputs."""
    known = {value: each.columns for value, each in matrices.items() if each.source is trees}
    known[trees] = range(trees.width or 0)
    for value in values:
        if value.inputs and value.inputs[0] in known and (label := _label(value, known)):
            known[value] = [label]
    read = [*outputs, *(each for value in values if value not in known for each in value.inputs)]
    wanted = [each for each in dict.fromkeys(read) if each in known]
    scores = [each for each in wanted if each.dtype in _OPERATORS]
    labels = [each for each in wanted if each.dtype == np.int64 and each.width is None]
    fits = len({each.dtype for each in scores}) == 1 and len(scores) <= 2 and len(labels) <= 1
    if not fits or len(scores) + len(labels) < len(wanted):
        return
    first, *others = ([_unrounded(term, each) for term in known[each]] for each in scores)
    terms = [
        *first,
        *(known[labels[0]] if labels else [0.0] * len(others)),
        *(t for o in others for t in o),
    ]
    attributes = {**trees.attributes, **_program(trees.width or 0, terms), "n_results": len(first)}
    attributes["output_type"] = element_type(_FLOAT if scores[0].dtype == _FLOAT else _DOUBLE)
    n_outputs = 3 if others else 1 + len(labels)
    node = Value(ORDERED_TREES, trees.inputs, attributes, OWN_DOMAIN, n_outputs=n_outputs)
    scores[0].become(node)
    for index, value in (*((1, each) for each in labels), *((2, each) for each in scores[1:])):
        value.become(Value("Output", (scores[0],), {"index": index}))


def _label(value: Value, known: dict[Value, Sequence[_Term]]) -> _Term | None:
    """Give the formula of a vector of integers, if it is a truth or the place of the largest."""
    given, columns = value.inputs[0], known[value.inputs[0]]
    is_truth = value.operator == "Cast" and (given.dtype, value.dtype) == (bool, np.int64)
    if len(columns) == 1 and (is_truth or value.operator == "Squeeze"):
        return columns[0] if value.dtype == np.int64 and isinstance(columns[0], _Step) else None
    is_plain = value.attributes == {"axis": 1, "keepdims": 0, "select_last_index": 0}
    if value.operator != "ArgMax" or not is_plain or not 1 < len(columns) <= _MOST_COLUMNS:
        return None
    best: _Term = columns[0]
    place: _Term = 0.0
    for number, column in enumerate(columns[1:], 1):
        wins = _Step("Less", best, column)
        best, place = _Step("Where", wins, column, best), _Step("Where", wins, float(number), place)
    return place


def _own_columns(value: Value, given: Sequence[_Term]) -> Sequence[_Term]:
    name, count, is_single = value.attributes["name"], value.width or 0, value.dtype == _FLOAT

    def join(left: _Term, right: _Term) -> _Term:
        if name == "Largest":
            return _Step("Where", _Step("Less", left, right), right, left)
        total = _Step("Add", left, right)
        return _Step("ToFloat", total) if is_single else total

    if name in ("Total", "Largest"):
        return [functools.reduce(join, given[first::count]) for first in range(count)]
    return [_Step(name + ("Float" if is_single else "Double"), term) for term in given]


def _traced(value: Value, matrices: dict[Value, _Matrix]) -> _Matrix | None:
    operator = value.operator
    if value.domain or not value.width:
        return None
    if operator == OWN_STEP:
        given = matrices.get(value.inputs[0]) or _as_given(value.inputs[0])
        assert given is not None
        return _Matrix(given.source, _own_columns(value, given.columns), given.nodes | {value})
    if operator not in (*_SPELLINGS, "Identity", "Cast", "Gather", "Concat"):
        return None
    read = value.inputs[: 1 if operator == "Gather" else None]
    inputs = [found for each in read if (found := matrices.get(each) or _as_given(each))]
    sources = {each.source for each in inputs} - {None}
    nodes = frozenset().union(*(each.nodes for each in inputs))
    if len(inputs) < len(read) or len(sources) != 1 or len(nodes) >= _MOST_NODES:
        return None
    columns = _columns(value, [each.columns for each in inputs])
    is_free = operator in ("Identity", "Cast") and value.dtype == read[0].dtype
    return (
        _Matrix(sources.pop(), columns, nodes if is_free else nodes | {value}) if columns else None
    )


def _as_given(value: Value) -> _Matrix | None:
    if (array := value.array) is not None:
        fits = array.dtype in ("f4", "f8", "?") and array.size <= _MOST_COLUMNS
        return _Matrix(None, array.astype(float).ravel().tolist()) if fits else None
    return _Matrix(value, range(value.width)) if value.width and value.dtype in _OPERATORS else None


def _columns(value: Value, inputs: list[Sequence[_Term]]) -> Sequence[_Term] | None:
    operator, last = value.operator, inputs[-1]
    if operator == "Identity":
        return last
    if operator == "Concat":
        return [term for each in inputs for term in each]
    if operator == "Gather":
        wanted = value.inputs[1].attributes["value"].tolist()
        return (
            [last[n] for n in wanted] if all(-len(last) <= n < len(last) for n in wanted) else None
        )
    if operator == "Cast":
        if (value.inputs[0].dtype, value.dtype) != (_DOUBLE, _FLOAT):
            return last if value.dtype in _OPERATORS else None
        return [_Step("ToFloat", term) for term in last] if len(last) <= _MOST_COLUMNS else None
    operation, *operands = _SPELLINGS[operator]
    widths = {len(each) for each in inputs}
    positions = {each for each in operands if isinstance(each, int)}
    if len(inputs) != len(positions) or len(widths - {1}) > 1 or max(widths) > _MOST_COLUMNS:
        return None

    def column(place: int) -> _Step:
        terms = [each[place % len(each)] for each in inputs]
        step = _Step(operation, *(terms[n] if isinstance(n, int) else n for n in operands))
        # Rounding the exact double again gives what float32 arithmetic gives.
        rounds = value.dtype == _FLOAT and operation in _ROUNDING
        return _Step("ToFloat", step) if rounds else step

    return None if 0 in widths else list(map(column, range(max(widths))))


def _fused(value: Value, matrix: _Matrix) -> Value:
    source, operator = matrix.source, _OPERATORS[value.dtype]
    assert source is not None and source.width is not None
    attributes = _program(source.width, [_unrounded(term, value) for term in matrix.columns])
    if any(each.operator == OWN_STEP for each in matrix.nodes):
        return Value(operator, (source,), attributes, OWN_DOMAIN)
    return fused(operator, [source], value, **attributes)


def _unrounded(term: _Term, value: Value) -> _Term:
    """Leave out a last rounding to float32, if writing the value does that anyway."""
    rounds = isinstance(term, _Step) and term.operation == "ToFloat" and value.dtype == _FLOAT
    return term.operands[0] if isinstance(term, _Step) and rounds else term


def _program(n_columns: int, outputs: Sequence[_Term]) -> dict[str, Any]:
    """Give the attributes that native/fused/formulas.h reads."""

    def steps_among(terms: Iterable[_Term]) -> Iterable[_Step]:
        return (term for term in terms if isinstance(term, _Step))

    order = upstream(steps_among(outputs), lambda step: steps_among(step.operands))
    steps = {step: number for number, step in enumerate(order)}
    constants: dict[str, int] = {}  # By their spelling, as 0.0 equals -0.0 and NaN nothing.
    for term in (*(each for step in order for each in step.operands), *outputs):
        if isinstance(term, float):
            constants.setdefault(term.hex(), len(constants))

    def number(term: _Term) -> int:
        if isinstance(term, _Step):
            return n_columns + len(constants) + steps[term]
        return n_columns + constants[term.hex()] if isinstance(term, float) else term

    return {
        "n_columns": n_columns,
        "constants": np.array([*map(float.fromhex, constants)], float),
        "operations": IntList([Operation[step.operation] for step in steps]),
        "operands": IntList([number(term) for step in steps for term in (step.operands * 3)[:3]]),
        "outputs": IntList(list(map(number, outputs))),
    }
