"""Intervals and dates as categories."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, VotingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, TargetEncoder

from ort_treeop import Predictor, TreeOpError, convert
from tests.predict.trainers import new_model
from tests.real_tables import assert_same, check_everywhere, credit

TABLE, STATUS = credit(slice(600))
BAD = (STATUS == "bad").astype(int)
BANDS = pd.DataFrame(
    {
        "years": pd.cut(TABLE.Seniority, [0, 1, 3, 10, 99], right=False),
        "income": pd.cut(TABLE.Income, [-np.inf, 80.5, 150, np.inf]),
    }
)
FRESH = BANDS.assign(years=pd.cut(TABLE.Seniority, [0.0, 1.0, 2.5, 3.0, 10.0], right=False))


def behind(encoder):
    return make_pipeline(encoder, new_model("xgboost", "Classifier"))


def one_hot(**options):
    return behind(OneHotEncoder(handle_unknown="ignore", sparse_output=False, **options))


@pytest.mark.parametrize(
    "model",
    [
        one_hot(),
        behind(TargetEncoder()),
        HistGradientBoostingClassifier(max_iter=5),
        VotingClassifier([("a", one_hot()), ("b", behind(TargetEncoder()))], voting="soft"),
    ],
    ids=["one-hot", "target", "histogram", "voting"],
)
def test_intervals_are_found_by_their_bounds(model):
    predictor = check_everywhere(model.fit(BANDS, BAD), FRESH)
    as_text = FRESH.astype(object).map(str, na_action="ignore")
    for rows in (FRESH.to_dict("records"), as_text):
        assert_same(predictor.predict_proba(rows), model.predict_proba(FRESH))


def test_a_number_in_place_of_its_interval_is_refused():
    predictor = Predictor(one_hot().fit(BANDS, BAD))
    with pytest.raises(TreeOpError, match=r"is not an interval such as \[0, 1\): cut"):
        predictor.predict(BANDS.assign(years=TABLE.Seniority))


def test_a_file_with_an_input_for_each_column_takes_intervals():
    model = one_hot().fit(BANDS, BAD)
    predictor = Predictor(convert(model, inputs="columns", example=BANDS))
    assert_same(predictor.predict_proba(FRESH), model.predict_proba(FRESH))


@pytest.mark.parametrize("unit", ["s", "ns"])
def test_a_date_is_a_category(unit):
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(TABLE.Time, "D")
    rows = days.dt.as_unit(unit).to_frame()
    model = one_hot().fit(rows, BAD)
    for given in (rows, rows.astype(str).to_dict("records")):
        assert_same(Predictor(model).predict_proba(given), model.predict_proba(rows))
