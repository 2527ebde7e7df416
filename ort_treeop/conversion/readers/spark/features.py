"""The stages before a model. Each entry of its feature vector is a function of one column."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ort_treeop.conversion.one_hot import Hot, one_hot_rows
from ort_treeop.conversion.readers.known import fields, unknown
from ort_treeop.conversion.readers.spark.saved import Stage
from ort_treeop.errors import TreeOpError
from ort_treeop.forest.limits import MAX_FEATURES, check_count
from ort_treeop.graphs.builder import Graph
from ort_treeop.graphs.column_names import ColumnName, name_columns
from ort_treeop.metadata import CategoryTable, Scalar, category_table

_COLUMNS = "inputCol inputCols outputCol outputCols handleInvalid"
SETTINGS = {
    "StringIndexerModel": fields(_COLUMNS, harmless="stringOrderType"),
    "OneHotEncoderModel": fields(f"{_COLUMNS} dropLast"),
    "VectorAssembler": fields(_COLUMNS),
    "VectorIndexerModel": fields(_COLUMNS, harmless="maxCategories"),
}
_JAVA_DOUBLE = re.compile(r"-?\d+\.\d+(E-?\d+)?|NaN|-?Infinity")


@dataclass(frozen=True, eq=False)
class Number:
    """A column of `X`, or what `step` makes of its `parent`. NaN stands for an invalid value."""

    source: int
    parent: "Number | None" = None
    step: Callable[[Graph, str], str] | None = None

    def then(self, step: Callable[[Graph, str], str]) -> "Number":
        return Number(self.source, self, step)

    def mapped(self, table: Mapping[float, float], default: float) -> "Number":
        return self.then(lambda graph, x: graph.look_up(x, [*table], [*table.values()], default))


class Entry(NamedTuple):
    number: Number
    name: ColumnName
    hot: Hot | None = None
    labels: Sequence[str] = ()


class FeatureVector:
    """What the stages put in the column `name`, which has `width` entries."""

    def __init__(self, stages: Sequence[Stage], name: str, width: int) -> None:
        self._makers: dict[str, tuple[Stage, dict[str, Any], int]] = {}
        for stage in stages:
            settings = stage.settings(SETTINGS[stage.kind])
            if settings.get("handleInvalid", "error") not in ("error", "skip", "keep"):
                raise unknown("handleInvalid", settings["handleInvalid"])
            several = settings.get("outputCols")
            for place, output in enumerate(several or [settings["outputCol"]]):
                self._makers[output] = stage, settings, place
        self._made: dict[str, list[Entry]] = {}
        self._inputs: dict[str, int] = {}
        self._tables: dict[int, dict[Scalar, int]] = {}
        self._numbers: set[int] = set()
        self.strict: dict[Number, None] = {}
        """Spark fails on a row, or drops it, if one of these is NaN."""
        self._vector: tuple[str, int] | None = None
        self.entries = self._column(name, width)
        if len(self.entries) != width:
            raise TreeOpError(
                f"the model takes {width} features, but its columns give {len(self.entries)}: a "
                "VectorAssembler converts only on numbers, and on vectors that stages make"
            )
        self.names = None if self._vector else tuple(self._inputs)
        self.count = width if self._vector else len(self._inputs)
        for column in self._numbers & self._tables.keys():
            raise TreeOpError(
                f"the stages read {[*self._inputs][column]!r} both as text and as a number, which "
                "one column of X cannot serve: index a copy of it"
            )

    @property
    def vector_name(self) -> str | None:
        """The column of vectors that the first stage takes, if `X` is that."""
        return self._vector[0] if self._vector else None

    def tables(self) -> tuple[CategoryTable, ...]:
        return tuple(
            category_table(column, values, unseen="minus_one", arrays_hold="values")
            for column, values in sorted(self._tables.items())
        )

    def write(self, graph: Graph, rows: str) -> tuple[str, str | None]:
        """The features, and `[N]` booleans for the rows that Spark does not take."""
        wide, written = graph.of_type(np.float64), dict[Number, str]()

        def value(number: Number) -> str:
            if number not in written:
                if number.parent is None or number.step is None:
                    written[number] = graph.cast(graph.columns(rows, [number.source]), np.float64)
                else:
                    written[number] = number.step(wide, value(number.parent))
            return written[number]

        def matrix(numbers: Sequence[Number]) -> str:
            """The plain columns must come first."""
            plain = [number.source for number in numbers if number.parent is None]
            parts = [graph.cast(value(number), graph.dtype) for number in numbers[len(plain) :]]
            if plain:
                parts.insert(
                    0, rows if plain == [*range(self.count)] else graph.columns(rows, plain)
                )
            return graph.concat(parts)

        def plain_first(numbers: Any) -> list[Number]:
            return sorted(dict.fromkeys(numbers), key=lambda number: number.parent is not None)

        refused = None
        if self.strict:
            gaps = graph.cast(graph.add("IsNaN", matrix(plain_first(self.strict))), np.float32)
            most = graph.add("ReduceMax", gaps, graph.integers([1]), keepdims=0)
            refused = graph.cast(most, bool)
        numbers = plain_first(entry.number for entry in self.entries)
        places = {number: place for place, number in enumerate(numbers)}
        columns, hot = [places[e.number] for e in self.entries], [e.hot for e in self.entries]
        names: list[ColumnName] = [
            n.source if n.parent is None else ("index of ", n.source) for n in numbers
        ]
        narrow = name_columns(graph, matrix(numbers), rows, names)
        if any(hot):
            features = one_hot_rows(graph, narrow, len(numbers), columns, hot)
            return name_columns(graph, features, rows, (e.name for e in self.entries)), refused
        return narrow if columns == [*range(len(numbers))] else graph.columns(
            narrow, columns
        ), refused

    def _column(self, name: str, width: int | None = None) -> list[Entry]:
        """`width` is given where a vector is expected."""
        if name not in self._made:
            if name in self._makers:
                stage, settings, place = self._makers.pop(name)
                keeps = settings.get("handleInvalid") == "keep"
                given = settings.get("inputCols") or [settings["inputCol"]]
                if stage.kind == "VectorAssembler":
                    entries = self._assembled(given, keeps, width)
                elif stage.kind == "VectorIndexerModel":
                    entries = self._reindexed(stage, given[0], keeps)
                elif stage.kind == "StringIndexerModel":
                    entries = self._indexed(stage, place, given[place], keeps)
                else:
                    entries = self._encoded(stage, place, given[place], keeps, settings["dropLast"])
            elif width is None:
                column = self._inputs.setdefault(name, len(self._inputs))
                self._numbers.add(column)
                entries = [Entry(Number(column), column)]
            else:
                self._vector = name, check_count("features", width, MAX_FEATURES)
                entries = [Entry(Number(column), column) for column in range(width)]
            self._made[name] = entries
        return self._made[name]

    def _assembled(self, given: Sequence[str], keeps: bool, width: int | None) -> list[Entry]:
        is_lone_vector = len(given) == 1 and width != 1
        entries: list[Entry] = []
        for name in given:
            entries += self._column(name, width if is_lone_vector else None)
            check_count("features", len(entries), MAX_FEATURES, least=0)
        if not keeps and not self._vector:  # It looks for NaN only in plain columns.
            scalars = (self._made[name] for name in given)
            self.strict |= {e[0].number: None for e in scalars if len(e) == 1 and not e[0].hot}
        return entries

    def _indexed(self, stage: Stage, place: int, name: str, keeps: bool) -> list[Entry]:
        if name in self._makers or (name in self._made and name not in self._inputs):
            raise TreeOpError("a StringIndexer converts only on a column of the input")
        labels = labels_of(stage)[place]
        column = self._inputs.setdefault(name, len(self._inputs))
        codes, table = self._tables.setdefault(column, {}), dict[float, float]()
        are_doubles = all(map(_JAVA_DOUBLE.fullmatch, labels))
        for index, label in enumerate(labels):
            # Spark indexes a number by its text, which is the same for a float and a double.
            with np.errstate(over="ignore"):
                values: Any = [float(label), float(np.float32(label))] if are_doubles else [label]
            for value in values:
                code = np.nan if value != value else codes.setdefault(value, len(codes))
                table.setdefault(code, index)
        number = self._checked(Number(column).mapped(table, _invalid(len(labels), keeps)), keeps)
        return [Entry(number, ("index of ", column), labels=labels)]

    def _encoded(
        self, stage: Stage, place: int, name: str, keeps: bool, drops_last: bool
    ) -> list[Entry]:
        size = int(stage.table(fields("categorySizes"))["categorySizes"][0].as_py()[place])
        (entry,) = self._column(name)

        def index(graph: Graph, x: str) -> str:
            is_valid = graph.add(
                "And", graph.add("GreaterOrEqual", x, 0), graph.add("Less", x, size)
            )
            return graph.add("Where", is_valid, graph.add("Floor", x), _invalid(size, keeps))

        number = self._checked(entry.number.then(index), keeps)
        count = check_count("categories", size + keeps - drops_last, MAX_FEATURES, least=0)
        labels = [*entry.labels, *map(str, range(len(entry.labels), count))]
        return [Entry(number, (number.source, f" = {labels[n]}"), Hot((n,))) for n in range(count)]

    def _reindexed(self, stage: Stage, name: str, keeps: bool) -> list[Entry]:
        saved = stage.table(fields("numFeatures categoryMaps"))
        entries = list(self._column(name, saved["numFeatures"][0].as_py()))
        for position, pairs in saved["categoryMaps"][0].as_py():
            entry, table = entries[position], dict(pairs)
            number, hot = entry.number, entry.hot
            if hot and hot.on in table and hot.off in table:
                entries[position] = entry._replace(
                    hot=hot._replace(on=table[hot.on], off=table[hot.off])
                )
                continue
            if hot:
                number = number.mapped(dict.fromkeys(hot.members, hot.on), float(hot.off))
            number = self._checked(number.mapped(table, _invalid(len(table), keeps)), keeps)
            entries[position] = Entry(number, entry.name)
        return entries

    def _checked(self, number: Number, keeps: bool) -> Number:
        if not keeps:
            self.strict[number] = None
        return number


def labels_of(indexer: Stage) -> list[list[str]]:
    table = indexer.table(fields("labels labelsArray"))
    return (
        table["labelsArray"][0].as_py() if "labelsArray" in table else table["labels"].to_pylist()
    )


def _invalid(index: int, keeps: bool) -> float:
    return float(index) if keeps else np.nan
