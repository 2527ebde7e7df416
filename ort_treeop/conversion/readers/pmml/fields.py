"""Read the fields' types and valid values, and what a MiningSchema does to them."""

import dataclasses
import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ort_treeop.conversion.readers.pmml.document import Element, as_number
from ort_treeop.conversion.rules.columns import AsFloat32, Check, Operand, Replaced

TYPES = ("string", "integer", "float", "double", "boolean")
MAX_INTERVALS = 32
_BOOLEANS = {"true": 1.0, "false": 0.0}
_CLOSURES = ("openOpen", "openClosed", "closedOpen", "closedClosed")
_MISSING_TREATMENTS = ("asIs", "asMean", "asMode", "asMedian", "asValue", "returnInvalid")


class Indicator(NamedTuple):
    """Describe a field that is 1 where its column has this value, and otherwise 0."""

    value: float
    if_missing: float


@dataclass(frozen=True, eq=False)
class Field:
    name: str
    type: str
    column: Operand
    codes: dict[str, int] = field(default_factory=dict)
    """For text, each category that the file has named so far."""
    order: tuple[float, ...] = ()
    """The values of an ordinal field, unless they are numbers that rise."""
    invalid: tuple[Check, ...] = ()
    """What finds the invalid values that the field may still have."""
    may_be_missing: bool = True
    indicator: Indicator | None = None
    failed: Operand | float = 0.0
    """It is 1 where a function that derives the field has no result."""
    inexact: Element | None = None
    """The function behind it whose last digit may differ from Java's."""
    steps: int = 0
    """How many DerivedFields lie between it and a DataField."""

    def parse(self, text: str, element: Element) -> float:
        """Give what the column holds for a value that `element` names."""
        if self.type == "string":
            return self.codes.setdefault(text, len(self.codes))
        number = parse_number(text, self.type)
        if number is None:
            raise element.error(
                f"{text!r:.80} is not a value of {self.name!r}, of type {self.type}"
            )
        if self.type == "integer" and 2**53 <= abs(number) < math.inf:
            raise element.error(f"{text:.80} is too large for float64 to hold exactly")
        return number

    def filled(self, value: float) -> "Field":
        column = Replaced(self.column, Check("missing", self.column), value)
        return dataclasses.replace(self, column=column, may_be_missing=False)


def parse_number(text: str, data_type: str) -> float | None:
    if data_type == "boolean" and text.strip().lower() in _BOOLEANS:
        return _BOOLEANS[text.strip().lower()]
    number = as_number(text)
    return to_float32(number) if number is not None and data_type == "float" else number


def to_float32(number: float) -> float:
    with np.errstate(over="ignore"):
        return float(np.float32(number))


def data_type(element: Element) -> str:
    """Read a field's type. PMML 3.0 leaves it out, and then `optype` implies it."""
    implied = "double" if element.get("optype") == "continuous" else "string"
    return element.choice("dataType", TYPES, implied)


def declared_values(element: Element, kind: str) -> list[Element]:
    kinds = ("valid", "invalid", "missing")
    return [
        each for each in element.every("Value") if each.choice("property", kinds, "valid") == kind
    ]


def read_field(element: Element, place: int, optype: str | None) -> Field:
    """Read a DataField, turning the values that it calls missing into NaN."""
    kind = data_type(element)
    result = Field(element["name"], kind, AsFloat32(place) if kind == "float" else place)
    valid = [result.parse(each["value"], each) for each in declared_values(element, "valid")]
    # A marker such as "?" cannot be in a column of numbers.
    missing, invalid = (
        [
            result.parse(each["value"], each)
            for each in declared_values(element, name)
            if kind == "string" or parse_number(each["value"], kind) is not None
        ]
        for name in ("missing", "invalid")
    )
    column = result.column
    if missing:
        column = Replaced(column, _among(column, missing, kind), math.nan)

    checks = [_among(column, invalid, kind)] if invalid else []
    if intervals := element.every("Interval"):
        if kind == "string":
            raise intervals[0].error("a field of text has no intervals")
        checks += _outside(
            column, [*map(span_of, intervals, itertools.repeat(kind))], valid, element
        )
    elif valid or kind == "boolean":
        checks += _not_among(column, valid or [0.0, 1.0], kind)
    if kind == "integer" and not any(check.kind == "fraction" for check in checks):
        checks.append(Check("fraction", column))
    is_ordinal = (optype or element.get("optype")) == "ordinal"
    order = tuple(valid) if is_ordinal and (kind == "string" or valid != sorted(valid)) else ()
    return dataclasses.replace(result, column=column, order=order, invalid=tuple(checks))


def treat(source: Field, element: Element, is_top: bool) -> tuple[Field, list[Check]]:
    """Follow a MiningField. Also give the checks that rule out a prediction."""
    column = _without_outliers(source, element)
    # A segment's field that says nothing about invalid values takes what its parent let through.
    treatments = ("returnInvalid", "asIs", "asMissing", "asValue")
    treatment = element.choice("invalidValueTreatment", treatments, treatments[not is_top])
    if element.get("invalidValueReplacement") is not None and treatment != "asValue":
        if treatment != "asIs":
            raise element.error(f"invalidValueReplacement does not go with {treatment}")
        treatment = "asValue"  # As JPMML wrote it before PMML 4.4.
    if treatment != "returnInvalid":
        replacement = math.nan
        if treatment == "asValue":
            replacement = source.parse(element["invalidValueReplacement"], element)
        if treatment != "asIs":
            for check in source.invalid:
                column = Replaced(column, check, replacement)
        elif column is not source.column and source.invalid:
            raise element.error("outliers cannot be treated while invalid values pass asIs")

    rejections = list(source.invalid) if treatment == "returnInvalid" else []
    may_be_missing = source.may_be_missing or column is not source.column
    if element.choice("missingValueTreatment", _MISSING_TREATMENTS, "asIs") == "returnInvalid":
        rejections += [Check("missing", column)] * may_be_missing
        may_be_missing = False
    invalid = source.invalid if treatment == "asIs" else ()
    result = dataclasses.replace(
        source, column=column, invalid=invalid, may_be_missing=may_be_missing
    )
    if may_be_missing and (text := element.get("missingValueReplacement")) is not None:
        result = result.filled(source.parse(text, element))
    return result, rejections


def _without_outliers(source: Field, element: Element) -> Operand:
    treatment = element.choice("outliers", ("asIs", "asMissingValues", "asExtremeValues"), "asIs")
    column = source.column
    if treatment == "asIs":
        return column
    if source.type == "string":
        raise element.error("a field of text has no outliers")
    low, high = element.number("lowValue", -math.inf), element.number("highValue", math.inf)
    if source.type == "float":
        low, high = to_float32(low), to_float32(high)
    if low > high:
        raise element.error("lowValue is above highValue")
    if treatment == "asMissingValues":
        return Replaced(column, Check("outside", column, low, high), math.nan)
    column = Replaced(column, Check("outside", column, low=low), low)
    return Replaced(column, Check("outside", column, high=high), high)


def span_of(interval: Element, kind: str) -> tuple[float, float]:
    """Give the first and the last number in an Interval."""
    closure = interval.choice("closure", _CLOSURES)
    low, high = interval.number("leftMargin", -math.inf), interval.number("rightMargin", math.inf)
    if kind == "float":
        low, high = to_float32(low), to_float32(high)
    if closure.startswith("open") and low > -math.inf:
        low = math.nextafter(low, math.inf)
    if closure.endswith("Open") and high < math.inf:
        high = math.nextafter(high, -math.inf)
    return low, high


def _outside(
    column: Operand, spans: list[tuple[float, float]], points: Iterable[float], element: Element
) -> list[Check]:
    spans = sorted(spans + [(point, point) for point in points])
    reach, between = spans[0][1], []
    for low, high in spans[1:]:
        first, last = math.nextafter(reach, math.inf), math.nextafter(low, -math.inf)
        if first <= last:
            between.append(Check("inside", column, first, last))
        reach = max(reach, high)
    if len(between) >= MAX_INTERVALS:
        raise element.error(f"its valid values may lie in at most {MAX_INTERVALS} intervals")
    return [Check("outside", column, spans[0][0], reach), *between]


def _among(column: Operand, values: list[float], kind: str) -> Check:
    if len(set(values)) == 1 or (kind == "string" and _are_consecutive(values)):
        return Check("inside", column, min(values), max(values))
    return Check("listed", column, values=tuple(sorted(set(values))))


def _not_among(column: Operand, values: list[float], kind: str) -> list[Check]:
    if not _are_consecutive(values):
        return [Check("unlisted", column, values=tuple(sorted(set(values))))]
    outside = Check("outside", column, min(values), max(values))
    return [outside] if kind == "string" else [outside, Check("fraction", column)]


def _are_consecutive(values: list[float]) -> bool:
    are_whole = all(value % 1 == 0 for value in values)
    return are_whole and max(values) - min(values) + 1 == len(set(values))
