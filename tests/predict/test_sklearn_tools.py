"""Predictor in scikit-learn's tools."""

import numpy as np
import pytest
from sklearn.ensemble import IsolationForest
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.metrics import get_scorer

from ort_treeop import Predictor, convert
from tests.predict.trainers import assert_close, new_model, numeric_rows
from tests.real_tables import TEXT, credit

TABLE, STATUS = credit(slice(600))
TABLE = TABLE.astype(dict.fromkeys(TEXT, "category") | {"Age": float})


@pytest.mark.parametrize(
    ("task", "target", "scorers"),
    [
        ("Classifier", STATUS, ["accuracy", "roc_auc", "neg_log_loss"]),
        ("Regressor", TABLE["Price"], ["r2", "neg_mean_absolute_error"]),
    ],
)
def test_the_tools_give_what_they_give_for_the_model(task, target, scorers):
    model = new_model("lightgbm", task).fit(TABLE, target)
    predictor = Predictor(model)
    assert predictor.score(TABLE, target) == pytest.approx(model.score(TABLE, target))
    for scorer in map(get_scorer, scorers):
        assert scorer(predictor, TABLE, target) == pytest.approx(scorer(model, TABLE, target))

    def importances(each):
        return permutation_importance(each, TABLE, target, n_repeats=1, random_state=0).importances

    def dependence(each):
        return partial_dependence(each, TABLE, ["Age"], grid_resolution=4).average

    assert_close(importances(predictor), importances(model))
    assert_close(dependence(predictor), dependence(model))


def test_hasattr_tells_the_truth():
    X, Y = numeric_rows()

    def offered(model):
        predictor = Predictor(model.fit(X, Y > 0))
        names = ("predict_proba", "decision_function", "score", "classes_")
        return {name for name in names if hasattr(predictor, name)}

    assert offered(new_model("forest")) == {"score"}
    assert offered(new_model("forest", "Classifier")) == {"predict_proba", "score", "classes_"}
    assert len(offered(new_model("xgboost", "Classifier"))) == 4
    assert offered(IsolationForest(n_estimators=2)) == {"decision_function"}


def test_the_bytes_of_an_onnx_file_are_a_source():
    X, Y = numeric_rows()
    model = new_model("forest").fit(X, Y)
    predictor = Predictor(convert(model).SerializeToString())
    np.testing.assert_allclose(predictor.predict(X), model.predict(X), atol=1e-5)
