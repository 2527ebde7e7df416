import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb

from ort_treeop import TreeOpError, convert
from ort_treeop.metadata import read_metadata, xgboost_names
from tests.convert import data
from tests.convert.data import HELD_OUT, TRAIN
from tests.convert.support import (
    assert_matches_trainer,
    assert_model_gives,
    classifier,
    regressor,
    run_stock,
)

SMALL = {"n_estimators": 5, "max_depth": 4, "n_jobs": 1}
CATEGORIES = {"enable_categorical": True, "feature_types": ["q", "q", "q", "q", "c"]}
OLD_FILES = Path(__file__).parent / "xgboost_files"


def train(labels, rounds=5, **params):
    return xgb.train({"max_depth": 3, "nthread": 1, **params}, xgb.DMatrix(TRAIN, labels), rounds)


def predictions(booster, **options):
    return lambda rows: {"prediction": booster.predict(xgb.DMatrix(rows), **options)}


@pytest.mark.parametrize(
    ("objective", "labels", "extra"),
    [
        ("reg:squarederror", data.REAL, {}),
        ("reg:squaredlogerror", data.POSITIVE, {}),
        ("reg:pseudohubererror", data.REAL, {}),
        ("reg:absoluteerror", data.REAL, {}),
        ("reg:quantileerror", data.REAL, {"quantile_alpha": [0.1, 0.5, 0.9]}),
        ("reg:logistic", data.FRACTION, {}),
        ("reg:logistic", data.FRACTION, {"base_score": 0.99999, "max_delta_step": 9}),
        ("reg:gamma", data.POSITIVE, {}),
        ("reg:tweedie", data.POSITIVE, {}),
        ("count:poisson", data.POSITIVE, {}),
        ("count:poisson", data.POSITIVE * 0, {}),
        ("survival:cox", data.POSITIVE, {}),
        ("binary:logistic", data.BINARY, {}),
        ("binary:logistic", data.BINARY * 0, {}),
        ("binary:logitraw", data.BINARY, {"base_score": 0.2}),
        ("binary:hinge", data.BINARY, {}),
        ("multi:softprob", data.THREE, {"num_class": 3}),
        ("multi:softmax", data.THREE, {"num_class": 3}),
    ],
)
def test_a_regressor_with_each_objective(objective, labels, extra):
    model = xgb.XGBRegressor(objective=objective, **SMALL, **extra).fit(TRAIN, labels)
    assert_matches_trainer(model, regressor(model), HELD_OUT)
    assert_matches_trainer(
        model, predictions(model.get_booster(), output_margin=True), HELD_OUT, raw_scores=True
    )


@pytest.mark.parametrize("objective", ["rank:ndcg", "rank:map", "rank:pairwise"])
def test_a_ranker(objective):
    model = xgb.XGBRanker(objective=objective, **SMALL).fit(TRAIN, data.BINARY, qid=data.GROUPS)
    assert_matches_trainer(model, regressor(model), HELD_OUT)


def test_accelerated_failure_time():
    bounds = xgb.DMatrix(TRAIN, label_lower_bound=data.POSITIVE, label_upper_bound=data.POSITIVE)
    booster = xgb.train({"objective": "survival:aft", "nthread": 1, "max_depth": 3}, bounds, 4)
    assert_matches_trainer(booster, predictions(booster), HELD_OUT)


@pytest.mark.parametrize(
    ("labels", "extra"),
    [
        (data.BINARY, {}),
        (data.BINARY, {"objective": "binary:hinge"}),
        (data.BINARY, {"objective": "binary:logitraw"}),
        (data.THREE, {}),
        (data.THREE, {"objective": "multi:softmax"}),
        (data.THREE, {"booster": "dart", "rate_drop": 0.5}),
        (data.THREE, {"multi_strategy": "multi_output_tree"}),
        (data.THREE, {"num_parallel_tree": 2, "subsample": 0.5}),
    ],
)
def test_a_classifier(labels, extra):
    model = xgb.XGBClassifier(**SMALL, **extra).fit(TRAIN, labels)
    assert_matches_trainer(model, classifier(model), HELD_OUT)


def test_a_classifier_with_several_outputs():
    model = xgb.XGBClassifier(**SMALL).fit(TRAIN, data.TWO_BINARIES)

    def answers(rows):
        positive = model.predict_proba(rows)
        return {"label": model.predict(rows), "probabilities": np.dstack([1 - positive, positive])}

    assert_matches_trainer(model, answers, HELD_OUT)


@pytest.mark.parametrize(
    ("labels", "extra"),
    [
        (data.REAL, {"booster": "dart", "rate_drop": 0.5}),
        (data.REAL, {"tree_method": "exact", "gamma": 30}),
        (data.REAL, {"gamma": 1e9}),
        (data.REAL, {"grow_policy": "lossguide", "max_leaves": 9}),
        (data.REAL, {"missing": 0}),
        (data.REAL, {"missing": -0.1}),
        (data.REAL, CATEGORIES),
        (data.REAL, {**CATEGORIES, "max_cat_to_onehot": 99}),
        (data.REAL, {**CATEGORIES, "missing": 1}),
        (data.TWO_REALS, {}),
        (data.TWO_REALS, {"multi_strategy": "multi_output_tree"}),
    ],
    ids=lambda value: str(value)[-40:] if isinstance(value, dict) else "",
)
def test_each_kind_of_tree(labels, extra):
    model = xgb.XGBRegressor(**SMALL, **extra).fit(TRAIN, labels)
    assert_matches_trainer(model, regressor(model), HELD_OUT, categorical=[data.CATEGORY])


def test_random_forests():
    model = xgb.XGBRFRegressor(**SMALL).fit(TRAIN, data.REAL)
    assert_matches_trainer(model, regressor(model), HELD_OUT)
    model = xgb.XGBRFClassifier(**SMALL).fit(TRAIN, data.THREE)
    assert_matches_trainer(model, classifier(model), HELD_OUT)


@pytest.mark.parametrize("suffix", [".json", ".ubj"])
@pytest.mark.parametrize(
    "extra", [CATEGORIES, {"booster": "dart"}, {"multi_strategy": "multi_output_tree"}]
)
def test_a_file_gives_the_same_model_as_the_object(tmp_path, suffix, extra):
    model = xgb.XGBClassifier(**SMALL, **extra).fit(TRAIN, data.THREE)
    model.save_model(tmp_path / f"model{suffix}")
    assert convert(tmp_path / f"model{suffix}") == convert(model)


def test_a_booster_is_a_classifier_by_its_objective():
    booster = train(data.BINARY, objective="binary:logistic")

    def answers(rows):
        positive = booster.predict(xgb.DMatrix(rows))
        return {"label": positive > 0.5, "probabilities": np.column_stack([1 - positive, positive])}

    assert_matches_trainer(booster, answers, HELD_OUT)
    assert read_metadata(convert(booster)).predict_returns == "probabilities"


def test_a_booster_without_trees_gives_its_base_score():
    booster = train(data.REAL, rounds=0, base_score=3)
    assert_matches_trainer(booster, predictions(booster), HELD_OUT)


def test_a_file_takes_its_missing_value_as_an_option(tmp_path):
    model = xgb.XGBRegressor(**SMALL, missing=0).fit(TRAIN, data.REAL)
    model.save_model(tmp_path / "model.json")
    assert_matches_trainer(tmp_path / "model.json", regressor(model), HELD_OUT, missing=0)


def test_early_stopping_binds_the_wrapper_and_its_file_but_not_the_booster(tmp_path):
    model = xgb.XGBRegressor(n_estimators=30, early_stopping_rounds=3, n_jobs=1, max_depth=3)
    model.fit(TRAIN, data.REAL, eval_set=[(TRAIN, data.REAL / 3)], verbose=False)
    booster = model.get_booster()
    assert model.best_iteration + 1 < booster.num_boosted_rounds()
    model.save_model(tmp_path / "wrapper.json")
    booster.save_model(tmp_path / "booster.json")
    for source in (model, tmp_path / "wrapper.json"):
        assert_matches_trainer(source, regressor(model), HELD_OUT)
    for source in (booster, tmp_path / "booster.json"):
        assert_matches_trainer(source, predictions(booster), HELD_OUT)


def test_the_first_rounds_hold_every_class_and_parallel_tree():
    booster = train(data.THREE, objective="multi:softprob", num_class=3, num_parallel_tree=2)
    answers = predictions(booster, iteration_range=(0, 2), output_margin=True)
    assert_matches_trainer(booster, answers, HELD_OUT, rounds=2, raw_scores=True)
    with pytest.raises(TreeOpError, match="6 rounds were asked for; the model has 5"):
        convert(booster, rounds=6)


def test_names_and_categories_of_a_frame_go_into_the_metadata():
    model = xgb.XGBRegressor(**SMALL, enable_categorical=True).fit(data.frame(TRAIN), data.REAL)
    converted, held_out = convert(model), data.frame(HELD_OUT)
    metadata = read_metadata(converted)
    assert metadata.feature_names == tuple(held_out.columns)
    assert [(table.column, table.values) for table in metadata.categories] == [
        (1, ("Oslo", "Lima", "Pune")),
        (5, (-7, 100_500)),
    ]
    rows = data.coded(held_out, metadata)
    assert_model_gives(converted, rows, {"prediction": model.predict(held_out)})


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int64"])
def test_integer_categories_keep_their_values(dtype):
    values = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
    table = pd.DataFrame({"id": pd.Categorical.from_codes(data.BINARY, values)})
    model = xgb.XGBRegressor(**SMALL, enable_categorical=True).fit(table, data.REAL)
    assert read_metadata(convert(model)).categories[0].values == tuple(values.tolist())


def test_category_names_that_xgboost_garbles_are_recovered_only_from_the_same_list():
    cities = ("München", "Paris", "東京")
    model = xgb.XGBRegressor(**SMALL, enable_categorical=True)
    table = read_metadata(convert(model.fit(data.frame(TRAIN, cities), data.REAL))).categories[0]
    assert xgboost_names(table, cities) == cities
    assert xgboost_names(table, cities[::-1]) != cities[::-1]


@pytest.mark.parametrize("name", sorted(json.loads((OLD_FILES / "answers.json").read_text())))
def test_files_of_older_releases(name):
    answers = json.loads((OLD_FILES / "answers.json").read_text())[name]
    rows = np.loadtxt(OLD_FILES / "rows.txt", np.float32)
    path = OLD_FILES / name
    assert_model_gives(convert(path, raw_scores=True), rows, {"prediction": answers["margins"]})
    model, predicted = convert(path), np.array(answers["predictions"])
    if read_metadata(model).task == "regression":
        assert_model_gives(model, rows, {"prediction": predicted})
    else:
        both = predicted if predicted.ndim == 2 else np.column_stack([1 - predicted, predicted])
        assert_model_gives(model, rows, {"probabilities": both})


def test_an_old_wrappers_file_keeps_its_labels_missing_value_and_best_round():
    path = OLD_FILES / "1.2.1-multiclass.json"
    document = json.loads(path.read_text())
    state = json.dumps({"classes_": ["a", "b", "c"], "missing": -9, "best_ntree_limit": 1})
    document["learner"]["attributes"] = {"scikit_learn": state, "best_iteration": "1"}
    model = convert(document)
    rows = np.loadtxt(OLD_FILES / "rows.txt", np.float32)
    expected = run_stock(convert(path, rounds=1), rows)
    expected["label"] = np.array(["a", "b", "c"])[expected["label"]]
    assert_model_gives(model, np.nan_to_num(rows, nan=-9), expected)


def test_what_cannot_be_converted_is_refused_by_name():
    document = json.loads(train(data.REAL).save_raw("json"))
    document["learner"]["objective"]["name"] = "reg:new"
    linear = xgb.XGBRegressor(booster="gblinear", n_estimators=1, n_jobs=1).fit(TRAIN, data.REAL)
    for source, cause in [
        (document, "unknown objective 'reg:new'"),
        (linear, "gblinear"),
        (xgb.XGBClassifier(), "XGBClassifier is not fitted"),
        (xgb.Booster(), "not fitted"),
        (xgb.DMatrix(TRAIN), "DMatrix"),
    ]:
        with pytest.raises(TreeOpError, match=cause):
            convert(source)
