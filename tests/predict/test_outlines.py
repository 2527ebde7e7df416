"""A file that is parsed one attribute at a time is the file that protobuf would have parsed."""

import pickle
import random

import numpy as np
import onnx
import pytest
from google.protobuf.message import DecodeError
from onnx import AttributeProto, helper

from ort_treeop import Predictor, TreeOpError
from ort_treeop.conformance.builders import Branch, leaf, regressor, v5
from ort_treeop.forest.nodes import is_tree_node
from ort_treeop.runtime import outline
from ort_treeop.runtime.long_attributes import extend_ints
from ort_treeop.runtime.outline import Outline
from ort_treeop.runtime.session import Session
from ort_treeop.serving.pieces import piece_rows

TREES = [Branch(n % 2, "LEQ", n, leaf(n), leaf(0.5)) for n in range(1000)]
X = np.arange(0, 1000, 50, dtype=np.float32).reshape(-1, 2)


@pytest.fixture
def small_files_too(monkeypatch):
    monkeypatch.setattr(outline, "_LEAST_BYTES", 0)


@pytest.mark.parametrize("build", [v5, regressor])
def test_a_large_file_is_kept_as_arrays_and_given_back_whole(build):
    model = build(TREES).model()
    data = model.SerializeToString() + b"\xf8\x07\x01"  # A field from some later release.
    file = Outline(data, is_tree_node)
    assert file.model.ByteSize() < len(data) / 8
    assert piece_rows(file.model, file.held) == piece_rows(model)
    predictor = Predictor(data)
    for each in (predictor, pickle.loads(pickle.dumps(predictor))):
        assert each.to_onnx().SerializeToString() == data
        assert each.predict(X).tolist() == Session(model).run({"X": X})[0].ravel().tolist()
    values = predictor.explain(X[:1], background=X[:1]).values
    assert values.tolist() == [[0, 0]]


@pytest.mark.usefixtures("small_files_too")
@pytest.mark.parametrize("build", [v5, regressor])
def test_a_damaged_file_is_read_or_refused_as_protobuf_does(build):
    data, choices = build(TREES[:2]).model().SerializeToString(), random.Random(0)
    for _ in range(600):
        at = choices.randrange(len(data))
        changed = data[:at] + choices.randbytes(1) + data[at + choices.choice([1, 1, 1, 9999]) :]
        try:
            expected = onnx.ModelProto.FromString(changed)
        except DecodeError:
            with pytest.raises(DecodeError):
                Outline(changed, is_tree_node)
        else:
            got = Outline(changed, is_tree_node).whole()
            assert got.SerializeToString() == expected.SerializeToString()


@pytest.mark.usefixtures("small_files_too")
def test_an_attribute_that_is_given_twice_is_still_refused():
    model = v5(TREES[:2]).model()
    model.graph.node[0].attribute.append(helper.make_attribute("nodes_featureids", [1, 1]))
    with pytest.raises(TreeOpError, match="nodes_featureids") as plain:
        Session(model)
    with pytest.raises(TreeOpError) as lent:
        Predictor(model)
    assert str(lent.value) == str(plain.value)


@pytest.mark.parametrize("last", [-1, 0, 127, 128, 2**14, 2**35, 2**63 - 1])
def test_a_long_list_of_integers_is_written_exactly(last):
    values, attribute = [0] * 300 + [last], AttributeProto(ints=[5])
    extend_ints(attribute, values)
    assert attribute.SerializeToString() == AttributeProto(ints=[5, *values]).SerializeToString()
