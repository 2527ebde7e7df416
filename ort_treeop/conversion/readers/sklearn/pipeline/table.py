"""The matrix that passes from one step of a Pipeline to the next, and what we know about it."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike

from ort_treeop.conversion.readers.sklearn.fitted import name_of
from ort_treeop.errors import TreeOpError
from ort_treeop.graphs.builder import Graph

PREFIX = "steps/"


@dataclass(frozen=True)
class Column:
    dtype: np.dtype
    """Its type in scikit-learn, which decides the precision of the next step."""
    source: int | None = None
    """The column of `X` that it still equals."""
    fills: Mapping[Any, str] = field(default_factory=dict)
    """The text that an imputer puts for a value (None: a missing one). The encoder applies it."""
    inexact_step: str | None = None
    """An earlier step whose last digits may differ from scikit-learn's."""


@dataclass(frozen=True)
class Table:
    nodes: onnx.GraphProto
    name: str
    """The graph's value, of type `stored`."""
    columns: tuple[Column, ...]
    sparse: bool = False
    """scikit-learn holds it as a sparse matrix. The graph never does."""

    @property
    def dtype(self) -> np.dtype:
        return common_type(self.columns)

    @property
    def stored(self) -> np.dtype:
        return stored_type(self.dtype)

    @property
    def graph(self) -> Graph:
        """Adds nodes that compute in the table's precision."""
        return Graph(self.stored, self.nodes, PREFIX)

    def value_as(self, dtype: DTypeLike) -> str:
        return self.name if self.stored == dtype else self.graph.cast(self.name, dtype)

    def followed_by(
        self, name: str, dtype: DTypeLike, columns: Sequence[Column], *, sparse: bool = False
    ) -> "Table":
        """The table that the value `name`, of type `dtype`, holds."""
        table = Table(self.nodes, name, tuple(columns), sparse)
        if table.stored == dtype:
            return table
        return dataclasses.replace(table, name=self.graph.cast(name, table.stored))

    def emptied(self) -> "Table":
        """A table without columns, whose value nothing may read."""
        return Table(self.nodes, "", ())

    def select(self, indices: Sequence[int]) -> "Table":
        if len(indices) == 0:
            return self.emptied()
        if list(indices) == list(range(len(self.columns))):
            return self
        name = self.graph.columns(self.name, indices)
        columns = [self.columns[index] for index in indices]
        return self.followed_by(name, self.stored, columns, sparse=self.sparse)


def common_type(columns: Sequence[Column]) -> np.dtype:
    return np.result_type(*{column.dtype for column in columns})


def stored_type(dtype: np.dtype) -> np.dtype:
    return dtype if dtype == np.float32 else np.dtype(np.float64)


def side_by_side(
    source: Table, tables: Sequence[Table], *, sparse: bool, as_frame: bool = False
) -> Table:
    """Join tables made from `source`. A frame keeps each column's type; an array widens them."""
    tables = [table for table in tables if table.columns]
    if not tables:
        return source.emptied()
    columns = [column for table in tables for column in table.columns]
    dtype = common_type(columns)
    if not as_frame:
        columns = [dataclasses.replace(column, dtype=dtype) for column in columns]
    names = [table.value_as(stored_type(dtype)) for table in tables]
    name = names[0] if len(names) == 1 else tables[0].graph.add("Concat", *names, axis=1)
    return Table(tables[0].nodes, name, tuple(columns), sparse)


def require_exact(columns: Sequence[Column], consumer: Any) -> None:
    """Refuse if `consumer` would compare values whose last digits are not scikit-learn's."""
    for column in columns:
        if column.inexact_step:
            raise TreeOpError(
                f"ONNX cannot repeat the last digits of {column.inexact_step}, and the "
                f"{name_of(consumer)} after it compares them: put "
                "FunctionTransformer(numpy.float32) between the two, and fit again"
            )
