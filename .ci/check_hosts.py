"""Check what the built examples print: check_hosts.py LIBRARY FOLDER."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort

MODELS = Path(__file__).parents[1] / "models"
EXAMPLES = [
    ("classify-c", "wine_forest.onnx", np.float32, [60]),
    ("classify-go", "wine_lightgbm.onnx", np.float64, [0, 60, 130]),
]


def check_answers(command: list[str], model: Path, dtype: type, picked: list[int]) -> None:
    """The labels are the true cultivars, and the probabilities are the builtin operator's."""
    wines = np.loadtxt(MODELS / "wine.csv", delimiter=",", skiprows=1)[picked]
    _, probabilities = ort.InferenceSession(model).run(None, {"X": wines[:, :-1].astype(dtype)})
    printed = subprocess.check_output([*command, model], text=True)
    print(printed, end="")
    found = np.array([re.findall(r"[\d.]+", line) for line in printed.splitlines()], float)
    np.testing.assert_allclose(found, np.column_stack([wines[:, -1], probabilities]), atol=1e-4)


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
    for program, model, dtype, picked in EXAMPLES:
        command = [str(folder / program), library]
        check_answers(command, MODELS / model, dtype, picked)
        check_plugin_is_in_effect(command, MODELS / model, folder)
