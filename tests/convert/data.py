"""A small made-up training set with the awkward parts: NaN, zeros, ties and categories."""

import numpy as np
import pandas as pd

CATEGORY = 4
"""The column that holds whole numbers from 0 to 39."""


def _rows(rng, count):
    rows = rng.normal(size=(count, 5))
    rows[:, 1] = rows[:, 1].round(1)
    rows[rng.random(count) < 0.3, 2] = 0
    rows[rng.random(count) < 0.2, 3] = np.nan
    rows[:, CATEGORY] = rng.integers(0, 40, count)
    return rows


_rng = np.random.default_rng(0)
TRAIN, HELD_OUT = _rows(_rng, 500), _rows(_rng, 60)
REAL = (
    TRAIN[:, 0]
    + TRAIN[:, 1] * (TRAIN[:, 0] > 0)
    + np.where(TRAIN[:, 2] == 0, 2, TRAIN[:, 2])
    + np.nan_to_num(TRAIN[:, 3], nan=-2)
    + 2 * (TRAIN[:, CATEGORY] % 3 == 1)
)
POSITIVE = np.exp(REAL / 3)
FRACTION = 1 / (1 + np.exp(-REAL))
BINARY = (REAL > 1).astype(int)
THREE = np.digitize(REAL, [0, 2])
TWO_REALS = np.column_stack([REAL, TRAIN[:, 1] + 3])
TWO_BINARIES = np.column_stack([BINARY, TRAIN[:, 1] > 0]).astype(int)
GROUPS = np.arange(len(TRAIN)) // 10


def frame(rows, cities=("Oslo", "Lima", "Pune")):
    """The rows with names, a category of text, and a category of integers."""
    table = pd.DataFrame(rows[:, :4], columns=["age", "net income", "débit", "score"])
    codes = rows[:, CATEGORY].astype(int)
    table.insert(1, "city", pd.Categorical.from_codes(codes % 3, list(cities)))
    table["plan"] = pd.Categorical.from_codes(codes % 2, [-7, 100_500])
    return table


def coded(table, metadata):
    """A frame as `X`: each category replaced by its position in the model's table."""
    table = table.copy()
    for categories in metadata.categories:
        name = table.columns[categories.column]
        table[name] = [categories.values.index(value) for value in table[name]]
    return table.to_numpy(metadata.precision)
