import json

import catboost as cb
import numpy as np
import pandas as pd
import pytest

from ort_treeop import Predictor, TreeOpError, convert
from ort_treeop.categories.catboost_hash import catboost_hash
from ort_treeop.metadata import read_metadata
from tests.convert import data
from tests.convert.data import HELD_OUT, TRAIN
from tests.convert.support import DTYPES, assert_matches_trainer, assert_model_gives, regressor

SMALL = {
    "iterations": 5,
    "depth": 4,
    "learning_rate": 0.3,
    "thread_count": 1,
    "logging_level": "Silent",
    "allow_writing_files": False,
}
POLICIES = ["SymmetricTree", "Depthwise", "Lossguide"]


def category_hashes(values):
    return [catboost_hash(str(value)) for value in values]


def classifier(model):
    return lambda rows: {
        "label": model.predict(rows).ravel(),
        "probabilities": model.predict_proba(rows),
    }


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("nan_mode", ["Min", "Max"])
def test_each_grow_policy_as_an_object_and_as_files(tmp_path, policy, nan_mode):
    model = cb.CatBoostRegressor(**SMALL, grow_policy=policy, nan_mode=nan_mode)
    model.fit(TRAIN, data.REAL).set_scale_and_bias(1.5, [-2.0])
    assert_matches_trainer(model, regressor(model), HELD_OUT)
    for kind in ("json", "cbm"):
        model.save_model(str(tmp_path / "model"), format=kind)
        assert convert(tmp_path / "model") == convert(model)


@pytest.mark.parametrize(
    ("loss", "labels"),
    [
        *[(loss, data.REAL) for loss in ("MAE", "Huber:delta=1", "Lq:q=3", "RMSEWithUncertainty")],
        *[(loss, data.POSITIVE) for loss in ("Poisson", "Tweedie:variance_power=1.5", "Cox")],
        ("LogLinQuantile", data.POSITIVE),
        ("MultiQuantile:alpha=0.2,0.8", data.REAL),
        ("MultiRMSE", data.TWO_REALS),
        ("SurvivalAft", np.column_stack([data.POSITIVE, data.POSITIVE + 1])),
    ],
)
def test_a_regressor_with_each_kind_of_loss(loss, labels):
    model = cb.CatBoostRegressor(**SMALL, loss_function=loss).fit(TRAIN, labels)
    assert_matches_trainer(model, regressor(model), HELD_OUT)


@pytest.mark.parametrize("nan_mode", ["Min", "Max"])
def test_borders_learnt_from_infinite_data(nan_mode):
    rows = np.where(np.abs(TRAIN) > 1, np.copysign(np.inf, TRAIN), TRAIN)
    labels = data.REAL + 9 * np.isneginf(rows[:, 0]) + 9 * np.isnan(rows[:, 3])
    model = cb.CatBoostRegressor(**SMALL, nan_mode=nan_mode).fit(rows, labels)
    assert any(np.isinf(borders).any() for borders in model.get_borders().values())
    extremes = np.nan_to_num(rows[:99].astype(np.float32), nan=np.nan)
    assert_matches_trainer(model, regressor(model), np.vstack([rows[:99], extremes]))


def test_a_ranker():
    model = cb.CatBoostRanker(**SMALL).fit(TRAIN, data.FRACTION, group_id=data.GROUPS)
    assert_matches_trainer(model, regressor(model), HELD_OUT)


@pytest.mark.parametrize(
    ("labels", "extra"),
    [
        (data.BINARY * 4 + 3, {}),
        (data.BINARY == 1, {}),
        (data.BINARY, {"class_names": [1, 0]}),
        (data.REAL, {"target_border": 1}),
        (data.FRACTION, {"loss_function": "CrossEntropy"}),
        (data.BINARY, {"loss_function": "Focal:focal_alpha=0.3;focal_gamma=2"}),
        (data.BINARY, {"loss_function": "MultiClass"}),
        (data.THREE + 0.5, {"loss_function": "MultiClassOneVsAll"}),
        (np.array(["né", "b", "a"])[data.THREE], {"grow_policy": "Lossguide"}),
        (np.array(["c", "b", "a"])[data.THREE], {"class_names": ["b", "z", "a", "c"]}),
        (data.THREE * 2, {"loss_function": "MultiClass", "classes_count": 6}),
    ],
)
def test_a_classifier(labels, extra):
    model = cb.CatBoostClassifier(**SMALL, **extra).fit(TRAIN, labels)
    assert_matches_trainer(model, classifier(model), HELD_OUT)
    metadata, predicted = read_metadata(convert(model)), model.predict(HELD_OUT)
    assert (metadata.class_dtype, metadata.predict_ndim) == (predicted.dtype, predicted.ndim)


def test_a_probability_threshold_moves_the_label():
    model = cb.CatBoostClassifier(**SMALL).fit(TRAIN, data.BINARY)
    model.set_probability_threshold(0.7)
    assert_matches_trainer(model, classifier(model), HELD_OUT)


def test_a_classifier_with_several_outputs():
    model = cb.CatBoostClassifier(**SMALL, loss_function="MultiLogloss")
    model.fit(TRAIN, data.TWO_BINARIES)

    def answers(rows):
        positive = model.predict_proba(rows)
        return {"label": model.predict(rows), "probabilities": np.dstack([1 - positive, positive])}

    assert_matches_trainer(model, answers, HELD_OUT)


def test_raw_scores_of_the_first_rounds():
    model = cb.CatBoostClassifier(**SMALL).fit(TRAIN, data.THREE)

    def answers(rows):
        return {"prediction": model.predict(rows, "RawFormulaVal", ntree_end=2)}

    assert_matches_trainer(model, answers, HELD_OUT, rounds=2, raw_scores=True)


def test_trees_without_splits_and_sums_of_models():
    flat = cb.CatBoostRegressor(**{**SMALL, "depth": 0}).fit(TRAIN, data.REAL)
    assert_matches_trainer(flat, regressor(flat), HELD_OUT)
    total = cb.sum_models([flat, cb.CatBoostRegressor(**SMALL).fit(TRAIN, data.REAL)], [0.3, 0.7])
    assert_matches_trainer(total, regressor(total), HELD_OUT)


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("dtype", DTYPES)
def test_one_hot_features_go_through_the_table_of_hashes(policy, dtype):
    model = cb.CatBoostRegressor(**SMALL, grow_policy=policy, one_hot_max_size=9)
    training = data.frame(TRAIN, ["Oslo", "東京", ""])
    model.fit(training, data.REAL + 3 * data.frame(TRAIN).plan.cat.codes, ["city", "plan"])
    converted = convert(model, dtype=dtype)
    metadata = read_metadata(converted)
    assert metadata.feature_names == tuple(training.columns)

    held_out = pd.concat([data.frame(HELD_OUT, ["", "unseen", "東京"]), training[:50]])
    rows = held_out.copy()
    for table in metadata.categories:
        assert table.values
        assert set(table.values) <= set(category_hashes(training.iloc[:, table.column]))
        hashes = category_hashes(held_out.iloc[:, table.column])
        rows[rows.columns[table.column]] = pd.Index(table.values).get_indexer(hashes)
    assert_model_gives(converted, rows.to_numpy(dtype), {"prediction": model.predict(held_out)})


def test_text_and_embedding_features_are_refused_by_name():
    table = pd.DataFrame({"age": TRAIN[:, 0], "note": np.array(["a b", "c d"])[data.BINARY]})
    vectors = table.assign(note=list(data.TWO_REALS))
    words = {"dictionaries": [{"dictionary_id": "Word", "occurrence_lower_bound": "1"}]}
    for rows, extra, kind in [
        (table, {"text_features": ["note"], "feature_calcers": ["BoW"], **words}, "text"),
        (vectors, {"embedding_features": ["note"]}, "embedding"),
    ]:
        model = cb.CatBoostClassifier(**SMALL, **extra).fit(rows, data.BINARY)
        with pytest.raises(TreeOpError, match=rf"{kind} features \(note\)"):
            convert(model)


def test_an_unfitted_model_an_unknown_loss_and_a_cut_off_file_are_refused(tmp_path):
    with pytest.raises(TreeOpError, match="CatBoostRegressor is not fitted"):
        convert(cb.CatBoostRegressor())
    model, path = cb.CatBoostRegressor(**SMALL).fit(TRAIN, data.REAL), tmp_path / "model"
    model.save_model(str(path), format="json")
    document = json.loads(path.read_text())
    document["model_info"]["params"]["loss_function"]["type"] = "Newer"
    with pytest.raises(TreeOpError, match="unknown objective 'Newer'"):
        convert(document)
    assert_matches_trainer(document, regressor(model), HELD_OUT, raw_scores=True)
    model.save_model(str(path))
    whole = path.read_bytes()
    for length in (4, 7, 100, len(whole) - 500):
        path.write_bytes(whole[:length])
        with pytest.raises(TreeOpError, match="cut off"):
            convert(path)


def test_dropped_features_of_an_array_keep_their_places():
    constant = [0, 2, TRAIN.shape[1]]
    train, rows = (np.insert(each, constant, 1.0, axis=1) for each in (TRAIN, HELD_OUT))
    model = cb.CatBoostRegressor(**SMALL).fit(train, data.REAL)
    model.drop_unused_features()
    assert_matches_trainer(model, regressor(model), rows)


@pytest.mark.parametrize("loss", ["Poisson", "RMSEWithUncertainty"])
@pytest.mark.parametrize("is_told", [False, True])
def test_a_regressor_loaded_from_bytes_goes_by_its_own_settings(loss, is_told, tmp_path):
    trained = cb.CatBoostRegressor(**SMALL, loss_function=loss).fit(TRAIN, data.POSITIVE)
    trained.save_model(tmp_path / "model")
    model = cb.CatBoostRegressor(loss_function=loss if is_told else "RMSE")
    model.load_model(blob=(tmp_path / "model").read_bytes())
    assert np.array_equal(model.predict(HELD_OUT), trained.predict(HELD_OUT)) == is_told
    assert_matches_trainer(model, regressor(model), HELD_OUT)


def test_a_json_file_that_was_saved_with_its_pool_converts(tmp_path):
    rows = pd.DataFrame({"size": np.arange(90.0), "kind": list("abc") * 30})
    pool = cb.Pool(rows, rows["size"] % 3 + rows["size"] / 90, cat_features=["kind"])
    model = cb.CatBoostRegressor(**SMALL).fit(pool)
    model.save_model(str(tmp_path / "model.json"), format="json", pool=pool)
    found = Predictor(tmp_path / "model.json").predict(rows)
    np.testing.assert_allclose(found, model.predict(rows))
