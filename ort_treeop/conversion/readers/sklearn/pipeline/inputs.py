"""Keep track of which columns of `X` hold numbers, and which hold positions in a category table."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

from ort_treeop.conversion.readers.sklearn.categories import NAN, table_of, usual_gap
from ort_treeop.conversion.readers.sklearn.fitted import name_of
from ort_treeop.conversion.readers.sklearn.pipeline.matrix import MatrixColumn
from ort_treeop.errors import TreeOpError
from ort_treeop.metadata import CategoryTable


class Inputs:
    def __init__(self, names: tuple[str, ...] | None) -> None:
        self.names = names
        self._numbers: set[int | None] = set()
        self._gaps: set[int | None] = set()
        self._usual_gaps: dict[int | None, Any] = {}
        self._codes: dict[int, dict[Any, int]] = {}
        self._closed: set[int] = set()
        self._final_tables: list[CategoryTable] = []

    def describe(self, source: int | None) -> str:
        if source is None:
            return "a computed column"
        return f"column {self.names[source] if self.names else source!r}"

    def use_as_numbers(self, columns: Iterable[MatrixColumn], consumer: Any) -> None:
        for column in columns:
            if column.fills:
                raise TreeOpError(
                    f"{self.describe(column.source)} is filled with text, and reaches the "
                    f"{name_of(consumer)} without an encoder"
                )
            self._numbers.add(column.source)

    def use_gaps(self, columns: Iterable[MatrixColumn]) -> None:
        """Only whether a value is missing matters."""
        self._gaps.update(column.source for column in columns)

    def usual_gap(self, column: MatrixColumn, keys: Iterable[Any]) -> Any:
        """What NaN in `X` stands for in a column of codes. Its first encoder decides."""
        return self._usual_gaps.setdefault(self._source(column), usual_gap(keys))

    def gap_codes(self, column: MatrixColumn, markers: Sequence[Any]) -> tuple[bool, bool]:
        """Whether NaN in `X` is one of the markers, and whether OTHER_GAP is."""
        if column.source not in self._usual_gaps:
            return True, False
        usual = self._usual_gaps[column.source]
        return usual in markers, (NAN if usual is None else None) in markers

    def codes(self, column: MatrixColumn, categories: Sequence[Any], *, closed: bool) -> list[int]:
        """What `X` holds for each category. If `closed`, the Pipeline refuses any other."""
        source = self._source(column)
        if closed:
            self._closed.add(source)
        codes = self._codes.setdefault(source, {})
        return [codes.setdefault(category, len(codes)) for category in categories]

    def pass_on(self, column: MatrixColumn, table: CategoryTable) -> None:
        """Let `X` hold what the final model's own table asks for."""
        if column.fills:
            raise TreeOpError(f"{self.describe(column.source)} is filled with text but not encoded")
        self._final_tables.append(dataclasses.replace(table, column=self._source(column)))

    def tables(self) -> tuple[CategoryTable, ...]:
        tables = [*dict.fromkeys(self._final_tables)] + [
            table_of(source, codes, self._usual_gaps[source], closed=source in self._closed)
            for source, codes in self._codes.items()
        ]
        used = set(self._numbers)
        for table in tables:
            if table.column in used:
                raise TreeOpError(
                    f"the Pipeline reads {self.describe(table.column)} in two ways that one column "
                    "of X cannot serve: give it a copy of that column"
                )
            used.add(table.column)
        return tuple(sorted(tables, key=lambda table: table.column or 0))

    def unused(self, n_features: int) -> tuple[int, ...]:
        used = {*self._numbers, *self._gaps, *(table.column for table in self.tables())}
        return tuple(column for column in range(n_features) if column not in used)

    def _source(self, column: MatrixColumn) -> int:
        if column.source is None:
            raise TreeOpError(
                "categories that are text, or that the model looks up itself, must come straight "
                "from the Pipeline's input, not from an earlier step"
            )
        return column.source
