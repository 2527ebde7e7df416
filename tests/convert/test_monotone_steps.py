"""Monotone steps move into the thresholds, and rows on both sides of each go the trainer's way."""

import pickle

import numpy as np
import onnx
import pytest
from feature_engine.discretisation import EqualFrequencyDiscretiser
from feature_engine.outliers import Winsorizer
from scipy import sparse
from sklearn import preprocessing as pre
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

from ort_treeop import Predictor, TreeOpError, convert
from ort_treeop.conversion.monotone.chains import Chain, Chains, Stage
from ort_treeop.conversion.monotone.cuts import Cuts, to_float, to_rank
from tests.predict.trainers import new_model

pytestmark = pytest.mark.filterwarnings("ignore")

RNG = np.random.default_rng(0)
X = RNG.lognormal(2, 1.5, (300, 3))
Y = np.log(X) @ [1, -1, 0.5]
X[RNG.random(X.shape) < 0.05] = np.nan
LOG1P, LOG, NEGATIVE = map(pre.FunctionTransformer, (np.log1p, np.log, np.negative))
NORMAL = pre.QuantileTransformer(n_quantiles=30, output_distribution="normal")
CHAINS = {
    "log1p": [LOG1P],
    "falling": [LOG, NEGATIVE, pre.MinMaxScaler(clip=True)],
    "yeo-johnson": [pre.StandardScaler(), pre.PowerTransformer()],
    "box-cox": [pre.PowerTransformer("box-cox"), pre.RobustScaler()],
    "normal": [NORMAL],
    "imputed": [LOG1P, SimpleImputer(), pre.QuantileTransformer(n_quantiles=30)],
}


def fit(steps, trainer, **options):
    return make_pipeline(*map(clone, steps), new_model(trainer, **options)).fit(X, Y)


def around_thresholds(model, dtype=np.float64):
    """Give rows with the floats nearest to each threshold of the file, in every column."""
    (trees,) = (node for node in model.graph.node if node.op_type == "TreeEnsemble")
    (splits,) = (
        onnx.numpy_helper.to_array(a.t) for a in trees.attribute if a.name == "nodes_splits"
    )
    splits = np.unique(splits[(splits > 1e-9) & (splits < 1e9)])
    steps = np.arange(-20, 21) * (2**29 if dtype == np.float32 else 1)
    values = to_float(to_rank(splits.astype(np.float64))[:, None] + steps).ravel()
    return np.vstack([X, np.tile(values[:, None], 3)]).astype(dtype)


def assert_same(predictor, fitted, rows):
    np.testing.assert_allclose(predictor.predict(rows), fitted.predict(rows), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    ("chain", "trainer"),
    [(chain, "lightgbm") for chain in CHAINS]
    + [("normal", "histogram"), ("falling", "xgboost"), ("log1p", "forest"), ("log1p", "catboost")],
)
def test_rows_beside_each_threshold_go_the_trainers_way(chain, trainer):
    fitted = fit(CHAINS[chain], trainer)
    model = convert(fitted, dtype=np.float64)
    assert not {"Log", "Exp"} & {node.op_type for node in model.graph.node}
    assert_same(Predictor(model), fitted, around_thresholds(model))


@pytest.mark.parametrize(
    ("chain", "trainer"), [(chain, "lightgbm") for chain in CHAINS] + [("falling", "xgboost")]
)
def test_steps_in_float32_move_for_float32_rows_only(chain, trainer):
    narrow = X.astype(np.float32)
    fitted = make_pipeline(*map(clone, CHAINS[chain]), new_model(trainer)).fit(narrow, Y)
    predictor = Predictor(fitted, example=narrow)
    assert_same(predictor, fitted, around_thresholds(predictor.to_onnx(), np.float32))
    with pytest.raises(TreeOpError, match=r"computes in float64 .* pass such rows as example="):
        predictor.predict(X)


def test_a_step_in_float32_that_cannot_move_is_refused_even_before_a_forest():
    steps = LOG, pre.FunctionTransformer(np.square), new_model("forest")
    narrow = X.astype(np.float32)
    with pytest.raises(TreeOpError, match=r"function log in float32.* give it float64 columns"):
        Predictor(make_pipeline(*map(clone, steps)).fit(narrow, Y), example=narrow)
    fitted = make_pipeline(*map(clone, steps)).fit(X, Y)
    assert_same(Predictor(fitted, example=X), fitted, X)


@pytest.mark.parametrize(
    ("steps", "trainer"),
    [
        ([SimpleImputer(), pre.StandardScaler(), pre.MinMaxScaler(clip=True)], "xgboost"),
        ([pre.RobustScaler(), NEGATIVE], "forest"),
        ([pre.QuantileTransformer(n_quantiles=30), pre.MaxAbsScaler()], "lightgbm"),
    ],
)
def test_exact_steps_leave_the_graph_and_serve_both_types(steps, trainer):
    fitted = fit(steps, trainer)
    predictor = pickle.loads(pickle.dumps(Predictor(fitted)))
    for dtype in (np.float64, np.float32):
        file = convert(fitted, dtype=dtype)
        assert next(node for node in file.graph.node if "X" in node.input).op_type == "TreeEnsemble"
        assert_same(predictor, fitted, around_thresholds(file, dtype))
    np.testing.assert_array_equal(predictor.explain(X).data, X)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    "binner",
    [
        pre.Binarizer(threshold=np.log1p(7.0).item()),
        pre.KBinsDiscretizer(9, encode="ordinal"),
        pre.FunctionTransformer(lambda X: np.log1p(7.0).item() <= X),
        EqualFrequencyDiscretiser(q=9),
    ],
)
def test_a_logarithm_moves_into_the_edges_of_bins(binner, dtype):
    whole = np.nan_to_num(X).round().astype(dtype)  # So the edges lie on values.
    fitted = make_pipeline(clone(LOG1P), clone(binner), new_model("lightgbm")).fit(whole, Y)
    near = whole[:60, None] * (1 + np.arange(-8, 9, dtype=dtype) * np.finfo(dtype).eps)[:, None]
    assert_same(Predictor(fitted, example=whole), fitted, near.reshape(-1, 3))


def test_a_capped_logarithm_moves_and_still_refuses_a_missing_value():
    rows, capper = np.nan_to_num(X), Winsorizer(tail="both", fold=1, add_indicators=True)
    fitted = make_pipeline(clone(LOG1P), capper, new_model("lightgbm")).fit(rows, Y)
    predictor = Predictor(fitted)
    assert_same(predictor, fitted, rows)
    with pytest.raises(TreeOpError, match="takes no missing or infinite value"):
        predictor.predict(X)


@pytest.mark.parametrize("options", [{}, {"zero_as_missing": True}])
@pytest.mark.parametrize("steps", [[LOG1P], [NEGATIVE, NEGATIVE, LOG, NEGATIVE]])
def test_the_edges_of_a_domain_go_the_trainers_way(steps, options):
    fitted = fit(steps, "lightgbm", **options)
    edges = [-np.inf, -2, np.nextafter(-1, -2), -1, -5e-324, -0.0, 0, 1e-36, 1, np.inf, np.nan]
    rows = np.random.default_rng(0).choice([*edges, 5, 50], (2000, 3))
    assert_same(Predictor(fitted), fitted, rows)


def test_a_pickle_predicts_explains_and_numbers_leaves():
    steps = make_column_transformer((LOG1P, [0]), (pre.PowerTransformer(), [1]), (NORMAL, [2]))
    fitted = fit([steps], "lightgbm")
    stored = pickle.dumps(Predictor(fitted))
    assert b"scipy" not in stored
    predictor, matrix = pickle.loads(stored), fitted[0].transform(X)
    assert_same(predictor, fitted, X)
    assert np.array_equal(predictor.apply(X), fitted[-1].predict(matrix, pred_leaf=True))
    wanted = fitted[-1].predict(matrix, pred_contrib=True)[:, :-1]
    np.testing.assert_allclose(predictor.explain(X).values, wanted, atol=1e-9)


@pytest.mark.parametrize(
    ("step", "change", "message"),
    [
        (LOG1P, np.float32, "log1p computes in float32"),
        (NORMAL, np.float32, "QuantileTransformer computes in float32"),
        (NORMAL, sparse.csr_matrix, "QuantileTransformer gives other values on a sparse matrix"),
    ],
)
def test_rows_for_which_the_thresholds_do_not_hold_are_refused(step, change, message):
    fitted = fit([step], "lightgbm")
    predictor = Predictor(fitted)
    with pytest.raises(TreeOpError, match=message):
        predictor.predict(change(X))
    assert_same(predictor, fitted, X)


def test_quantiles_of_a_logarithm_keep_their_ties_before_a_forest():
    rows = np.round(X / 3) + 0.1
    fitted = make_pipeline(LOG1P, pre.QuantileTransformer(n_quantiles=30), new_model("forest"))
    assert_same(Predictor(fitted.fit(rows, Y)), fitted, rows)


def test_a_step_that_is_not_monotone_is_still_refused():
    with pytest.raises(TreeOpError, match="last digits of function log"):
        Predictor(fit([LOG, pre.FunctionTransformer(np.square)], "lightgbm"))


@pytest.mark.parametrize("run", [1, 1000])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_last_digit_that_wobbles_is_patched(run, sign):
    def wobbling(values, _):
        steps = to_rank(values) // run
        return sign * (steps - to_rank(np.array(1.0)) // run + 3 * (steps % 2)).astype(float)

    def compute(values, _):
        return np.where(abs(values - 1) < 0.5, wobbling(values, _), sign * (values - 1) * 1e17)

    cuts = Cuts(Chains([Chain(None, [Stage(compute, may_wobble=True)], set(), None)]), 1)
    chain, thresholds = np.zeros(2, int), np.array([0.5, 40.5])
    found = cuts.find(chain, thresholds)
    given = to_float(to_rank(np.array(1.0)) + np.arange(-60 * run, 60 * run))
    patched = given
    for low, high, value in cuts.patches(chain, thresholds, found)[0]:
        patched = np.where((low <= patched) & (patched <= high), value, patched)
    for threshold, cut in zip(thresholds, to_float(found), strict=True):
        assert np.array_equal(compute(given, 0) <= threshold, (patched <= cut) == (sign > 0))
