"""What the tests of explanations share."""

import numpy as np


def assert_close(got, expected, tolerance=1e-5):
    assert got.shape == expected.shape
    assert (np.abs(got - expected) <= tolerance * np.maximum(1, np.abs(expected))).all()


def contributions(explanation):
    """The values with the base value last, as `[N, F + 1]` or `[N, F + 1, K]`."""
    return np.concatenate([explanation.values, explanation.base_values[:, None]], axis=1)


def by_shap(model, rows):
    import shap

    explainer = shap.TreeExplainer(model)
    values = explainer.shap_values(rows, check_additivity=False)
    base = np.broadcast_to(explainer.expected_value, (len(values), *values.shape[2:]))
    return np.concatenate([values, base[:, None]], axis=1)


def classes_last(values):
    """XGBoost and CatBoost give `[N, K, F + 1]`."""
    return values if values.ndim == 2 else values.transpose(0, 2, 1)
