"""Make rows for any ONNX model with tree nodes."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from ort_treeop.errors import TreeOpError
from ort_treeop.probes.categories import find_strangers, known_categories
from ort_treeop.probes.cells import Cells, Feeds
from ort_treeop.probes.inverse import Inverse
from ort_treeop.probes.trees import Trees
from ort_treeop.probes.wishes import NO_WISHES, Wishes, joined, leaf_wishes

Array = NDArray[Any]

MOST_CELLS = 2**26
_ODD_VALUES = np.array([np.nan, np.nan, np.nan, np.nan, np.inf, -np.inf, 0.0, -0.0])
# Even a few rows draw on this many rows' wishes, for the cells that have none of their own.
_LEAST_WISHED_ROWS = 64


class Probes:
    def __init__(self, model: onnx.ModelProto, seed: int = 0) -> None:
        self.random = np.random.default_rng(seed)
        self.trees = Trees(model)
        self.cells = Cells(model.graph, max(self.trees.widths, default=1))
        self._check_size(1)
        self.categories = known_categories(model, self.cells)
        self.are_numbers = self.cells.are_of_kind("f")
        self.are_numbers[list(self.categories)] = False

    def feeds(self, count: int, odd_share: float = 0.02) -> Feeds:
        """Rows for `session.run`. A batch size that the model fixes is ignored: the caller slices.

        `odd_share` of the cells are NaN, infinite, zero or an unseen category.
        """
        cells = self.rows(count)
        row, column = self.random.integers(0, cells.shape, (int(cells.size * odd_share), 2)).T
        odd = self.random.choice(_ODD_VALUES, len(row))
        cells[row, column] = np.where(self.are_numbers[column], odd, cells[row, column])
        for n, stranger in find_strangers(self.categories, self.cells, self.trees.front).items():
            cells[row[column == n], n] = stranger
        return self.cells.feeds(cells)

    def rows(self, count: int) -> Array:
        """Cells in which each row aims at one leaf, and lies beside other leaves' thresholds."""
        self._check_size(count)
        with np.errstate(all="ignore"):
            if not all(map(self.cells.columns_of, self.trees.values)):
                with contextlib.suppress(TreeOpError):  # The front may take only some numbers.
                    return self._rows_through_front(count)
            return self._rows_as_read(count)

    def _rows_as_read(self, count: int) -> Array:
        """As if the trees read the inputs themselves."""
        dtypes = [self.cells.dtype_of(name) for name in self.trees.values]
        parts = []
        for wishes, name in zip(self._wishes(count, dtypes), self.trees.values, strict=True):
            first = (self.cells.columns_of(name) or slice(0, 0)).start
            parts.append(wishes._replace(column=wishes.column + first))
        wishes = joined(parts)
        return self._filled(count, wishes.where(wishes.column < self.cells.width))

    def _rows_through_front(self, count: int) -> Array:
        sample = next(self.trees.read(self.cells.feeds(self._filled(1, NO_WISHES))))
        parts, first = [], 0
        dtypes = [matrix.dtype for matrix in sample]
        for wishes, tested in zip(self._wishes(count, dtypes), self.trees.tested, strict=True):
            parts.append(wishes._replace(column=first + np.searchsorted(tested, wishes.column)))
            first += len(tested)
        wishes = joined(parts)

        inverse = Inverse(
            lambda cells: self.trees.read_tested(self.cells.feeds(cells)),
            self.cells.width,
            self.categories,
            self.random,
        )
        is_exact = self.trees.front is not None and self.trees.front.is_exact
        met = inverse.wishes(wishes, max(count, _LEAST_WISHED_ROWS), is_exact)
        cells = self._filled(count, met)
        free = self.are_numbers.copy()
        free[met.column] = False
        inverse.approach(cells, wishes.where(wishes.row < count), np.flatnonzero(free))
        return cells

    def _wishes(self, count: int, dtypes: Sequence[np.dtype]) -> list[Wishes]:
        """The forests take the rows in turn."""
        rows = np.arange(max(count, _LEAST_WISHED_ROWS))
        return [
            leaf_wishes(forest, dtype, rows[number :: len(dtypes)], self.random)
            for number, (forest, dtype) in enumerate(zip(self.trees.forests, dtypes, strict=True))
        ]

    def _filled(self, count: int, wishes: Wishes) -> Array:
        """A cell without a wish takes another's from its column, or a value between two such."""
        random, dtype = self.random, self.cells.dtype
        cells = random.integers(1, 4, (count, self.cells.width), np.uint8).astype(dtype)
        wishes = wishes.where(np.isfinite(wishes.value.astype(dtype)))
        columns, one = wishes.draw(count, random)
        _, other = wishes.draw(count, random)
        between = one + (other - one) * random.uniform(-0.1, 1.1, one.shape)
        is_between = (random.random(one.shape) < 0.25) & np.isfinite(between.astype(dtype))
        cells[:, columns] = np.where(is_between, between, one)

        granted = wishes.row < count
        for column, categories in self.categories.items():
            cells[:, column] = random.choice(categories, count)
            mine = np.flatnonzero(wishes.column == column)
            granted[mine] &= np.isin(wishes.value[mine], categories)
        cells[wishes.row[granted], wishes.column[granted]] = wishes.value[granted]
        return cells

    def _check_size(self, count: int) -> None:
        if count * self.cells.width > MOST_CELLS:
            most = MOST_CELLS // self.cells.width
            raise TreeOpError(
                f"cannot make {count:,} rows of {self.cells.width:,} columns, as the limit is "
                f"{MOST_CELLS:,} cells" + f": ask for at most {most:,} rows" * bool(most)
            )
