"""A conversion is held to its live model, and a faulty reader is found out."""

import dataclasses
import functools

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestRegressor, VotingRegressor
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBRegressor

from ort_treeop import Predictor, TreeOpError, convert
from ort_treeop.conversion.readers import xgboost as xgboost_reader
from ort_treeop.conversion.writer import lowering
from tests.predict.trainers import new_model

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(1000, 1, (600, 3))
JOBS = RANDOM.choice(["cook", "nurse", "pilot", "smith"], 600)
y = X @ [1, 2, 3] - 6000 + 3 * (JOBS == "cook")
FRAME = pd.DataFrame(X, columns=["age", "pay", "debt"]).assign(job=JOBS)
CATEGORIES = FRAME.astype({"job": "category"})
WRONG = "does not answer as the model does"


@pytest.fixture
def damage(monkeypatch):
    """Change every forest on its way from the reader to the file."""

    def install(change):
        write = lowering.add_tree_node

        def write_changed(graph, forest, *arguments, **settings):
            changed = dataclasses.replace(forest, **change(forest))
            return write(graph, changed, *arguments, **settings)

        monkeypatch.setattr(lowering, "add_tree_node", write_changed)

    return install


def lightgbm(rows, target=y):
    return LGBMRegressor(n_estimators=10, min_data_per_group=1, verbose=-1).fit(rows, target)


def pipeline(numbers, last, unknown="error"):
    encoder = OneHotEncoder(handle_unknown=unknown, sparse_output=False)
    steps = make_column_transformer((numbers, ["age", "pay", "debt"]), (encoder, ["job"]))
    return make_pipeline(steps, last).fit(FRAME, y)


@pytest.mark.parametrize("entry", [convert, Predictor])
def test_a_reader_that_drops_the_dart_weights_is_found_out(entry, monkeypatch):
    model = XGBRegressor(booster="dart", n_estimators=10, rate_drop=0.5).fit(X, y)
    entry(model)
    read = xgboost_reader.read_trees
    monkeypatch.setattr(
        xgboost_reader, "read_trees", lambda *given: read(*given[:2], np.ones(10), *given[3:])
    )
    with pytest.raises(TreeOpError, match=WRONG) as refusal:
        entry(model)
    _, row, theirs, ours, _ = str(refusal.value).splitlines()
    answer = model.predict(np.array([row.split(",")], np.float32)).tolist()
    assert theirs == f"  predict of the model: {answer}"
    assert ours.startswith("  predict of the graph: [") and str(answer) not in ours


@pytest.mark.parametrize(
    "fit",
    [
        lambda: lightgbm(X),
        lambda: lightgbm(X, y * 1e-9),
        lambda: LGBMClassifier(n_estimators=10, verbose=-1).fit(X, JOBS),
        lambda: pipeline(StandardScaler(), LGBMRegressor(n_estimators=10, verbose=-1)),
    ],
    ids=["plain", "tiny targets", "classes", "scaled"],
)
def test_thresholds_that_were_rounded_to_float32_are_found_out(fit, damage):
    model = fit()
    convert(model, dtype="float64")
    damage(lambda forest: {"threshold": forest.threshold.astype(np.float32).astype(np.float64)})
    with pytest.raises(TreeOpError, match=WRONG):
        convert(model, dtype="float64")


def test_a_wrong_direction_for_nan_is_found_where_other_columns_refuse_nan(damage):
    steps = make_column_transformer((PCA(1), [0]), ("passthrough", [1, 2]))
    model = make_pipeline(steps, RandomForestRegressor(3, max_depth=5, random_state=0)).fit(X, y)
    convert(model)
    damage(lambda forest: {"missing_true": ~forest.missing_true})
    with pytest.raises(TreeOpError, match=f"(?s){WRONG}.*nan"):
        convert(model)


def test_a_wrong_set_of_categories_is_shown_by_name(damage):
    model = lightgbm(CATEGORIES)
    damage(lambda forest: {"member_value": (forest.member_value + 1) % 4})
    with pytest.raises(TreeOpError, match=r"age=.*, job='(cook|nurse|pilot|smith)'"):
        convert(model)


def test_a_fault_behind_an_inexact_step_is_not_taken_for_rounding(damage):
    model = pipeline(PCA(), XGBRegressor(n_estimators=10))
    convert(model)
    damage(lambda forest: {"threshold": forest.threshold + 0.01})
    with pytest.raises(TreeOpError, match=WRONG):
        convert(model)


def test_rows_that_the_trainer_refuses_cause_no_refusal_and_no_warning(recwarn):
    convert(pipeline(PCA(), RandomForestRegressor(3, random_state=0)))
    convert(pipeline(SimpleImputer(), RandomForestRegressor(3, random_state=0), "ignore"))
    convert(XGBRegressor(n_estimators=3, enable_categorical=True).fit(CATEGORIES, y))
    assert not recwarn.list


@pytest.mark.parametrize(
    "form",
    [
        lambda frame: frame,
        lambda frame: frame.assign(target=0).iloc[:, ::-1],
        pl.from_pandas,
        pa.Table.from_pandas,
        lambda frame: frame.to_dict("list"),
    ],
    ids=["pandas", "more columns", "polars", "arrow", "dict"],
)
def test_the_example_joins_the_check(form, monkeypatch):
    model = pipeline(StandardScaler(), RandomForestRegressor(3, random_state=0))
    convert(model, example=form(FRAME))
    # No threshold leads a made-up row to this one.
    predict = Pipeline.predict

    @functools.wraps(predict)
    def off_on_one_row(self, rows):
        return predict(self, rows) + (np.asarray(rows["age"]) == X[7, 0])

    monkeypatch.setattr(Pipeline, "predict", off_on_one_row)
    with pytest.raises(TreeOpError, match=r"On row 7 \(from 0\) of the example:\n  age="):
        convert(model, example=form(FRAME))


def test_an_example_without_category_types_gets_those_of_the_training_data():
    model = XGBRegressor(n_estimators=5, enable_categorical=True, missing=0).fit(CATEGORIES, y)
    rows = FRAME.sort_values("job", ascending=False)
    found = Predictor(model, example=rows.to_dict("list")).predict(CATEGORIES)
    np.testing.assert_allclose(found, model.predict(CATEGORIES), rtol=1e-5, atol=1e-5)


def test_made_up_digits_raise_no_false_alarm_where_catboost_shares_a_column():
    rows = FRAME.assign(job=pd.Categorical(JOBS == "cook"))
    members = [("a", lightgbm(rows)), ("b", new_model("catboost", cat_features=("job",)))]
    model = VotingRegressor(members).fit(rows, y)
    np.testing.assert_allclose(Predictor(model).predict(rows), model.predict(rows), 1e-5, 1e-5)


def test_a_category_that_one_member_refuses_is_no_failure_of_the_check():
    members = [("a", new_model("xgboost")), ("b", new_model("catboost", cat_features=("job",)))]
    model = VotingRegressor(members).fit(CATEGORIES, y)
    with pytest.raises(TreeOpError, match=r"cannot check the conversion.*example="):
        Predictor(model)
    found = Predictor(model, example=CATEGORIES).predict(CATEGORIES)
    np.testing.assert_allclose(found, model.predict(CATEGORIES), 1e-5, 1e-5)


def test_an_example_that_does_not_fit_is_refused():
    model = pipeline(StandardScaler(), RandomForestRegressor(3, random_state=0))
    with pytest.raises(TreeOpError, match="missing column 'pay'"):
        convert(model, example=FRAME.drop(columns="pay"))
    with pytest.raises(TreeOpError, match=r"the model itself does not take the example.*judge"):
        convert(model, example=FRAME.assign(job="judge"))


def test_a_model_that_takes_no_made_up_row_needs_an_example(monkeypatch):
    model = RandomForestRegressor(3, random_state=0).fit(X, y)
    predict = RandomForestRegressor.predict

    def only_on_training_rows(self, rows):
        if not np.isin(rows, X).all():
            raise ValueError("out of range")
        return predict(self, rows)

    monkeypatch.setattr(RandomForestRegressor, "predict", only_on_training_rows)
    with pytest.raises(TreeOpError, match=r"out of range.*example="):
        convert(model)
    convert(model, example=X)
