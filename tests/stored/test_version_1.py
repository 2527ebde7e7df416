"""What users stored with release 0.1.0 opens, with the same answers."""

import pickle
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
import scipy.sparse

from ort_treeop import Predictor, TreeOpError
from ort_treeop.metadata import read_metadata
from tests.predict.served import served

FOLDER = Path(__file__).parent / "version_1"
NAMES = ["lightgbm", "xgboost", "catboost", "pipeline", "isolation", "export"]
ROWS = pd.read_csv(FOLDER / "rows.csv", dtype={"job": "category"})


def assert_answers(predictor, name, width):
    rows = ROWS.astype({"age": width, "net pay": width})
    found = predictor.predict_columns(rows.iloc[:, :2] if name == "export" else rows)
    prefix = f"{name} {width} "
    stored = {
        k.removeprefix(prefix): v
        for k, v in np.load(FOLDER / "answers.npz").items()
        if k.startswith(prefix)
    }
    assert list(found) == list(stored)
    for column, values in stored.items():
        if values.dtype.kind == "f":
            np.testing.assert_allclose(found[column], values, rtol=1e-6, atol=1e-7)
        else:
            assert found[column].tolist() == values.tolist()


@pytest.mark.parametrize("name", NAMES)
def test_a_pickle_opens_and_can_be_pickled_again(name):
    opened = pickle.loads((FOLDER / f"{name}.pkl").read_bytes())
    for predictor in (opened, pickle.loads(pickle.dumps(opened))):
        for width in ("float32", "float64"):
            assert_answers(predictor, name, width)
    with pytest.raises(TreeOpError, match="trainer's own model"):
        opened.explain(ROWS.iloc[:, : opened.n_features_in_])


@pytest.mark.parametrize("name", NAMES)
def test_a_file_opens(name):
    assert_answers(Predictor(FOLDER / f"{name}.onnx"), name, "float64")


def test_no_session_is_given_the_names_that_a_file_kept_where_telemetry_reads():
    stored = onnx.load(FOLDER / "lightgbm.onnx")
    assert "nurse" in str(stored.metadata_props)
    predictor = Predictor(stored)
    reported = str(served(predictor).metadata_props)
    assert not any(
        word in reported + str(predictor.to_onnx().metadata_props)
        for word in ("nurse", "net_pay", "good")
    )
    assert read_metadata(predictor.to_onnx()) == read_metadata(stored)


def test_a_pickled_export_of_xgboost_still_takes_an_absent_entry_as_missing():
    predictor = pickle.loads((FOLDER / "export.pkl").read_bytes())
    found = predictor.predict(scipy.sparse.csr_matrix((1, 2)))
    assert found == predictor.predict([[np.nan, np.nan]]) != predictor.predict([[0, 0]])
