"""Every command takes a Pipeline with a function of its own, a date and free text."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from ort_treeop import Predictor
from ort_treeop.cli.main import main
from tests.predict.trainers import assert_close, new_model

RANDOM = np.random.default_rng(0)
LOANS = pd.DataFrame(
    {
        "pay": RANDOM.lognormal(3, 1, 200).round(2),
        "term": RANDOM.choice(["36 months", "60 months"], 200),
        "issued": pd.to_datetime(RANDOM.integers(16_000, 17_000, 200), unit="D"),
        "title": RANDOM.choice(["night nurse", "head cook", "cook, at night"], 200),
    }
)


def features(X):
    return X.assign(
        pay=np.log1p(X["pay"]),
        term=X["term"].str[:2].astype(int),
        season=np.sin(np.pi * X["issued"].dt.month / 6),
    ).drop(columns="issued")


@pytest.fixture(scope="module")
def models():
    y = features(LOANS).eval("pay + term / 24 + season") + LOANS["title"].str.contains("cook")
    return {
        name: make_pipeline(
            FunctionTransformer(features),
            make_column_transformer((step, "title"), remainder="passthrough"),
            new_model("lightgbm"),
        ).fit(LOANS, y)
        for name, step in (("text", TfidfVectorizer()), ("plain", "drop"))
    }


@pytest.fixture
def run(models, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    LOANS.to_csv("loans.csv", index=False)
    for name, model in models.items():
        (tmp_path / f"{name}.pkl").write_bytes(pickle.dumps(model))

    def run(command, status=0):
        found = main([*command.split(), "--allow-pickle", "--example", "loans.csv"])
        printed = "".join(capsys.readouterr())
        assert found == status, printed
        return printed

    return run


def test_predict_gives_the_pipelines_answers_and_reasons(models, run):
    run("predict text.pkl loans.csv --explain all -o scores.csv")
    scores = pd.read_csv("scores.csv")
    assert_close(scores.pop("prediction").to_numpy(), models["text"].predict(LOANS))
    assert list(scores) == ["base_value", *(f"shap:{name}" for name in LOANS)]
    assert_close(scores.sum(axis=1).to_numpy(), models["text"].predict(LOANS))


def test_convert_writes_a_file_unless_there_is_text(models, run):
    run("convert plain.pkl -o plain.onnx")
    assert_close(Predictor("plain.onnx").predict(LOANS), models["plain"].predict(LOANS))
    assert "has no ONNX file" in run("convert text.pkl -o text.onnx", status=2)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("inspect text.pkl", "season"),
        ("check text.pkl", "text.pkl is valid"),
        ("compare text.pkl --rows 50", "differ     0 of"),
        ("compare text.pkl --against text.pkl --data loans.csv", "0 of 200"),
    ],
)
def test_the_other_commands_take_text(run, command, words):
    assert words in run(command)


def test_a_pickled_predictor_needs_no_trainer_and_no_pandas(models):
    script = """
import pickle, sys
sys.modules.update(dict.fromkeys(["sklearn", "lightgbm", "pandas", "scipy", "tests"]))
predictor, record = pickle.load(sys.stdin.buffer)
explanation = predictor.explain(record)
print(predictor.predict(record)[0], explanation.values.sum() + explanation.base_values[0])
"""
    record = LOANS.astype({"issued": str}).to_dict("records")[0]
    given = pickle.dumps((Predictor(models["text"], example=LOANS), record))
    done = subprocess.run([sys.executable, "-c", script], input=given, capture_output=True)
    assert not done.returncode, done.stderr.decode()
    assert_close(np.array(done.stdout.split(), float), models["text"].predict(LOANS[:1]).repeat(2))
