"""A column may hold dates or durations, whose parts a user's converter takes."""

import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from ort_treeop import Predictor, TreeOpError, convert, register_converter
from ort_treeop.categories.times import all_microseconds
from ort_treeop.cli.main import main
from ort_treeop.columns.calendar import DATE_PARTS, Time
from ort_treeop.columns.graph import input_columns, side_by_side
from ort_treeop.conversion.model import Model
from ort_treeop.conversion.writer.lower import lower
from ort_treeop.metadata import Metadata
from ort_treeop.runtime.session import Session
from tests.predict.trainers import assert_close, new_model

RANDOM = np.random.default_rng(0)
OPENED = pd.Series(pd.to_datetime(RANDOM.integers(1.4e9, 1.7e9, 300), unit="s"))
FRAME = pd.DataFrame(
    {
        "opened": OPENED.mask(OPENED.index == 3),
        "born": (OPENED - pd.to_timedelta(RANDOM.integers(7000, 30000, 300), "D")).dt.normalize(),
        "pay": RANDOM.normal(size=300),
    }
)


def features(X):
    return {
        "month": X["opened"].dt.month,
        "weekend": X["opened"].dt.dayofweek > 4,
        "age": (X["opened"] - X["born"]).dt.days / 365.25,
        "since": (pd.Timestamp("2025-01-01") - X["opened"]).dt.days,
        "recent": X["opened"] >= datetime.datetime(2020, 1, 1),
        "pay": X["pay"],
    }


def add_features(X):
    return pd.DataFrame(features(X))


def fitted(trainer="lightgbm"):
    register_converter(add_features, lambda _, X: features(X))
    target = add_features(FRAME).fillna(0).astype(float) @ [0.2, 1, 0.05, 0.001, 1, 1]
    return make_pipeline(FunctionTransformer(add_features), new_model(trainer)).fit(FRAME, target)


def test_every_part_is_that_of_pandas():
    midnights = np.arange("1699-01-01", "2102-01-01", dtype="M8[D]").astype("M8[us]")
    far = np.array(["0001-01-01", "9999-12-31T23:59:59", "NaT"], "M8[us]")
    times = np.concatenate([midnights, midnights[::7] - 1, far, OPENED.to_numpy("M8[us]")])
    parts = side_by_side(part(Time.of(input_columns(1))) for part in DATE_PARTS.values())
    model = Model(
        Metadata("test", "regression", 1, "float64"), {"prediction": parts}, np.dtype(float)
    )
    (found,) = Session(lower(model)).run({"X": all_microseconds(times, "date")[:, None]})
    names = [n.replace("dayof", "day_of_").replace("weekday", "day_of_week") for n in DATE_PARTS]
    np.testing.assert_array_equal(found.T, [getattr(pd.Series(times).dt, n) for n in names])


@pytest.mark.parametrize("trainer", ["lightgbm", "xgboost"])
def test_dates_in_every_form_of_rows(trainer):
    model = fitted(trainer)
    expected = model.predict(FRAME)
    records = FRAME.to_dict("records")
    texts = [{**each, "born": str(each["born"].date())} for each in records]
    plain = [{**each, "born": each["born"].date()} for each in records]
    nanoseconds = FRAME.astype({"opened": "M8[ns]"})
    forms = FRAME, nanoseconds, pl.from_pandas(FRAME), pa.table(FRAME), records, texts, plain
    sources = [convert(model, example=FRAME), convert(model, example=texts, inputs="columns")]
    for predictor in (pickle.loads(pickle.dumps(Predictor(model))), *map(Predictor, sources)):
        for rows in forms:
            assert_close(predictor.predict(rows), expected)
        assert_close(predictor.predict(texts[7]), expected[7:8])
    explanation = Predictor(model).explain(FRAME[:9])
    assert_close(explanation.values.sum(axis=1) + explanation.base_values, expected[:9])


def test_durations():
    def parts(X):
        return {"days": X["wait"].dt.days, "hours": X["wait"] / pd.Timedelta(hours=1)}

    def transform(X):
        return pd.DataFrame(parts(X))

    register_converter(transform, lambda _, X: parts(X))
    rows = pd.DataFrame({"wait": FRAME["opened"] - OPENED[0]})
    model = make_pipeline(FunctionTransformer(transform), new_model("xgboost"))
    model.fit(rows, transform(rows)["hours"].fillna(0) % 7)
    for given in (rows, rows.to_dict("records"), pl.from_pandas(rows)):
        assert_close(Predictor(model).predict(given), model.predict(rows))


@pytest.mark.parametrize("unit", ["s", "ns"])
@pytest.mark.parametrize("steps", [[], [StandardScaler()]])
def test_a_bare_date_or_duration_is_the_count_of_the_examples_unit(steps, unit):
    opened = FRAME["opened"].dt.as_unit(unit)
    for rows in (opened.to_frame(), (opened - opened[0]).dt.as_unit(unit).to_frame()):
        model = make_pipeline(*steps, new_model("forest")).fit(rows, FRAME["pay"])
        predictor = pickle.loads(pickle.dumps(Predictor(model, example=rows)))
        for given in (rows, rows.to_dict("records")):
            assert_close(predictor.predict(given), model.predict(rows))


def test_a_dates_number_needs_an_example_and_the_refusal_names_the_line():
    step = FunctionTransformer(lambda X: np.c_[(X["opened"] - X["born"]).astype("int64") / 7])
    model = make_pipeline(step, new_model("lightgbm")).fit(FRAME, FRAME["pay"])
    assert_close(Predictor(model, example=FRAME).predict(FRAME), model.predict(FRAME))
    step.func = lambda X: np.c_[pd.to_datetime(X["born"]).astype("int64")]
    with pytest.raises(TreeOpError, match=r"test_dates.py, line \d+ .*example= must show"):
        Predictor(model)


ZONED = FRAME.assign(born=FRAME["born"].dt.tz_localize("UTC"))


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (ZONED, "has a time zone"),
        (pl.from_pandas(ZONED), "has a time zone"),
        (pa.table(ZONED), "has a time zone"),
        (FRAME.assign(born="2001-02-03T04:05:06Z"), "has a time zone"),
        (FRAME.assign(born="01/02/2003"), "can be read in two ways"),
        (FRAME.assign(born="2003-02-30"), "is not a date"),
        (FRAME.assign(born=20030201), "the model takes a date"),
        (FRAME.assign(born=pd.Timedelta(days=1)), "the model takes a date"),
        (FRAME.assign(born=pd.Timestamp(1)), "round it to whole seconds"),
    ],
)
def test_a_date_that_is_in_doubt_is_refused(rows, cause):
    with pytest.raises(TreeOpError, match=rf"row 0 .* column 'born': .*{cause}"):
        Predictor(fitted()).predict(rows)


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_the_command_reads_dates(suffix, tmp_path):
    model, data, scores = fitted(), tmp_path / f"rows.{suffix}", tmp_path / "scores.csv"
    (tmp_path / "model.onnx").write_bytes(convert(model, example=FRAME).SerializeToString())
    if suffix == "jsonl":
        FRAME.to_json(data, orient="records", lines=True, date_format="iso", double_precision=15)
    else:
        getattr(FRAME, f"to_{suffix}")(data, index=False)
    assert main(list(map(str, ["predict", tmp_path / "model.onnx", data, "-o", scores]))) == 0
    assert_close(pd.read_csv(scores)["prediction"].to_numpy(), model.predict(FRAME))
