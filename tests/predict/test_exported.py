"""ONNX files from the usual exporters, which carry none of our metadata."""

import pickle

import numpy as np
import onnx
import onnxmltools
import pandas as pd
import pytest
import scipy.sparse
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn.compose import make_column_transformer
from sklearn.ensemble import IsolationForest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from ort_treeop import TreeOpError, convert
from ort_treeop.predictor import Predictor
from tests.conftest import import_skl2onnx
from tests.predict.trainers import assert_close, new_model, numeric_rows

X, Y = numeric_rows()
FRESH = numeric_rows(seed=1)[0]
GRADES = np.digitize(Y, [-0.7, 0.7])
OPSETS = {"": 17, "ai.onnx.ml": 3}


def export(trainer, model, folder=None, n_rows=None):
    if trainer == "catboost":
        model.save_model(str(folder / "model.onnx"), format="onnx")
        return folder / "model.onnx"
    if trainer == "forest":
        return import_skl2onnx().to_onnx(model, X[:1].astype(np.float32), target_opset=OPSETS)
    exporter = getattr(onnxmltools, f"convert_{trainer}")
    return exporter(model, initial_types=[("input", FloatTensorType([n_rows, 4]))])


@pytest.mark.parametrize("trainer", ["forest", "xgboost", "lightgbm", "catboost"])
def test_an_export_answers_as_its_trainer_on_our_kernel(trainer, tmp_path):
    regressor = new_model(trainer).fit(X, Y)
    predictor = Predictor(export(trainer, regressor, tmp_path))
    assert_close(predictor.predict(FRESH), regressor.predict(FRESH))
    assert [kernel.calls for kernel in predictor.kernels()] == [1]

    labels = GRADES if trainer == "xgboost" else np.array(["c", "a", "b"])[GRADES]
    classifier = new_model(trainer, "Classifier").fit(X, labels)
    exported = export(trainer, classifier, tmp_path)
    for source in (exported, convert(exported)):
        predictor = Predictor(source)
        np.testing.assert_array_equal(predictor.predict(FRESH), classifier.predict(FRESH).ravel())
        assert_close(predictor.predict_proba(pd.DataFrame(FRESH)), classifier.predict_proba(FRESH))
        assert predictor.predict_proba(FRESH[:0]).shape == (0, 3)
    names = list(Predictor(exported).predict_columns(FRESH))
    assert names == ["label", *(f"probability_{label}" for label in classifier.classes_)]


def test_the_callers_model_is_left_as_it_was():
    exported = export("forest", new_model("forest", "Classifier").fit(X, GRADES))
    before = exported.SerializeToString()
    assert Predictor(exported).to_onnx().SerializeToString() == before
    assert exported.SerializeToString() == before


def test_an_export_for_one_row_takes_many():
    model = new_model("lightgbm", "Classifier").fit(X, GRADES)
    predictor = Predictor(export("lightgbm", model, n_rows=1))
    assert_close(predictor.predict_proba(FRESH), model.predict_proba(FRESH))


def test_a_graph_that_depends_on_its_batch_size_keeps_it():
    exported = export("lightgbm", new_model("lightgbm").fit(X, Y), n_rows=1)
    graph = exported.graph
    graph.initializer.append(onnx.numpy_helper.from_array(np.array([1, -1]), "one_row"))
    graph.node.append(onnx.helper.make_node("Reshape", [graph.output[0].name, "one_row"], ["y"]))
    graph.output[0].name = "y"
    assert Predictor(exported).predict(FRESH[:1]).shape == (1,)
    with pytest.raises(TreeOpError, match="Expected: 1"):
        Predictor(exported).predict(FRESH)


@pytest.mark.parametrize("trainer", ["xgboost", "lightgbm"])
def test_absent_entries_mean_what_they_meant_to_the_trainer(trainer):
    matrix = scipy.sparse.csr_matrix(np.where(np.abs(X) > 0.5, X, 0))
    model = new_model(trainer).fit(matrix, Y)
    for source in (export(trainer, model), convert(export(trainer, model))):
        if trainer == "xgboost":
            with pytest.raises(TreeOpError, match="pass absent='missing' if XGBoost"):
                Predictor(source).predict(matrix)
        predictor = Predictor(source, absent="missing" if trainer == "xgboost" else None)
        assert_close(pickle.loads(pickle.dumps(predictor)).predict(matrix), model.predict(matrix))


def test_several_outputs_and_outliers(skl2onnx):
    model = new_model("forest", "Classifier").fit(X, np.c_[GRADES, 2 - GRADES])
    exported = skl2onnx.to_onnx(model, X[:1].astype(np.float32), options={"zipmap": False})
    np.testing.assert_array_equal(Predictor(exported).predict(FRESH), model.predict(FRESH))
    assert_close(Predictor(exported).predict_proba(FRESH)[1], model.predict_proba(FRESH)[1])

    model = IsolationForest(n_estimators=2, random_state=0).fit(X)
    predictor = Predictor(export("forest", model))
    np.testing.assert_array_equal(predictor.predict(FRESH), model.predict(FRESH))
    assert_close(predictor.decision_function(FRESH), model.decision_function(FRESH))


def test_a_pipeline_with_an_input_for_each_column(predict, saved, tmp_path, skl2onnx):
    frame = pd.DataFrame(
        {"size (cm)": X[:, 0], "kind": np.array(list("abc"))[GRADES], "floor": GRADES[::-1]}
    )
    steps = make_column_transformer(
        ("passthrough", [0]), (OneHotEncoder(), [1]), (OneHotEncoder(), [2])
    )
    model = make_pipeline(steps, new_model("forest")).fit(frame, Y)
    data_types = skl2onnx.common.data_types
    types = [data_types.FloatTensorType, data_types.StringTensorType, data_types.Int64TensorType]
    inputs = [(name, kind([None, 1])) for name, kind in zip(frame, types, strict=True)]
    path = saved(skl2onnx.convert_sklearn(model, initial_types=inputs))
    assert_close(Predictor(path).predict(frame[frame.columns[::-1]]), model.predict(frame))
    with pytest.raises(TreeOpError, match=r"'floor': 0\.5 does not fit the model's int64"):
        Predictor(path).predict(frame.assign(floor=0.5))

    frame.to_csv(tmp_path / "rows.csv")
    printed = predict(path, tmp_path / "rows.csv")
    assert_close(np.array(printed.split()[1:], float), model.predict(frame))


def test_a_model_that_cannot_load_is_refused():
    exported = export("forest", new_model("forest").fit(X, Y))
    exported.graph.node[0].op_type = "NoSuchOperator"
    with pytest.raises(TreeOpError, match=r"cannot load the model.*NoSuchOperator"):
        Predictor(exported)
