"""A file answers as the release that wrote it, and what a reader does not know is refused."""

import json

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost

from ort_treeop import Predictor, TreeOpError, convert
from tests.cases import CASES
from tests.convert.support import DTYPES, assert_model_gives
from tests.predict.trainers import assert_close, assert_same_answer, new_model, numeric_rows

X, Y = numeric_rows()


def files(folder):
    return sorted(path.name for path in (CASES / folder).iterdir() if path.suffix != ".npz")


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", files("trainers"))
def test_models_that_other_converters_get_wrong(name, dtype):
    path = CASES / "trainers" / name
    expected = dict(np.load(path.with_suffix(".npz")))
    assert_model_gives(convert(path, dtype=dtype), expected.pop("X").astype(dtype), expected)


@pytest.mark.parametrize("name", files("versions"))
def test_a_file_of_an_older_or_newer_release(name):
    path = CASES / "versions" / name
    stored = np.load(path.with_suffix(".npz"))
    assert_close(Predictor(path).predict(stored["X"]), stored["predict"])


def document(name):
    return json.loads((CASES / "trainers" / name).read_text())


def objects_in(value, path=()):
    """Each kind of object once."""
    if isinstance(value, dict):
        yield path, value
        for key, inner in value.items():
            yield from objects_in(inner, (*path, key))
    elif isinstance(value, list):
        yield from objects_in(value[0] if value else None, path)


@pytest.mark.parametrize(
    ("name", "writer", "notes"),
    [
        ("xgb_cat.json", r"XGBoost 3\.\d", ("attributes", "objective")),
        ("cb_depthwise.json", r"CatBoost 1\.2\.10", ("model_info",)),
        ("cb_poisson.json", r"CatBoost 1\.2\.10", ("model_info",)),
    ],
)
def test_an_unknown_field_at_any_depth_is_refused_with_the_version(name, writer, notes):
    model = document(name)
    owners = [owner for path, owner in objects_in(model) if set(notes).isdisjoint(path)]
    assert len(owners) > 4
    for owner in owners:
        owner["novelty"] = 1
        with pytest.raises(TreeOpError, match=f"written by {writer}.*unknown field.*novelty"):
            convert(model)
        del owner["novelty"]


def test_a_newer_file_converts_unless_it_has_something_unknown():
    model = document("xgb_dart.json") | {"version": [9, 0, 0]}
    convert(model)
    model["learner"]["attributes"]["novelty"] = "1"
    with pytest.raises(TreeOpError, match=r"XGBoost 9\.0\.0.*novelty"):
        convert(model)
    convert(model | {"version": [3, 2, 0]})  # A release that we know cannot have written it.


@pytest.mark.parametrize("line", ["num_class=", "num_leaves="])
def test_an_unknown_line_of_a_lightgbm_file_is_refused(line):
    text = (CASES / "trainers" / "lgb_reg.txt").read_text()
    with pytest.raises(TreeOpError, match=r"LightGBM in format v4.*novelty"):
        convert(text.replace(f"\n{line}", f"\nnovelty=1\n{line}", 1).encode())


def test_an_unknown_field_of_a_lightgbm_dump_is_refused():
    dump = new_model("lightgbm").fit(X, Y).booster_.dump_model()
    dump["tree_info"][0]["tree_structure"]["left_child"]["novelty"] = 1
    with pytest.raises(TreeOpError, match="novelty"):
        convert(dump)


def test_xgboost_takes_two_softmax_classes_for_two_labels():
    model = new_model("xgboost", "Classifier", objective="multi:softprob", num_class=2)
    model.fit(X, Y > 0)
    assert_same_answer(Predictor(model).predict(X), model.predict(X))


def test_dropped_trees_keep_their_weights_under_any_boosters_name():
    settings = {"booster": "dart"} if xgboost.__version__ < "3.3" else {}
    model = new_model("xgboost", rate_drop=0.5, **settings).fit(X, Y)
    saved = bytes(model.get_booster().save_raw("json"))
    assert_close(Predictor(saved).predict(X), model.predict(X))


def test_lightgbm_rounds_an_array_of_objects_to_float32():
    table = pd.DataFrame({"time": 2**26 + np.arange(600) % 40, "flag": np.arange(600) % 3 == 0})
    booster = new_model("lightgbm", min_child_samples=2).fit(table, table["time"] % 40).booster_
    assert not np.allclose(booster.predict(table.values), booster.predict(table))
    for rows in (table, table.values):
        assert_close(Predictor(booster).predict(rows), booster.predict(rows))


def test_lightgbm_tells_a_number_from_its_text_and_takes_an_unseen_numeral():
    kinds = pd.Categorical(np.array([1, "1", "a"] * 100, object), [1, "1", "a"])
    table = pd.DataFrame({"kind": kinds})
    model = lightgbm.LGBMRegressor(n_estimators=5, min_data_per_group=1, verbose=-1)
    model.fit(table, kinds.codes)
    assert len(set(model.predict(table))) == 3
    assert_close(Predictor(model).predict(table), model.predict(table))
    words = pd.DataFrame({"kind": pd.Categorical(np.array(["a", "b", "c"])[kinds.codes])})
    unseen = pd.DataFrame({"kind": pd.Categorical(["-999"])})
    assert_close(Predictor(model.fit(words, kinds.codes)).predict(unseen), model.predict(unseen))
