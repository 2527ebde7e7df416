"""What a user's example rows tell a reader about their columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ort_treeop.conversion.model import ColumnType
from ort_treeop.errors import TreeOpError
from ort_treeop.predictor.inputs.columns import Column, as_array, as_table
from ort_treeop.predictor.inputs.names import find_columns


class ExampleRows:
    """`rows` are in any form that `Predictor.predict` takes."""

    def __init__(self, rows: Any) -> None:
        self.rows = rows

    def column_types(self, count: int, names: Sequence[str] | None) -> list[ColumnType | None]:
        table = as_table(self.rows)
        if table is None:
            matrix = self.rows if hasattr(self.rows, "dtype") else as_array(self.rows)
            return [ColumnType(matrix.dtype)] * count
        positions: list[int | None]
        if names is None:
            positions = [n for n, name in enumerate(table.names) if name not in table.index_names]
            if len(positions) != count:
                raise TreeOpError(
                    f"the model takes {count} columns, but the example has {len(positions)}"
                )
        else:
            positions = [_position(name, table.names) for name in names]
        return [None if n is None else _type_of(table.read(n, 0, table.n_rows)) for n in positions]


def _position(name: str, names: Sequence[str]) -> int | None:
    try:
        return find_columns([name], names)[0]
    except TreeOpError:
        return None


def _type_of(column: Column) -> ColumnType:
    dtype = column.values.dtype if column.values.dtype.kind in "biuf" else np.dtype(object)
    return ColumnType(dtype, tuple(column.values.tolist()) if column.categorical else None)
