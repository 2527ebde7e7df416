"""Columns that are computed from the model's input, many at a time."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from ort_treeop.graphs.builder import Graph
from ort_treeop.graphs.column_names import name_columns


class Check(NamedTuple):
    """A question about a column. NaN gives no to all but `missing`."""

    kind: Literal["missing", "fraction", "inside", "outside", "listed", "unlisted"]
    column: "Operand"
    low: float = -math.inf
    high: float = math.inf
    """Both ends are inside."""
    values: tuple[float, ...] = ()


@dataclass(frozen=True, eq=False)
class Replaced:
    """`value` where the check holds, and `source` elsewhere."""

    source: "Operand"
    check: Check
    value: float


@dataclass(frozen=True, eq=False)
class Narrowed:
    """`source`, rounded to float32."""

    source: "Operand"


Operand = int | Replaced | Narrowed
"""A number is a column of the input."""


def input_of(column: Operand) -> int:
    while not isinstance(column, int):
        column = column.source
    return column


class Operands:
    """The input, with the `wanted` columns and those that they need appended to it."""

    def __init__(self, graph: Graph, rows: str, width: int, wanted: Iterable[Operand]) -> None:
        self._graph, self.rows = graph, rows
        self.places: dict[Operand, int] = {column: column for column in range(width)}
        depths: dict[Operand, int] = {}

        def depth(column: Operand) -> int:
            if isinstance(column, int):
                return 0
            if column not in depths:
                checked = depth(column.check.column) if isinstance(column, Replaced) else 0
                depths[column] = 1 + max(depth(column.source), checked)
            return depths[column]

        def layer(column: Operand) -> tuple[int, str]:
            return depth(column), column.check.kind if isinstance(column, Replaced) else ""

        for column in wanted:
            depth(column)
        for _, columns in itertools.groupby(sorted(depths, key=layer), layer):
            self._append([column for column in columns if not isinstance(column, int)])

    def any_holds(self, checks: Sequence[Check]) -> str:
        """`[N, 1]` booleans."""
        graph, ordered = self._graph, sorted(checks, key=lambda check: check.kind)
        groups = itertools.groupby(ordered, lambda check: check.kind)
        holds = graph.concat([self._holds(list(group)) for _, group in groups])
        if len(checks) == 1:
            return holds
        counts = graph.add("MatMul", graph.cast(holds, graph.dtype), np.ones((len(checks), 1)))
        return graph.add("Greater", counts, 0)

    def _append(self, columns: Sequence[Replaced | Narrowed]) -> None:
        graph, values = self._graph, self._take([column.source for column in columns])
        if replaced := [column for column in columns if isinstance(column, Replaced)]:
            holds = self._holds([column.check for column in replaced])
            values = graph.add("Where", holds, [column.value for column in replaced], values)
        else:
            values = graph.cast(graph.cast(values, np.float32), graph.dtype)
        name_columns(graph, values, self.rows, [self.places[column.source] for column in columns])
        self.rows = graph.add("Concat", self.rows, values, axis=1)
        self.places.update(zip(columns, itertools.count(len(self.places))))

    def _take(self, columns: Sequence[Operand]) -> str:
        places = [self.places[column] for column in columns]
        is_whole = len(places) == len(self.places) and places == list(range(len(places)))
        return self.rows if is_whole else self._graph.columns(self.rows, places)

    def _holds(self, checks: Sequence[Check]) -> str:
        """A column of booleans for each check. All are of one kind."""
        graph, kind = self._graph, checks[0].kind
        if kind in ("listed", "unlisted"):
            return graph.concat([self._looks_up(check) for check in checks])
        values = self._take([check.column for check in checks])
        if kind == "missing":
            return graph.add("IsNaN", values)
        if kind == "fraction":
            return graph.add("Less", graph.add("Floor", values), values)
        lows, highs = [check.low for check in checks], [check.high for check in checks]
        if kind == "outside":
            below, above = graph.add("Less", values, lows), graph.add("Greater", values, highs)
            return graph.add("Or", below, above)
        from_low = graph.add("GreaterOrEqual", values, lows)
        return graph.add("And", from_low, graph.add("LessOrEqual", values, highs))

    def _looks_up(self, check: Check) -> str:
        is_listed = int(check.kind == "listed")
        graph, keys = self._graph, [*check.values, math.nan]
        results = [is_listed] * len(check.values) + [0]
        found = graph.look_up(self._take([check.column]), keys, results, 1 - is_listed, graph.dtype)
        return graph.cast(found, np.bool_)
