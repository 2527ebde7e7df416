"""Registering takes effect on `.ort` files, and leaves alone what worked without us."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import helper

import ort_treeop
from ort_treeop.cli.main import main
from ort_treeop.conformance import oracle
from ort_treeop.conformance.builders import (
    Branch,
    classifier,
    leaf,
    make_model,
    regressor,
    tensor_info,
    v5,
)
from ort_treeop.diagnostics import TracedSession
from tests.kernel.harness import assert_right, builtin, plugin, quiet_options, run_plugin

pytestmark = pytest.mark.kernel

TREES = [Branch(0, "LEQ", 0.5, leaf(-2, 0), Branch(1, "GT", 2, leaf(2, 1), leaf(4, 2)))]
X = np.array([[0, 0], [1, 3], [1, 1]], np.float32)
ROWS, SCORES = tensor_info("X", np.float32, ["N", 2]), tensor_info("Y", np.float32, None)
SCALER = helper.make_node(
    "Scaler", ["X"], ["scaled"], domain="ai.onnx.ml", offset=[0.0], scale=[2.0]
)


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


@pytest.mark.parametrize("opset", [1, 2, 3, 4])
def test_an_ort_file_of_any_opset_runs_our_kernel_in_a_subgraph_beside_other_operators(
    opset, tmp_path
):
    trees = regressor(TREES, post_transform="LOGISTIC").node("scaled", ["scores"])
    branch = helper.make_graph([trees], "trees", [], [tensor_info("scores", np.float32, None)])
    other = helper.make_graph(
        [helper.make_node("Neg", ["X"], ["no"])], "other", [], [tensor_info("no", np.float32, None)]
    )
    nodes = [SCALER, helper.make_node("If", ["flag"], ["Y"], then_branch=branch, else_branch=other)]
    model = make_model(nodes, [ROWS, tensor_info("flag", bool, [])], [SCORES], opset)
    got = run_plugin(saved(model, tmp_path / "model.ort"), {"X": X, "flag": np.array(True)})
    assert_right(got, oracle.evaluate(trees, 2 * X), exact=False)


def without_ml_import(*nodes):
    model = make_model(nodes, [ROWS], [tensor_info(nodes[-1].output[0], np.float32, None)])
    del model.opset_import[1]
    return model


@pytest.mark.parametrize("suffix", [".onnx", ".ort"])
@pytest.mark.parametrize("from_file", [False, True])
def test_saving_a_model_that_would_gain_opset_1000_is_refused(suffix, from_file, tmp_path):
    model = without_ml_import(helper.make_node("Relu", ["X"], ["Y"]))
    onnx.save(model, tmp_path / "given.onnx")
    options = quiet_options()
    options.optimized_model_filepath = str(path := tmp_path / f"optimized{suffix}")
    with pytest.raises(ort_treeop.TreeOpError, match=r"does not import ai\.onnx\.ml.*opset_import"):
        TracedSession(tmp_path / "given.onnx" if from_file else model, options=options)
    assert not path.exists()

    model.opset_import.add(domain="ai.onnx.ml", version=5)
    saved(model, path, ort_treeop.register(quiet_options()))
    assert_right(ort.InferenceSession(path).run(None, {"X": -X}), [0 * X], exact=True)


def test_an_operator_whose_domain_is_not_imported_is_refused_with_the_remedy(tmp_path, capsys):
    trees = v5(TREES).node("scaled")
    model = without_ml_import(SCALER, trees)
    remedy = 'model.opset_import.add(domain="ai.onnx.ml", version=5)'
    for load in (plugin, ort_treeop.Predictor):
        with pytest.raises(ort_treeop.TreeOpError, match="its Scaler node") as refusal:
            load(model)
        assert remedy in str(refusal.value)
    onnx.save(model, tmp_path / "model.onnx")
    assert main(["compare", str(tmp_path / "model.onnx")]) == 2
    assert remedy in capsys.readouterr().err

    exec(remedy)
    assert_right(run_plugin(model, {"X": X}), oracle.evaluate(trees, 2 * X), exact=True)
    assert_right(builtin(model).run(None, {"X": X}), oracle.evaluate(trees, 2 * X), exact=True)


def test_a_lone_tree_node_needs_no_import():
    trees = v5(TREES).node()
    assert_right(
        run_plugin(without_ml_import(trees), {"X": X}), oracle.evaluate(trees, X), exact=True
    )


@pytest.mark.parametrize("before", [None, "Identity", "Abs", "Relu", "Sqrt"])
@pytest.mark.parametrize("after", [None, "Identity", "Abs", "Relu"])
def test_a_float16_tree_runs_beside_any_float16_operator(before, after):
    trees = v5(TREES, np.float16).node("rows" if before else "X", ["scores" if after else "Y"])
    nodes = [helper.make_node(before, ["X"], ["rows"]), trees] if before else [trees]
    nodes += [helper.make_node(after, ["scores"], ["Y"])] if after else []
    rows = np.float16([[0, 0], [1, 9], [1, 1]])
    signature = [[tensor_info(name, np.float16, [3, None])] for name in "XY"]
    (got,) = run_plugin(make_model(nodes, *signature), {"X": rows})
    finish = {"Abs": np.abs, "Relu": lambda scores: scores.clip(0)}.get(after, np.array)
    assert_right([got], [finish(*oracle.evaluate(trees, rows))], exact=True)


def test_a_float16_tree_between_float16_operators_stays_float16():
    # 1 + 2^-12 rounds to 1 in float16, so only a sum that was left in float would go right.
    tree = v5([Branch(0, "LEQ", 1, leaf(3), leaf(5))], np.float16)
    nodes = [
        helper.make_node("Sum", ["X", "small"], ["sum"]),
        tree.node("sum", ["scores"]),
        helper.make_node("Sqrt", ["scores"], ["Y"]),
    ]
    X, small, Y = (tensor_info(name, np.float16, [2, 1]) for name in ("X", "small", "Y"))
    feeds = {"X": np.float16([[1], [2]]), "small": np.float16([[2**-12], [0]])}
    (got,) = run_plugin(make_model(nodes, [X, small], [Y]), feeds)
    np.testing.assert_array_equal(got, np.sqrt(np.float16([[3], [5]])))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_an_ort_file_keeps_our_own_operators(dtype, tmp_path):
    source = Path(__file__).parents[1] / "cases" / "trainers" / "lgb_linear_tree.txt"
    model = ort_treeop.convert(source, dtype=dtype)
    assert any(node.domain == "ort_treeop" for node in model.graph.node)
    width = model.graph.input[0].type.tensor_type.shape.dim[1].dim_value
    feeds = {"X": np.random.default_rng(0).normal(size=(9, width)).astype(dtype)}
    path = saved(model, tmp_path / "model.ort", ort_treeop.register(quiet_options()))
    assert_right(run_plugin(path, feeds), run_plugin(model, feeds), exact=True)
