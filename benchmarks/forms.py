"""`Predictor` beside each trainer's own `predict`, on every form of rows and at every size.

python -m benchmarks.forms [NAME ...] [--worst 3]

A trainer is given the same rows if it takes their form. If not, its time includes making a pandas
frame of them, or an array of a sparse matrix, as its user's would.
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import catboost
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import scipy.sparse
import xgboost
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor
from threadpoolctl import threadpool_limits

from benchmarks import page
from benchmarks.calls import MIXED, WIDE, Call, as_frame, batches, in_blocks, seconds, trained
from benchmarks.datasets import Dataset
from benchmarks.sections import Row, figure
from ort_treeop import Predictor

SIZES = (1, 100, 5000)
BATCHES = 3
TRAINING_ROWS = 5000
NUMBERS = Dataset(columns=MIXED.columns)


class Form(NamedTuple):
    trained_on: str
    """An "array", or a frame that is of "numbers", "wide" or "mixed"."""
    make: Callable[[Any], Any]
    """Makes the form of such rows."""
    usual: Callable[[Any], Any] = lambda rows: rows
    """What a user does for a trainer that does not take the form."""
    sizes: tuple[int, ...] = SIZES


def with_text(frame: pd.DataFrame, text: Any = "str") -> pd.DataFrame:
    return frame.astype(dict.fromkeys(frame.select_dtypes("category"), text))


def with_enums(frame: pd.DataFrame) -> pl.DataFrame:
    coded = frame.select_dtypes("category")
    enums = {name: pl.Enum(cells.cat.categories.tolist()) for name, cells in coded.items()}
    return pl.from_pandas(with_text(frame), schema_overrides=enums)


def as_pandas(rows: Any) -> pd.DataFrame:
    return rows.to_pandas() if hasattr(rows, "to_pandas") else pd.DataFrame(rows)


def with_categories(rows: Any) -> pd.DataFrame:
    frame = as_pandas(rows)
    return frame.astype(dict.fromkeys(frame.columns[: len(MIXED.cardinalities)], "category"))


def named_forms(trained_on: str, usual: Call) -> dict[str, Form]:
    form = partial(Form, trained_on, usual=usual)
    return {
        "record": Form(trained_on, lambda f: f.to_dict("records")[0], lambda r: usual([r]), (1,)),
        "list of records": form(lambda frame: frame.to_dict("records")),
        "dict of lists": form(lambda frame: frame.to_dict("list")),
        "dict of arrays": form(lambda frame: {name: frame[name].to_numpy() for name in frame}),
        "pandas": form(pd.DataFrame.copy),
        "pandas, a block a column": form(in_blocks),
        "pandas, nullable": form(pd.DataFrame.convert_dtypes),
        "pandas on Arrow": form(on_arrow, usual=off_arrow),
        "Polars": form(pl.from_pandas),
        "Arrow": form(partial(pa.Table.from_pandas, preserve_index=False)),
    }


def on_arrow(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.astype(dict.fromkeys(frame.select_dtypes("number"), "double[pyarrow]"))


def off_arrow(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.astype(dict.fromkeys(frame.select_dtypes("number"), float))


def mostly_zero(rows: np.ndarray) -> np.ndarray:
    return np.where(rows > 1, rows, 0)


FORMS = {
    "float32": Form("array", lambda rows: rows.astype(np.float32)),
    "float64": Form("array", lambda rows: rows.astype(np.float64)),
    "int64": Form("array", lambda rows: (rows * 2).astype(np.int64)),
    "float32, Fortran order": Form("array", lambda rows: rows.astype(np.float32, order="F")),
    "float64, Fortran order": Form("array", lambda rows: rows.astype(np.float64, order="F")),
    "list of lists": Form("array", np.ndarray.tolist, np.array),
    "CSR": Form("array", lambda r: scipy.sparse.csr_matrix(mostly_zero(r)), lambda m: m.toarray()),
    "CSC": Form("array", lambda r: scipy.sparse.csc_matrix(mostly_zero(r)), lambda m: m.toarray()),
    **named_forms("numbers", as_pandas),
    **{f"{name}, 200 columns": form for name, form in named_forms("wide", as_pandas).items()},
    **{f"{name}, categories": form for name, form in named_forms("mixed", with_categories).items()},
    "pandas, text": Form("mixed", with_text, with_categories),
    "pandas, objects": Form("mixed", partial(with_text, text=object), with_categories),
    "Polars, text": Form("mixed", lambda f: pl.from_pandas(with_text(f)), with_categories),
    "Polars, Enum": Form("mixed", with_enums, with_categories),
    "Arrow, text": Form("mixed", lambda f: pa.table(with_text(f)), with_categories),
}


def pipeline(text: list[str]) -> Any:
    numbers = make_column_selector(dtype_include="number")
    encoders = make_column_transformer((OneHotEncoder(), text), (StandardScaler(), numbers))
    trees = lightgbm.LGBMRegressor(n_jobs=1, verbose=-1)
    return make_pipeline(encoders if text else StandardScaler(), trees)


TRAINERS: dict[str, Callable[[list[str]], Any]] = {
    "xgboost": lambda text: xgboost.XGBRegressor(n_jobs=1, enable_categorical=True),
    "lightgbm": lambda text: lightgbm.LGBMRegressor(n_jobs=1, verbose=-1),
    "catboost": lambda text: catboost.CatBoostRegressor(
        iterations=100, cat_features=text, verbose=0, allow_writing_files=False
    ),
    "forest": lambda text: None if text else RandomForestRegressor(max_depth=8, max_features=4),
    "histogram": lambda text: HistGradientBoostingRegressor(),
    "pipeline": pipeline,
    "small_tree": lambda text: None if text else DecisionTreeRegressor(max_depth=3),
}
"""Each makes a model of 100 trees (or one) for these columns of text, or None if it takes none."""

NOT_OFFERED = {("catboost", "Polars, categories"), ("catboost", "Polars, Enum")}
"""CatBoost 1.2.10 fails on the categories of Polars 2, and may then crash in a later call."""


@cache
def table(kind: str) -> tuple[Any, np.ndarray]:
    dataset = {"mixed": MIXED, "wide": WIDE}.get(kind, NUMBERS)
    rows, target = dataset.training_data()
    return (rows if kind == "array" else as_frame(rows, dataset)), target


@cache
def rivals(trainer: str, kind: str) -> tuple[Call, Call] | None:
    rows, target = table(kind)
    unfitted = TRAINERS[trainer](list(rows.select_dtypes("category")) if kind == "mixed" else [])
    if unfitted is None:
        return None
    fit = partial(unfitted.fit, rows[:TRAINING_ROWS], target[:TRAINING_ROWS])
    model = trained(f"forms_{trainer}_{kind}", fit)
    options = {"thread_count": 1} if trainer == "catboost" else {}
    return Predictor(model, threads=1).predict, partial(model.predict, **options)


def takes(predict: Call, rows: Any) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            predict(rows)
    except Exception:  # Each trainer refuses in its own way.
        return False
    return True


def after(usual: Call, predict: Call) -> Call:
    return lambda rows: predict(usual(rows))


def ratios(trainer: str, forms: dict[str, Form] = FORMS) -> Iterator[tuple[float, Row]]:
    for name, form in forms.items():
        if (pair := rivals(trainer, form.trained_on)) is None:
            continue
        fresh = table(form.trained_on)[0][TRAINING_ROWS:]
        for size in form.sizes:
            given = list(map(form.make, batches(fresh[: BATCHES * size], size)))
            ours, theirs = pair
            if (trainer, name) in NOT_OFFERED or not takes(theirs, given[0]):
                theirs = after(form.usual, theirs)
            np.testing.assert_allclose(ours(given[0]), theirs(given[0]), 1e-4, 1e-4, err_msg=name)
            times = seconds({"ours": (ours, given), "theirs": (theirs, given)})
            ratio = times["theirs"] / times["ours"]
            row = {"Model": trainer, "Rows": f"{size:,}: {name}"}
            timed = {"Predictor, µs": figure(times["ours"] * 1e6), "vs trainer": figure(ratio)}
            yield ratio, row | timed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(TRAINERS)}")
    parser.add_argument("--worst", type=int, default=3, help="how many rows to show for a trainer")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(TRAINERS):
        parser.error(f"unknown: {', '.join(sorted(unknown))}")
    with threadpool_limits(1):
        found = [sorted(ratios(name), key=lambda r: r[0]) for name in arguments.names or TRAINERS]
    print(page.markdown_table([row for own in found for _, row in own[: arguments.worst]]))
