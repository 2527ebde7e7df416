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
class MatrixColumn:
    dtype: np.dtype
    """Its type in scikit-learn, which decides the precision of the next step."""
    source: int | None = None
    """The column of `X` that it still equals."""
    fills: Mapping[Any, str] = field(default_factory=dict)
    """The text that an imputer puts for a value (None: a missing one). The encoder applies it."""
    inexact_step: str | None = None
    """An earlier step whose last digits may differ from scikit-learn's."""


@dataclass(frozen=True)
class Matrix:
    nodes: onnx.GraphProto
    name: str
    """The graph's value, of type `stored`."""
    columns: tuple[MatrixColumn, ...]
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
        self, name: str, dtype: DTypeLike, columns: Sequence[MatrixColumn], *, sparse: bool = False
    ) -> "Matrix":
        """The table that the value `name`, of type `dtype`, holds."""
        matrix = Matrix(self.nodes, name, tuple(columns), sparse)
        if matrix.stored == dtype:
            return matrix
        return dataclasses.replace(matrix, name=self.graph.cast(name, matrix.stored))

    def emptied(self) -> "Matrix":
        """A table without columns, whose value nothing may read."""
        return Matrix(self.nodes, "", ())

    def select(self, indices: Sequence[int]) -> "Matrix":
        if len(indices) == 0:
            return self.emptied()
        if list(indices) == list(range(len(self.columns))):
            return self
        name = self.graph.columns(self.name, indices)
        columns = [self.columns[index] for index in indices]
        return self.followed_by(name, self.stored, columns, sparse=self.sparse)


def common_type(columns: Sequence[MatrixColumn]) -> np.dtype:
    return np.result_type(*{column.dtype for column in columns})


def stored_type(dtype: np.dtype) -> np.dtype:
    return dtype if dtype == np.float32 else np.dtype(np.float64)


def side_by_side(
    source: Matrix, matrices: Sequence[Matrix], *, sparse: bool, as_frame: bool = False
) -> Matrix:
    """Join tables made from `source`. A frame keeps each column's type; an array widens them."""
    matrices = [matrix for matrix in matrices if matrix.columns]
    if not matrices:
        return source.emptied()
    columns = [column for matrix in matrices for column in matrix.columns]
    dtype = common_type(columns)
    if not as_frame:
        columns = [dataclasses.replace(column, dtype=dtype) for column in columns]
    names = [matrix.value_as(stored_type(dtype)) for matrix in matrices]
    name = names[0] if len(names) == 1 else matrices[0].graph.add("Concat", *names, axis=1)
    return Matrix(matrices[0].nodes, name, tuple(columns), sparse)


def require_exact(columns: Sequence[MatrixColumn], consumer: Any) -> None:
    """Refuse if `consumer` would compare values whose last digits are not scikit-learn's."""
    for column in columns:
        if column.inexact_step:
            raise TreeOpError(
                f"ONNX cannot repeat the last digits of {column.inexact_step}, and the "
                f"{name_of(consumer)} after it compares them: put "
                "FunctionTransformer(numpy.float32) between the two, and fit again"
            )
