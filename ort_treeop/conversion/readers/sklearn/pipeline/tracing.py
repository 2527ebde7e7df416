"""Stand-ins for columns, which record the arithmetic that a user's function does on them."""

import dataclasses
import math
import numbers
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ort_treeop.conversion.column_types import FLOAT32, Choice, Typing
from ort_treeop.conversion.readers.sklearn.fitted import feature_names, name_of
from ort_treeop.conversion.readers.sklearn.pipeline.arithmetic import log1p
from ort_treeop.conversion.readers.sklearn.pipeline.inputs import Inputs
from ort_treeop.conversion.readers.sklearn.pipeline.matrix import (
    Matrix,
    MatrixColumn,
    derived,
    require_exact,
)
from ort_treeop.conversion.readers.sklearn.pipeline.numeric import computed
from ort_treeop.conversion.user_converters import UserConverter
from ort_treeop.errors import TreeOpError
from ort_treeop.graphs.builder import Graph

_OVERFLOWING = ("int8", "int16", "int32", "uint8", "uint16", "uint32", "uint64")


class Operation(NamedTuple):
    write: Callable[..., str]
    """Takes a graph and a matrix of one column for each operand. Truth is 1, and falsehood 0."""
    gives: str = "same"
    """The operands' type (`same`), which may `overflow`; a `float`; an `inexact` one; `truth`."""


def _node(operator: str, gives: str = "same") -> Operation:
    return Operation(lambda graph, *values: graph.add(operator, *values), gives)


def _test(operator: str, *, negated: bool = False, of_truths: bool = False) -> Operation:
    def write(graph: Graph, *values: str) -> str:
        result = graph.add(operator, *(graph.cast(v, bool) if of_truths else v for v in values))
        return graph.cast(graph.add("Not", result) if negated else result, graph.dtype)

    return Operation(write, "truth")


def _extreme(operator: str) -> Operation:
    def write(graph: Graph, left: str, right: str) -> str:
        wins = graph.add("Or", graph.add(operator, right, left), graph.add("IsNaN", right))
        return graph.add("Where", wins, right, left)

    return Operation(write)


def _logarithm(base: float) -> Operation:
    return Operation(lambda g, x: g.add("Div", g.add("Log", x), math.log(base)), "inexact")


def _expm1(graph: Graph, x: str) -> str:
    series = graph.add("Add", graph.add("Mul", graph.add("Add", graph.add("Div", x, 6), 0.5), x), 1)
    is_small = graph.add("Less", graph.add("Abs", x), 1e-4)
    plain = graph.add("Sub", graph.add("Exp", x), 1)
    return graph.add("Where", is_small, graph.add("Mul", x, series), plain)


_WHERE = Operation(lambda graph, c, a, b: graph.add("Where", graph.cast(c, bool), a, b))
_UFUNCS: dict[Any, Operation] = {
    np.add: _node("Add", "overflow"),
    np.subtract: _node("Sub", "overflow"),
    np.multiply: _node("Mul", "overflow"),
    np.negative: _node("Neg", "overflow"),
    np.square: Operation(lambda graph, x: graph.add("Mul", x, x), "overflow"),
    np.divide: _node("Div", "float"),
    np.sqrt: _node("Sqrt", "float"),
    np.absolute: _node("Abs"),
    np.floor: _node("Floor"),
    np.ceil: _node("Ceil"),
    np.rint: _node("Round"),
    np.minimum: _extreme("Less"),
    np.maximum: _extreme("Greater"),
    np.exp: _node("Exp", "inexact"),
    np.expm1: Operation(_expm1, "inexact"),
    np.log: _node("Log", "inexact"),
    np.log1p: Operation(log1p, "inexact"),
    np.log2: _logarithm(2),
    np.log10: _logarithm(10),
    np.power: _node("Pow", "inexact"),
    np.less: _test("Less"),
    np.less_equal: _test("LessOrEqual"),
    np.greater: _test("Greater"),
    np.greater_equal: _test("GreaterOrEqual"),
    np.equal: _test("Equal"),
    np.not_equal: _test("Equal", negated=True),
    np.isnan: _test("IsNaN"),
    **dict.fromkeys([np.logical_and, np.bitwise_and], _test("And", of_truths=True)),
    **dict.fromkeys([np.logical_or, np.bitwise_or], _test("Or", of_truths=True)),
    **dict.fromkeys([np.logical_not, np.invert], _test("Not", of_truths=True)),
}


class Trace(NamedTuple):
    owner: Any
    """The step or model whose arithmetic this is."""
    typing: Typing
    inputs: Inputs


class Traced(NDArrayOperatorsMixin):
    """One column. Its types combine as NumPy's do."""

    def __init__(self, trace: Trace, column: MatrixColumn) -> None:
        self.trace, self.column = trace, column

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        if ufunc is np.power and isinstance(operands[1], int) and operands[1] == 2:
            ufunc, operands = np.square, operands[:1]
        # An operator such as `+=` names its left side as `out`, and takes what is returned.
        if ufunc not in _UFUNCS or method != "__call__" or options.keys() - {"out"}:
            raise self._unknown(ufunc.__name__)
        return self.apply(ufunc.__name__, _UFUNCS[ufunc], operands)

    def __array_function__(self, function: Any, _: Any, operands: Any, options: Any) -> Any:
        if function is np.where and len(operands) == 3:
            condition = operands[0]
            is_test = isinstance(condition, Traced) and condition.column.type == "bool"
            return self.apply(
                "where", _WHERE, [condition if is_test else condition != 0, *operands[1:]]
            )
        if function is np.clip and operands[0] is self:
            return self.clip(*operands[1:], **options)
        raise self._unknown(function.__name__)

    def __bool__(self) -> bool:
        raise TreeOpError("a column has a value for each row, so `if` cannot test it: use np.where")

    def clip(self: Any, lower: Any = None, upper: Any = None) -> Any:
        raised = self if lower is None else np.maximum(self, lower)
        return raised if upper is None else np.minimum(raised, upper)

    def fillna(self: Any, value: Any) -> Any:
        return np.where(np.isnan(self), value, self)

    def apply(self, name: str, operation: Operation, operands: Sequence[Any]) -> "Traced":
        owner, typing, inputs = self.trace
        for each in operands:
            if not isinstance(each, Traced | numbers.Real | np.bool_):
                raise TreeOpError(
                    f"{name} takes columns of numbers and plain numbers, not {each!r:.80}"
                )
        columns = [each.column for each in operands if isinstance(each, Traced)]
        inputs.use_as_numbers(columns, owner)
        if operation.gives == "truth":
            require_exact(columns, owner)

        types = [each.type for each in columns]
        types += [each.dtype.name for each in operands if isinstance(each, np.generic)]
        constants = {type(each) for each in operands}
        type_of = typing.common("numbers", types)
        if float in constants or operation.gives in ("float", "inexact"):
            type_of = typing.common("floats", [type_of])
        elif int in constants and type_of == "bool":
            type_of = "int64"
        refused = {"overflow": _OVERFLOWING, "inexact": (FLOAT32,)}.get(operation.gives, ())
        narrow = () if operation.gives == "inexact" else (FLOAT32,)
        choice = Choice(name_of(owner), type_of, narrow, ("float16", *refused))

        def write(graph: Graph, rows: str) -> str:
            places = iter(range(len(columns)))
            values = [
                (graph.columns(rows, [next(places)]) if len(columns) > 1 else rows)
                if isinstance(each, Traced)
                else graph.constant(each)
                for each in operands
            ]
            return operation.write(graph, *values)

        block = computed(Matrix(typing, tuple(columns), False), choice, 1, write)
        shown = [
            each.column.subject if isinstance(each, Traced) else [str(each)] for each in operands
        ]
        pieces = [piece for each in shown for piece in (", ", *each)][1:][:16]
        gives = "bool" if operation.gives == "truth" else type_of
        result = derived(block, 0, gives, (f"{name}(", *pieces, ")"), columns)
        if operation.gives == "inexact":
            result = dataclasses.replace(result, inexact_step=name)
        return Traced(self.trace, result)

    def _unknown(self, name: str) -> TreeOpError:
        known = ", ".join(sorted({"where", "clip", *(each.__name__ for each in _UFUNCS)}))
        return TreeOpError(f"NumPy's {name} does not convert. These do: {known}")


class TracedColumns(Mapping[Any, Traced]):
    """A converter's `X`. A position always works as a key, and a name where there is one."""

    def __init__(self, owner: Any, matrix: Matrix, inputs: Inputs) -> None:
        self.trace = Trace(owner, matrix.typing, inputs)
        self._columns = [Traced(self.trace, column) for column in matrix.columns]
        names = feature_names(owner) or [_key(column, inputs) for column in matrix.columns]
        self._places = {n if name is None else name: n for n, name in enumerate(names)}
        if len(self._places) < len(self._columns):
            self._places = {n: n for n in range(len(self._columns))}

    def __getitem__(self, key: Any) -> Traced:
        return self._columns[key if isinstance(key, int) else self._places[key]]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._columns)

    def run(self, converter: UserConverter) -> list[MatrixColumn]:
        """The columns that the converter returns."""
        place = f"the converter for {name_of(self.trace.owner)}"
        try:
            result = converter(self.trace.owner, self)
        except KeyError as error:
            raise TreeOpError(f"{place} asks for {error}, but X has {list(self)[:40]}") from error
        except (TypeError, AttributeError, IndexError, TreeOpError) as error:
            raise TreeOpError(f"{place} fails: {error}") from error
        if not isinstance(result, Mapping):
            result = dict(enumerate(result if isinstance(result, list | tuple) else [result]))
        if not result or not all(isinstance(each, Traced) for each in result.values()):
            raise TreeOpError(f"{place} must return columns of X, or what it computes from them")
        return [
            dataclasses.replace(each.column, name=(name,))
            if isinstance(name, str) and _key(each.column, self.trace.inputs) != name
            else each.column
            for name, each in result.items()
        ]


def apply_converter(step: Any, converter: UserConverter, matrix: Matrix, inputs: Inputs) -> Matrix:
    return Matrix(matrix.typing, tuple(TracedColumns(step, matrix, inputs).run(converter)), False)


def _key(column: MatrixColumn, inputs: Inputs) -> str | None:
    name, *more = column.name
    if isinstance(name, int):
        return inputs.names[name] if inputs.names and not more else None
    return None if more else name
