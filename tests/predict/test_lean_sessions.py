"""Predictor's fused nodes and lent attributes change no answer and no refusal."""

import copy
import pickle

import lightgbm as lgb
import numpy as np
import onnx
import pytest
from onnx import helper
from sklearn.ensemble import BaggingRegressor, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, StandardScaler
from sklearn.tree import DecisionTreeRegressor

from ort_treeop import Predictor, TreeOpError, convert
from ort_treeop.conformance.builders import Branch, leaf, regressor, v5
from ort_treeop.forest.nodes import is_tree_node
from ort_treeop.graphs.opsets import without_functions
from ort_treeop.graphs.writing import MOST_FUNCTIONS
from ort_treeop.runtime.loans import lending
from ort_treeop.runtime.session import Session
from tests.convert.formulas import awkward, random_formulas
from tests.kernel.harness import assert_same_bits
from tests.predict.served import served

TREE = Branch(0, "LEQ", 0.5, leaf(1), leaf(2))
SQUARE = FunctionTransformer(np.square)
"""It keeps the steps before it from moving into the thresholds."""


def operators(model):
    return [node.op_type for node in model.graph.node if node.op_type != "Constant"]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_fused_formulas_give_the_values_of_the_standard_nodes(dtype):
    for seed in range(40):
        rng = np.random.default_rng(seed)
        model = random_formulas(rng, dtype, fused=True)
        unfused = random_formulas(np.random.default_rng(seed), dtype)
        standard = Session(unfused, plugin=False, threads=1)
        assert any(name.endswith("Formulas") for name in operators(model))
        onnx.checker.check_model(model, full_check=True)
        # With the plugin our operators run, and without it the functions' own nodes.
        sessions = Session(model, threads=2), Session(model, plugin=False, threads=1)
        for count in (0, 1, 70, 5000 * (seed == 0)):
            feed = {"X": awkward(rng, (count, 3), dtype)}
            for session in sessions:
                for got, expected in zip(session.run(feed), standard.run(feed), strict=True):
                    np.testing.assert_array_equal(got, expected, f"seed {seed}", strict=True)


def with_wrong_functions(model):
    """Copy a file, and make each of its functions give the negative of its result."""
    model = copy.deepcopy(model)
    for function in model.functions:
        function.node.append(helper.make_node("Neg", function.output, ["negated"]))
        function.output[:] = ["negated"]
    return model


def test_a_plain_session_with_the_plugin_runs_our_operators_in_place_of_the_functions(linear):
    X = np.random.default_rng(0).normal(size=(200, 5))
    pipeline = make_pipeline(SimpleImputer(), StandardScaler(), SQUARE, RandomForestClassifier(3))
    for file in (convert(linear), convert(pipeline.fit(X, X[:, 0] > 0), example=X)):
        right = Session(file, plugin=False).run({"X": X}, ["probabilities"])
        wrong = with_wrong_functions(file)
        np.testing.assert_allclose(Session(wrong).run({"X": X}, ["probabilities"]), right)
        assert not np.allclose(Session(wrong, plugin=False).run({"X": X}, ["probabilities"]), right)


def test_a_file_may_have_more_formulas_than_the_plugin_has_names_for():
    X = np.random.default_rng(0).normal(size=(200, 3))
    member = make_pipeline(
        SimpleImputer(), StandardScaler(), SQUARE, DecisionTreeRegressor(max_depth=3)
    )
    model = BaggingRegressor(member, MOST_FUNCTIONS + 3, random_state=0).fit(X, X[:, 0])
    file = convert(model, example=X)
    onnx.checker.check_model(file, full_check=True)
    assert len(file.functions) == MOST_FUNCTIONS
    for plugin in (False, True):
        (found,) = Session(file, plugin=plugin).run({"X": X})
        np.testing.assert_allclose(found.ravel(), model.predict(X))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_pipelines_steps_become_one_node_and_no_bit_changes(dtype):
    rng = np.random.default_rng(0)
    X = np.where(rng.random((300, 4)) < 0.1, np.nan, rng.normal(size=(300, 4))).astype(dtype)
    steps = SimpleImputer(), StandardScaler(), MinMaxScaler(clip=True), SQUARE
    model = make_pipeline(*steps, RandomForestClassifier(3, random_state=0)).fit(X, X[:, 0] > 0)
    predictor = Predictor(model, example=X)
    assert operators(served(predictor))[1] == "OrderedTrees"
    (feed,) = predictor._loaded.feeds(X)
    expected = Session(without_functions(predictor.to_onnx())).run(feed, ["probabilities"])[0]
    np.testing.assert_array_equal(predictor.predict_proba(X), expected)


@pytest.fixture(scope="module")
def linear():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 5))
    settings = {"linear_tree": True, "objective": "multiclass", "num_class": 3, "verbose": -1}
    return lgb.train(settings, lgb.Dataset(X, X[:, :3].argmax(axis=1)), 4)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_our_node_for_linear_leaves_gives_the_values_of_the_standard_nodes(linear, dtype):
    ours = convert(linear, dtype=dtype, raw_scores=True)
    written = without_functions(ours)
    assert "LinearLeaves" in operators(ours)
    assert "LinearLeaves" in operators(served(Predictor(ours)))
    for count in (0, 1, 3000):
        feed = {"X": awkward(np.random.default_rng(count), (count, 5), dtype)}
        np.testing.assert_array_equal(*(Session(m, threads=2).run(feed) for m in (ours, written)))


@pytest.mark.parametrize("value", [-1, 2**40])
@pytest.mark.parametrize(
    "name", ["operations", "operands", "outputs", "leaves_terms", "terms_features"]
)
def test_our_nodes_refuse_a_damaged_attribute(linear, name, value):
    if "_" in name:
        model = convert(linear)
    else:
        model = random_formulas(np.random.default_rng(0), np.float32, fused=True)
    attributes = (each for node in model.graph.node for each in node.attribute if each.ints)
    next(each for each in attributes if each.name == name).ints[0] = value
    with pytest.raises(TreeOpError, match=rf"{name}\[0\] = {value}"):
        Session(model)


def test_a_linear_leaf_that_does_not_exist_is_an_error(linear):
    model = convert(linear)
    (tree,) = filter(is_tree_node, model.graph.node)
    weights = next(each.t for each in tree.attribute if each.name == "leaf_weights")
    weights.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weights) + 1e6))
    with pytest.raises(TreeOpError, match="a leaf's number is out of range"):
        Session(model).run({"X": np.zeros((1, 5))})


@pytest.mark.parametrize("build", [v5, regressor])
def test_a_session_keeps_no_copy_of_the_trees(build):
    trees = [Branch(0, "LEQ", n, leaf(n), leaf(0.5)) for n in range(2000)]
    model, X = build(trees).model(), np.arange(0, 2000, 99, dtype=np.float32)[:, None]
    predictor = Predictor(model)
    assert served(predictor).ByteSize() < model.ByteSize() / 8
    for each in (predictor, pickle.loads(pickle.dumps(predictor))):
        assert_same_bits([each.predict(X)[:, None]], Session(model).run({"X": X}))
        assert each.kernels()[0].calls == 1
        assert each.to_onnx() == model


def test_a_loan_ends_with_its_block():
    with lending(v5([TREE]).model(), is_tree_node) as light:
        session = Session(light)
    assert session.run({"X": np.ones((1, 1), np.float32)})[0] == 2
    with pytest.raises(TreeOpError, match="names nothing that is lent"):
        Session(light)


@pytest.mark.parametrize(
    ("build", "name", "value", "cause"),
    [
        (v5, "nodes_featureids", [2**32], "out of range"),
        (v5, "nodes_featureids", [0.0], "wrong type"),
        (v5, "nodes_splits", [0.5], "wrong type"),
        (v5, "nodes_splits", np.zeros((1, 1), np.float32), "must be 1-D"),
        (v5, "nodes_splits", np.zeros(1), "has type double"),
        (v5, "nodes_trueleafs", np.ones(1, np.uint8), "wrong type"),
        (regressor, "nodes_modes", [0, 1, 1], "wrong type"),
        (regressor, "nodes_modes", ["BRANCH", "LEAF", "LEAF"], "unknown"),
        (regressor, "nodes_modes", ["BRANCH_LEQ\0LEAF", "LEAF"], "has 2"),
    ],
)
def test_a_lent_attribute_is_checked_like_any_other(build, name, value, cause):
    model = build([TREE]).model()
    if isinstance(value, np.ndarray):
        value = onnx.numpy_helper.from_array(value)
    attribute = next(each for each in model.graph.node[0].attribute if each.name == name)
    attribute.CopyFrom(helper.make_attribute(name, value))
    with pytest.raises(TreeOpError, match=cause) as plain:
        Session(model)
    with lending(model, is_tree_node) as light, pytest.raises(TreeOpError, match=cause) as lent:
        Session(light)
    assert name in str(plain.value) and name in str(lent.value)


def test_a_description_that_is_not_utf8_does_no_harm():
    model = v5([TREE]).model()
    model.doc_string = model.graph.doc_string = model.graph.node[0].doc_string = "caf?"
    data = model.SerializeToString().replace(b"caf?", b"caf\xe9")
    assert Predictor(data).predict(np.ones((1, 1))) == 2


def test_a_damaged_constant_is_a_clear_error(linear):
    model = convert(linear)
    model.graph.node.insert(0, helper.make_node("Constant", [], ["odd"], value=onnx.TensorProto()))
    model.graph.node.append(helper.make_node("Add", ["X", "odd"], ["sum"]))
    model.graph.output.add(name="sum")
    with pytest.raises(TreeOpError, match="cannot load"):
        Predictor(model)
