"""Sets are read as flat arrays, and long ones are handled a block at a time."""

import json
import pickle

import numpy as np
import pytest
import xgboost as xgb

from ort_treeop import Predictor, TreeOpError

CODES = np.arange(90_000, dtype=np.float32)[:, None]


def matrix(rows, labels=None):
    return xgb.DMatrix(rows, labels, feature_types=["c"], enable_categorical=True)


@pytest.fixture
def document():
    labels = np.random.default_rng(0).normal(size=20)
    params = {"max_depth": 2, "nthread": 1}
    return json.loads(xgb.train(params, matrix(CODES[:20], labels), 3).save_raw("json"))


def trees(document):
    return document["learner"]["gradient_booster"]["model"]["trees"]


@pytest.mark.parametrize("is_reversed", [False, True])
def test_long_sets_in_any_order(document, is_reversed):
    random = np.random.default_rng(1)
    for tree in trees(document):
        tree["categories"] = []
        places = range(len(tree["categories_nodes"]))
        for place in reversed(places) if is_reversed else places:
            members = np.flatnonzero(random.random(len(CODES)) < 0.3).tolist()
            tree["categories_segments"][place] = len(tree["categories"])
            tree["categories_sizes"][place] = len(members)
            tree["categories"] += members
    saved = json.dumps(document).encode()
    booster = xgb.Booster({"nthread": 1}, model_file=bytearray(saved))
    expected = booster.predict(matrix(CODES))
    for source in (saved, booster.save_raw("ubj")):
        predictor = pickle.loads(pickle.dumps(Predictor(source)))
        np.testing.assert_array_equal(predictor.predict(CODES), expected)


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("categories_segments", -1, "the extent of a set"),
        ("categories_sizes", 10**6, "the extent of a set"),
        ("categories_nodes", 7, "has no set"),
    ],
)
def test_a_set_may_not_reach_into_another_tree(document, field, value, message):
    trees(document)[1][field][0] = value
    with pytest.raises(TreeOpError, match=message):
        Predictor(json.dumps(document).encode())
