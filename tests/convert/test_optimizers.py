"""A file computes what is written in it, under ONNX Runtime's default optimizers."""

import lightgbm as lgb
import numpy as np
import onnx
import pytest
import xgboost as xgb
from onnx.reference import ReferenceEvaluator
from sklearn.decomposition import TruncatedSVD
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion, make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, StandardScaler
from sklearn.tree import DecisionTreeRegressor

from ort_treeop import Predictor, convert, register_converter
from ort_treeop.graphs.opsets import without_functions
from ort_treeop.runtime.session import Session
from tests.convert.formulas import awkward, random_formulas

SQUARE = FunctionTransformer(np.square)
"""It keeps the steps before it from moving into the thresholds."""


def assert_right_everywhere(model, X):
    """In a stock session, in one with the plugin, and through Predictor's fused nodes."""
    file, expected = convert(model, example=X), model.predict(X)
    onnx.checker.check_model(file, full_check=True)
    for plugin in (False, True):
        (got,) = Session(file, plugin=plugin).run({"X": X})
        np.testing.assert_allclose(got.ravel(), expected, rtol=1e-5, atol=1e-5)
    for source in (model, file):
        np.testing.assert_allclose(Predictor(source).predict(X), expected, rtol=1e-5, atol=1e-5)


def converted(function):
    """A step of one column, whose converter is the function itself."""

    def of_matrix(X):
        with np.errstate(divide="ignore"):
            return function(X[:, 0])[:, None]

    register_converter(of_matrix, lambda _, X: function(X[0]))
    return FunctionTransformer(of_matrix)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_random_formulas_give_numpys_values(dtype):
    for seed in range(60):
        written = random_formulas(np.random.default_rng(seed), dtype, protected=False)
        session = Session(random_formulas(np.random.default_rng(seed), dtype), plugin=False)
        feed = {"X": awkward(np.random.default_rng(seed), (100, 3), dtype)}
        with np.errstate(all="ignore"):
            wanted = ReferenceEvaluator(written).run(None, feed)
        for got, expected in zip(session.run(feed), wanted, strict=True):
            np.testing.assert_array_equal(got, expected, f"seed {seed}", strict=True)


@pytest.mark.parametrize(
    "front",
    [
        FeatureUnion([("svd", TruncatedSVD(2, random_state=0))], transformer_weights={"svd": 0.7}),
        make_pipeline(TruncatedSVD(1, random_state=0), MinMaxScaler()),
    ],
)
def test_a_factor_beside_a_projection_keeps_its_digits(front):
    X = np.random.default_rng(0).integers(0, 6, (600, 3)) * 1.0
    y = np.sin(X[:, 0] * X[:, 1] + X[:, 2]) * 5
    assert_right_everywhere(make_pipeline(front, xgb.XGBRegressor(n_estimators=10)).fit(X, y), X)


def test_a_reciprocal_is_rounded_before_it_is_multiplied():
    X = np.arange(1, 40, dtype=np.float32).repeat(5)[:, None]
    model = make_pipeline(converted(lambda x: 1 / x * 100), xgb.XGBRegressor(n_estimators=10))
    assert_right_everywhere(model.fit(X, np.sin(X[:, 0]) * 5), X)


def test_a_scale_that_is_one_as_a_float32_still_applies():
    X = np.array([-1.0, 1.0]).repeat(20)[:, None] * (1 + 1e-8)
    model = make_pipeline(StandardScaler(), lgb.LGBMRegressor(n_estimators=3, verbose=-1))
    model.fit(X, X[:, 0])
    assert_right_everywhere(model, X)
    # With the scaler's division, this lies just below the threshold of 1e-35.
    edge = np.array([[np.float32(1e-35)]], np.float64) * (1 + 5e-9)
    assert_right_everywhere(model, np.vstack([X, edge]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "divisor",
    [
        lambda x: np.where(x < 1, x, 3.0),
        lambda x: np.where(x > 1, x, -0.0),
        lambda x: np.minimum(2.0, np.maximum(-2.0, x)),
        lambda x: np.minimum(2.0, x) + 0.0,
    ],
)
def test_a_zero_keeps_its_sign_on_the_way_to_a_division(divisor, dtype):
    X = np.array([-0.0, 0.0, -1, 0.5, 2], dtype).repeat(4)[:, None]
    step = converted(lambda x: np.clip(1 / divisor(x), -5, 5))
    model = make_pipeline(SimpleImputer(), step, DecisionTreeRegressor())
    assert_right_everywhere(model.fit(X, step.transform(X)[:, 0]), X)


def test_a_graph_with_no_such_pattern_gains_no_node():
    X = np.random.default_rng(0).normal(size=(50, 3))
    model = make_pipeline(SimpleImputer(), StandardScaler(), SQUARE, DecisionTreeRegressor())
    file = without_functions(convert(model.fit(X, X[:, 0]), example=X))
    operators = [node.op_type for node in file.graph.node]
    assert operators.count("Where") == 1
    assert "Neg" not in operators
