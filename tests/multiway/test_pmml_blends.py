"""The strategy `weightedConfidence` blends the leaves that a row with missing values may reach."""

import itertools
import pickle
import random

import numpy as np
import pytest

from ort_treeop import Predictor, TreeOpError, convert
from ort_treeop.conversion.rules import blends
from tests.convert.support import run_stock
from tests.multiway.pmml_files import CLASSES, TRUE, VALUES, compound, document, tag, tree

ROWS = [
    dict(zip(VALUES, row, strict=True))
    for row in itertools.product(VALUES["x"], VALUES["n"], ["a", "b", "e", None])
]


def simple(field, operator, value):
    return tag("SimplePredicate", field=field, operator=operator, value=value)


def node(predicate, counts, *children, confidences=None, **attributes):
    entries = [
        tag("ScoreDistribution", value=k, recordCount=n)
        for k, n in zip(CLASSES, counts, strict=True)
    ]
    for number, confidence in enumerate(confidences or ()):
        entries[number] = entries[number].replace(" ", f' confidence="{confidence}" ', 1)
    return tag("Node", predicate, *entries, *children, **attributes)


def blended(root, strategy="weightedConfidence"):
    return document(tree(root, "classification", missingValueStrategy=strategy))


def random_tree(draw, predicate=TRUE, depth=0):
    """Give a node's text, its counts, and the function that blends below it."""
    if depth == 4 or (depth and draw.random() < 0.2):
        counts = np.array(draw.sample(range(1, 99), 3))
        return node(predicate, counts), counts, lambda row: counts / counts.sum()
    field = draw.choice("xnc")
    if field == "c":
        tests = [(simple("c", "equal", each), each.__eq__) for each in "abe"]
    else:
        cut = float(draw.choice([0, 1, 2]))
        tests = [
            (simple(field, "lessOrEqual", cut), cut.__ge__),
            (simple(field, "greaterThan", cut), cut.__lt__),
        ]
    texts, counts, below = zip(*(random_tree(draw, t, depth + 1) for t, _ in tests), strict=True)

    def answer(row):
        if row[field] is None:
            return np.average([each(row) for each in below], 0, np.sum(counts, axis=1))
        return below[[holds(row[field]) for _, holds in tests].index(True)](row)

    return node(predicate, sum(counts), *texts), sum(counts), answer


@pytest.mark.parametrize("seed", range(6))
def test_random_trees_on_every_kind_of_row(seed):
    root, _, answer = random_tree(random.Random(seed))
    expected, predictor = np.array(list(map(answer, ROWS))), Predictor(blended(root))
    np.testing.assert_allclose(predictor.predict_proba(ROWS), expected, atol=1e-14)
    assert predictor.predict(ROWS).tolist() == [CLASSES[n] for n in expected.argmax(axis=1)]


def test_a_blend_is_pickled_explained_and_written_as_a_standard_file():
    root, _, answer = random_tree(random.Random(0))
    expected = np.array(list(map(answer, ROWS)))
    predictor = pickle.loads(pickle.dumps(Predictor(blended(root))))
    found = predictor.explain(ROWS)
    np.testing.assert_allclose(found.values.sum(axis=1) + found.base_values, expected, atol=1e-12)
    complete = [row for row in ROWS if None not in row.values()]
    plain = Predictor(blended(root, "nullPrediction"))
    np.testing.assert_allclose(
        predictor.explain(complete).values, plain.explain(complete).values, atol=1e-12
    )
    np.testing.assert_array_equal(predictor.apply(complete)[:, :1], plain.apply(complete))
    rows = np.array([[np.nan, 1, np.nan], [2.5, np.nan, np.nan]])
    wanted = [answer({"x": None, "n": 1, "c": None}), answer({"x": 2.5, "n": None, "c": None})]
    np.testing.assert_allclose(run_stock(convert(blended(root)), rows)["probabilities"], wanted)


def test_stated_confidences_are_blended_and_a_score_names_only_its_own_leaf():
    low = node(simple("x", "lessThan", 0), [1, 0, 0], confidences=[0.5, 0.25, 0.25], score="maybe")
    high = node(simple("x", "greaterOrEqual", 0), [0, 3, 0], confidences=[0.125, 0.75, 0.125])
    predictor = Predictor(blended(node(TRUE, [1, 3, 0], low, high)))
    rows = {"x": [-1, 1, None], "n": [0] * 3, "c": ["a"] * 3}
    assert predictor.predict(rows).tolist() == ["maybe", "yes", "yes"]
    assert predictor.predict_proba(rows).tolist() == [[1, 0, 0], [0, 1, 0], [7 / 32, 5 / 8, 5 / 32]]


@pytest.mark.parametrize(
    ("x", "n", "cause"), [(None, 0, "only some of its children"), (None, 1, None)]
)
def test_a_blend_of_only_some_children_is_refused(x, n, cause):
    both = compound("and", simple("x", "greaterOrEqual", 0), simple("n", "equal", 1))
    root = node(TRUE, [1, 3, 0], node(simple("x", "lessThan", 0), [1, 0, 0]), node(both, [0, 3, 0]))
    predictor, row = Predictor(blended(root)), {"x": x, "n": n, "c": "a"}
    if cause is None:
        assert predictor.predict_proba(row).tolist() == [[0.25, 0.75, 0]]
        return
    with pytest.raises(TreeOpError, match=f"{cause}.*fill in the value"):
        predictor.predict(row)
    assert predictor.predict(row | {"x": -1}) == ["no"]


def test_a_tree_beyond_the_limit_still_answers_complete_rows(monkeypatch):
    monkeypatch.setattr(blends, "MAX_NODES", 50)
    root, _, answer = random_tree(random.Random(0))
    predictor = Predictor(blended(root))
    np.testing.assert_allclose(predictor.predict_proba(ROWS[0]), [answer(ROWS[0])])
    with pytest.raises(TreeOpError, match=r"more than 50 nodes.*fill in the value"):
        predictor.predict(ROWS)


def test_the_standards_own_tree(external_data):
    data = (external_data / "public" / "pmml4s" / "dmg_tree_missing_defaultChild.xml").read_bytes()
    data = data.replace(b'Strategy="defaultChild"', b'Strategy="weightedConfidence"')
    rows = {"temperature": [None, None], "humidity": [None, None], "outlook": ["sunny", None]}
    found = Predictor(data).predict_proba(rows)
    np.testing.assert_allclose(found, [[0.8, 0.04, 0.16], [0.6, 0.3, 0.1]])
