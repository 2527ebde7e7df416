"""A plain function, or a user's `transform`, converts without a converter."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor

from ort_treeop import Predictor, TreeOpError, convert
from ort_treeop.columns.types import RowTypes, Typing
from ort_treeop.conversion.model import Model, Options
from ort_treeop.conversion.readers.sklearn.pipeline.feeding import fed_by, input_matrix
from ort_treeop.conversion.readers.sklearn.pipeline.steps import apply_step
from ort_treeop.conversion.readers.sklearn.precision import settle
from ort_treeop.conversion.writer.lower import lower
from ort_treeop.data.rows import ExampleRows
from ort_treeop.metadata import Metadata
from tests.predict.trainers import new_model

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "pay": np.where(np.arange(200) % 17, RANDOM.normal(0, 9, 200).round(1), np.nan),
        "debt": RANDOM.uniform(1, 9, 200).astype(np.float32),
        "age": RANDOM.integers(-20, 80, 200),
        "home": RANDOM.choice(np.array(["own", "rent", "other", None]), 200),
        "opened": pd.to_datetime(RANDOM.integers(1.4e9, 1.7e9, 200), unit="s").astype(str),
    }
)
NUMBERS = FRAME[["pay", "debt", "age"]]
Y = RANDOM.normal(size=200)


def assert_converts(rows, *steps):
    model = make_pipeline(*steps, DecisionTreeRegressor(random_state=0)).fit(rows, Y)
    predictor = pickle.loads(pickle.dumps(Predictor(model, example=rows)))
    np.testing.assert_allclose(predictor.predict(rows), model.predict(rows), rtol=1e-6)
    if isinstance(rows, pd.DataFrame):
        others = rows.apply(lambda column: column.sample(frac=1, random_state=column.size).values)
        others = others.assign(age=rows["age"].to_numpy())
        np.testing.assert_allclose(predictor.predict(others), model.predict(others), rtol=1e-6)


def arithmetic(X):
    X = X.drop(columns=["home", "opened"]).rename(columns={"pay": "wage"})
    X["rest"], X["tens"], X["one"] = X.wage % 0.7, X["age"] // -10, 1
    X["debt"] += X["wage"].fillna(0).astype(int)
    X.loc[X["age"] < 0, "wage"] = 3.5
    X["kept"] = X["wage"].where(X["age"].between(20, 50)).clip(-3, 3)
    X["sign"] = np.select([X.wage > 4, X.rest.isna()], [np.sign(X.tens), 2], np.trunc(X.debt))
    return X.assign(ratio=lambda d: (d["wage"] / d["debt"]).astype("float32"))


def categories(X):
    return pd.DataFrame(
        {
            "owns": (X["home"] == "own").astype(int),
            "known": X["home"].isin(["own", "rent"]) & (X["home"] != "rent"),
            "risk": X["home"].fillna("none").map({"rent": 2, "none": 5}).fillna(-1),
            "absent": pd.isna(X["home"]),
            "round": X["age"].isin([10, 20, 30]),
            "band": pd.cut(X["pay"], [-5, 0, 0.5, 7], labels=False, include_lowest=True),
        }
    )


def dates(X):
    opened = pd.to_datetime(X["opened"])
    seconds = (opened - pd.Timestamp("2020-01-01")) // pd.Timedelta("1s")
    season = opened.dt.month.map({n: np.sin(np.pi * n / 6) for n in range(1, 13)})
    return np.c_[seconds, season, opened.isna(), X[["age"]]]


def on_arrays(X):
    X = np.array(X, dtype=float)
    X[:, 0] = X[:, 0] * X[:, 1]
    view = X[:, 2]
    view -= 3 + X[:, 1].astype(int)
    X[np.isnan(X)] = 0
    return np.hstack(
        [X[:, :2] / np.array([2, 3]), np.column_stack([X[:, 2] % 7, np.tanh(X[:, 1])])]
    )


def rounded_and_cyclic(X):
    opened, few = pd.to_datetime(X["opened"]), X["age"] % 5
    return np.c_[
        np.sin(2 * np.pi * opened.dt.month / 12),
        np.cos((opened.dt.hour + opened.dt.minute / 60) / 24 * 2 * np.pi),
        opened.dt.isocalendar().week.astype(int),
        opened.dt.is_month_end | opened.dt.is_month_start,
        opened.astype("int64") // 1000,
        (X["pay"] / 4).round(2),
        X["debt"].round(1),
        np.round(X["age"], -1),
        (X["pay"] % few).fillna(99),
        (X["age"] // few).clip(-99, 99).fillna(100),
        X["age"].to_numpy() % few.to_numpy(),
    ]


def along_rows(X):
    both = X[["pay", "debt"]]
    return np.c_[
        both.sum(axis=1),
        both.mean(axis=1),
        both.max(axis=1),
        np.nanmin(both.values, axis=1),
        np.isnan(both.to_numpy().sum(axis=1)),
        X[["debt"]].assign(half=X["debt"] / 3).mean(axis=1),
        X.isna().sum(axis=1),
        (both > 4).any(axis=1),
        (both > 4).all(axis=1),
    ]


def risk(pay, limit):
    if pd.isna(pay):
        return -1
    return min(pay, limit) if 0 < pay < 20 else int(pay < -5)


def by_cell(X):
    X = X.replace([np.inf, 0], np.nan)
    rich = X["pay"] > 3
    X.loc[rich, "pay"] *= X.loc[rich, "debt"]
    return np.c_[
        X["pay"].apply(risk, limit=7.5),
        X["debt"].map(lambda debt: debt * 0.1),
        X["home"].apply(lambda home: 1 if home in ("own", "rent") else 0),
        X.apply(lambda row: row.age / row["debt"] if row["home"] == "own" else 2, axis=1).fillna(0),
    ]


def on_text(X):
    home = X["home"].where(X["home"].isin(["own", "rent"]), "lodger_7")
    dummies = pd.get_dummies(X[["home"]], dtype=int)
    return np.c_[
        X["home"].str.len(),
        X["home"].str.upper().str.contains("R", na=False),
        X["home"].replace({"other": "own"}) == "own",
        X["home"].fillna("").apply(lambda text: text.count("e")),
        pd.to_numeric(home.str.split("_").str[1]),
        home.str.extract(r"(\d)")[0].astype(float),
        (home + "/" + X["home"]).isin(["own/own", "lodger_7/other"]),
        dummies.reindex(columns=["home_own", "home_boat", "home_rent"], fill_value=0),
        X.select_dtypes("number").fillna(0).iloc[:, 0],
    ]


@pytest.mark.parametrize("function", [arithmetic, categories, dates])
def test_a_function_of_a_frame_converts(function):
    assert_converts(FRAME, FunctionTransformer(function))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("function", [rounded_and_cyclic, along_rows, by_cell, on_text])
def test_a_function_gives_its_own_values_to_the_last_bit(function):
    step = FunctionTransformer(function).fit(FRAME)
    matrix, inputs = input_matrix(
        step, Options(example=ExampleRows(FRAME), row_types=RowTypes(Typing()))
    )
    columns = apply_step(step, matrix, inputs).columns
    metadata = fed_by(inputs, Metadata("test", "regression", 5, "float64", predict_ndim=2))
    model = Model(metadata, {"prediction": columns}, np.dtype(np.float64))
    found = Predictor(lower(settle(model, matrix.typing, Options(example=ExampleRows(FRAME)))))
    np.testing.assert_array_equal(found.predict(FRAME), function(FRAME).astype(np.float64))


@pytest.mark.parametrize(
    ("function", "row"),
    [
        (lambda X: np.c_[X["home"].str.len()], {"home": "boat"}),
        (lambda X: np.c_[np.sin(X["age"] / 7)], {"age": 2.5}),
    ],
)
def test_a_value_that_a_table_lacks_is_refused(function, row):
    rows = FRAME.assign(age=FRAME["age"].abs())
    model = make_pipeline(FunctionTransformer(function), DecisionTreeRegressor()).fit(rows, Y)
    with pytest.raises(TreeOpError, match="example="):
        Predictor(model)
    predictor = Predictor(model, example=rows)
    np.testing.assert_allclose(predictor.predict(rows), model.predict(rows))
    with pytest.raises(TreeOpError, match="has no exact answer"):
        predictor.predict(rows.head(1).assign(**row))


def test_a_dummy_whose_name_fits_two_columns_comes_from_either():
    names = ["home_type_flat", "home_type_loft"]
    rows = pd.DataFrame(
        {"home": ["own", "type_flat"] * 100, "home_type": RANDOM.choice(["loft", "barn"], 200)}
    )
    step = FunctionTransformer(lambda X: pd.get_dummies(X).reindex(columns=names, fill_value=0))
    model = make_pipeline(step, DecisionTreeRegressor()).fit(rows, Y)
    predictor = Predictor(model, example=rows[rows["home"] == "own"])
    np.testing.assert_array_equal(predictor.predict(rows), model.predict(rows))


def test_a_date_that_a_format_would_make_missing_is_not_read():
    def month(**options):
        def function(X):
            return np.c_[pd.to_datetime(X["opened"], format="%Y-%m-%d", **options).dt.month]

        return make_pipeline(FunctionTransformer(function), DecisionTreeRegressor())

    days = FRAME.assign(opened=FRAME["opened"].str[:10])
    with pytest.raises(TreeOpError, match="14:30:00 missing: leave out errors="):
        Predictor(month(errors="coerce").fit(days, Y), example=days)
    model = month().fit(days, Y)
    np.testing.assert_array_equal(Predictor(model, example=days).predict(days), model.predict(days))


def test_free_text_is_not_tabulated():
    step = FunctionTransformer(lambda X: np.c_[X["opened"].str.len()])
    with pytest.raises(TreeOpError, match="200 of its 200 rows have a value of their own"):
        Predictor(make_pipeline(step, DecisionTreeRegressor()).fit(FRAME, Y), example=FRAME)


@pytest.mark.parametrize("trainer", ["lightgbm", "catboost"])
def test_a_booster_takes_computed_categories(trainer):
    def bands(X):
        home = X["home"].fillna("none")
        band = pd.cut(X["age"], [-np.inf, 0, 30, np.inf], labels=["a", "b", "c"])
        return pd.DataFrame({"home": home.astype("category"), "band": band, "owns": home == "own"})

    options = {"cat_features": ["home", "band"]} if trainer == "catboost" else {}
    model = make_pipeline(FunctionTransformer(bands), new_model(trainer, **options)).fit(FRAME, Y)
    found = Predictor(model, example=FRAME).predict(FRAME)
    np.testing.assert_allclose(found, model.predict(FRAME), atol=1e-6)


@pytest.mark.parametrize("rows", [NUMBERS, NUMBERS.to_numpy(np.float32)], ids=["frame", "array"])
def test_a_function_of_an_array_converts(rows):
    assert_converts(rows, FunctionTransformer(on_arrays), FunctionTransformer(lambda X: X * 0.1))


def test_a_file_has_numpys_remainders_and_quotients():
    rows = np.arange(-150, 150)[:, None] / 10  # 1.0 // 0.1 is 9, although 1.0 / 0.1 is 10.
    step = FunctionTransformer(lambda X: np.c_[X % 0.1, X // 0.1, X % -0.3, X // -0.3])
    trees = HistGradientBoostingRegressor(max_iter=10, min_samples_leaf=1)
    model = make_pipeline(step, trees).fit(rows, np.resize(Y, 300))
    predictor = Predictor(convert(model, example=rows))
    np.testing.assert_allclose(predictor.predict(rows), model.predict(rows), atol=1e-6)


def test_a_missing_value_is_not_cast_to_an_integer():
    model = make_pipeline(FunctionTransformer(lambda X: X.astype(int)), DecisionTreeRegressor())
    predictor = Predictor(model.fit(NUMBERS.fillna(0), Y))
    np.testing.assert_allclose(
        predictor.predict(NUMBERS.fillna(0)), model.predict(NUMBERS.fillna(0))
    )
    with pytest.raises(TreeOpError, match="got a missing or infinite value"):
        predictor.predict(NUMBERS)


def test_computed_categories_feed_an_encoder():
    def bands(X):
        return X[["home"]].assign(
            kind=X["home"].map({"own": "safe", "rent": "risky"}),
            band=pd.cut(X["age"], [0, 30, 60, np.inf], right=False),
            named=pd.cut(X["debt"], [0, 2.1, 5], labels=["low", "high"]).astype(str),
            side=np.where(X["pay"] > 0, "up", np.where(X["age"] > 30, "old", "young")),
        )

    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    assert_converts(FRAME, FunctionTransformer(bands), encoder)


def test_a_function_of_one_text_column_feeds_a_vectorizer():
    text = make_pipeline(FunctionTransformer(lambda s: s.fillna("no home")), TfidfVectorizer())
    assert_converts(FRAME, make_column_transformer((text, "home"), ("passthrough", ["age"])))


class Centred(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.means_ = X[["pay", "debt"]].mean()
        return self

    def transform(self, X):
        if not isinstance(X, pd.DataFrame):
            raise TypeError("a frame is needed")
        return self._joined(X[["pay", "debt"]].fillna(0) - self.means_, X.iloc[:, 2])

    def _joined(self, *parts):
        return pd.concat(parts, axis=1)


def test_a_class_of_the_users_converts_and_stays_unchanged():
    step = Centred()
    assert_converts(FRAME, step, StandardScaler())
    assert list(vars(step)) == ["means_"]


def swallowing(X):
    try:
        return X - X.mean()
    except AttributeError:
        return X


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda X: X - X.mean(), "`mean` reads other rows"),
        (lambda X: X.assign(age=X["age"].shift()), "`shift` is not among"),
        (lambda X: X if (X["age"] > 0).any() else -X, "`any` is not among"),
        (lambda X: X.assign(age=X["age"].clip(X["pay"])), "use np.minimum"),
        (lambda X: X / len(X), "counts the rows"),
        (lambda X: X[::-1], "selects rows"),
        (lambda X: np.cumsum(X), "cumsum does not convert"),
        (lambda X: X.assign(age=[max(0, each) for each in X["age"]]), "reads the values"),
        (lambda X: X.assign(age=pd.cut(X["age"], 3, labels=False)), "list of edges"),
        (lambda X: X.assign(age=pd.qcut(X["age"], 3, labels=False)), "does not convert"),
        (lambda X: X.assign(pay=np.sin(X["pay"])), "sin converts only on few values"),
        (lambda X: X.assign(pay=X["pay"].apply(lambda v: round(v, 1))), "Python rounds"),
        (lambda X: X.assign(pay=X["pay"].apply(lambda v: v is None)), "use pd.isna"),
        (lambda X: X.assign(pay=X["pay"].apply(lambda v: len(f"{v}"))), "reads the values"),
        (lambda X: X.assign(pay=X["pay"].apply(lambda v: isinstance(v, float))), "type of a"),
        (lambda X: X + pd.Timestamp.now().year, "changes from call to call"),
        (lambda X: X + pd.Timestamp("today").year, "changes from call to call"),
        (swallowing, "`try` branches"),
    ],
)
def test_a_refusal_names_the_line(function, cause):
    model = make_pipeline(FunctionTransformer(function), DecisionTreeRegressor(max_depth=2))
    with pytest.raises(TreeOpError, match=rf"test_own_functions.py, line \d+ .*{cause}"):
        Predictor(model.fit(NUMBERS, Y), example=NUMBERS)
