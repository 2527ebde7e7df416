"""TreeShap and TreeLeaves, written by hand: their shapes, and what they refuse."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import helper, numpy_helper

from ort_treeop import TreeOpError
from ort_treeop.runtime.session import Session
from tests.kernel.harness import in_subprocess

# If x0 <= 0 then leaf 0, else if x1 <= 0 then leaf 1, else leaf 2.
NODES = {
    "tree_roots": [0],
    "nodes_modes": np.zeros(2, np.uint8),
    "nodes_splits": np.zeros(2),
    "nodes_featureids": [0, 1],
    "nodes_truenodeids": [0, 1],
    "nodes_trueleafs": [1, 1],
    "nodes_falsenodeids": [1, 2],
    "nodes_falseleafs": [0, 1],
}
OWN = {
    "TreeLeaves": {"leaf_ids": [7, 0, 2**31 - 1]},
    "TreeShap": {
        "n_targets": 1,
        "n_columns": 2,
        "base_values": np.array([10.0]),
        "leaf_covers": np.array([2.0, 1.0, 1.0]),
        "weights_leafids": [1, 2],
        "weights_targetids": [0, 0],
        "weights_values": np.array([4.0, 8.0]),
        "feature_inputids": [0, 1],
        "feature_playerids": [0, 1],
        "credits_playerids": [0, 1],
        "credits_columnids": [0, 1],
    },
}
ROWS = np.array([[1, 1], [-1, 1], [1, -1]], np.float32)


def session_of(operator, options=None, **changes):
    attributes = {
        name: numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
        for name, value in (NODES | OWN[operator] | changes).items()
    }
    graph = helper.make_graph(
        [helper.make_node(operator, ["X"], ["Y"], domain="ort_treeop", **attributes)],
        "test",
        [helper.make_tensor_value_info("X", onnx.TensorProto.FLOAT, ["N", "F"])],
        [onnx.ValueInfoProto(name="Y")],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ort_treeop", 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    return Session(model, threads=1, options=options)


def test_values_worked_out_by_hand():
    (values,) = session_of("TreeShap").run({"X": ROWS})
    expected = [[3.5, 1.5, 13], [-3.5, 0.5, 13], [2.5, -1.5, 13]]
    np.testing.assert_allclose(values[:, :, 0], expected, atol=1e-14)
    assert session_of("TreeLeaves").run({"X": ROWS})[0].tolist() == [[2**31 - 1], [7], [0]]


@pytest.mark.parametrize(
    ("operator", "kind", "shape"),
    [("TreeShap", "tensor(double)", [3, 1]), ("TreeLeaves", "tensor(int32)", [1])],
)
def test_shapes_are_inferred_and_checked(operator, kind, shape):
    session = session_of(operator)
    (output,) = session.session.get_outputs()
    assert (output.type, output.shape) == (kind, ["N", *shape])
    assert session.run({"X": ROWS[:0]})[0].shape == (0, *shape)
    with pytest.raises(TreeOpError, match="has 1 columns, but the model needs at least 2"):
        session.run({"X": ROWS[:, :1]})


def test_a_host_that_flushes_subnormals_gets_the_same_values():
    in_subprocess(compare_with_flushing)


def compare_with_flushing():
    rows = np.array([[1e-45, 1e-45]], np.float32)
    expected = session_of("TreeShap").run({"X": ROWS[:1]})[0].tobytes()
    options = ort.SessionOptions()
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    assert session_of("TreeShap", options).run({"X": rows})[0].tobytes() == expected


SHAP_FAULTS = [
    ({"leaf_covers": None}, "leaf_covers is missing"),
    ({"leaf_covers": np.array([1.0, -1, 1])}, r"leaf_covers\[1\] is negative"),
    ({"leaf_covers": np.array([1.0, np.nan, 1])}, r"leaf_covers\[1\] is NaN"),
    ({"leaf_covers": np.ones(3, np.float32)}, "must have type double"),
    ({"weights_values": np.array([np.inf, 1])}, r"weights_values\[0\] .* limit of 1e150"),
    ({"weights_leafids": [2, 1]}, "less than the one before it"),
    ({"weights_leafids": [1, 3]}, "there are 3 leaves"),
    ({"weights_targetids": [0, 1]}, "there are 1 targets"),
    ({"base_values": np.zeros(2)}, "base_values has 2 entries"),
    ({"n_columns": 0}, "at least 1"),
    ({"n_columns": 2**62}, "past the limit of 268435456 contributions"),
    ({"feature_playerids": [0]}, "nodes_featureids needs 2"),
    ({"feature_inputids": [0, -1]}, "out of range"),
    ({"credits_playerids": [0, 0]}, r"feature_playerids\[1\] = 1 is not in credits_playerids"),
    ({"credits_columnids": [0, 2]}, "there are 2 columns"),
]
NODE_FAULTS = [
    ({"tree_roots": [0, 1]}, "may share nothing"),
    ({"nodes_truenodeids": [2, 1]}, "may share nothing"),
    ({"nodes_falseleafs": [0, 0], "nodes_falsenodeids": [1, 0]}, "closes a cycle"),
    ({"nodes_falsenodeids": [1, 3]}, "there are 3 leaves"),
]


@pytest.mark.parametrize(
    ("operator", "changes", "message"),
    [("TreeShap", *fault) for fault in SHAP_FAULTS + NODE_FAULTS]
    + [("TreeLeaves", *fault) for fault in [*NODE_FAULTS, ({"leaf_ids": [0, -1, 1]}, "range")]],
)
def test_faults_are_refused_by_name(operator, changes, message):
    with pytest.raises(TreeOpError, match=f"{operator} node.*{message}"):
        session_of(operator, **changes)


def test_too_many_leaves_times_targets_are_refused_before_they_are_stored():
    splits, targets = 2**9 - 1, 2**19 + 1
    children = np.arange(1, 2 * splits + 1).reshape(-1, 2).T
    links = {}
    for side, child in zip(("true", "false"), children, strict=True):
        links[f"nodes_{side}leafs"] = (child >= splits).astype(int).tolist()
        links[f"nodes_{side}nodeids"] = np.where(child >= splits, child - splits, child).tolist()
    with pytest.raises(TreeOpError, match="leaves times their targets come to 268435968"):
        session_of(
            "TreeShap",
            **links,
            nodes_modes=np.zeros(splits, np.uint8),
            nodes_splits=np.zeros(splits),
            nodes_featureids=[0] * splits,
            leaf_covers=np.ones(splits + 1),
            n_targets=targets,
            base_values=np.zeros(targets),
            weights_leafids=[0] * targets,
            weights_targetids=list(range(targets)),
            weights_values=np.ones(targets),
        )
