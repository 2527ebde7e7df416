"""PMML files give what pypmml gives."""

import itertools
import random
import re
from xml.etree import ElementTree

import numpy as np
import pytest

from ort_treeop import Predictor, convert
from tests.convert.support import run_stock
from tests.multiway.pmml_files import VALUES, RandomModels

pytestmark = pytest.mark.java

ROWS = [dict(zip(VALUES, row, strict=True)) for row in itertools.product(*VALUES.values())]


@pytest.fixture(scope="module")
def pypmml():
    return pytest.importorskip("pypmml", reason="needs Java and the test-java extra")


def assert_matches(pypmml, data, rows, theirs=None):
    oracle, predictor = pypmml.Model.fromBytes(theirs or data), Predictor(data, threads=1)
    # One by one, since in a batch it reads the null of an integer as 0.
    answers = [oracle.predict({k: v for k, v in row.items() if v is not None}) for row in rows]
    found = predictor.predict(rows)
    outputs = oracle.outputFields
    name = next(field.name for field in outputs if field.feature == "predictedValue")
    expected = [answer[name] for answer in answers]
    if not hasattr(predictor, "predict_proba"):
        np.testing.assert_allclose(found, np.array(expected, float), rtol=1e-9, atol=1e-9)
    else:
        shares = predictor.predict_proba(rows)
        theirs = np.array(
            [[a.get(f"probability_{k}") for k in predictor.classes_] for a in answers], float
        )
        is_null = np.array([each is None or each != each for each in expected])
        theirs /= theirs.sum(axis=1, keepdims=True)  # It leaves weighted votes as they are.
        np.testing.assert_array_equal(np.isnan(shares).all(axis=1), is_null)
        is_given = ~np.isnan(theirs)
        np.testing.assert_allclose(shares[is_given], theirs[is_given], atol=1e-9)
        is_tied = (np.isclose(shares, shares.max(axis=1, keepdims=True)).sum(axis=1)) > 1
        assert ((found == np.array(expected, object)) | is_tied | is_null).all()
    (feed,) = predictor._loaded.feeds(rows)
    stock = run_stock(convert(data), feed["X"])
    if "prediction" in stock:
        np.testing.assert_allclose(stock["prediction"].ravel(), found, atol=1e-12)
    else:
        np.testing.assert_allclose(stock["probabilities"], shares, atol=1e-12)


@pytest.mark.parametrize(("kind", "count"), [("lone_tree", 60), ("forest", 24), ("boosted", 4)])
def test_random_models_on_every_kind_of_row(pypmml, kind, count, subtests):
    for seed in range(count):
        with subtests.test(seed=seed):
            ours, theirs = (RandomModels(seed, each).file(kind) for each in (False, True))
            assert_matches(pypmml, ours, ROWS, theirs)


@pytest.mark.parametrize(
    "name",
    [
        "dmg_majority_vote_mining",
        "dmg_tree_missing_defaultChild",
        "dmg_tree_normal",
        "dmg_weighted_average_mining",
        "sas_3.1_iris_tree",
        "single_audit_dectree",
    ],
)
def test_other_peoples_files(pypmml, external_data, name):
    data = (external_data / "public" / "pmml4s" / f"{name}.xml").read_bytes()
    elements, draw = list(ElementTree.fromstring(data).iter()), random.Random(0)
    choices = {}
    for field in (each for each in elements if each.tag.endswith("DataField")):
        listed = [each.get("value") for each in field if each.get("value") is not None]
        tested = [
            e.get("value")
            for e in elements
            if e.get("field") == field.get("name") and e.get("value")
        ]
        if field.get("dataType") == "string":
            listed = listed or tested or ["any"]
        else:
            numbers = [
                float(each) for each in listed + tested if re.fullmatch(r"[-\d.eE]+", each)
            ] or [1.0]
            steps = (
                (0,)
                if listed
                else (-1, 0, 1)
                if field.get("dataType") == "integer"
                else (-0.05, 0, 0.05)
            )
            listed = [each + step for each in numbers for step in steps]
            if field.get("dataType") == "integer":
                listed = [round(each) for each in listed]
        choices[field.get("name")] = listed
    names = Predictor(data).feature_names_in_
    rows = [
        {n: None if draw.random() < 0.1 else draw.choice(choices[n]) for n in names}
        for _ in range(500)
    ]
    assert_matches(pypmml, data, rows)
