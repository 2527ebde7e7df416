"""Keep track of which columns of `X` hold numbers, and which hold positions in a category table."""

import dataclasses
import enum
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ort_treeop.categories.times import TIME_TYPES
from ort_treeop.columns.graph import Column, Columns
from ort_treeop.conversion.model import Example
from ort_treeop.conversion.readers.sklearn.categories import (
    NAN,
    is_missing,
    table_of,
    usual_missing,
)
from ort_treeop.conversion.readers.sklearn.fitted import name_of
from ort_treeop.errors import TreeOpError
from ort_treeop.metadata import CategoryTable, NumberRule, joint_pandas_na, joint_rules


class _Label(enum.Enum):
    REST = enum.auto()
    REFUSED = enum.auto()


REST, REFUSED = _Label
"""Among a column's `fills`, the key `REST` stands for every value that is not listed, and the
label `REFUSED` for one on which a step fails. Fills with `REST` list NaN and None too."""


def labelled(codes: Columns, labels: Iterable[Any]) -> Column:
    """Give a computed column of labels. It holds their positions, and NaN if they are missing."""
    fills = (*enumerate(labels), (NAN, NAN), (None, NAN), (REST, REFUSED))
    return codes.held_as("float64").at(0)._replace(fills=fills)


def relabelled(column: Column, changes: Mapping[Any, Any]) -> Column:
    """Note on a column that the encoder which follows gets other labels in place of some."""
    fills = {old: changes.get(new, new) for old, new in column.fills}
    return column._replace(fills=tuple((fills if REST in fills else {**changes, **fills}).items()))


class Inputs:
    def __init__(
        self, width: int, names: tuple[str, ...] | None, example: Example | None = None
    ) -> None:
        self.width, self.names, self.example = width, names, example
        self._shown: dict[int, list[Any]] = {}
        self._numbers: set[int | None] = set()
        self._plain: set[int | None] = set()
        self._exact: set[int] = set()
        self._rules: list[NumberRule] = []
        self._pandas_na: dict[int | None, set[str]] = defaultdict(set)
        self.makes_objects = False
        """A ColumnTransformer is given the user's own rows, and reads nested lists as objects."""
        self.asked_if_missing: set[int] = set()
        """A user's function tests these for missing values, which only some tables keep apart."""
        self.stores_zeros = False
        """A step may store a zero in a sparse matrix."""
        self._usual_missing: dict[int | None, Any] = {}
        self._marker_flags: dict[int | None, list[Any]] = defaultdict(list)
        self._codes: dict[int, dict[Any, int]] = {}
        self._closed: set[int] = set()
        self._final_tables: list[CategoryTable] = []

    def describe(self, source: int | None) -> str:
        if source is None:
            return "a computed column"
        return f"column {self.names[source] if self.names else source!r}"

    def shown(self, column: Column) -> list[Any]:
        """Give the example's cells, if there is one and the column comes straight from it."""
        if self.example is None or (source := column.source) is None:
            return []
        if source not in self._shown:
            self._shown[source] = self.example.column_values(self.width, self.names, source)
        return self._shown[source]

    def use_as_numbers(self, columns: Iterable[Column], consumer: Any, **rule: Any) -> None:
        """Note that a step reads these as numbers. `rule` has any fields of a `NumberRule`."""
        for column in columns:
            if column.fills:
                raise TreeOpError(
                    f"{self.describe(column.source)} is filled with text, and reaches the "
                    f"{name_of(consumer)} without an encoder"
                )
            self._numbers.add(column.source)
            if rule and column.source is not None:
                self._rules.append(NumberRule(column.source, **rule))
            else:
                self._plain.add(column.source)

    def use_missingness(self, columns: Iterable[Column], *, none_is_missing: bool) -> None:
        """Note that a step only asks whether the values of these columns are missing."""
        none_is = "missing" if none_is_missing else 0.0
        for source in (column.source for column in columns):
            if source is not None:
                self._rules.append(NumberRule(source, none_is=none_is, only_gaps_count=True))
                self._pandas_na[source].update(["missing"] * none_is_missing)

    def use_exactly(self, columns: Iterable[Column]) -> None:
        """Note that a step computes with these columns as integers, if they are integers."""
        sources = {source for column in columns for source in column.sources}
        self._exact.update(sources)

    def note_pandas_na(self, column: Column, meaning: str) -> None:
        """Note whether an encoder takes `pandas.NA` as `missing` or as `unseen`."""
        self._pandas_na[column.source].add(meaning)

    def usual_missing(self, column: Column, keys: Iterable[Any]) -> Any:
        """Say which of None and NaN is held as NaN in `X`. A column's first encoder decides."""
        usual = self._usual_missing.setdefault(self._source(column), usual_missing(keys))
        self._correct_flags(column.source)
        return usual

    def marker_flags(self, columns: Iterable[Column], markers: Sequence[Any]) -> NDArray[np.bool_]:
        """Say for each column whether NaN in `X` is a marker, and whether OTHER_MISSING is.

        An encoder that comes later may decide that, and then it corrects the array.
        """
        columns = list(columns)
        flags = np.tile([True, False], (len(columns), 1))
        for column, row in zip(columns, flags, strict=True):
            fills, own = dict(column.fills), markers
            if any(is_missing(new) and not is_missing(old) for old, new in column.fills):
                raise TreeOpError(
                    f"an indicator of {self.describe(column.source)} follows a step that makes "
                    "categories missing, which does not convert: encode the column first"
                )
            if fills and any(map(is_missing, markers)):  # What was filled is no longer missing.
                own = [each for each in (NAN, None) if fills.get(each, each) in markers]
                row[0] = bool(own)
            self._marker_flags[column.source].append((row, own))
            self._correct_flags(column.source)
        return flags

    def _correct_flags(self, source: int | None) -> None:
        for row, markers in self._marker_flags[source] if source in self._usual_missing else ():
            usual = self._usual_missing[source]
            row[:] = usual in markers, (NAN if usual is None else None) in markers

    def codes(self, column: Column, categories: Sequence[Any], *, closed: bool) -> list[int]:
        """Give each category's code in `X`. If `closed`, the Pipeline refuses any other."""
        source = self._source(column)
        if closed:
            self._closed.add(source)
        codes = self._codes.setdefault(source, {})
        return [codes.setdefault(category, len(codes)) for category in categories]

    def categories(self, column: Column) -> list[Any]:
        """List the categories that have been given a code so far."""
        return [] if column.source is None else list(self._codes.get(column.source, ()))

    def pass_on(self, column: Column, table: CategoryTable) -> None:
        """Let `X` hold what the final model's own table asks for."""
        if column.fills:
            raise TreeOpError(f"{self.describe(column.source)} is filled with text but not encoded")
        self._final_tables.append(dataclasses.replace(table, column=self._source(column)))

    def tables(self) -> tuple[CategoryTable, ...]:
        tables = [*dict.fromkeys(self._final_tables)]
        for source, codes in self._codes.items():
            table = table_of(
                source, codes, self._usual_missing[source], closed=source in self._closed
            )
            na = joint_pandas_na(self._pandas_na[source])
            tables.append(dataclasses.replace(table, pandas_na=na))
        mixing = {each.column for each in self._final_tables if each.value_type not in TIME_TYPES}
        used = self._numbers | (self.asked_if_missing & mixing)
        for table in tables:
            if table.column in used:
                raise TreeOpError(
                    f"the Pipeline reads {self.describe(table.column)} in two ways that one column "
                    "of X cannot serve: give it a copy of that column"
                )
            used.add(table.column)
        return tuple(sorted(tables, key=lambda table: table.column or 0))

    def rules(self) -> tuple[NumberRule, ...]:
        joint = {rule.column: rule for rule in joint_rules(self._rules, self._plain)}
        for n in self._exact & self._numbers:
            joint[n] = dataclasses.replace(joint.get(n, NumberRule(n)), exact_integers=True)
        coded = {table.column for table in self.tables()}
        return tuple(rule for column, rule in sorted(joint.items()) if column not in coded)

    def unused(self) -> tuple[int, ...]:
        used = {*self._numbers, *(rule.column for rule in self._rules)}
        used.update(table.column for table in self.tables())
        return tuple(column for column in range(self.width) if column not in used)

    def _source(self, column: Column) -> int:
        if column.source is None:
            raise TreeOpError(
                "categories that are text, or that the model looks up itself, must come straight "
                "from the Pipeline's input, not from an earlier step"
            )
        return column.source
