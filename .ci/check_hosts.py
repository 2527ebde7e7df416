"""Check what the built examples print: check_hosts.py LIBRARY FOLDER."""

import re
import subprocess
import sys
from pathlib import Path

import lightgbm
import numpy as np
import onnx
import onnxruntime as ort

MODELS = Path(__file__).parents[1] / "models"


def expected_of_c(model: Path) -> np.ndarray:
    """The true cultivar, and the builtin operator's probabilities."""
    wine = {"alcohol": [12.33], "flavanoids": [1.09], "shade": ["pale"]}
    return np.column_stack([[1], ort.InferenceSession(model).run(None, wine)[1]])


def expected_of_go(_: Path) -> np.ndarray:
    """The true cultivars, and what LightGBM itself says."""
    wines = np.loadtxt(MODELS / "wine.csv", delimiter=",", skiprows=1)[[0, 60, 130]]
    rows, labels = wines[:, :-1], wines[:, -1].astype(int)
    booster = lightgbm.Booster(model_file=MODELS / "wine_lightgbm.txt")
    values = booster.predict(rows, pred_contrib=True).reshape(3, 3, -1)[range(3), labels, :-1]
    leaves = booster.predict(rows, pred_leaf=True)[:, 0]
    return np.column_stack([labels, booster.predict(rows), values.argmax(1), values.max(1), leaves])


EXAMPLES = [
    ("classify-c", "wine_columns.onnx", expected_of_c),
    ("classify-go", "wine_explained.onnx", expected_of_go),
]


def check_answers(command: list[str], model: Path, expected: np.ndarray) -> None:
    printed = subprocess.check_output([*command, model], text=True)
    print(printed, end="")
    found = np.array([re.findall(r"[\d.]+", line) for line in printed.splitlines()], float)
    np.testing.assert_allclose(found, expected, atol=1e-4)


def check_plugin_is_in_effect(command: list[str], model: Path, folder: Path) -> None:
    """The builtin would give the same answers, but it would not refuse a model in our words."""
    broken = onnx.load(model)
    for node in broken.graph.node:
        for attribute in node.attribute:
            if attribute.name == "nodes_featureids":
                attribute.ints[0] = -7
    onnx.save(broken, folder / "broken.onnx")
    result = subprocess.run([*command, folder / "broken.onnx"], capture_output=True, text=True)
    if result.returncode != 1 or "nodes_featureids[0] = -7" not in result.stderr:
        sys.exit(f"{command[0]} did not report the plugin's error: {result}")


if __name__ == "__main__":
    library, folder = sys.argv[1], Path(sys.argv[2])
    for program, model, expected in EXAMPLES:
        command = [str(folder / program), library]
        check_answers(command, MODELS / model, expected(MODELS / model))
        check_plugin_is_in_effect(command, MODELS / model, folder)
