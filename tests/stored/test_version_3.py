"""What users stored with release 0.3.0 opens, and today's pickles are plain data."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from ort_treeop import Predictor, TreeOpError
from tests.predict.trainers import new_model, numeric_rows
from tests.stored.version_3_calls import FOLDER, answers_of

ANSWERS = dict(np.load(FOLDER / "answers.npz"))
STORED = sorted({key.split()[0] for key in ANSWERS})

X, y = numeric_rows(300)
FRAME = pd.DataFrame(
    {"age": X[:, 0], "job": np.array(["cook", "nurse", "pilot"])[np.arange(300) % 3]}
)


def pipeline():
    steps = make_column_transformer((StandardScaler(), ["age"]), (OneHotEncoder(), ["job"]))
    return make_pipeline(steps, new_model("xgboost")).fit(FRAME, y), FRAME


MODELS = {
    "pipeline": pipeline,
    "counters": lambda: (new_model("catboost", cat_features=["job"]).fit(FRAME, y), FRAME),
    "linear leaves": lambda: (new_model("lightgbm", linear_tree=True).fit(X, y), X),
}


def assert_same(predictor, name):
    stored = {key: values for key, values in ANSWERS.items() if key.split()[0] == name}
    found = answers_of(name, predictor, {key.split()[1] for key in stored})
    assert stored.keys() <= found.keys()
    for key, values in stored.items():
        assert found[key].shape == values.shape, key
        if values.dtype.kind == "f":
            np.testing.assert_allclose(found[key], values, rtol=5e-6, atol=5e-6, err_msg=key)
        else:
            assert found[key].tolist() == values.tolist(), key


@pytest.mark.parametrize("name", [name for name in STORED if name.endswith(".pkl")])
def test_a_pickle_opens_and_can_be_pickled_again(name):
    opened = pickle.loads((FOLDER / name).read_bytes())
    assert_same(opened, name)
    # A pickle may hold its release's graph, which a later release must do without.
    state, again = opened.__getstate__(), Predictor.__new__(Predictor)
    again.__setstate__(pickle.loads(pickle.dumps(state)) | {"lowered": {}})
    assert_same(again, name)


@pytest.mark.parametrize("name", [name for name in STORED if name.endswith(".onnx")])
def test_a_file_opens(name):
    assert_same(Predictor(FOLDER / name), name)


@pytest.mark.parametrize("name", MODELS)
def test_a_pickle_names_no_class_but_predictor_and_numpys(name):
    named = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(f"{module}.{name}")
            return super().find_class(module, name)

    model, rows = MODELS[name]()
    predictor = Predictor(model)
    again = Recorder(io.BytesIO(pickle.dumps(predictor))).load()
    others = {each for each in named if not each.startswith(("numpy.", "builtins."))}
    assert others == {"ort_treeop.predictor.predictor.Predictor"}
    np.testing.assert_array_equal(again.predict(rows), predictor.predict(rows))
    np.testing.assert_array_equal(again.apply(rows), predictor.apply(rows))


def test_another_release_lowers_the_model_anew():
    predictor, again = Predictor(pipeline()[0]), Predictor.__new__(Predictor)
    again.__setstate__(predictor.__getstate__() | {"lowered": {"0.0.1": b"unreadable"}})
    np.testing.assert_array_equal(again.predict(FRAME), predictor.predict(FRAME))


def test_a_pickle_of_a_later_version_is_refused():
    state = Predictor(new_model("forest").fit(X, y)).__getstate__() | {"version": 4}
    with pytest.raises(TreeOpError, match=r"version 4.*upgrade ort-treeop"):
        Predictor.__new__(Predictor).__setstate__(state)


def test_a_pickled_pipeline_whose_types_were_not_told_opens_by_its_path(tmp_path):
    model, rows = pipeline()
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(Predictor(model)))
    predictor = Predictor(tmp_path / "model.pkl", allow_pickle=True)
    narrow = rows.astype({"age": np.float32})
    np.testing.assert_allclose(predictor.predict(narrow), model.predict(narrow), atol=1e-5)
