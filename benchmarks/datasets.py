"""Synthetic tables whose target is rich enough that trees grow to their full size."""

from dataclasses import dataclass

import numpy as np

TRAINING_ROWS = 50_000
TERMS = 100
NOISE = 0.1
TRAINING_SEED = 0
FUNCTION_SEED = 1


@dataclass(frozen=True)
class Dataset:
    """Standard-normal columns. The target is a sum of terms w * tanh(x_a * x_b + v * x_c)."""

    columns: int = 32
    classes: int = 0
    """0 for regression. Otherwise each class has a sum of its own, and the largest wins."""
    cardinalities: tuple[int, ...] = ()
    """The first columns hold codes of this many categories."""
    missing: float = 0.0
    """The share of cells that are NaN."""
    dtype: str = "float32"

    def rows(self, count: int, generator: np.random.Generator) -> np.ndarray:
        return self._hide_cells(self._complete_rows(count, generator), generator)

    def training_data(self) -> tuple[np.ndarray, np.ndarray]:
        generator = np.random.default_rng(TRAINING_SEED)
        rows = self._complete_rows(TRAINING_ROWS, generator)
        sums = self._sums(rows)
        sums += NOISE * sums.std() * generator.standard_normal(sums.shape)
        target = sums.argmax(axis=1) if self.classes else sums[:, 0]
        return self._hide_cells(rows, generator), target

    def _complete_rows(self, count: int, generator: np.random.Generator) -> np.ndarray:
        rows = generator.standard_normal((count, self.columns), dtype=np.dtype(self.dtype))
        for column, cardinality in enumerate(self.cardinalities):
            rows[:, column] = generator.integers(cardinality, size=count)
        return rows

    def _hide_cells(self, rows: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        if self.missing:
            rows[generator.random(rows.shape, dtype=np.float32) < self.missing] = np.nan
        return rows

    def _sums(self, rows: np.ndarray) -> np.ndarray:
        generator = np.random.default_rng(FUNCTION_SEED)
        values = rows.T.astype(np.float64)
        for column, cardinality in enumerate(self.cardinalities):
            values[column] = generator.standard_normal(cardinality)[values[column].astype(int)]
        sums = np.zeros((len(rows), max(self.classes, 1)))
        for total in sums.T:
            for _ in range(TERMS):
                a, b, c = values[generator.integers(self.columns, size=3)]
                w, v = generator.standard_normal(2)
                total += w * np.tanh(a * b + v * c)
        return sums
