"""Record what a user's function does with dates and durations, in the words of pandas."""

import copy
import dataclasses
import datetime
import sys
from typing import Any

import numpy as np

from ort_treeop.categories.times import DAY, microseconds
from ort_treeop.columns.calendar import (
    DATE_PARTS,
    DATE_TESTS,
    DURATION_PARTS,
    PART_RANGES,
    Time,
    is_zero,
    iso_week,
)
from ort_treeop.columns.graph import (
    Column,
    Columns,
    Name,
    apply,
    input_columns,
    look_up,
    side_by_side,
    where,
)
from ort_treeop.conversion.model import Example, Model
from ort_treeop.conversion.readers.sklearn.pipeline import branches
from ort_treeop.conversion.readers.sklearn.pipeline.few_values import RANGE
from ort_treeop.conversion.readers.sklearn.pipeline.inputs import Inputs
from ort_treeop.conversion.readers.sklearn.pipeline.labels import first_given, is_text
from ort_treeop.conversion.readers.sklearn.pipeline.matrix import Matrix
from ort_treeop.conversion.readers.sklearn.pipeline.stand_in import StandIn
from ort_treeop.errors import TreeOpError
from ort_treeop.metadata import NO_EXACT_ANSWER, CategoryTable

_DURATIONS = datetime.timedelta | np.timedelta64
_CONSTANTS = datetime.date | np.datetime64 | _DURATIONS
_UNITS = {"ns": 0.001, "us": 1, "ms": 10**3, "s": 10**6}
"""The microseconds in each unit that a column may count in."""
_NOT_A_TIME = -(2.0**63)
_TESTS = {
    "less": lambda a, b: a.minus(b).days < 0,
    "greater": lambda a, b: b.minus(a).days < 0,
    "less_equal": lambda a, b: b.minus(a).days >= 0,
    "greater_equal": lambda a, b: a.minus(b).days >= 0,
    "equal": lambda a, b: is_zero(a.minus(b)),
    "not_equal": lambda a, b: apply("logical_not", is_zero(a.minus(b))),
}


class TracedTime(StandIn):
    """This stands for a column of dates or durations. `origin` is a `Traced` that it came from."""

    unit: float | None = None
    """One of `_UNITS`, if the example shows which."""

    def __init__(self, origin: Any, kind: str, time: Time, columns: Columns, label: Name) -> None:
        self.origin, self.kind, self.time = origin, kind, time
        self.columns, self.label = columns, label

    @property
    def dt(self) -> "TimeParts":
        return TimeParts(self)

    def as_time(self, kind: str) -> "TracedTime":
        if kind != self.kind:
            raise TreeOpError(f"a {self.kind} stands where only a {kind} converts")
        return self

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        return call_on_times(self.origin, ufunc.__name__, operands)

    def isna(self) -> Any:
        return self.number(apply("isnan", self.time.days), " is missing", "bool")

    def notna(self) -> Any:
        return ~self.isna()

    def astype(self, dtype: Any) -> Any:
        if self.unit is None or dtype not in (int, np.int64, "int", "int64"):
            raise TreeOpError(
                f"a {self.kind} converts only to int64, and example= must show its unit: or write "
                '(date - pd.Timestamp("1970-01-01")) // pd.Timedelta("1s")'
            )
        count = _count(self.time, self.unit)
        if self.unit < 1:  # A count that float64 has rounded is no multiple of 1,000.
            is_rounded = (np.abs(apply("fmod", count, 1000)) > 0).cast("float64")
            refusal = f"{NO_EXACT_ANSWER}: float64 rounds these nanoseconds, so give whole seconds"
            count = count + look_up(is_rounded, [1], [0, 0], [True, False], refusal)
        return self.number(where(np.isnan(count), _NOT_A_TIME, count), "")

    def number(self, values: Columns, suffix: str, type_of: str = "int64", **facts: Any) -> Any:
        """Give a `Traced` column that was computed from this."""
        named = values.named([(*self.label, suffix)], self.columns, **facts)
        return self.origin.with_column(named.held_as(type_of).at(0), type_of == "bool")

    def in_units_of(self, count: float, suffix: str, unit: float | None = None) -> Any:
        """Divide by so many microseconds, which are given in this `unit`."""
        # pandas rounds a long count of nanoseconds before it divides.
        scale = 1000 if _UNITS["ns"] in (self.unit, unit) else 1
        values = (self.time.days * DAY + self.time.rest) * scale / (count * scale)
        inexact_step = None if self.unit else "a duration's division, as no example shows its unit"
        return self.number(values, suffix, "float64", inexact_step=inexact_step)

    def map(self, arg: Any) -> Any:
        return branches.on_each_cell(arg, self, self.origin)

    apply = map


class TimeParts:
    """This is a column's `.dt`. The part that is asked for shows what the column holds."""

    def __init__(self, column: Any) -> None:
        self._column = column

    def __getattr__(self, name: str) -> Any:
        for kind, parts in (("date", DATE_PARTS | DATE_TESTS), ("duration", DURATION_PARTS)):
            if name in parts:
                traced = self._column.as_time(kind)
                type_of = "bool" if name in DATE_TESTS else "int64"
                part = traced.number(parts[name](traced.time), f" {name}", type_of)
                if name in PART_RANGES:
                    part.column.node.facts[RANGE] = PART_RANGES[name]
                return part
        known = ", ".join([*DATE_PARTS, *DATE_TESTS, *DURATION_PARTS, "total_seconds()"])
        raise AttributeError(f"dt.{name} does not convert. These do: {known}")

    def isocalendar(self) -> Any:
        traced = self._column.as_time("date")
        week = traced.number(iso_week(traced.time), " week")
        week.column.node.facts[RANGE] = range(1, 54)
        return week.to_frame("week")

    def total_seconds(self) -> Any:
        return self._column.as_time("duration").in_units_of(10**6, " in seconds")


def time_input(origin: Any, column: Column, kind: Any) -> TracedTime:
    """Take a column of the user's rows as a `date` or a `duration`."""
    if column.source is None:
        raise TreeOpError(f"a {kind} must come straight from the rows, not from an earlier step")
    if origin.trace.library == "polars":
        raise TreeOpError("Polars gives a date's parts other types: write the step for pandas")
    inputs, columns = origin.trace.inputs, Columns.of([column])
    inputs.pass_on(column, _table(kind))
    traced = TracedTime(origin, kind, Time.of(columns), columns, (0,))
    traced.unit = _unit(first_given(inputs.shown(column)))
    return traced


def parsed(column: Any) -> TracedTime:
    """Record `pandas.to_datetime`."""
    traced, pandas = column.as_time("date"), sys.modules["pandas"]
    if is_text(column):
        traced.unit = _UNITS[pandas.to_datetime(pandas.Series(["2024-01-31"])).dt.unit]
    return traced


def with_bare_times(model: Model, example: Example) -> Model:
    """Let a model read the example's dates and durations as numbers, where it has no other use.

    NumPy gives scikit-learn the count of the column's unit.
    """
    metadata = model.metadata
    count, names = metadata.n_features, metadata.feature_names
    others = {*metadata.unused_columns, *(each.column for each in metadata.categories)}
    others.update(each.column for each in metadata.number_rules if each.only_gaps_count)
    numbers, tables = {}, []
    for n, kind in enumerate(example.column_types(count, names)):
        if n not in others and kind is not None and kind.dtype.kind not in "biuf":
            shown = first_given(example.column_values(count, names, n))
            if unit := _unit(shown):
                given = _count(Time.of(input_columns([n])), unit)
                given = where(np.isnan(given), _NOT_A_TIME, given)
                numbers[n] = given.named("count of ", input_columns([n])).at(0)
                tables.append(_table(kind_of(shown), n))
    if not tables:
        return model
    model = model.reading(Columns.of(numbers.get(c.position, c) for c in input_columns(count)))
    return dataclasses.replace(model, dtype=np.dtype(np.float64)).described(
        categories=tuple(sorted([*metadata.categories, *tables], key=lambda t: t.column or 0)),
        number_rules=tuple(each for each in metadata.number_rules if each.column not in numbers),
        precision="float64",
    )


def with_times_as_numbers(encoder: Any, matrix: Matrix, inputs: Inputs) -> tuple[Any, Matrix]:
    """Give a copy of an encoder, and its columns, with microseconds for dates and durations."""
    encoder = copy.copy(encoder)
    encoder.categories_ = list(encoder.categories_)
    for n, categories in enumerate(encoder.categories_):
        if is_time(first := first_given(list(categories[:1]))):
            kind = kind_of(first)
            inputs.pass_on(matrix.columns.at(n), _table(kind))
            encoder.categories_[n] = np.array([microseconds(each, kind) for each in categories])
            matrix = matrix.replacing([n], matrix.columns[n].cast("float64"))
    return encoder, matrix


def _table(kind: Any, column: int | None = None) -> CategoryTable:
    return CategoryTable(column, (), kind, "error", "values")


def _unit(value: Any) -> float | None:
    value = getattr(value, "asm8", value)
    if isinstance(value, np.datetime64 | np.timedelta64):
        return _UNITS.get(np.datetime_data(value.dtype)[0], _UNITS["s"])
    return None


def _count(time: Time, unit: float) -> Columns:
    if unit < 1:
        return (time.days * DAY + time.rest) * 1000
    return time.days * (DAY / unit) + np.floor(time.rest / unit)


def is_time(operand: Any) -> bool:
    return isinstance(_shown(operand), TracedTime | _CONSTANTS)


def _shown(operand: Any) -> Any:
    """Give a constant as it is, and a column of the rows as a value from the example."""
    is_column = isinstance(operand, StandIn) and "column" in vars(operand)
    return (
        first_given(operand.trace.inputs.shown(operand.column)) if is_column else _scalar(operand)
    )


def call_on_times(origin: Any, name: str, operands: Any) -> Any:
    """Subtract, compare or divide. A column beside a date or a duration is of the same kind."""
    operands = list(map(_scalar, operands))
    kind = next((kind_of(each) for each in operands if is_time(each)), "date")
    if name == "divide" and isinstance(operands[1], _DURATIONS):
        unit = microseconds(operands[1], "duration")
        traced = _as_traced(origin, operands[0], "duration")
        return traced.in_units_of(unit, f" / {operands[1]}", _unit(operands[1]))
    if name == "floor_divide" and isinstance(operands[1], _DURATIONS):
        unit = microseconds(operands[1], "duration")
        if unit < 1000 or DAY % unit:
            raise TreeOpError("// converts by a day, or by a part of it down to a millisecond")
        traced = _as_traced(origin, operands[0], "duration")
        return traced.number(_count(traced.time, unit), f" // {operands[1]}")
    if name != "subtract" and name not in _TESTS:
        raise TreeOpError(
            f"{name} does not convert on a {kind}: subtract or compare it, or take a part with .dt"
        )
    left, right = (_as_traced(origin, each, kind) for each in operands)
    shifted = (p + len(left.columns) if isinstance(p, int) else p for p in right.label)
    label = (f"{name}(", *left.label, ", ", *shifted, ")")
    columns = side_by_side([left.columns, right.columns])
    both = TracedTime(origin, "duration", left.time.minus(right.time), columns, label)
    if name == "subtract":
        both.unit = left.unit and right.unit and min(left.unit, right.unit)
        return both
    return both.number(_TESTS[name](left.time, right.time), "", "bool")


def _as_traced(origin: Any, operand: Any, kind: str) -> TracedTime:
    if hasattr(operand, "as_time"):
        return operand.as_time(kind)
    count = microseconds(operand, kind)
    if np.isnan(count):
        raise TreeOpError(f"the constant {operand} is no {kind}")
    constant = TracedTime(origin, kind, Time.of(count), Columns(), (str(operand),))
    constant.unit = _unit(operand) or _UNITS["us"]
    return constant


def kind_of(operand: Any) -> str:
    operand = _shown(operand)
    if isinstance(operand, TracedTime):
        return operand.kind
    return "duration" if isinstance(operand, _DURATIONS) else "date"


def _scalar(operand: Any) -> Any:
    """NumPy passes on its own scalars as arrays without axes."""
    return operand[()] if isinstance(operand, np.ndarray) and not operand.ndim else operand
