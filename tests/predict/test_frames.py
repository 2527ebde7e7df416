"""pandas, Polars and Arrow tables: names and categories."""

import catboost
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from ort_treeop import TreeOpError
from ort_treeop.conversion.catboost_hash import catboost_hash
from ort_treeop.metadata import xgboost_names
from ort_treeop.predictor import Predictor, served
from tests.predict.trainers import (
    assert_close,
    assert_same_answer,
    new_model,
    numeric_rows,
    shops_and_grades,
)

FORMS = {
    "pandas": lambda frame: frame,
    "nullable": lambda frame: frame.convert_dtypes(),
    "pandas on arrow": lambda f: pa.table(f).to_pandas(types_mapper=pd.ArrowDtype),
    "objects": lambda frame: frame.astype(object),
    "polars": pl.from_pandas,
    "polars text": lambda f: pl.from_pandas(f).with_columns(pl.col("colour").cast(pl.String)),
    "arrow": lambda frame: pa.concat_tables([pa.table(frame[:50]), pa.table(frame[50:])]),
    "record batch": pa.RecordBatch.from_pandas,
    "dict": lambda frame: {name: frame[name].tolist() for name in frame},
}


def shop(n_rows=300, seed=0, colours=("red", "green", "blue", "NA")):
    rng = np.random.default_rng(seed)
    colour, store = rng.integers(len(colours), size=n_rows), rng.integers(3, size=n_rows)
    frame = pd.DataFrame(
        {
            "unit price": rng.normal(size=n_rows),
            "colour": pd.Categorical(np.array(colours)[colour]),
            "store": pd.Categorical(np.array([30, 1, 100_500])[store]),
        }
    )
    return frame, frame["unit price"] + colour % 2 * 3 + colour + store * 2


def fit_on_shop(trainer, **settings):
    one_hot = {"cat_features": ["colour", "store"], "one_hot_max_size": 9, "iterations": 20}
    return new_model(trainer, **(one_hot if trainer == "catboost" else {})).fit(*shop(**settings))


@pytest.fixture(scope="module", params=["histogram", "xgboost", "lightgbm", "catboost"])
def fitted(request):
    model = fit_on_shop(request.param)
    return request.param, model, Predictor(model)


@pytest.mark.parametrize("form", FORMS)
def test_columns_go_by_name_and_categories_by_value(fitted, form, monkeypatch):
    trainer, model, predictor = fitted
    frame = shop(seed=1)[0]
    frame.loc[::7, "unit price"] = np.nan
    if trainer != "catboost":
        frame.loc[::5, "colour"] = frame.loc[::11, "store"] = np.nan
    expected = model.predict(frame)
    frame["colour"] = frame["colour"].cat.reorder_categories(["red", "NA", "green", "blue"])
    frame = frame.assign(note="x")[["note", "store", "colour", "unit price"]]
    monkeypatch.setattr(served, "BATCH_BYTES", 3200)
    assert_same_answer(predictor.predict(FORMS[form](frame)), expected)
    assert predictor.predict(FORMS[form](frame[:0])).shape == (0,)


def test_an_unseen_category_is_treated_as_the_trainer_treats_it(fitted):
    trainer, model, predictor = fitted
    frame = shop(seed=1, colours=("red", "pink"))[0]
    if trainer == "xgboost":
        with pytest.raises(TreeOpError, match=r"column 'colour': the category 'pink' was not in"):
            predictor.predict(frame)
    else:
        assert_close(predictor.predict(frame), model.predict(frame))


def test_arrays_hold_what_the_trainer_expects_there(fitted):
    trainer, model, predictor = fitted
    frame = shop(seed=1)[0]
    rows = frame.to_numpy()
    if trainer in ("xgboost", "lightgbm"):
        rows = np.c_[frame["unit price"], frame["colour"].cat.codes, frame["store"].cat.codes]
    assert_close(predictor.predict(rows), model.predict(frame))


def test_a_missing_column_is_named(fitted):
    with pytest.raises(TreeOpError, match="missing column 'store'"):
        fitted[2].predict(shop()[0].drop(columns="store"))


def test_codes_in_a_frame_are_not_taken_for_unseen_categories():
    frame = shop()[0]
    with pytest.raises(TreeOpError, match="not their codes"):
        Predictor(fit_on_shop("lightgbm")).predict(frame.assign(colour=frame["colour"].cat.codes))


@pytest.mark.parametrize(("value", "message"), [(None, "is missing"), (1.5, "whole number")])
def test_catboost_refuses_what_its_trainer_refuses(value, message):
    frame = shop()[0].astype({"store": object})
    frame.loc[8, "store"] = value
    with pytest.raises(TreeOpError, match=f"row 8 .*column 'store'.*{message}"):
        Predictor(fit_on_shop("catboost")).predict(frame)


def test_the_hash_is_catboosts_at_every_length():
    rng = np.random.default_rng(0)
    texts = ["".join(rng.choice(list(a), n)) for a in ("abz XY", "aé語😀") for n in range(200)]
    texts = sorted(set(texts))
    pool = catboost.Pool(np.zeros((len(texts), 1)), group_id=texts, thread_count=1)
    expected = np.asarray(pool.get_group_id_hash()).astype(np.uint32).view(np.int32)
    assert list(map(catboost_hash, texts)) == expected.tolist()


def test_xgboost_categories_beyond_ascii_are_right_or_refused():
    colours = ("grün", "rot", "weiß", "x")
    model = fit_on_shop("xgboost", colours=colours)
    frame = shop(seed=1, colours=colours)[0]
    assert_close(Predictor(model).predict(frame), model.predict(frame))
    predictor, fewer = Predictor(model), frame.astype({"colour": str}).query("colour == 'rot'")
    if predictor.metadata.categories[0].value_type == "xgboost_bytes" and "grün" not in (
        xgboost_names(predictor.metadata.categories[0], ())
    ):
        with pytest.raises(TreeOpError, match="garbled"):
            predictor.predict(fewer)
    else:  # Later releases store the names whole.
        assert_close(predictor.predict(fewer), model.predict(frame.loc[fewer.index]))


def test_lightgbm_tables_without_a_column_go_to_the_category_columns_in_order():
    frame, target = shops_and_grades()
    model = new_model("lightgbm").fit(frame, target, categorical_feature=["shop"])
    predictor, plain = Predictor(model), frame.astype({"grade": int})
    assert_close(predictor.predict(frame[frame.columns[::-1]]), model.predict(frame))
    with pytest.raises(TreeOpError, match="1 category columns"):
        predictor.predict(plain)
    assert_close(Predictor(model, example=frame).predict(plain), model.predict(frame))


def test_a_category_column_without_a_table_is_not_guessed_at():
    frame, target = shop()
    frame = frame[["unit price", "store"]]
    forest = new_model("forest").fit(frame, target)
    assert_close(Predictor(forest).predict(frame), forest.predict(frame))
    booster = new_model("lightgbm").fit(frame.astype(float), target)
    with pytest.raises(TreeOpError, match="'store': it has a category type"):
        Predictor(booster).predict(frame)


def test_ids_beyond_float64_stay_apart():
    ids = 2**60 + np.arange(200) % 2
    model = new_model("catboost", cat_features=["id"]).fit(pd.DataFrame({"id": ids}), ids % 2 * 1.0)
    expected = model.predict(pd.DataFrame({"id": ids}))
    assert expected[0] != expected[1]
    assert_close(Predictor(model).predict(pl.DataFrame({"id": ids})), expected)


def test_a_loose_name_never_takes_another_features_column():
    rows, target = numeric_rows()
    frame = pd.DataFrame(rows, columns=["a", "A", "b c", "d"])
    model = new_model("forest").fit(frame, target)
    predictor = Predictor(model)
    assert predictor.feature_names_in_.tolist() == list(frame)
    assert_close(predictor.predict(frame.rename(columns={"b c": " B_C"})), model.predict(frame))
    with pytest.raises(TreeOpError, match="missing column 'A'"):
        predictor.predict(frame.drop(columns="A"))
    with pytest.raises(TreeOpError, match="more than one column could be 'd'"):
        predictor.predict(pd.concat([frame, frame["d"]], axis=1))
    with pytest.raises(TreeOpError, match="column 'd': its type, datetime64"):
        predictor.predict(frame.assign(d=pd.Timestamp(0)))


def test_a_model_without_names_takes_exactly_its_columns_in_order():
    rows, target = numeric_rows()
    model = new_model("xgboost").fit(rows, target)
    frame = pd.DataFrame(rows, columns=list("dcba"), index=np.arange(200) ** 2)
    assert_close(Predictor(model).predict(pa.table(frame)), model.predict(rows))
    with pytest.raises(TreeOpError, match="4 columns by position"):
        Predictor(model).predict(frame.assign(id=1))


@pytest.mark.parametrize("form", [lambda frame: frame, pa.table], ids=["pandas", "arrow"])
def test_columns_with_two_levels_of_names(form):
    names = pd.MultiIndex.from_product([["price (net)", "count"], ["min", "max"]])
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 4)), columns=names)
    trained = new_model("xgboost").fit(frame, frame.to_numpy() @ [1, 2, 3, 4])
    assert_close(Predictor(trained).predict(form(frame.iloc[:, ::-1])), trained.predict(frame))
