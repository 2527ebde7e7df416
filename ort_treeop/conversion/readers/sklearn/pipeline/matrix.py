"""Represent the matrix that passes from one step of a Pipeline to the next."""

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ort_treeop.columns.graph import Column, Columns, Precision, precision_of, side_by_side
from ort_treeop.columns.types import FLOAT32, FLOAT64, Choice, Reading, TypeOf, Typing
from ort_treeop.conversion.monotone.chains import chain_behind
from ort_treeop.conversion.monotone.placing import placed_among
from ort_treeop.conversion.readers.sklearn.fitted import name_of
from ort_treeop.errors import TreeOpError


@dataclass(frozen=True)
class Matrix:
    typing: Typing
    columns: Columns
    sparse: bool | None
    """Whether scikit-learn holds it as a sparse matrix. None if it does when the user does."""

    def type(self, reading: Reading, *others: TypeOf) -> TypeOf:
        return self.typing.common(reading, [*(column.type for column in self.columns), *others])

    def of(self, columns: Columns | Iterable[Column]) -> "Matrix":
        own = columns if isinstance(columns, Columns) else Columns.of(columns)
        return dataclasses.replace(self, columns=own)

    def select(self, indices: Iterable[int]) -> "Matrix":
        return self.of(self.columns[list(indices)])

    def replacing(self, indices: Sequence[int], new: Iterable[Column]) -> "Matrix":
        changes = dict(zip(indices, new, strict=True))
        return self.of(changes.get(number, column) for number, column in enumerate(self.columns))

    def by_type(self) -> dict[TypeOf, list[int]]:
        """Group the positions of the columns that are sure to share a type."""
        groups: dict[TypeOf, list[int]] = {}
        for number, column in enumerate(self.columns):
            groups.setdefault(column.type, []).append(number)
        return groups

    def retyped(self, type_of: TypeOf) -> "Matrix":
        return self.of(self.columns.held_as(type_of))


def stacked(source: Matrix, parts: Sequence[Matrix], sparse: bool | None) -> Matrix:
    """Join matrices made from `source` as one array, which has their common type."""
    parts = [part for part in parts if part.columns]
    joined = Matrix(source.typing, side_by_side(part.columns for part in parts), sparse)
    if not parts:
        return joined
    types = [part.type("numbers" if sparse else "array") for part in parts]
    return joined.retyped(source.typing.common("numbers", types))


def step_precision(typing: Typing, choice: Choice) -> Precision:
    """Give the precision in which a step computes, or its operands' if that changes no value."""
    decided = typing.decided(choice)
    matters = choice.other_for or FLOAT32 in choice.refused_for
    return precision_of(decided) if matters else "operands"


def inexact_precision(typing: Typing, choice: Choice) -> Precision:
    """Give the precision of a step that is inexact in float32 too: only that of the example."""
    if typing.expected_as(choice.type) != FLOAT32:
        return step_precision(typing, choice)
    typing.decided(choice._replace(refused_for=("float16", FLOAT64)))
    return "float32"


def compared(columns: Columns, edges: Sequence[Any], consumer: Any, typing: Typing) -> Columns:
    """Give exact columns that lie on the same side of each one's edges as these do, or refuse."""
    columns = placed_among(columns, edges, typing) if columns.may_be_inexact else columns
    require_exact(columns, consumer, typing)
    return columns


def place_of(column: Column) -> str:
    """Name a column by numbers alone, as telemetry may quote a refusal that is in a graph."""
    return f"column {' and '.join(map(str, column.sources[:3]))}"


def require_exact(columns: Columns, consumer: Any, typing: Typing | None = None) -> None:
    """Refuse if `consumer` would compare values whose last digits are not scikit-learn's."""
    for column in columns if columns.may_be_inexact else ():
        if column.inexact_step:
            obstacles: list[str] = []
            if typing is not None:
                chain_behind(column, typing, obstacles)
            cause = "".join(f"The function of {place_of(column)} {each}. " for each in obstacles)
            raise TreeOpError(
                f"ONNX cannot repeat the last digits of {column.inexact_step}, and the "
                f"{name_of(consumer)} after it compares them. {cause}Only monotone steps of one "
                "column move into thresholds: put FunctionTransformer(numpy.float32) between the "
                "two, and fit again"
            )
