"""Work out, from the types of the user's columns, the precision in which each step computes.

A scikit-learn step computes in the common type of the columns that it is given. Thresholds lie on
data values, so a last digit moves rows. `TypeRules` says how each such type follows from the
columns' types. It is stored in the file, and needs no scikit-learn to be worked out.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from ort_treeop.columns.result_types import (
    COLUMNAR,
    NULLABLE,
    PANDAS_EXTENSIONS,
    is_constant,
    result_type,
    way_of,
)
from ort_treeop.columns.result_types import ColumnType as ColumnType
from ort_treeop.columns.result_types import Container as Container
from ort_treeop.errors import TreeOpError
from ort_treeop.graphs.walking import upstream
from ort_treeop.metadata import Metadata

TypeOf = int | str
"""The type of a column of `X`, by its number; a rule's result, as `#3`; or a NumPy type's name."""

FLOAT32, FLOAT64 = "float32", "float64"
NULLABLE_BOOL = "boolean"
"""The type of a boolean column in which a missing value stays missing."""
LARGE_INTEGERS = ("int32", "uint32", "int64", "uint64")
"""The types of array that LightGBM changes, as it rounds them to float32."""
LAYOUT = "layout"
"""Stands in a choice for whether the user's rows are `sparse` or `dense`."""

Reading = Literal["floats", "numbers", "array", "whole", "each", "pandas", "polars", "call", "way"]
"""
floats: `check_array` with a list of float types. It sees only NumPy's types, and widens the rest.
numbers: `check_array` that keeps any numeric type; and `hstack`.
array: `numpy.asarray` of a table.
whole: an array's own type, but float64 for a table, as LightGBM reads them.
each: a NumPy function of one column, given the type of its table as an array, and the least type.
pandas, polars: the column is put in such a frame.
call: the function that the first operand names, on the others: see `result_type`.
way: no type, but the answer to the question that the first operand names: see `way_of`.
"""

_DOUBLE = np.dtype(np.float64)
_ASKED: dict[str, Callable[..., Any]] = {"call": result_type, "way": way_of}


class Rule(NamedTuple):
    reading: Reading
    operands: tuple[TypeOf, ...]


class Choice(NamedTuple):
    """Record that a step has a second form, which it takes if `type` is one of `other_for`.

    A step that usually computes in float64, on dense rows, but has another form.
    """

    step: str
    type: TypeOf
    other_for: tuple[str, ...] = (FLOAT32,)
    refused_for: tuple[str, ...] = ("float16",)
    """The types in which ONNX cannot repeat it."""


@dataclass
class TypeRules:
    rules: list[Rule] = field(default_factory=list)
    choices: list[Choice] = field(default_factory=list)
    made_for: list[ColumnType] = field(default_factory=list)
    """The types of the columns that the graph is written for."""
    own_met: list[str] | None = None
    """What `met` gives for `made_for`. It is stored, as their library may not be installed."""
    guess: str | None = None
    """Why those types matter, if nothing showed them and float64 was assumed."""

    @property
    def layout_matters(self) -> bool:
        return any(choice.type == LAYOUT for choice in self.choices)

    def asked(self, reading: Reading, name: str, operands: Sequence[TypeOf]) -> TypeOf:
        """Add a `call` or `way` rule on these types and constants, and give its result."""
        rule = Rule(reading, (name, *operands))
        if all(map(is_fixed, operands)):
            return _name(_result(rule, (), ()))
        self.rules.append(rule)
        return f"#{len(self.rules) - 1}"

    def is_users_column(self, type_of: TypeOf) -> bool:
        """Say whether a column of this type is still the user's own, and no part of an array."""
        while isinstance(type_of, str) and not is_fixed(type_of):
            reading, (type_of, *_) = self.rules[int(type_of[1:])]
            if reading not in ("pandas", "polars"):
                return False
        return isinstance(type_of, int)

    def common(self, reading: Reading, types: Iterable[TypeOf]) -> TypeOf:
        """Give the type that columns of these types get from being read together."""
        operands = tuple(types if reading == "each" else dict.fromkeys(types))
        if FLOAT64 in (operands[:1] if reading == "each" else operands):
            return FLOAT64
        if reading != "polars" and all(map(is_fixed, operands)):
            return _read(reading, [_type_of(each, (), ()) for each in operands]).dtype.name
        self.rules.append(Rule(reading, operands))
        return f"#{len(self.rules) - 1}"

    def met(self, types: Sequence[ColumnType]) -> list[str]:
        """Give the type or layout that each choice's step meets, for columns of these types."""
        if self.own_met is not None and list(types) == self.made_for:
            return self.own_met
        results: list[Any] = []
        for rule in self.rules:
            results.append(_result(rule, types, results))
        layout = "sparse" if any(each.container == "sparse" for each in types) else "dense"
        return [
            layout if choice.type == LAYOUT else _name(_type_of(choice.type, types, results))
            for choice in self.choices
        ]

    def forms(self, types: Sequence[ColumnType], names: Sequence[Any]) -> tuple[bool, ...]:
        """Say for each choice whether it takes its other form. Refuse what ONNX cannot repeat."""
        met = list(zip(self.choices, self.met(types), strict=True))
        for choice, dtype in met:
            if dtype in choice.refused_for:
                raise inexact(choice.step, dtype, self.describe(choice, types, names))
        return tuple(dtype in choice.other_for for choice, dtype in met)

    @property
    def own_forms(self) -> tuple[bool, ...]:
        """Give the forms for the types that the model is made for."""
        return self.forms(self.made_for, range(len(self.made_for)))

    def columns_behind(self, start: TypeOf) -> list[int]:
        def operands(each: TypeOf) -> Sequence[TypeOf]:
            is_rule = isinstance(each, str) and not is_fixed(each)
            return self.rules[int(str(each)[1:])].operands if is_rule else ()

        return sorted(each for each in upstream([start], operands) if isinstance(each, int))

    def describe(self, choice: Choice, types: Sequence[ColumnType], names: Sequence[Any]) -> str:
        """List the user's columns behind a choice, with their types, for an error message."""
        columns = self.columns_behind(choice.type)
        notes = dict.fromkeys(PANDAS_EXTENSIONS, ", a pandas extension type")
        notes |= dict.fromkeys(COLUMNAR, ", in Polars or Arrow")
        shown = [
            f"{names[n]!r} ({types[n].dtype}{notes.get(types[n].container, '')})"
            for n in columns[:8]
        ]
        return listed_columns(shown, len(columns))

    def to_json(self) -> dict[str, Any]:
        made_for = [(each.dtype.name, each.container) for each in self.made_for]
        return {
            "rules": self.rules,
            "choices": self.choices,
            "made_for": made_for,
            "met": self.met(self.made_for),
            "guess": self.guess,
        }

    @classmethod
    def of(cls, metadata: Metadata | None) -> "TypeRules":
        """Read the rules that a file stores, if any."""
        if metadata is None or not (stored := metadata.type_rules):
            return cls()
        try:
            rules = cls(
                [Rule(*rule) for rule in stored["rules"]],
                [Choice(*choice) for choice in stored["choices"]],
                [ColumnType(np.dtype(name), None, where) for name, where in stored["made_for"]],
            )
            if len(rules.made_for) != metadata.n_features:
                raise ValueError(f"it has the types of {len(rules.made_for)} columns")
            results: list[Any] = []
            for rule in rules.rules:  # A call is not made, as its library may not be installed.
                given = [_type_of(each, rules.made_for, results) for each in _types_in(rule)]
                results.append(given[0] if rule.reading in _ASKED else _read(rule.reading, given))
            for choice in rules.choices:
                _ = choice.type == LAYOUT or _type_of(choice.type, rules.made_for, results)
            if "met" in stored:
                rules.own_met = [str(n) for n, _ in zip(stored["met"], rules.choices, strict=True)]
            rules.guess = stored.get("guess")
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise TreeOpError(f"the model's type_rules metadata is damaged: {error}") from error
        return rules


@dataclass
class Typing(TypeRules):
    """Collect the type rules while a model is read."""

    shown_float32: set[int] = field(default_factory=set)
    """The columns that a fitted step shows to have been float32 in training."""
    shown_wide: list[frozenset[int]] = field(default_factory=list)
    """The sets of columns that a fitted step shows to have been float64 together."""
    expected: list[ColumnType] = field(default_factory=list)
    """The types of the user's columns, by the example or the `dtype`, and else float64."""
    _results: list[Any] = field(default_factory=list)

    def expected_as(self, type_of: TypeOf) -> str:
        """Give the type or layout that a step meets on the `expected` columns."""
        if type_of == LAYOUT:
            return "sparse" if any(c.container == "sparse" for c in self.expected) else "dense"
        if not self.expected and not is_fixed(type_of):
            return FLOAT64
        for rule in () if is_fixed(type_of) else self.rules[len(self._results) :]:
            self._results.append(_result(rule, self.expected, self._results))
        return _name(_type_of(type_of, self.expected, self._results))

    def expects_other_form(self, number: int) -> bool:
        return self.expected_as(self.choices[number].type) in self.choices[number].other_for

    def pin(self, number: int) -> None:
        """Refuse the columns for which a choice would not take the form that is expected."""
        choice = self.choices[number]
        if self.expects_other_form(number):
            self.choices[number] = choice._replace(refused_for=(*choice.refused_for, FLOAT64))
        else:
            refused = (*choice.refused_for, *choice.other_for)
            self.choices[number] = choice._replace(other_for=(), refused_for=refused)

    def decided(self, choice: Choice) -> bool | int:
        """Say whether a step takes its other form, or number the choice if the rows decide."""
        if choice.type != LAYOUT and is_fixed(choice.type):
            if choice.type in choice.refused_for:
                raise inexact(choice.step, str(choice.type), "what the steps before it give")
            return choice.type in choice.other_for
        self.choices.append(choice)
        return len(self.choices) - 1


class RowTypes(NamedTuple):
    """Describe the rows that scikit-learn passes to one of the models that it holds."""

    typing: Typing
    columns: Sequence[TypeOf] | None = None
    """None for the user's own columns."""
    sparse: bool | None = None
    """None if it is as the user's rows are."""


def listed_columns(first: Sequence[str], count: int) -> str:
    more = f" and {count - len(first)} more" if count > len(first) else ""
    return f"column{'s' * (count > 1)} {', '.join(first)}{more}"


class UnknownTypesError(TreeOpError):
    """A file would be exact only if a guess at the columns' types is right."""


def require_known_types(metadata: Metadata | None, remedy: str) -> None:
    if guess := ((metadata and metadata.type_rules) or {}).get("guess"):
        raise UnknownTypesError(
            f"{guess}, and the fitted model does not show their types: {remedy}"
        )


def inexact(step: str, dtype: str, columns: str) -> TreeOpError:
    if dtype == "sparse":
        return TreeOpError(
            f"the {step} gives other values on a sparse matrix, and the trees' thresholds are "
            "exact for dense rows only: give it dense rows"
        )
    if dtype in (FLOAT32, FLOAT64):
        return TreeOpError(
            f"the {step} computes in {dtype} on {columns}, and the model is not converted for its "
            "rounding there: give it columns of the types that it was trained on, and pass such "
            "rows as example=. A step that mixes columns needs float64, in training too"
        )
    return TreeOpError(
        f"the {step} computes in {dtype} on {columns}, and ONNX cannot repeat its rounding: "
        "give it float64 columns, in training too"
    )


def is_fixed(type_of: TypeOf) -> bool:
    return isinstance(type_of, str) and not type_of.startswith("#")


def _type_of(
    type_of: TypeOf, columns: Sequence[ColumnType], results: Sequence[ColumnType]
) -> ColumnType:
    if isinstance(type_of, int):
        return columns[type_of]
    return ColumnType(np.dtype(type_of)) if is_fixed(type_of) else results[int(type_of[1:])]


def _name(kind: ColumnType | str) -> str:
    if isinstance(kind, str):
        return kind
    return (
        NULLABLE_BOOL if kind.dtype.kind == "b" and kind.container in NULLABLE else kind.dtype.name
    )


def _types_in(rule: Rule) -> list[TypeOf]:
    return [each for each in rule.operands[rule.reading in _ASKED :] if not is_constant(each)]


def _result(rule: Rule, columns: Sequence[ColumnType], results: Sequence[ColumnType]) -> Any:
    if rule.reading not in _ASKED:
        return _read(rule.reading, [_type_of(each, columns, results) for each in rule.operands])
    name, *given = rule.operands
    operands = (v if is_constant(v) else _type_of(v, columns, results) for v in given)
    return _ASKED[rule.reading](name, *operands)


def _read(reading: Reading, types: Sequence[ColumnType]) -> ColumnType:
    """Give the type that a `Reading` makes of these columns. Objects count as float64."""
    first, containers = types[0], {each.container for each in types}
    if reading == "each":
        own = types[1] if first.container in COLUMNAR else first
        return own._replace(dtype=np.result_type(own.dtype, types[2].dtype))
    if reading == "pandas":
        return first if first.container in PANDAS_EXTENSIONS else first._replace(container="pandas")
    if reading == "polars":
        return first._replace(container="polars")

    dtypes = list(dict.fromkeys(t.dtype if t.dtype.kind in "biuf" else _DOUBLE for t in types))
    # Polars promotes from left to right, so int8, uint16 and float32 give float64 in that order.
    is_polars = containers == {"polars"}
    common = functools.reduce(np.promote_types, dtypes) if is_polars else np.result_type(*dtypes)
    if reading == "floats":
        keeps = common.kind == "f" and not containers & NULLABLE
    elif reading == "numbers":
        keeps = not containers & PANDAS_EXTENSIONS
    elif reading == "array":
        # pandas makes objects of booleans beside numbers, and of several extension columns.
        mixes_booleans = np.dtype(bool) in dtypes and len(dtypes) > 1 and not containers & COLUMNAR
        keeps = len(types) == 1 or not (mixes_booleans or containers & PANDAS_EXTENSIONS)
    elif reading == "whole":
        keeps = containers <= {"array", "sparse"}
    else:
        raise ValueError(f"the reading {reading!r} is unknown")
    return ColumnType(common if keeps else _DOUBLE)
