"""Read a user's rows as an explanation shows them, which is not always as the graph takes them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ort_treeop.categories import Codec, codec_for
from ort_treeop.categories.values import as_float, is_missing
from ort_treeop.data.cells import Cells
from ort_treeop.data.features import Features, GraphInput
from ort_treeop.data.plan import FeedPlan, Match
from ort_treeop.data.table import MatrixTable, Table

_FLOAT64 = np.dtype(np.float64)


class OwnValues:
    """This reader takes any table of one schema, and never rounds, drops or hashes a value."""

    def __init__(self, features: Features, found: Match) -> None:
        self._features, self._found = features, found
        self._plan: FeedPlan | None = None

    def _planned(self, table: Table) -> FeedPlan:
        features, found = self._features, self._found
        if isinstance(table, MatrixTable):
            positions = {n: n for n in range(found.width)}
        else:
            positions = features.all_positions_in(table.names, table.index_names)
        self._absent = [n for n in range(found.width) if n not in positions]
        is_text = [dtype.kind == "O" for dtype in features.dtypes(found.width)]
        self._singles = {
            n: position
            for n, position in positions.items()
            if n in found.codecs
            or is_text[n]
            or not (features.uses(n) or _holds_numbers(table, position))
        }
        numbers = {n: position for n, position in positions.items() if n not in self._singles}
        matrix = GraphInput("X", _FLOAT64, found.width)
        plain = Features([matrix], None, takes_category_values=True, find_absent=float)
        tables = features.metadata.categories if features.metadata else ()
        self._listed = {each.column: codec_for(each).categories for each in tables}
        self._known = {n: _numbered(codec.categories) for n, codec in found.codecs.items()}
        return FeedPlan(plain, table, Match(found.width, numbers, {}, found.types))

    def read(self, table: Table) -> tuple[NDArray[np.float64], dict[int, Sequence[Any]]]:
        """Return a matrix of numbers and codes, and by column the categories of those codes."""
        self._plan = self._plan or self._planned(table)
        data = self._plan.feed(table, 0, table.n_rows)["X"].copy()
        data[:, self._absent] = np.nan
        categories = {n: values for n, values in self._listed.items() if n is not None}
        for feature, position in self._singles.items():
            column, codec = table.read(position, 0, table.n_rows), self._found.codecs.get(feature)
            known, labels = self._known.get(feature, ({}, ()))
            cells = [None if is_missing(cell) else cell for cell in column.tolist()]
            if not known and not any(map(_is_label, cells)) and not _is_category(column, codec):
                data[:, feature] = list(map(as_float, cells))
                continue
            # The known categories may be thousands, so a call neither changes nor copies them.
            new: dict[Any, int] = {}
            data[:, feature] = [
                np.nan if cell is None else _code(_key(cell), known, new) for cell in cells
            ]
            categories[feature] = labels + tuple(new)
        return data, categories


def _numbered(categories: Sequence[Any]) -> tuple[dict[Any, int], tuple[Any, ...]]:
    codes = {_key(value): code for code, value in enumerate(categories)}
    return codes, tuple(codes)


def _code(key: Any, known: dict[Any, int], new: dict[Any, int]) -> int:
    return known[key] if key in known else new.setdefault(key, len(known) + len(new))


def _holds_numbers(table: Table, position: int) -> bool:
    dtype = table.block_type(position)
    return dtype is not None and dtype.kind != "O"


def _is_category(column: Cells, codec: Codec | None) -> bool:
    return column.categorical or (codec is not None and codec.table.value_type != "string")


def _is_label(cell: Any) -> bool:
    return not (cell is None or isinstance(cell, int | float | np.number))


def _key(cell: Any) -> Any:
    """Make a cell hashable. A column that a Pipeline drops may hold anything, such as lists."""
    return cell if isinstance(cell, str | bytes | int | float | np.number) else str(cell)
