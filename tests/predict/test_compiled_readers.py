"""The binding's readers give what the Python plans give: the same bits, or the same refusal."""

import contextlib
import warnings
from decimal import Decimal
from unittest import mock

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from ort_treeop import Predictor, TreeOpError, convert
from ort_treeop.categories import codec_for
from ort_treeop.categories.catboost_hash import catboost_hash
from ort_treeop.data import casts
from ort_treeop.data.plan import FeedPlan
from ort_treeop.metadata import CategoryTable
from ort_treeop.serving import sessions
from tests.predict.trainers import new_model

JOBS = ["cook", "", "señor", "a title of more than twelve bytes", "x" * 120]
ODD_CELLS = [
    *(None, np.nan, np.inf, 1e300, 0.1, -0.0, 2.0, 7, True, 2**24 + 1, 2**53 + 1, 2**70, pd.NA),
    *(np.float32(0.1), np.int8(3), np.uint64(2**63), np.bool_(True), np.complex64(1), Decimal(1)),
    *("1", "cook", "unseen", "\udc80", np.str_("cook"), b"cook", [1.0]),
]


def table(count, seed):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": random.normal(size=count),
            "job": pd.Series(random.choice(JOBS, count), dtype=object),
            "shop": random.integers(5, size=count),
            "paid": random.random(count) < 0.5,
        }
    )


@pytest.fixture(
    scope="module", params=["catboost", "lightgbm", "xgboost", "pipeline", "numbers", "float32"]
)
def model(request):
    rows = table(300, 0)
    y = rows["age"] + rows["job"].map(JOBS.index) + rows["shop"] % 2 + rows["paid"]
    if request.param == "catboost":
        fitted = new_model("catboost", cat_features=["job", "shop"]).fit(rows, y)
    elif request.param == "pipeline":
        steps = make_column_transformer((OneHotEncoder(), ["job", "shop"]), remainder="passthrough")
        fitted = make_pipeline(steps, new_model("forest")).fit(rows, y)
    elif request.param in ("numbers", "float32"):
        fitted = new_model("lightgbm").fit(rows.assign(job=rows["job"].map(JOBS.index)), y)
    else:
        rows = rows.replace("señor", "cook").astype({"job": "category", "shop": "category"})
        fitted = new_model(request.param).fit(rows, y)
    file = convert(fitted, dtype=np.float32 if request.param == "float32" else None)
    return file, request.param in ("numbers", "float32")


@contextlib.contextmanager
def in_python():
    with (
        mock.patch.object(FeedPlan, "_compiled_targets", lambda _: {}),
        mock.patch.object(casts, "encode_plain_cells", lambda *_: None),
    ):
        yield


def outcome(predictor, rows):
    """Give the answer and the graph's input, or the refusal, and any warnings."""
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        try:
            found = predictor.predict(rows)
            inputs = np.concatenate([each["X"] for each in predictor._loaded.feeds(rows)])
            result = found.dtype, found.shape, found.tobytes(), repr(inputs.tolist())
        except TreeOpError as error:
            result = str(error)
    return result, {str(each.message) for each in seen}


def assert_alike(file, cases):
    with in_python():
        plain = Predictor(file, threads=1)
        expected = [outcome(plain, rows) for rows in cases]
    predictor = Predictor(file, threads=1)
    for rows, wanted in zip(cases, expected, strict=True):
        # The first call of a schema makes its shortcut, which the second takes.
        assert [outcome(predictor, rows), outcome(predictor, rows)] == [wanted, wanted], rows
    return sum(not isinstance(result, str) for result, _ in expected)


def rows_for(model, count):
    rows = table(count, 1)
    return (
        rows.assign(job=rows["job"].map(JOBS.index), age=rows["age"] // 0.25) if model[1] else rows
    )


def test_odd_cells_in_records_lists_and_arrays(model):
    frame, cases = rows_for(model, 2), []
    for column in range(3):
        for cell in ODD_CELLS:
            cells = frame.to_numpy(object)
            cells[1, column] = cell
            records = [dict(zip(frame, row, strict=True)) for row in cells]
            cases += [records[1], [records[0], dict(reversed(records[1].items()))]]
            cases += [cells[1:], cells[::-1], cells.tolist(), cells[1:].tolist()]
            cases.append(pd.DataFrame(cells, columns=frame.columns, dtype=object))
    assert assert_alike(model[0], cases) > 50


def test_arrays_of_every_type_and_layout(model):
    numbers = np.array([[0.1, 1, 2, 0], [2**24 + 1, 3, 4, 1], [2**53 + 2, 0, 0, 1], [-7, 2, 9, 0]])
    with np.errstate(all="ignore"):
        arrays = [numbers.astype(code) for code in (*"?bhilqBHILQefdg", ">f8")]
    arrays += [np.asfortranarray(numbers), np.tile(numbers, 2)[:, ::2], numbers * 1e30]
    cases = [part for each in arrays for part in (each, *each[:, None], each[:0], each[:, :3])]
    assert_alike(model[0], cases + [each.tolist() for each in cases[:84]])


def frames(frame):
    """Give the rows in each way that a library may store them."""
    gaps = frame.astype({"shop": "Int16", "paid": "boolean"}).mask(np.eye(*frame.shape, -2, bool))
    for rows in (frame, gaps, gaps.assign(job=frame["job"], shop=frame["shop"])):
        coded = rows.astype({"job": "category", "shop": "category"})
        yield from (
            rows,
            coded,
            rows.convert_dtypes(),
            rows.convert_dtypes(dtype_backend="pyarrow"),
        )
        for source in (rows, coded):
            arrow = pa.Table.from_pandas(source)
            split = pa.concat_tables([arrow[:3], arrow[3:3], arrow[3:]])
            yield from (
                arrow,
                split,
                arrow[5:].to_batches()[0],
                split.to_pandas(types_mapper=pd.ArrowDtype),
            )
            yield from (pl.from_arrow(split, rechunk=False), pl.from_arrow(arrow)[9:])
        yield pa.Table.from_pandas(rows).append_column("tags", pa.array([[1]] * len(rows)))
        yield pl.from_pandas(rows).with_columns(tags=pl.lit([1])).select(pl.all().reverse())


@pytest.mark.parametrize("batch_bytes", [2**23, 2**8])
def test_frames_of_every_storage(model, batch_bytes, monkeypatch):
    monkeypatch.setattr(sessions, "BATCH_BYTES", batch_bytes)
    monkeypatch.setattr("ort_treeop.data.plan._PREFETCH_ROWS", 1)
    frame = rows_for(model, 20).replace("señor", "cook")
    assert assert_alike(model[0], list(frames(frame))) > 10


@pytest.mark.parametrize("form", [pd.DataFrame, pa.Table.from_pandas, pl.from_pandas])
def test_plain_frames_need_no_python_for_their_categories(model, form, monkeypatch):
    rows = rows_for(model, 9000).replace("señor", "cook")
    predictor = Predictor(model[0], threads=1)
    expected = predictor.predict(rows.to_dict("list"))
    monkeypatch.setattr("ort_treeop.data.plan.encode_cells", None)
    np.testing.assert_array_equal(predictor.predict(form(rows)), expected)


@pytest.mark.parametrize("unseen", ["minus_one", "hash"])
@pytest.mark.parametrize("hashed", [False, True])
def test_the_cache_gives_the_codecs_own_codes_when_it_is_full(hashed, unseen):
    texts = tuple(map(str, range(0, 900, 3)))
    values, kind = (
        (tuple(map(catboost_hash, texts)), "catboost_hash") if hashed else (texts, "string")
    )
    codec = codec_for(CategoryTable(0, values, kind, unseen))
    cells = [each for n in range(6000, -50, -1) for each in (n, str(n), float(n))]
    expected = list(map(codec.encode, cells))
    for _ in range(2):
        assert list(map(codec.codes.get, cells)) == expected
