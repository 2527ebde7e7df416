import lightgbm
import numpy as np
import onnx
import pandas as pd
import pytest

from ort_treeop import convert
from ort_treeop.cli.main import main


@pytest.fixture(scope="session")
def flowers():
    """A frame with a missing value, a category named NA, and targets that use every column."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "petal length": rng.normal(size=300).round(2),
            "width": rng.normal(size=300).round(2),
            "region": pd.Categorical(rng.choice(["EU", "NA", "south east", "Zürich"], 300)),
        }
    )
    score = frame["petal length"] + frame["width"] + frame["region"].cat.codes - 1.5
    frame.loc[1::9, "width"] = np.nan
    return frame, score.to_numpy()


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """Convert a fitted model, and return the ONNX file's path."""

    def save(model):
        path = tmp_path_factory.mktemp("model") / "model.onnx"
        onnx.save(model if isinstance(model, onnx.ModelProto) else convert(model), path)
        return path

    return save


@pytest.fixture(scope="session")
def regressor(flowers):
    return lightgbm.LGBMRegressor(n_estimators=20, n_jobs=1, verbose=-1).fit(*flowers)


@pytest.fixture
def predict(capsys):
    """Run the command, and return what it printed. `refused` returns its error instead."""

    def run(*words, refused=False):
        status = main(["predict", *map(str, words), "--threads", "1"])
        printed = capsys.readouterr()
        assert status == (2 if refused else 0), printed.err
        return printed.err if refused else printed.out

    return run
