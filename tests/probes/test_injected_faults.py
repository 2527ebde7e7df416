"""The check holds what the user gets. Each test puts a fault into a sound conversion."""

import dataclasses

import numpy as np
import onnx
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import VotingRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OrdinalEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor

from ort_treeop import Predictor, TreeOpError, convert, converter
from ort_treeop.conversion import tree_model
from ort_treeop.conversion.writer import explaining, lowering
from ort_treeop.errors import CheckError
from ort_treeop.graphs.builder import Graph
from ort_treeop.runtime.session import SessionError
from ort_treeop.serving.sessions import ServedGraph
from tests.predict.trainers import new_model, numeric_rows
from tests.real_tables import assert_same

X, y = numeric_rows(400)
JOBS = np.array(["cook", "nurse", "pilot", "smith"])[np.arange(400) % 4]
FRAME = pd.DataFrame({"age": X[:, 0], "job": pd.Categorical(JOBS)})
WRONG = "does not answer as the model does"
VALUES = [np.nan, np.inf, -np.inf, 0.0, -0.0]


def holds(cells, value):
    cells = np.asarray(cells, float)
    if np.isnan(value):
        return np.isnan(cells)
    return (cells == value) & (np.signbit(cells) == np.signbit(value))


@pytest.fixture
def shift(monkeypatch):
    """Add to the graph's predictions whatever a function makes of its input and its answer."""

    def install(amount):
        run = ServedGraph.run

        def run_shifted(self, method, feed):
            answer = run(self, method, feed)
            return answer + amount(feed["X"], answer)

        monkeypatch.setattr(ServedGraph, "run", run_shifted)
        monkeypatch.setattr(ServedGraph, "shortcut", lambda *_: None)  # It would not call `run`.

    return install


@pytest.mark.parametrize("is_live", [True, False], ids=["live", "file"])
@pytest.mark.parametrize("explain", [False, True])
def test_wrong_codes_behind_column_inputs_are_found_out(is_live, explain, monkeypatch):
    model = new_model("lightgbm", min_data_per_group=1).fit(FRAME, y + 5 * (JOBS == "pilot"))
    source = model if is_live else model.booster_.model_to_string().encode()
    convert(source, inputs="columns", explain=explain, example=FRAME[:1])
    take = Graph.take
    monkeypatch.setattr(
        Graph, "take", lambda graph, table, *rest: take(graph, [0] * len(table), *rest)
    )
    with pytest.raises(CheckError, match=WRONG):
        convert(source, inputs="columns", explain=explain, example=FRAME[:1])


def test_a_wrong_default_of_the_offsets_is_found_out(monkeypatch):
    model = new_model("xgboost").fit(X, y)
    convert(model, base_margin=True)
    lower = converter.lower

    def with_wrong_default(*arguments):
        file = lower(*arguments)
        (default,) = file.graph.initializer
        wrong = onnx.numpy_helper.to_array(default) + 1
        default.CopyFrom(onnx.numpy_helper.from_array(wrong, default.name))
        return file

    monkeypatch.setattr(converter, "lower", with_wrong_default)
    with pytest.raises(CheckError, match=WRONG):
        convert(model, base_margin=True)


def test_a_function_that_differs_from_our_operator_is_found_out(monkeypatch):
    steps = StandardScaler(), FunctionTransformer(np.square)
    model = make_pipeline(*steps, DecisionTreeRegressor(max_depth=4)).fit(X, y)
    lower = converter.lower

    def with_wrong_function(*arguments):
        file = lower(*arguments)
        next(node for node in file.functions[0].node if node.op_type == "Div").op_type = "Mul"
        return file

    convert(model, example=X)
    monkeypatch.setattr(converter, "lower", with_wrong_function)
    with pytest.raises(CheckError, match=WRONG):
        convert(model, example=X)


EXPLAINED = {
    "values": lambda: new_model("lightgbm").fit(X, y),
    "margins": lambda: new_model("xgboost", "Classifier").fit(X, y > 0),
    "probabilities": lambda: new_model("forest", "Classifier").fit(X, y > 0),
    "link": lambda: new_model("lightgbm", objective="poisson").fit(X, y**2),
    "wrapper": lambda: CalibratedClassifierCV(
        new_model("histogram", "Classifier"), cv=2, ensemble=False
    ).fit(X, y > 0),
}


@pytest.mark.parametrize("name", EXPLAINED)
def test_shap_values_that_do_not_add_up_are_found_out(name, monkeypatch):
    model = EXPLAINED[name]()
    convert(model, explain=True)
    Predictor(model).explain(X[:2])
    add = explaining._shap_values

    def add_scaled(graph, term, columns):
        return add(graph, dataclasses.replace(term, scale=term.scale * 1.001), columns)

    monkeypatch.setattr(explaining, "_shap_values", add_scaled)
    with pytest.raises(CheckError, match="SHAP values of a row add up to"):
        convert(model, explain=True)
    predictor = Predictor(model)
    assert not len(predictor.explain(X[:0]).values)
    for _ in range(2):
        with pytest.raises(CheckError, match="SHAP values of a row add up to"):
            predictor.explain(X[:2])


def test_a_base_value_that_the_reader_forgets_is_found_out(monkeypatch):
    model = new_model("xgboost", "Classifier").fit(X, y > 1)
    term = tree_model.Term
    monkeypatch.setattr(
        tree_model, "Term", lambda *parts: dataclasses.replace(term(*parts), base=0.0)
    )
    with pytest.raises(CheckError, match="SHAP values of a row add up to"):
        convert(model, explain=True)


@pytest.mark.parametrize("entry", [convert, Predictor])
@pytest.mark.parametrize(
    "error", [IndexError("on NaN"), SessionError("run", "on NaN"), TreeOpError("on NaN")], ids=repr
)
def test_no_exception_of_ours_is_swallowed(entry, error, shift):
    def fail_on_nan(rows, _):
        if np.isnan(rows).any():
            raise error
        return 0

    model = new_model("lightgbm").fit(X, y)
    shift(fail_on_nan)
    with pytest.raises(CheckError if isinstance(error, TreeOpError) else IndexError, match="NaN"):
        entry(model)


def rows_seen(model, monkeypatch, refuses=lambda rows: False, **options):
    """Convert a model, and give each batch of rows that it took."""
    seen, predict = [], type(model).predict

    def record(self, rows, **settings):
        if refuses(np.asarray(rows, float)):
            raise ValueError("not these rows")
        answer = predict(self, rows, **settings)
        seen.append(np.asarray(rows, float))
        return answer

    with monkeypatch.context() as patch:
        patch.setattr(type(model), "predict", record)
        convert(model, **options)
    return np.concatenate(seen)


@pytest.mark.parametrize("width", [1, 60, 5000])
def test_every_column_gets_every_odd_value_in_a_bounded_number_of_rows(width, monkeypatch):
    rows = np.random.default_rng(0).normal(size=(50, width))
    seen = rows_seen(new_model("lightgbm", min_child_samples=5).fit(rows, y[:50]), monkeypatch)
    assert all(holds(seen, value).any(axis=0).all() for value in VALUES)
    assert len(seen) < 4000


def test_columns_of_integers_get_nan_too(monkeypatch):
    rows = (X * 10).astype(int)
    seen = rows_seen(new_model("lightgbm").fit(rows, y), monkeypatch, example=rows)
    assert np.isnan(seen).any(axis=0).all()


@pytest.mark.parametrize("value", VALUES)
def test_a_column_that_refuses_a_value_costs_the_others_nothing(value, monkeypatch):
    rows = np.random.default_rng(0).normal(size=(50, 100))
    model = new_model("lightgbm", min_child_samples=5).fit(rows, y[:50])
    seen = rows_seen(model, monkeypatch, lambda rows: holds(rows[:, 37], value).any())
    assert np.flatnonzero(~holds(seen, value).any(axis=0)).tolist() == [37]


@pytest.mark.parametrize("value", VALUES)
def test_the_one_column_that_takes_a_value_gets_it(value, shift):
    """The scaler refuses infinity in all the others."""
    rows = np.random.default_rng(0).normal(size=(50, 200))
    steps = make_column_transformer(("passthrough", [77]), remainder=StandardScaler())
    model = make_pipeline(steps, new_model("lightgbm", min_child_samples=5)).fit(rows, y[:50])
    shift(lambda rows, _: holds(rows[:, 77], value))
    with pytest.raises(CheckError, match=WRONG):
        convert(model, dtype="float64")


@pytest.mark.parametrize("rank", range(4))
def test_nan_reaches_the_only_split_on_a_column_of_a_wide_table(rank, monkeypatch):
    random = np.random.default_rng(0)
    rows = random.normal(size=(1500, 400))
    model = DecisionTreeRegressor(max_features=3, max_depth=12, random_state=0)
    tree = model.fit(rows, random.normal(size=1500)).tree_
    column = np.flatnonzero(np.bincount(tree.feature[tree.feature >= 0]) == 1)[rank]
    write = lowering.add_tree_node

    def write_flipped(graph, forest, rows):
        flipped = forest.missing_true ^ (forest.feature == column)
        return write(graph, dataclasses.replace(forest, missing_true=flipped), rows)

    monkeypatch.setattr(lowering, "add_tree_node", write_flipped)
    with pytest.raises(CheckError, match=WRONG):
        convert(model)


def test_a_model_that_was_fitted_on_objects_is_checked_on_objects(shift):
    rows = FRAME.assign(job=JOBS, member=X[:, 1] > 0)
    steps = make_column_transformer((OrdinalEncoder(), ["job"]), remainder="passthrough")
    model = make_pipeline(steps, new_model("histogram", categorical_features=[0])).fit(rows, y)
    assert_same(Predictor(model).predict(rows), model.predict(rows))
    shift(lambda rows, _: np.isnan(rows[:, 0]))
    with pytest.raises(CheckError, match=WRONG):
        Predictor(model)


def test_large_answers_do_not_hide_an_error_in_small_ones(shift):
    model = DecisionTreeRegressor(max_depth=4).fit(X, np.where(X[:, 0] > 0, 1e6, 0) + y)
    shift(lambda _, answer: 3e-5 * (np.abs(answer) < 1))
    with pytest.raises(CheckError, match=WRONG):
        convert(model, dtype="float64")


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: model,
        lambda model: VotingRegressor([("a", model), ("b", new_model("lightgbm"))]),
        lambda model: TransformedTargetRegressor(model, transformer=StandardScaler()),
    ],
    ids=["bare", "voting", "scaled target"],
)
def test_large_terms_that_cancel_in_float32_raise_no_false_alarm(wrap, shift):
    model = wrap(new_model("xgboost", n_estimators=100)).fit(X, 1e6 * y * (X[:, 0] > 0))
    convert(model, example=X)
    shift(lambda *_: 100)
    with pytest.raises(CheckError, match=WRONG):
        convert(model, example=X)
