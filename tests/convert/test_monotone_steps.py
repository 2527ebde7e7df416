"""Monotone steps move into the thresholds, and rows on both sides of each go the trainer's way."""

import pickle

import numpy as np
import onnx
import pandas as pd
import pytest
from feature_engine import transformation as curves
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
from ort_treeop.conversion.monotone.cuts import Cuts
from ort_treeop.conversion.monotone.proofs import OPERATIONS, Formula, Operation, verdict_on
from ort_treeop.conversion.monotone.ranks import to_float, to_rank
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


def signed_log(x):
    return np.sign(x) * np.log1p(np.abs(x))


def with_edges(rows):
    edges = np.array([np.inf, 1e30, 2, 1, 0.5, 1e-30, 0, np.nan], rows.dtype)
    return np.vstack([rows, -rows, np.tile(np.append(edges, -edges)[:, None], 3)])


@pytest.mark.parametrize(
    ("function", "dtype"),
    [
        (signed_log, np.float64),
        (signed_log, np.float32),
        (lambda x: np.where(x > 0, np.log1p(x), 0), np.float64),
        (lambda x: np.where(x == 0, 0, -signed_log(x * 0.3)) * 0.7, np.float32),
        (lambda x: np.log(x / (40 - x)), np.float64),
        (lambda x: np.log(x) - np.log(40 - x), np.float64),
        (lambda x: np.where(np.log1p(x) > 3, 3, np.log1p(x)), np.float64),
        (lambda x: np.log1p(np.maximum(x, 0)) ** 2, np.float64),
    ],
)
def test_a_monotone_function_may_read_its_column_several_times(function, dtype):
    rows = (X - 4).astype(dtype)
    fitted = make_pipeline(pre.FunctionTransformer(function), new_model("lightgbm")).fit(rows, Y)
    predictor = Predictor(fitted, example=rows)
    assert_same(predictor, fitted, with_edges(around_thresholds(predictor.to_onnx(), dtype)))


def test_a_moved_condition_serves_nullable_columns_too():
    step = pre.FunctionTransformer(lambda X: X.assign(a=np.log1p(X["a"]).where(X["a"] > 0, 0)))
    rows = pd.DataFrame(X - 4, columns=list("abc"))
    fitted = make_pipeline(step, new_model("lightgbm")).fit(rows, Y)
    assert_same(Predictor(fitted), fitted, rows.astype("Float64"))


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: np.log(x) ** 2, "is not monotone: it rises"),
        (lambda x: np.where(x > 0, np.log(x), 0), "is not monotone: it rises"),
        (lambda x: np.where(x == 1234.5678, 0, signed_log(x)), "is not monotone: it rises"),
        (lambda x: x * np.exp(-x / 9), "is not monotone: it rises"),
        (lambda x: np.sign(x) * np.log(abs(x) - 1e-9), "is not monotone"),
        (lambda x: np.where(x == 7, np.nan, signed_log(x)), "gives NaN between numbers"),
        (lambda x: np.where(x < 9, np.log(x), 5), "a number for NaN"),
        (lambda x: 3 * x - np.tanh(x), "cannot be proved to be monotone"),
    ],
)
def test_a_function_that_cannot_move_is_refused_with_its_cause(function, cause):
    step = pre.FunctionTransformer(function)
    with pytest.raises(TreeOpError, match=f"function of column 0 .*{cause}.*numpy.float32"):
        Predictor(fit([step], "lightgbm"))
    fitted = fit([step, pre.FunctionTransformer(np.float32)], "lightgbm")
    assert_same(Predictor(fitted), fitted, X)


@pytest.mark.parametrize(
    ("steps", "outside"),
    [
        ([curves.LogTransformer()], 0),
        ([curves.LogCpTransformer(C=2, base="10")], -2),
        ([curves.LogCpTransformer(), curves.PowerTransformer(exp=3)], -1e3),
        ([curves.PowerTransformer(exp=-0.3)], np.inf),
        ([curves.PowerTransformer(), curves.LogTransformer()], 0),
        ([curves.BoxCoxTransformer()], -1),
        ([curves.YeoJohnsonTransformer()], np.nan),
        ([curves.ReciprocalTransformer()], 0),
    ],
)
def test_feature_engines_curves_are_exact_and_keep_their_domains(steps, outside):
    rows = np.nan_to_num(X, nan=3)
    fitted = make_pipeline(*steps, new_model("lightgbm")).fit(rows, Y)
    predictor = pickle.loads(pickle.dumps(Predictor(fitted)))
    near = around_thresholds(convert(fitted, dtype=np.float64))
    assert_same(predictor, fitted, np.nan_to_num(near, nan=3))
    rows[5, 0] = outside
    with pytest.raises(ValueError, match=r"zero|positive|contain"):
        fitted.predict(rows)
    with pytest.raises(TreeOpError, match=r"Transformer takes no .* in column 0"):
        predictor.predict(rows)


def test_yeo_johnson_of_feature_engine_asks_for_float64():
    rows = np.nan_to_num(X)
    steps = make_pipeline(curves.YeoJohnsonTransformer(), new_model("lightgbm"))
    narrow = rows.astype(np.float32)
    with pytest.raises(TreeOpError, match="give it float64 columns, in training too"):
        Predictor(steps.fit(narrow, Y), example=narrow)
    assert_same(Predictor(steps.fit(rows, Y), example=rows), steps, rows)


def test_no_sample_contradicts_the_proof_of_a_random_formula():
    random, sizes = np.random.default_rng(0), np.append(np.geomspace(1e-12, 1e12, 300), np.inf)
    samples = np.unique(np.concatenate([sizes, -sizes, np.arange(-200, 200) / 32]))
    names = [*sorted(OPERATIONS), *["where", "multiply", "divide", "subtract"] * 3]
    constants, proved = [each.hex() for each in (0.0, 1.0, -1.0, 2.5, -0.3)], 0
    for _ in range(300):
        operations = []
        for last, name in enumerate(random.choice(names, 4).tolist()):
            count = {"where": 3, "identity": 1}.get(name) or getattr(np, name).nin
            known = [*range(last + 1)] * 3 + constants
            given = [last, *(known[n] for n in random.integers(len(known), size=count - 1))]
            given = tuple(given[n] for n in random.permutation(count))
            operations.append(Operation(name, given, "float32" if name == "identity" else None))
        formula = Formula(tuple(operations))
        if verdict_on(formula).obstacle is None:
            values = formula(samples)
            (defined,) = np.nonzero(~np.isnan(values))
            first, second = values[defined[:-1]], values[defined[1:]]
            assert (np.diff(defined) == 1).all(), formula
            assert (first <= second).all() or (first >= second).all(), formula
            proved += 1
    assert proved > 50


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
