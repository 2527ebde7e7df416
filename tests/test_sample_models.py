import runpy
from pathlib import Path

import numpy as np
import pytest

from ort_treeop.diagnostics import TracedSession

MODELS = Path(__file__).parents[1] / "models"


@pytest.fixture(scope="module")
def rebuilt(tmp_path_factory, skl2onnx):
    folder = tmp_path_factory.mktemp("models")
    runpy.run_path(str(MODELS / "rebuild.py"))["rebuild"](folder)
    return folder


def test_the_script_rebuilds_every_file(rebuilt):
    shipped = {path.name for path in MODELS.glob("wine*")}
    assert {path.name for path in rebuilt.iterdir()} == shipped
    np.testing.assert_array_equal(np.load(rebuilt / "wine.npy"), np.load(MODELS / "wine.npy"))


@pytest.mark.parametrize("name", ["tree", "forest", "xgboost", "lightgbm"])
@pytest.mark.parametrize("source", ["shipped", "rebuilt"])
def test_each_model_knows_its_wines_on_our_kernel(source, name, request):
    folder = MODELS if source == "shipped" else request.getfixturevalue("rebuilt")
    wines = np.loadtxt(folder / "wine.csv", delimiter=",", skiprows=1)
    traced = TracedSession(folder / f"wine_{name}.onnx")
    labels, _ = traced.run({"X": wines[:, :-1].astype("f8" if name == "lightgbm" else "f4")})
    assert [int(str(label)[-1]) for label in labels] == wines[:, -1].tolist()
    assert [kernel.calls for kernel in traced.kernels()] == [1]
