"""Small models from each trainer, and the test of an answer against the trainer's."""

import catboost
import lightgbm
import numpy as np
import pandas as pd
import xgboost
from sklearn import ensemble

CATBOOST = {"iterations": 8, "depth": 4, "verbose": 0, "allow_writing_files": False}
TRAINERS = ("forest", "histogram", "xgboost", "lightgbm", "catboost")


def new_model(trainer, task="Regressor", **settings):
    module, name, defaults = {
        "forest": (ensemble, "RandomForest", {"n_estimators": 5, "random_state": 0}),
        "histogram": (ensemble, "HistGradientBoosting", {"max_iter": 8}),
        "xgboost": (xgboost, "XGB", {"n_estimators": 8, "n_jobs": 1, "enable_categorical": True}),
        "lightgbm": (lightgbm, "LGBM", {"n_estimators": 8, "n_jobs": 1, "verbose": -1}),
        "catboost": (catboost, "CatBoost", CATBOOST | {"thread_count": 1}),
    }[trainer]
    return getattr(module, name + task)(**defaults | settings)


def numeric_rows(n_rows=200, seed=0):
    rows = np.random.default_rng(seed).normal(size=(n_rows, 4))
    return rows, rows[:, 0] + rows[:, 1] * rows[:, 2] - rows[:, 3]


def shops_and_grades():
    """LightGBM is told that `shop` is a category, and stores the categories of `grade`."""
    shop, grade = np.random.default_rng(0).integers(3, size=(2, 300))
    return pd.DataFrame({"shop": shop, "grade": pd.Categorical(grade + 5)}), shop % 2 + 2.0 * grade


def assert_close(got, expected):
    assert got.shape == expected.shape
    np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-5)


def assert_same_answer(got, expected):
    """The same values, shape and type."""
    if isinstance(expected, list):
        assert isinstance(got, list)
        for got_part, expected_part in zip(got, expected, strict=True):
            assert_same_answer(got_part, expected_part)
    elif expected.dtype.kind == "f":
        assert got.dtype == expected.dtype
        assert_close(got, expected)
    else:
        np.testing.assert_array_equal(got, expected, strict=True)
