"""Read the expression of a DerivedField or an OutputField, as a computed column."""

import dataclasses
import functools
import itertools
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ort_treeop.columns.graph import Columns, apply, look_up, where
from ort_treeop.conversion.readers.pmml.document import Element, as_number
from ort_treeop.conversion.readers.pmml.fields import TYPES, Field, span_of, to_float32
from ort_treeop.conversion.readers.pmml.functions import (
    FUNCTIONS,
    SQUARE,
    any_missing,
    has_failed,
    if_else,
)
from ort_treeop.conversion.readers.pmml.markup import KNOWN
from ort_treeop.conversion.rules.columns import AsFloat32, Computed, Operand

MAX_DEPTH = 100
MAX_PIECES = 1000
MAX_EXPANSION = 20_000
"""How many expressions the calls of a file's own functions may stand for."""
_NUMBERS = ("integer", "float", "double")
_SETS = ("isIn", "isNotIn")
_BUILT_IN = (*FUNCTIONS, "if", *_SETS)


@dataclasses.dataclass(frozen=True)
class Value:
    """Hold what an expression gives: a column, or a constant, which is a float."""

    type: str
    column: Operand | float
    codes: dict[str, int] = dataclasses.field(default_factory=dict)
    failed: Operand | float = 0.0
    """It is 1 where a function on the way had no result."""
    inexact: Element | None = None
    """The function on the way whose last digit may differ from Java's."""


@dataclasses.dataclass
class Definitions:
    """Hold a file's own functions, by name."""

    functions: Mapping[str, Element] = dataclasses.field(default_factory=dict)
    n_expanded: int = 0


@dataclasses.dataclass
class Expressions:
    """Read expressions. `find` gives the field of a name, for an element at some depth."""

    find: Callable[[str, Element, int], Field]
    definitions: Definitions
    feeds_splits: bool = True
    arguments: Mapping[str, Value] | None = None
    """In the body of a function, the value of each parameter."""

    def read(self, element: Element, depth: int, like: Value) -> Value:
        """Read an expression. A text constant, or a table that has no type, takes after `like`."""
        if depth > MAX_DEPTH:
            raise element.error(f"expressions may be nested at most {MAX_DEPTH} deep")
        self.definitions.n_expanded += self.arguments is not None
        if self.definitions.n_expanded > MAX_EXPANSION:
            raise element.error(f"calls may expand to at most {MAX_EXPANSION:,} expressions")
        readers = {"Constant": _constant, "FieldRef": self._reference, "Apply": self._apply}
        if self.feeds_splits:
            readers |= {
                "NormDiscrete": self._indicator,
                "NormContinuous": self._normalized,
                "Discretize": self._discretized,
                "MapValues": self._mapped,
            }
        if element.name not in readers:
            raise element.error(f"only {', '.join(readers)} are supported here")
        _check(element)
        return readers[element.name](element, depth + 1, like)

    def _field(self, element: Element, depth: int, types: Sequence[str] = TYPES) -> Value:
        field = self.find(element["field"], element, depth)
        if field.type not in types or (field.order and element.name == "FieldRef"):
            raise element.error(f"{field.name!r} is text or ordinal, which is not supported here")
        if element.name != "FieldRef":
            require_exact(field.inexact)
        column = field.column
        if field.indicator:
            column = Computed(_indicate, (column, *map(float, field.indicator)))
        return Value(field.type, column, field.codes, field.failed, field.inexact)

    def _reference(self, element: Element, depth: int, like: Value) -> Value:
        # A constant argument stays a constant, which reads no column.
        value = (self.arguments or {}).get(element["field"]) or self._field(element, depth)
        return _or_else(value, value.column, element, "mapMissingTo")

    def _indicator(self, element: Element, depth: int, like: Value) -> Value:
        source = self._field(element, depth)
        numbers = (
            _parse(source, element["value"], element),
            element.number("mapMissingTo", math.nan),
        )
        return Value("double", Computed(_indicate, (source.column, *numbers)), {}, source.failed)

    def _normalized(self, element: Element, depth: int, like: Value) -> Value:
        source = self._field(element, depth, _NUMBERS)
        points = [(each.number("orig"), each.number("norm")) for each in element.children]
        if len(points) < 2 or any(a[0] >= b[0] for a, b in itertools.pairwise(points)):
            raise element.error("it needs two or more <LinearNorm>, whose orig rises")
        outliers = element.choice(
            "outliers", ("asIs", "asMissingValues", "asExtremeValues"), "asIs"
        )
        column = Computed(functools.partial(_normalize, points, outliers), (source.column,))
        result = Value("double", column, {}, source.failed)
        return _or_else(result, source.column, element, "mapMissingTo")

    def _discretized(self, element: Element, depth: int, like: Value) -> Value:
        source, result = self._field(element, depth, _NUMBERS), _result_of(element, like)
        bins = [
            (*span_of(each.one("Interval"), "double"), _parse(result, each["binValue"], each))
            for each in element.children
        ]
        if len(bins) > MAX_PIECES:
            raise element.error(f"it may have at most {MAX_PIECES:,} bins")
        other = _attribute(result, element, "defaultValue")
        column = Computed(functools.partial(_discretize, bins, other), (source.column,))
        result = dataclasses.replace(result, column=column, failed=source.failed)
        return _or_else(result, source.column, element, "mapMissingTo")

    def _mapped(self, element: Element, depth: int, like: Value) -> Value:
        pairs = element.every("FieldColumnPair") or [element.one("FieldColumnPair")]
        sources, result = [self._field(pair, depth) for pair in pairs], _result_of(element, like)
        rows, table = element.one("InlineTable").children, dict[float, float]()
        cells = (
            (source, [_parse(source, _cell(row, pair["column"]), row) for row in rows])
            for source, pair in zip(sources, pairs, strict=True)
        )
        source, keys = functools.reduce(_joint_keys, cells)
        for row, key in zip(rows, keys, strict=True):
            value = _parse(result, _cell(row, element["outputColumn"]), row)
            if table.setdefault(key, value) != value:
                raise row.error("an earlier row maps the same value to another")
        table[math.nan] = _attribute(result, element, "mapMissingTo")
        column = _looked_up(source, table, _attribute(result, element, "defaultValue"))
        return dataclasses.replace(result, column=column, failed=source.failed)

    def _apply(self, element: Element, depth: int, like: Value) -> Value:
        if (
            element["function"] not in _BUILT_IN
            and element["function"] in self.definitions.functions
        ):
            return self._defined(element, depth)
        name = element.choice("function", _BUILT_IN)
        if not element.children:
            raise element.error(f"{name} has no arguments")
        # The last digit of a sum of trees must not come before a comparison.
        is_smooth = name in FUNCTIONS and FUNCTIONS[name].is_smooth
        if not (self.feeds_splits or is_smooth):
            raise element.error(f"{name!r} is not supported here, as a last digit could decide")
        first = self.read(element.children[0], depth, Value("string", math.nan))
        if name == "if":
            return self._if(element, depth, first, like)
        values = [first, *(self.read(each, depth, first) for each in element.children[1:])]
        _check_types(element, values)
        if not is_smooth:
            require_exact(*(each.inexact for each in values))
        columns = [each.column for each in values]
        failed = _either(*(each.failed for each in values))
        if name in _SETS:
            members = [each for each in columns[1:] if isinstance(each, float)]
            if len(members) != len(columns) - 1:
                raise element.error(f"{name} is supported only among constants")
            table = dict.fromkeys(members, float(name == "isIn"))
            result = Value("boolean", _looked_up(first, table, float(name != "isIn")), {}, failed)
        else:
            result = _call(element, values, failed)
        result = _or_else(result, result.column, element, "defaultValue")
        for column in columns:
            result = _or_else(result, column, element, "mapMissingTo")
        return result

    def _defined(self, element: Element, depth: int) -> Value:
        """Read the body of a DefineFunction, in which only its parameters are fields."""
        function = self.definitions.functions[element["function"]]
        parameters = function.every("ParameterField")
        body = [each for each in function.children if each.name != "ParameterField"]
        if len(body) != 1:
            raise function.error("it must have one expression")
        if len(parameters) != len(element.children):
            raise element.error(f"{function['name']} takes {len(parameters)} arguments")
        element.choice("invalidValueTreatment", ("returnInvalid",), "returnInvalid")
        arguments: dict[str, Value] = {}
        values = [self.read(each, depth, Value("string", math.nan)) for each in element.children]
        for parameter, value in zip(parameters, values, strict=True):
            _check(parameter)
            parameter.choice("optype", ("continuous", "categorical"), "continuous")
            arguments[parameter["name"]] = dataclasses.replace(cast(value, parameter), failed=0.0)

        def find(name: str, user: Element, depth: int) -> Field:
            if name not in arguments:
                raise user.error(f"{name!r} is not a parameter of {function['name']}")
            return as_field(name, arguments[name])

        like = Value(function.choice("dataType", TYPES, "double"), math.nan)
        inside = dataclasses.replace(self, find=find, arguments=arguments)
        result = cast(inside.read(body[0], depth, like), function)
        # An argument is computed whether or not the body reads it, unless an earlier one is missing
        # and mapMissingTo ends the call.
        failed = result.failed
        result = _or_else(result, result.column, element, "defaultValue")
        for value in reversed(values):
            result = _or_else(result, value.column, element, "mapMissingTo")
            if element.get("mapMissingTo") is not None and not isinstance(failed, float):
                failed = Computed(_if_missing, (as_column(value.column), 0.0, failed))
            failed = _either(value.failed, failed)
        return dataclasses.replace(result, failed=failed)

    def _if(self, element: Element, depth: int, test: Value, like: Value) -> Value:
        if test.type != "boolean" or len(element.children) not in (2, 3):
            raise element.error("if takes a boolean, and then one or two values")
        yes = self.read(element.children[1], depth, like)
        no = dataclasses.replace(yes, column=math.nan, failed=0.0)
        if len(element.children) == 3:
            no = self.read(element.children[2], depth, yes)
        # The result has the type of the branch that is taken, which later arithmetic would follow.
        kinds = {yes.type, no.type}
        kind = yes.type if len(kinds) == 1 else "mixed" if "float" in kinds else "double"
        if kinds & {"string", "boolean"} and len(kinds) > 1:
            raise element.error("its branches are of different types")
        if _differ_in_codes([yes, no]):
            yes, no = _in_common_codes(element, yes, no)
        failed = test.failed
        if not (isinstance(yes.failed, float) and isinstance(no.failed, float)):
            failed = _either(failed, _computed(if_else, test.column, yes.failed, no.failed))
        column = _computed(if_else, test.column, yes.column, no.column)
        result = _or_else(
            Value(kind, column, yes.codes, failed, yes.inexact or no.inexact),
            column,
            element,
            "mapMissingTo",
        )
        return _or_else(result, result.column, element, "defaultValue")


def cast(value: Value, element: Element, kind: str | None = None) -> Value:
    """Give a value the type that an element declares."""
    kind = kind or (element.choice("dataType", TYPES) if element.get("dataType") else value.type)
    widens = kind in ("double", "float") and value.type != "string"
    if not (widens or kind == value.type or (kind, value.type) == ("integer", "boolean")):
        raise element.error(f"making a {value.type} value {kind} is not supported")
    if kind == "float" != value.type:
        value = dataclasses.replace(value, column=rounded(value.column), inexact=None)
    return dataclasses.replace(value, type=kind)


def as_field(name: str, value: Value) -> Field:
    column = as_column(value.column)
    return Field(name, value.type, column, value.codes, failed=value.failed, inexact=value.inexact)


def require_exact(*functions: Element | None) -> None:
    """Refuse to compare a double whose last digit may differ from Java's."""
    for each in filter(None, functions):
        raise each.error(
            f"the result of {each['function']!r} is compared as a double, so its last digit could "
            "decide"
        )


def _in_common_codes(element: Element, yes: Value, no: Value) -> tuple[Value, Value]:
    """Give a text constant the codes of the other branch."""
    if isinstance(no.column, float):
        return yes, _recoded(no, yes, element)
    if isinstance(yes.column, float):
        return _recoded(yes, no, element), no
    raise element.error("its branches are of different text fields")


def _recoded(constant: Value, like: Value, element: Element) -> Value:
    texts = [text for text, code in constant.codes.items() if code == constant.column]
    column = _parse(like, texts[0], element) if texts else math.nan
    return dataclasses.replace(constant, column=column, codes=like.codes)


def _joint_keys(
    one: tuple[Value, list[float]], other: tuple[Value, list[float]]
) -> tuple[Value, list[float]]:
    """Number the pairs of two fields' keys. A pair that no row of the table has is negative."""
    numbers = [{key: n for n, key in enumerate(dict.fromkeys(keys))} for _, keys in (one, other)]
    width = len(numbers[1])
    absent = -1.0 - len(numbers[0]) * width
    high, low = (
        _looked_up(value, {key: n * step for key, n in own.items()} | {math.nan: math.nan}, absent)
        for (value, _), own, step in zip((one, other), numbers, (float(width), 1.0), strict=True)
    )
    keys = [
        float(numbers[0][a] * width + numbers[1][b]) for a, b in zip(one[1], other[1], strict=True)
    ]
    failed = _either(one[0].failed, other[0].failed)
    return Value("double", Computed(np.add, (high, low)), {}, failed), keys


def _check(element: Element) -> None:
    element.check_attributes()
    if element.name not in ("Apply", "InlineTable"):
        for child in element.children:
            if child.name not in KNOWN[element.name].children:
                raise child.error(f"this element is not supported in <{element.name}>")
            _check(child)


def _constant(element: Element, depth: int, like: Value) -> Value:
    implied = "string" if as_number(element.text) is None else "double"
    implied = "integer" if re.fullmatch(r"\s*[-+]?\d+\s*", element.text) else implied
    value = Value(element.choice("dataType", TYPES, implied), math.nan, like.codes)
    if element.choice("missing", ("true", "false"), "false") == "true":
        return value if element.get("dataType") else dataclasses.replace(value, type=like.type)
    if not element.text:
        raise element.error("it is empty")
    return dataclasses.replace(value, column=_parse(value, element.text, element))


def _check_types(element: Element, values: Sequence[Value]) -> None:
    name, kinds = element["function"], {each.type for each in values}
    compares = name in (*_SETS, "threshold") or name.endswith(("qual", "Than"))
    allowed: Sequence[set[str]] = [set(_NUMBERS)]
    if name in ("equal", "notEqual", "isMissing", "isNotMissing", *_SETS):
        allowed = [set(_NUMBERS), {"string"}, {"boolean"}]
    elif name in ("and", "or", "not"):
        allowed = [{"boolean"}]
    if not any(kinds <= each for each in allowed):
        raise element.error(f"{name} of {' and '.join(sorted(kinds))} types is not supported")
    if _differ_in_codes(values):
        raise element.error("a field of text can be compared only with constants that follow it")
    wide = [each.column for each in values if each.type != "float"]
    are_floats = all(isinstance(each, float) and to_float32(each) == each for each in wide)
    if compares and "float" in kinds and not are_floats:
        raise element.error("engines differ on how a float compares with a wider number")
    if name == "modulo" and "float" in kinds and "double" not in kinds:
        raise element.error("modulo of floats is not supported")
    if name == "/" and kinds == {"integer"}:
        raise element.error("engines differ on whether a quotient of two integers is rounded")


def _differ_in_codes(values: Sequence[Value]) -> bool:
    return any(each.type == "string" and each.codes is not values[0].codes for each in values)


def _call(element: Element, values: Sequence[Value], failed: Operand | float) -> Value:
    name, columns = element["function"], [each.column for each in values]
    function, kind = FUNCTIONS[name], str(FUNCTIONS[name].type)
    if len(values) != (function.n_arguments or max(2, len(values))):
        raise element.error(f"{name} takes {function.n_arguments or 'two or more'} arguments")
    if kind == "common":
        kind = max((each.type for each in values), key=_NUMBERS.index)
    if name == "pow" and columns[1] == 2.0 and isinstance(columns[1], float):
        function = SQUARE
    elif name == "pow" and kind == "integer":
        raise element.error("of the powers of an integer, only the square is supported")
    column: Operand | float
    if function.n_arguments:
        column = _computed(function.compute, *columns)
    else:
        column = functools.reduce(functools.partial(_computed, function.compute), columns)
    treatment = element.choice(
        "invalidValueTreatment", ("returnInvalid", "asIs", "asMissing"), "returnInvalid"
    )
    # With one finite constant other than 0, only a division by the field can fail.
    constants = {"/": columns[1:], "pow": [], "modulo": []}.get(name, columns)
    is_safe = any(isinstance(each, float) and 0 < abs(each) < math.inf for each in constants)
    if function.may_fail and treatment != "asMissing" and not (is_safe and len(columns) == 2):
        failed = _either(failed, _computed(has_failed, column, *columns))
    if kind == "boolean" and "Missing" not in name and element.get("mapMissingTo") is None:
        # JPMML fails on a test of a missing value.
        failed = _either(failed, _computed(any_missing, *columns))
    if kind == "float":
        return Value(kind, rounded(column), {}, failed)
    inexact = next(filter(None, (each.inexact for each in values)), None)
    return Value(kind, column, {}, failed, inexact if function.is_exact else element)


def rounded(column: Operand | float) -> Operand | float:
    return to_float32(column) if isinstance(column, float) else AsFloat32(column)


def as_column(column: Operand | float) -> Operand:
    return Computed(_everywhere, (0, column)) if isinstance(column, float) else column


def _computed(function: Callable[..., Any], *arguments: Operand | float) -> Operand:
    if all(isinstance(each, float) for each in arguments) or function is if_else:
        arguments = (as_column(arguments[0]), *arguments[1:])
    return Computed(function, arguments)


def _either(*flags: Operand | float) -> Operand | float:
    columns = [each for each in flags if not isinstance(each, float)]
    return functools.reduce(lambda a, b: Computed(_is_either, (a, b)), columns) if columns else 0.0


def _or_else(value: Value, tested: Operand | float, element: Element, attribute: str) -> Value:
    """Give the attribute's value, if it has one, wherever `tested` is missing."""
    if element.get(attribute) is None or (isinstance(tested, float) and tested == tested):
        return value
    fill = _attribute(value, element, attribute)
    column = Computed(_if_missing, (as_column(tested), fill, value.column))
    return dataclasses.replace(value, column=column)


def _result_of(element: Element, like: Value) -> Value:
    return Value(element.choice("dataType", TYPES, like.type), math.nan, like.codes)


def _parse(value: Value, text: str, element: Element) -> float:
    return float(Field("the expression", value.type, 0, value.codes).parse(text, element))


def _attribute(value: Value, element: Element, name: str) -> float:
    return math.nan if element.get(name) is None else _parse(value, element[name], element)


def _cell(row: Element, column: str) -> str:
    name = column.rpartition(":")[2]
    cells = [each for each in row.children if each.name.rpartition("}")[2] == name]
    if len(cells) != 1 or cells[0].children:
        raise row.error(f"it must have one cell {column!r:.80}")
    return cells[0].text


def _looked_up(source: Value, table: dict[float, float], other: float) -> Operand:
    return _computed(lambda x: look_up(x, [*table], [*table.values(), other]), source.column)


def _everywhere(column: Columns, value: Any) -> Columns:
    return where(np.isnan(column), value, value)


def _is_either(one: Columns, other: Columns) -> Any:
    return np.logical_or(one > 0, other > 0)


def _if_missing(tested: Columns, fill: Any, value: Any) -> Columns:
    return where(np.isnan(tested), fill, value)


def _indicate(column: Columns, value: Any, if_missing: Any) -> Columns:
    return where(np.isnan(column), if_missing, apply("equal", column, value).cast("float64"))


def _discretize(bins: Sequence[tuple[float, float, float]], other: float, x: Columns) -> Columns:
    """Give the value of the first bin that holds `x`."""
    edges = sorted(
        {edge for low, high, _ in bins for edge in (low, math.nextafter(high, math.inf))}
    )
    values = [next((v for low, high, v in bins if low <= at <= high), other) for at in edges]
    place = apply("search_sorted", x, edges=[np.array(edges)])
    found = apply("rows_of", place, precision="float64", table=np.array([other, *values])[:, None])
    return where(np.isnan(x), np.nan, found)


def _normalize(points: Sequence[tuple[float, float]], outliers: str, x: Columns) -> Columns:
    """Interpolate in the standard's order of operations."""
    xs, ys = np.array(points).T
    table = np.column_stack([xs[:-1], np.diff(xs), np.diff(ys), ys[:-1]])
    place = apply("search_sorted", x, edges=[xs[1:-1]])
    start, run, rise, base = (
        apply("rows_of", place, precision="float64", table=each[:, None]) for each in table.T
    )
    result: Columns = (x - start) / run * rise + base
    if outliers == "asIs":
        return result
    low, high = (ys[0], ys[-1]) if outliers == "asExtremeValues" else (np.nan, np.nan)
    return where(x < xs[0], low, where(x > xs[-1], high, result))
