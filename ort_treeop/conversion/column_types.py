"""How the types of the user's columns decide the precision in which each step computes.

A scikit-learn step computes in the common type of the columns that it is given. Thresholds lie on
data values, so a last digit moves rows. `TypeRules` says how each such type follows from the
columns' types. It is stored in the file, and needs no scikit-learn to be worked out.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from ort_treeop.errors import TreeOpError

Holder = Literal["array", "sparse", "pandas", "extension", "columnar", "untyped"]


class ColumnType(NamedTuple):
    dtype: np.dtype
    """As NumPy would hold the values: `object` for text."""
    categories: tuple[Any, ...] | None = None
    """The categories in their declared order, if the column has a category type."""
    holder: Holder = "array"
    """An `array`; a `sparse` matrix; a `pandas` column of a NumPy type; any other pandas column
    (`extension`); Polars or Arrow (`columnar`); or CSV, JSON and records, which are `untyped`."""


TypeOf = int | str
"""The type of a column of `X`, by its number; a rule's result, as `#3`; or a NumPy type's name."""

FLOAT32, FLOAT64 = "float32", "float64"
LAYOUT = "layout"
"""Stands in a choice for whether the user's rows are `sparse` or `dense`."""

Reading = Literal["floats", "numbers", "array", "whole", "each", "pandas", "polars"]
"""
floats: `check_array` with a list of float types. It sees only NumPy's types, and widens the rest.
numbers: `check_array` that keeps any numeric type; and `hstack`.
array: `numpy.asarray` of a table.
whole: an array's own type, but float64 for a table, as LightGBM reads them.
each: a NumPy function of one column, given the type of its table as an array, and the least type.
pandas, polars: the column is put in such a frame.
"""

SWITCH = "precision/"
"""With a choice's number, starts the name of a `Where` between its other form and its usual one."""

_WIDE = np.dtype(np.float64)


class Rule(NamedTuple):
    reading: Reading
    operands: tuple[TypeOf, ...]


class Choice(NamedTuple):
    """A step that usually computes in float64, on dense rows, but has another form."""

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

    def common(self, reading: Reading, types: Iterable[TypeOf]) -> TypeOf:
        """The type that columns of these types get from being read together."""
        operands = tuple(types if reading == "each" else dict.fromkeys(types))
        if FLOAT64 in (operands[:1] if reading == "each" else operands):
            return FLOAT64
        if reading != "polars" and all(map(is_fixed, operands)):
            return _read(reading, [_type_of(each, (), ()) for each in operands]).dtype.name
        self.rules.append(Rule(reading, operands))
        return f"#{len(self.rules) - 1}"

    def met(self, types: Sequence[ColumnType]) -> list[str]:
        """What each choice's step is given, for columns of these types."""
        results: list[ColumnType] = []
        for reading, operands in self.rules:
            results.append(_read(reading, [_type_of(each, types, results) for each in operands]))
        layout = "sparse" if any(each.holder == "sparse" for each in types) else "dense"
        return [
            layout if choice.type == LAYOUT else _type_of(choice.type, types, results).dtype.name
            for choice in self.choices
        ]

    def forms(self, types: Sequence[ColumnType], names: Sequence[Any]) -> tuple[bool, ...]:
        """For each choice, whether it takes its other form. Refuses what cannot be repeated."""
        met = list(zip(self.choices, self.met(types), strict=True))
        for choice, dtype in met:
            if dtype in choice.refused_for:
                raise inexact(choice.step, dtype, self.describe(choice, types, names))
        return tuple(dtype in choice.other_for for choice, dtype in met)

    def columns_behind(self, start: TypeOf) -> list[int]:
        seen, waiting = {start}, [start]
        while waiting:
            if isinstance(each := waiting.pop(), str) and not is_fixed(each):
                waiting += set(self.rules[int(each[1:])].operands) - seen
                seen.update(waiting)
        return sorted(each for each in seen if isinstance(each, int))

    def describe(self, choice: Choice, types: Sequence[ColumnType], names: Sequence[Any]) -> str:
        """The user's columns behind a choice, with their types."""
        columns = self.columns_behind(choice.type)
        notes = {"extension": ", a pandas extension type", "columnar": ", in Polars or Arrow"}
        shown = [
            f"{names[n]!r} ({types[n].dtype}{notes.get(types[n].holder, '')})" for n in columns[:8]
        ]
        more = f" and {len(columns) - 8} more" if len(columns) > 8 else ""
        return f"column{'s' * (len(columns) > 1)} {', '.join(shown)}{more}"

    def to_json(self) -> dict[str, Any]:
        made_for = [(each.dtype.name, each.holder) for each in self.made_for]
        return {"rules": self.rules, "choices": self.choices, "made_for": made_for}

    @classmethod
    def from_json(cls, stored: Any, n_columns: int) -> "TypeRules":
        try:
            rules = cls(
                [Rule(*rule) for rule in stored["rules"]],
                [Choice(*choice) for choice in stored["choices"]],
                [ColumnType(np.dtype(name), holder=holder) for name, holder in stored["made_for"]],
            )
            if len(rules.made_for) != n_columns:
                raise ValueError(f"it has the types of {len(rules.made_for)} columns")
            rules.met(rules.made_for)
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise TreeOpError(f"the model's type_rules metadata is damaged: {error}") from error
        return rules


@dataclass
class Typing(TypeRules):
    """The rules while a model is read and written."""

    shown_float32: set[int] = field(default_factory=set)
    """The columns that a fitted step shows to have been float32 in training."""
    own_forms: tuple[bool, ...] = ()
    """`forms` for `made_for`, once the whole model has been read."""
    writes_both: bool = False


class RowTypes(NamedTuple):
    """What scikit-learn gives one of the models that it holds."""

    typing: Typing
    columns: Sequence[TypeOf] | None = None
    """None for the user's own columns."""
    sparse: bool | None = None
    """None if it is as the user's rows are."""


def inexact(step: str, dtype: str, columns: str) -> TreeOpError:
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


def _read(reading: Reading, types: Sequence[ColumnType]) -> ColumnType:
    """Objects count as float64, which is what every step makes of them."""
    first, holders = types[0], {each.holder for each in types}
    if reading == "each":
        own = types[1] if first.holder == "columnar" else first
        return own._replace(dtype=np.result_type(own.dtype, types[2].dtype))
    if reading == "pandas":
        return first if first.holder == "extension" else first._replace(holder="pandas")
    if reading == "polars":
        return first._replace(holder="columnar")

    dtypes = {each.dtype if each.dtype.kind in "biuf" else _WIDE for each in types}
    common = np.result_type(*dtypes)
    if reading == "floats":
        keeps = common.kind == "f" and not holders & {"extension", "columnar"}
    elif reading == "numbers":
        keeps = "extension" not in holders
    elif reading == "array":
        # pandas makes objects of booleans beside numbers, and of several extension columns.
        mixes_booleans = np.dtype(bool) in dtypes and len(dtypes) > 1 and "columnar" not in holders
        keeps = len(types) == 1 or not (mixes_booleans or "extension" in holders)
    elif reading == "whole":
        keeps = holders <= {"array", "sparse"}
    else:
        raise ValueError(f"the reading {reading!r} is unknown")
    return ColumnType(common if keeps else _WIDE)
