"""Files with a named input for each column, which need no Python."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from ort_treeop import Predictor, TreeOpError, convert, register
from ort_treeop.cli.main import main
from tests.predict.trainers import new_model
from tests.real_tables import TEXT, assert_same, credit, filled

TABLE, STATUS = credit(slice(1500))
BAD = (STATUS == "bad").astype(int)
TYPED = TABLE.astype(dict.fromkeys([*TEXT, "Time"], "category"))


def pipeline(task="Classifier", target=BAD, unknown="ignore"):
    steps = make_column_transformer(
        (OneHotEncoder(handle_unknown=unknown, sparse_output=False), TEXT),
        (StandardScaler(), ["Age", "Income", "Amount"]),
    )
    return make_pipeline(steps, new_model("xgboost", task)).fit(TABLE, target)


def catboost(**settings):
    model = new_model("catboost", "Classifier", cat_features=[*TEXT, "Time"], **settings)
    return model.fit(filled(TABLE), BAD)


def run(converted, table, options=None):
    session = ort.InferenceSession(converted.SerializeToString(), options)
    types = {
        "tensor(string)": object,
        "tensor(int64)": "i8",
        "tensor(double)": "f8",
        "tensor(float)": "f4",
    }
    return session.run(
        None, {i.name: np.asarray(table[i.name], types[i.type]) for i in session.get_inputs()}
    )


UNSEEN = TABLE.assign(Job=["poet", None, np.nan, "fixed"] * 375)
MODELS = {
    "pipeline": lambda: (pipeline(), UNSEEN, None),
    "lightgbm": lambda: (new_model("lightgbm", "Classifier").fit(TYPED, BAD), TYPED, None),
    "xgboost": lambda: (new_model("xgboost", "Classifier").fit(TYPED, BAD), TYPED, TYPED),
    "histogram": lambda: (new_model("histogram", "Classifier").fit(TYPED, BAD), TYPED, None),
    "catboost": lambda: (catboost(iterations=30), filled(UNSEEN), filled(TABLE)),
    "one-hot catboost": lambda: (catboost(one_hot_max_size=50), filled(UNSEEN), filled(TABLE)),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_graph_looks_up_the_categories(name):
    model, rows, example = MODELS[name]()
    converted = convert(model, inputs="columns", example=example)
    onnx.checker.check_model(converted, full_check=True)
    for options in (None, register()):
        assert_same(run(converted, rows, options)[1], model.predict_proba(rows))
    assert_same(Predictor(converted).predict_proba(rows), model.predict_proba(rows))


def test_inputs_are_the_used_columns_with_the_examples_types():
    converted = convert(pipeline(), inputs="columns", example=TABLE)
    types = {
        i.name: onnx.TensorProto.DataType.Name(i.type.tensor_type.elem_type)
        for i in converted.graph.input
    }
    assert types == dict.fromkeys(TEXT, "STRING") | {
        "Age": "INT64",
        "Income": "DOUBLE",
        "Amount": "INT64",
    }


def test_empty_text_is_a_gap_and_a_refused_category_fails_the_run():
    model = pipeline(unknown="error")
    converted = convert(model, inputs="columns")
    assert_same(run(converted, TABLE.fillna({"Home": ""}))[1], model.predict_proba(TABLE))
    with pytest.raises(Exception, match="has not seen this category of column 6"):
        run(converted, UNSEEN)


def test_catboost_needs_an_example_with_every_category():
    model = catboost(iterations=30)
    for example in (None, filled(TABLE)[:3]):
        with pytest.raises(TreeOpError, match=r"only hashes.*example="):
            convert(model, inputs="columns", example=example)


def test_a_name_that_the_graph_has_is_refused():
    model = new_model("xgboost", "Classifier").fit(TYPED.rename(columns={"Age": "label"}), BAD)
    with pytest.raises(TreeOpError, match="cannot be called 'label'"):
        convert(model, inputs="columns")


def test_the_commands_write_and_read_such_a_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model, rows = catboost(iterations=30), filled(TABLE)
    model.save_model("model.cbm")
    rows.to_csv("rows.csv", sep=";", index=False)
    options = ["--inputs", "columns", "--example", "rows.csv", "--explain", "--base-margin"]
    assert main(["convert", "model.cbm", "-o", "model.onnx", *options]) == 0
    texts = rows.astype({"Time": str})
    assert_same(run(onnx.load("model.onnx"), texts, register())[1], model.predict_proba(rows))
    assert main(["predict", "model.onnx", "rows.csv", "--explain", "1"]) == 0
    assert main(["inspect", "model.onnx"]) == 0
    assert main(["compare", "model.onnx", "--data", "rows.csv"]) == 0
    assert "1,500 from rows.csv" in capsys.readouterr().out


@pytest.mark.filterwarnings("ignore")
def test_mlflow_serves_a_frame(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    import mlflow.onnx
    import mlflow.pyfunc

    model = pipeline("Regressor", TABLE["Price"])
    converted = convert(model, inputs="columns", example=TABLE)
    mlflow.onnx.save_model(converted, tmp_path / "model", pip_requirements=[])
    served = mlflow.pyfunc.load_model(tmp_path / "model")
    rows = UNSEEN.astype({"Job": object})
    assert_same(served.predict(rows)["prediction"].to_numpy(), model.predict(rows))
