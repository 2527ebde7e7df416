"""Predictor's answers are equal to the trainer's, and a file's are where a score is compared."""

import csv
import math
import pickle
import platform
import re

import joblib
import numpy as np
import pytest
import xgboost
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import ClassifierChain
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier, XGBRegressor

from ort_treeop import Predictor, TreeOpError, convert
from ort_treeop.cli.main import main
from ort_treeop.columns.exponentials import c_exp, catboost_exp
from ort_treeop.columns.graph import input_columns
from ort_treeop.conversion import tree_model
from ort_treeop.conversion.model import Model
from ort_treeop.conversion.readers.sklearn.fitted import VERSION
from ort_treeop.conversion.writer.lower import Target, lower
from ort_treeop.diagnostics import TracedSession, available_isas
from ort_treeop.errors import CheckError
from ort_treeop.metadata import Metadata
from ort_treeop.runtime.session import Session
from ort_treeop.serving.makers import Request

pytestmark = [
    pytest.mark.skipif(platform.machine() != "x86_64", reason="the promise is for x86-64"),
    pytest.mark.filterwarnings("ignore:X does not have valid feature names"),
]

_RANDOM = np.random.default_rng(0)
# On coarse rows many scores are equal, so that last bits decide.
X, ROWS = (_RANDOM.integers(-2, 3, (count, 5)) * 1.0 for count in (400, 1100))
_Z = X[:, 0] + X[:, 1] * X[:, 2] / 2 + _RANDOM.normal(size=len(X))
TARGETS = {
    "two": (_Z > 0.3) * 1,
    "five": np.digitize(_Z, [-1, 0, 0.5, 1]),
    "eleven": np.digitize(_Z, np.linspace(-2, 2, 10)),
    "labels": np.column_stack([_Z > 0, _Z + X[:, 3] > 0]) * 1,
    "value": 3 * _Z + 5,
    "values": np.column_stack([_Z, _Z**2, X[:, 1]]),
    "count": np.exp(_Z / 3),
    "share": 1 / (1 + np.exp(-_Z)),
}


def xgb(kind=XGBClassifier, **settings):
    return kind(n_estimators=18, max_depth=3, n_jobs=1, **settings)


def lgb(kind=LGBMClassifier, **settings):
    return kind(n_estimators=18, num_leaves=7, n_jobs=1, verbose=-1, **settings)


def cat(kind=CatBoostClassifier, **settings):
    quiet = {"thread_count": 1, "verbose": 0, "allow_writing_files": False}
    return kind(iterations=18, depth=3, **quiet, **settings)


def forest(kind=ensemble.RandomForestClassifier, **settings):
    return kind(7, max_depth=6, random_state=0, **settings)


def histogram():
    return ensemble.HistGradientBoostingClassifier(max_iter=8)


def members():
    return [("x", xgb()), ("l", lgb()), ("f", forest())]


def weighted(first, second):
    weights = np.array([0.1, 0.7], np.float32)
    return ensemble.VotingClassifier([("a", first), ("b", second)], voting="soft", weights=weights)


MODELS = {
    "xgboost": (xgb, "two"),
    "xgboost without trees": (lambda: XGBClassifier(n_estimators=0), "two"),
    "xgboost classes": (xgb, "five"),
    "xgboost labels": (xgb, "labels"),
    "xgboost dart": (lambda: xgb(booster="dart", rate_drop=0.3), "five"),
    "xgboost poisson": (lambda: xgb(XGBRegressor, objective="count:poisson"), "count"),
    "xgboost vectors": (lambda: xgb(XGBRegressor, multi_strategy="multi_output_tree"), "values"),
    "lightgbm": (lambda: lgb(sigmoid=1.3), "two"),
    "lightgbm classes": (lgb, "five"),
    "lightgbm rf": (lambda: lgb(boosting_type="rf", subsample=0.7, subsample_freq=1), "two"),
    "lightgbm linear": (lambda: lgb(linear_tree=True), "five"),
    "lightgbm poisson": (lambda: lgb(LGBMRegressor, objective="poisson"), "count"),
    "lightgbm softplus": (lambda: lgb(LGBMRegressor, objective="xentlambda"), "share"),
    "catboost": (cat, "two"),
    "catboost classes": (lambda: cat(classes_count=7), "five"),
    "catboost poisson": (lambda: cat(CatBoostRegressor, loss_function="Poisson"), "count"),
    "forest": (forest, "five"),
    "forest values": (lambda: forest(ensemble.RandomForestRegressor), "values"),
    "boosting": (lambda: ensemble.GradientBoostingClassifier(n_estimators=18), "two"),
    "histogram": (histogram, "two"),
    "adaboost": (lambda: ensemble.AdaBoostRegressor(n_estimators=5), "value"),
    "bagged trees": (lambda: ensemble.BaggingClassifier(DecisionTreeClassifier(), 7), "five"),
    "bagged forests": (lambda: ensemble.BaggingClassifier(forest(), 3), "five"),
    "bagged xgboost": (lambda: ensemble.BaggingRegressor(xgb(XGBRegressor), 3), "value"),
    "voting": (
        lambda: ensemble.VotingClassifier(members(), voting="soft", weights=[1, 2.5, 3]),
        "five",
    ),
    "float32 weights": (lambda: weighted(xgb(), xgb(reg_lambda=9)), "two"),
    "float32 weights of float64 scores": (lambda: weighted(xgb(), forest()), "two"),
    "one against the rest": (lambda: OneVsRestClassifier(xgb()), "five"),
    "isotonic xgboost": (lambda: CalibratedClassifierCV(xgb(), cv=2, method="isotonic"), "two"),
    "isotonic classes": (
        lambda: CalibratedClassifierCV(forest(), cv=2, method="isotonic"),
        "eleven",
    ),
}


def fitted(name):
    make, target = MODELS[name]
    return make().fit(X, TARGETS[target])


def assert_equal_answers(predictor, model, rows, **settings):
    for method in ("predict", "predict_proba", "decision_function"):
        if hasattr(model, method):
            expected = getattr(model, method)(rows, **settings)
            found = getattr(predictor, method)(rows, **settings)
            np.testing.assert_array_equal(found.ravel(), expected.ravel(), method)


@pytest.mark.parametrize("name", MODELS)
def test_every_answer_is_equal_in_any_batch_and_after_pickling(name):
    model = fitted(name)
    predictor = pickle.loads(pickle.dumps(Predictor(model, threads=2)))
    for count in (1, 30, len(ROWS)):
        assert_equal_answers(predictor, model, ROWS[-count:])
    assert all(kernel.calls for kernel in predictor.kernels())


@pytest.mark.parametrize("name", ["xgboost", "lightgbm classes", "catboost", "forest"])
def test_one_node_gives_those_bits_on_every_instruction_set_and_engine(name):
    model = fitted(name)
    graph = Predictor(model)._loaded.maker.graph(Request())
    assert [node.op_type for node in graph.graph.node] == ["OrderedTrees"]
    feed = {"X": ROWS.astype(np.float64 if "lightgbm" in name else np.float32)}
    for isa in available_isas():
        for engine in ("sliced", "lanes", "walker"):
            session = TracedSession(graph, isa=isa, engine=engine)
            found = session.run(feed, ["probabilities"])[0]
            np.testing.assert_array_equal(found, model.predict_proba(ROWS))


@pytest.mark.parametrize(
    ("name", "suffix"),
    [("xgboost", "ubj"), ("xgboost", "json"), ("lightgbm", "txt"), ("catboost classes", "cbm")],
)
def test_the_trainers_file_gives_them_through_the_command(name, suffix, tmp_path):
    model, path = fitted(name), tmp_path / f"model.{suffix}"
    getattr(model, "booster_", model).save_model(str(path))
    np.save(tmp_path / "rows.npy", ROWS)
    assert (
        main(["predict", str(path), str(tmp_path / "rows.npy"), "-o", str(tmp_path / "out.csv")])
        == 0
    )
    _, *lines = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    expected = model.predict_proba(ROWS)
    np.testing.assert_array_equal(np.array(lines)[:, 1:].astype(expected.dtype), expected)


@pytest.mark.parametrize(
    ("name", "value"), [("output_type", 7), ("n_results", 0), ("n_results", 99), ("n_columns", 9)]
)
def test_the_operator_refuses_an_invalid_attribute(name, value):
    graph = Predictor(fitted("forest"))._loaded.maker.graph(Request())
    next(each for each in graph.graph.node[0].attribute if each.name == name).i = value
    with pytest.raises(TreeOpError, match="OrderedTrees"):
        Session(graph)


def test_xgboosts_sum_starts_at_the_offset():
    model, offsets = fitted("xgboost classes"), _RANDOM.normal(size=(len(ROWS), 5)) * 30
    assert_equal_answers(Predictor(model), model, ROWS, base_margin=offsets)


@pytest.mark.parametrize(
    "settings", [{"objective": "survival:aft"}, {"booster": "dart", "rate_drop": 0.3}]
)
def test_a_booster_has_them_too(settings):
    times = TARGETS["count"]
    rows = xgboost.DMatrix(X, times, label_lower_bound=times, label_upper_bound=times)
    booster = xgboost.train({"nthread": 1, **settings}, rows, 10)
    expected = booster.predict(xgboost.DMatrix(ROWS))
    np.testing.assert_array_equal(Predictor(booster).predict(ROWS), expected)


@pytest.mark.parametrize(
    "model",
    [
        ensemble.AdaBoostClassifier(n_estimators=9),
        ensemble.GradientBoostingClassifier(n_estimators=5),
        ensemble.IsolationForest(n_estimators=9, contamination=0.1, random_state=0),
    ],
)
def test_labels_are_equal_where_numpys_exponential_is_not_ours(model):
    model.fit(X, TARGETS["five"])
    rows = np.vstack([X, ROWS])
    np.testing.assert_array_equal(Predictor(model).predict(rows), model.predict(rows))


@pytest.mark.parametrize("is_joblib_old", [False, True])
def test_several_jobs_give_what_one_job_does(is_joblib_old, monkeypatch):
    if is_joblib_old:
        monkeypatch.delattr(joblib, "parallel_config")
    model = ensemble.BaggingClassifier(DecisionTreeClassifier(max_depth=4), 9).fit(
        X, TARGETS["five"]
    )
    expected = model.predict_proba(ROWS)
    np.testing.assert_array_equal(
        Predictor(model.set_params(n_jobs=2)).predict_proba(ROWS), expected
    )


def test_the_check_notices_a_last_bit_and_its_remedy_works(monkeypatch):
    model, in_order = fitted("lightgbm"), tree_model.in_order
    monkeypatch.setattr(tree_model, "in_order", lambda *given: in_order(*given) * (1 + 2**-52))
    with pytest.raises(CheckError, match=r"only in their last digits.*Predictor\(convert"):
        Predictor(model)
    found = Predictor(convert(model)).predict_proba(ROWS)
    np.testing.assert_allclose(found, model.predict_proba(ROWS))


def file_answers(model, output):
    """Yield an output of the converted file with the plugin, and then without."""
    file = convert(model, dtype="float64")
    for plugin in (True, False):
        yield Session(file, plugin=plugin).run({"X": ROWS}, [output])[0]


@pytest.mark.parametrize("name", ["xgboost", "lightgbm", "forest", "isotonic xgboost"])
def test_a_threshold_that_is_a_rows_own_score_parts_the_rows_alike_in_a_file(name):
    inner = MODELS[name][0]().fit(X, TARGETS["two"])
    scores = inner.predict_proba(ROWS)[:, 1]
    threshold = float(np.sort(scores)[len(scores) // 2])
    model = FixedThresholdClassifier(FrozenEstimator(inner), threshold=threshold).fit(
        X, TARGETS["two"]
    )
    assert_equal_answers(Predictor(model), model, ROWS)
    for found in file_answers(model, "probabilities"):
        np.testing.assert_array_equal(found[:, 1], scores)
    for found in file_answers(model, "label"):
        np.testing.assert_array_equal(found, model.predict(ROWS))


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (ensemble.StackingClassifier([*members(), ("c", cat())], lgb(), cv=2), "five"),
        (ClassifierChain(histogram(), chain_method="predict_proba"), "labels"),
    ],
)
def test_trees_that_read_scores_take_the_trainers_branches(model, target):
    model.fit(X, TARGETS[target])
    assert_equal_answers(Predictor(model), model, ROWS)
    for found in file_answers(model, "probabilities"):
        found = found[..., 1] if found.ndim == 3 else found
        np.testing.assert_allclose(found, model.predict_proba(ROWS), rtol=1e-12)


@pytest.mark.parametrize("name", ["xgboost", "lightgbm"])
def test_such_a_file_can_still_be_explained_and_inspected(name, tmp_path, capsys):
    inner = fitted(name)
    file = convert(FixedThresholdClassifier(FrozenEstimator(inner), threshold=0.3), dtype="float64")
    found = Predictor(file).explain(ROWS[:5], background=X[:20])
    slope = getattr(inner, "sigmoid", 1)
    expected = Predictor(inner).explain(ROWS[:5], background=X[:20])
    np.testing.assert_allclose(found.values, expected.values * slope, atol=1e-6)
    (tmp_path / "model.onnx").write_bytes(file.SerializeToString())
    assert main(["inspect", str(tmp_path / "model.onnx")]) == 0
    assert re.search(r"Targets +1\n", capsys.readouterr().out)


def test_trees_may_not_compare_a_matrix_product_until_it_is_rounded():
    def stack(final):
        first = [("linear", LogisticRegression()), ("forest", forest())]
        return ensemble.StackingClassifier(first, final, cv=2).fit(X, TARGETS["two"])

    with pytest.raises(TreeOpError, match=r"matrix product of the LogisticRegression.*float32"):
        Predictor(stack(histogram()))
    model = stack(make_pipeline(FunctionTransformer(np.float32), histogram()))
    assert_equal_answers(Predictor(model), model, ROWS)


def prefit_stack(member, rows, target):
    """The last trees' thresholds are the member's very scores on these rows."""
    first, y = [("first", member.fit(rows, TARGETS[target]))], TARGETS[target]
    return ensemble.StackingClassifier(first, xgb(), cv="prefit").fit(rows, y)


@pytest.mark.parametrize(
    ("member", "remedy", "mended"),
    [
        (RidgeClassifier(), "rows to float64", RidgeClassifier()),
        (xgb(objective="multi:softmax"), "multi:softprob", xgb(objective="multi:softprob")),
        (weighted(xgb(objective="multi:softmax"), forest()), "without", weighted(xgb(), forest())),
    ],
)
def test_no_trees_may_compare_an_inexact_step_in_float32(member, remedy, mended):
    rows = X.astype(np.float32)
    with pytest.raises(TreeOpError, match=f"in float32, .*{remedy}"):
        Predictor(prefit_stack(member, rows, "five"))
    model = prefit_stack(mended, X, "five")
    assert_equal_answers(Predictor(model), model, rows)


@pytest.mark.skipif(VERSION < (1, 10), reason="the sigmoid takes logits from scikit-learn 1.10")
def test_only_predictor_lets_trees_compare_a_float32_logit():
    model = prefit_stack(CalibratedClassifierCV(xgb(), cv=2), X, "two")
    with pytest.raises(TreeOpError, match=r"sigmoid calibration.*itself to Predictor"):
        convert(model)
    assert_equal_answers(Predictor(model), model, X)


def test_an_interpolation_that_overshoots_one_is_clipped():
    inner = fitted("xgboost")
    scores = inner.predict_proba(X)[:, 1]
    calibrated = CalibratedClassifierCV(FrozenEstimator(inner), method="isotonic")
    # The curve is 1 over a wide range, where SciPy 1.18 adds two rounded shares of it.
    for share in (0.05, 0.2, 0.3, 0.4):
        model = calibrated.fit(X, scores > np.quantile(scores, share))
        assert_equal_answers(Predictor(model), model, ROWS)


def test_a_dart_wrapper_takes_offsets_as_its_booster_does():
    model, offsets = fitted("xgboost dart"), _RANDOM.normal(size=(len(ROWS), 5))
    expected = model.get_booster().predict(xgboost.DMatrix(ROWS, base_margin=offsets))
    found = Predictor(model).predict_proba(ROWS, base_margin=offsets)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def exponentials(function, values, is_file):
    metadata = Metadata("sklearn", "regression", 1, "float64")
    model = Model(metadata, {"prediction": function(input_columns(1))}, values.dtype)
    session = Session(lower(model, Target(is_file=is_file)), plugin=not is_file)
    return session.run({"X": values[:, None]})[0].ravel()


@pytest.mark.parametrize(
    ("function", "dtype", "most"),
    [(c_exp, "f4", 87), (c_exp, "f8", 700), (catboost_exp, "f8", 720)],
)
def test_standard_nodes_spell_the_plugins_exponentials(function, dtype, most):
    odd = [0, np.inf, -np.inf, np.nan, 1e30, -1e30, 1e-30]
    values = np.r_[
        _RANDOM.normal(size=50_000) * 3, _RANDOM.uniform(-most, most, 50_000), odd
    ].astype(dtype)
    ours, spelled = (exponentials(function, values, is_file) for is_file in (False, True))
    np.testing.assert_array_equal(spelled, ours)
    if (function, dtype) == (c_exp, "f8"):
        assert ours[:1000].tolist() == list(map(math.exp, values[:1000]))
