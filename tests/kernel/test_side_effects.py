"""Registering takes effect on `.ort` files, and leaves alone what worked without us."""

import numpy as np
import onnxruntime as ort
import pytest
from onnx import helper

import ort_treeop
from ort_treeop.conformance import oracle
from ort_treeop.conformance.builders import (
    Split,
    classifier,
    leaf,
    make_model,
    regressor,
    tensor_info,
    v5,
)
from tests.kernel.harness import assert_right, quiet_options, run_plugin

pytestmark = pytest.mark.kernel

TREES = [Split(0, "LEQ", 0.5, leaf(-2, 0), Split(1, "GT", 2, leaf(2, 1), leaf(4, 2)))]
X = np.array([[0, 0], [1, 3], [1, 1]], np.float32)


def saved(model, path, options=None):
    """Have ONNX Runtime write the model, in the format that the suffix names."""
    options = options or quiet_options()
    options.optimized_model_filepath = str(path)
    ort.InferenceSession(model.SerializeToString(), options)
    return path


@pytest.mark.parametrize("saved_with_plugin", [False, True])
@pytest.mark.parametrize(
    "ensemble",
    [
        v5(TREES, np.float32, post_transform=2),
        v5(TREES, np.float64),
        regressor(TREES, np.float32, post_transform="LOGISTIC"),
        regressor(TREES, np.float64, tensors=True),
        classifier(TREES, [4, 5, 6], np.float32, tensors=True),
        classifier(TREES, [4, 5, 6], np.int32),
        classifier(TREES, ["a", "b", "c"], np.float64),
        classifier(TREES, ["a", "b", "c"], np.int64),
    ],
    ids=lambda ensemble: f"{ensemble.operator}-{ensemble.opset}-{ensemble.dtype}",
)
def test_an_ort_file_runs_on_our_kernel(ensemble, saved_with_plugin, tmp_path):
    options = ort_treeop.register(quiet_options()) if saved_with_plugin else None
    path = saved(ensemble.model(), tmp_path / "model.ort", options)
    rows = X.astype(ensemble.dtype)
    for source in (path, path.read_bytes()):
        got = run_plugin(source, {"X": rows})
        assert_right(got, oracle.evaluate(ensemble.node(), rows), exact=False)


def test_a_float16_tree_between_float16_operators_stays_float16():
    # 1 + 2^-12 rounds to 1 in float16, so only a sum that was left in float would go right.
    tree = v5([Split(0, "LEQ", 1, leaf(3), leaf(5))], np.float16)
    nodes = [
        helper.make_node("Sum", ["X", "small"], ["sum"]),
        tree.node("sum", ["scores"]),
        helper.make_node("Sqrt", ["scores"], ["Y"]),
    ]
    X, small, Y = (tensor_info(name, np.float16, [2, 1]) for name in ("X", "small", "Y"))
    feeds = {"X": np.float16([[1], [2]]), "small": np.float16([[2**-12], [0]])}
    (got,) = run_plugin(make_model(nodes, [X, small], [Y]), feeds)
    np.testing.assert_array_equal(got, np.sqrt(np.float16([[3], [5]])))
