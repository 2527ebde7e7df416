"""A result that a PMML Output computes is given or refused, and never dropped."""

import numpy as np
import pytest

from ort_treeop import Predictor, TreeOpError, convert
from tests.multiway.pmml_files import document, ensemble, schema, tag, tree
from tests.multiway.test_pmml import ROOT, ROWS

SUMS = np.array([1, 2, np.nan, np.nan])
KIND = {"optype": "continuous", "dataType": "double"}
ADVICE = 'give each computed OutputField isFinalResult="false"'


def apply(function, *arguments):
    def part(each):
        if not isinstance(each, str):
            return tag("Constant", str(each))
        return each if each.startswith("<") else tag("FieldRef", field=each)

    return tag("Apply", *map(part, arguments), function=function)


def output(prediction="sum", **formulas):
    fields = (
        tag("OutputField", formula, name=name, feature="transformedValue", **KIND)
        for name, formula in formulas.items()
    )
    first = tag("OutputField", name=prediction, feature="predictedValue", **KIND)
    return tag("Output", first, *fields)


def chain(last_output, task="regression", more=""):
    term = tag("NumericPredictor", name="margin", coefficient=2)
    tables, link = [tag("RegressionTable", term, intercept=0)], "none"
    if task == "classification":
        link = "softmax"
        tables = [
            tag("RegressionTable", term * (k == "yes"), intercept=0, targetCategory=k)
            for k in ("no", "yes", "maybe")
        ]
    parts = [schema(task, names=["margin"]), last_output, *tables]
    last = tag("RegressionModel", *parts, functionName=task, normalizationMethod=link)
    first = tree(ROOT, more=output("margin"))
    return document(ensemble([(1, first), (1, last)], "modelChain", task, more))


def not_final(data):
    return data.replace(b'"transformedValue"', b'"transformedValue" isFinalResult="false"')


GAUSSIAN = output(result=apply("+", "sum", 20))
BERNOULLI = output(
    link=apply("+", "sum", -1.5),
    response=apply("/", 1, apply("+", 1, apply("exp", apply("*", -1, "link")))),
)


@pytest.mark.parametrize(
    ("outputs", "expected", "margins"),
    [(GAUSSIAN, SUMS + 20, SUMS + 20), (BERNOULLI, 1 / (1 + np.exp(1.5 - SUMS)), SUMS - 1.5)],
    ids=["gaussian", "bernoulli"],
)
def test_the_outputs_in_which_r_keeps_a_gbms_intercept_and_link(outputs, expected, margins):
    for model in (tree(ROOT, more=outputs), ensemble([(1, tree(ROOT))], "sum", more=outputs)):
        data = document(model)
        np.testing.assert_allclose(Predictor(data).predict(ROWS), expected, rtol=1e-14)
        raw = Predictor(convert(data, raw_scores=True))
        np.testing.assert_array_equal(raw.predict(ROWS), margins)


def test_a_formula_that_is_not_linear():
    outputs = output(root=apply("sqrt", "sum"), last=apply("max", apply("exp", "root"), 3))
    found = Predictor(document(tree(ROOT, more=outputs))).predict(ROWS)
    np.testing.assert_allclose(found, [3, np.exp(2**0.5), np.nan, np.nan], rtol=1e-14)


def test_a_default_goes_through_the_formula():
    targets = tag("Targets", tag("Target", tag("TargetValue", defaultValue=5), field="y"))
    more = GAUSSIAN + targets
    for model in (tree(ROOT, more=more), ensemble([(1, tree(ROOT))], "sum", more=more)):
        assert Predictor(document(model)).predict(ROWS).tolist() == [21, 22, 25, 25]


def test_the_last_segment_of_a_chain_computes_its_result():
    for more in ("", tag("Targets", tag("Target", field="y", rescaleFactor=3))):
        found = Predictor(chain(GAUSSIAN, more=more)).predict(ROWS)
        np.testing.assert_array_equal(found, 2 * SUMS + 20)


def test_a_chain_that_undoes_the_logarithm_of_its_target():
    first = tree(ROOT, more=not_final(output(price=apply("exp", "sum")).encode()).decode())
    table = tag(
        "RegressionTable", tag("NumericPredictor", name="price", coefficient=1), intercept=0
    )
    parts = schema("regression", names=["price"]), table
    last = tag("RegressionModel", *parts, functionName="regression")
    found = Predictor(document(ensemble([(1, first), (1, last)], "modelChain"))).predict(ROWS)
    np.testing.assert_allclose(found, np.exp(SUMS), rtol=1e-14)


def test_a_decision_in_the_last_segment_is_refused():
    share = tag("OutputField", name="p", feature="probability", value="yes", **KIND)
    formula = apply("if", apply("lessThan", "p", 0.9), 0, 1)
    decided = tag("OutputField", formula, name="decided", feature="transformedValue", **KIND)
    data = chain(tag("Output", share, decided), "classification")
    with pytest.raises(TreeOpError, match=f"cannot compute 'decided'.*{ADVICE}"):
        convert(data)
    shares = Predictor(not_final(data)).predict_proba(ROWS)[:2, 1]
    np.testing.assert_allclose(shares, 1 / (1 + 2 * np.exp([-2, -4])))
    assert (shares >= 0.9).tolist() == [False, True]


@pytest.mark.parametrize(
    ("formulas", "cause"),
    [
        ({"last": apply("floor", "sum")}, "'floor'"),
        ({"last": tag("Constant", "3")}, "does not depend on the prediction"),
        ({"one": apply("+", "sum", 1), "last": apply("*", "sum", 2)}, "another computed result"),
    ],
    ids=["function", "constant", "two results"],
)
def test_other_formulas_are_refused_with_advice_that_works(formulas, cause):
    data = document(tree(ROOT, more=output(**formulas)))
    with pytest.raises(TreeOpError, match=f"cannot compute 'last'.*{cause}.*{ADVICE}"):
        convert(data)
    np.testing.assert_array_equal(Predictor(not_final(data)).predict(ROWS), SUMS)
