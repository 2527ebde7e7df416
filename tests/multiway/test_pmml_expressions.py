"""Derived fields have the values that the PMML standard gives them."""

import pickle

import numpy as np
import pytest

from ort_treeop import Predictor, TreeOpError, convert
from ort_treeop.cli.main import main
from tests.multiway.pmml_files import TRUE, document, tag, tree
from tests.multiway.test_pmml import ROOT
from tests.multiway.test_pmml_outputs import apply, output

NAN, NULL = np.nan, "no prediction"
ROWS = {"x": [-1.0, 0.0, 0.7, 2.5, None], "n": [2, 0, None, 3, 1], "c": ["a", "b", None, "e", "a"]}


def having(expression, **attributes):
    return expression.replace(" ", " " + "".join(f'{k}="{v}" ' for k, v in attributes.items()), 1)


def text(value):
    return tag("Constant", value, dataType="string")


def norm(**attributes):
    points = (tag("LinearNorm", orig=a, norm=b) for a, b in ((-0.5, 0.1), (0.7, 0.3), (2, 1.7)))
    return tag("NormContinuous", *points, field="x", **attributes)


def bins(**attributes):
    low = tag("DiscretizeBin", tag("Interval", closure="openClosed", rightMargin=0), binValue=4)
    middle = tag("Interval", closure="closedOpen", leftMargin=0.7, rightMargin=2.5)
    return tag("Discretize", low, tag("DiscretizeBin", middle, binValue=5), field="x", **attributes)


def mapping(**attributes):
    rows = (tag("row", tag("old", a), tag("new", b)) for a, b in (("a", "0.1"), ("b", "2")))
    parts = tag("FieldColumnPair", field="c", column="old"), tag("InlineTable", *rows)
    return tag("MapValues", *parts, outputColumn="new", **attributes)


def mapping_of_pairs(**attributes):
    cells = (("a", 2, 5), ("b", 1, 6), ("a", 1, 7), ("e", 0, 8))
    rows = (tag("row", tag("c", c), tag("n", str(n)), tag("new", str(new))) for c, n, new in cells)
    pairs = (tag("FieldColumnPair", field=name, column=name) for name in "cn")
    return tag("MapValues", *pairs, tag("InlineTable", *rows), outputColumn="new", **attributes)


def flag(test):
    return apply("if", test, 1, 0)


def line(x, x0, y0, x1, y1):
    return y0 + (x - x0) / (x1 - x0) * (y1 - y0)


INSIDE = [line(0, -0.5, 0.1, 0.7, 0.3), 0.3]
RATIO, POSITIVE = apply("/", "x", "n"), apply("greaterThan", "x", 0)
CASES = {
    "scaler": (apply("/", apply("-", "x", 0.1), 3), [*((np.array(ROWS["x"][:4]) - 0.1) / 3), NAN]),
    "ratio": (RATIO, [-0.5, NULL, NAN, 2.5 / 3, NAN]),
    "lenient": (
        having(RATIO, invalidValueTreatment="asMissing", defaultValue=7, mapMissingTo=8),
        [-0.5, 7, 8, 2.5 / 3, 8],
    ),
    "guarded": (apply("if", apply("notEqual", "n", 0), RATIO, 9), [-0.5, 9, NULL, 2.5 / 3, NAN]),
    "filled": (apply("if", apply("isMissing", "x"), 6, "x"), [-1, 0, 0.7, 2.5, 6]),
    "no else": (apply("if", POSITIVE, "x"), [NAN, NAN, 0.7, 2.5, NULL]),
    "and": (flag(apply("and", POSITIVE, apply("lessThan", "n", 5))), [0, 0, NULL, 1, NULL]),
    "not": (flag(apply("not", POSITIVE)), [1, 1, 0, 0, NULL]),
    "text": (flag(apply("equal", "c", text("a"))), [1, 0, NULL, 0, 1]),
    "set": (flag(apply("isIn", "c", text("b"), text("e"))), [0, 1, 0, 1, 0]),
    "not in": (flag(apply("isNotIn", "c", text("b"))), [1, 0, 1, 1, 1]),
    "max": (apply("max", "x", "n", 0.5), [2, 0.5, 0.7, 3, 1]),
    "root": (apply("sqrt", "x"), [NULL, 0, 0.7**0.5, 2.5**0.5, NAN]),
    "threshold": (apply("threshold", "x", 0.7), [0, 0, 0, 1, NAN]),
    "floor": (apply("abs", apply("floor", "x")), [1, 0, 0, 2, NAN]),
    "float": (
        apply("*", "n", tag("Constant", "0.1", dataType="float")),
        [*(np.float32([2, 0, NAN, 3, 1]) * np.float32(0.1)).tolist()],
    ),
    "norm": (norm(), [line(-1, -0.5, 0.1, 0.7, 0.3), *INSIDE, line(2.5, 0.7, 0.3, 2, 1.7), NAN]),
    "clipped": (norm(outliers="asExtremeValues", mapMissingTo=5), [0.1, *INSIDE, 1.7, 5]),
    "outliers": (norm(outliers="asMissingValues"), [NAN, *INSIDE, NAN, NAN]),
    "bins": (bins(), [4, 4, 5, NAN, NAN]),
    "other bins": (bins(defaultValue=1, mapMissingTo=2), [4, 4, 5, 1, 2]),
    "map": (mapping(), [0.1, 2, NAN, NAN, 0.1]),
    "pairs": (mapping_of_pairs(defaultValue=3, mapMissingTo=4), [5, 3, 4, 3, 7]),
    "sum": (apply("sum", "x", "n", 0.5), [1.5, 0.5, 1.2, 6, 1.5]),
    "product": (apply("product", "x", "n"), [-2, 0, 0.7, 7.5, 1]),
    "square": (apply("pow", "x", 2), [1, 0, 0.7 * 0.7, 6.25, NAN]),
    "modulo": (apply("modulo", "x", "n"), [1, NULL, NAN, 2.5, NAN]),
    "whole modulo": (apply("modulo", "n", -2), [0, 0, NAN, -1, -1]),
    "rint": (apply("rint", "x"), [-1, 0, 1, 2, NAN]),
    "other map": (mapping(defaultValue=3, mapMissingTo=4), [0.1, 2, 4, 3, 0.1]),
}


def finding(expression, values, kind="double"):
    """Write a tree that gives the position of the first of `values` that its field equals."""
    tests = (
        {"operator": "equal", "value": value} if value == value else {"operator": "isMissing"}
        for value in values
    )
    nodes = [
        tag("Node", tag("SimplePredicate", field="z", **test), score=n, recordCount=1)
        for n, test in enumerate(tests)
        if values[n] is not NULL
    ]
    optype = "categorical" if kind == "string" else "continuous"
    derived = tag("DerivedField", expression, name="z", optype=optype, dataType=kind)
    root = tag("Node", TRUE, *nodes, tag("Node", TRUE, score=-1, recordCount=1))
    return document(tree(root, more=tag("LocalTransformations", derived)))


def places(values):
    """Give the answers of the tree that `finding` writes."""
    texts = [value if value is NULL else str(float(value)) for value in values]
    return [NAN if each is NULL else texts.index(each) for each in texts]


@pytest.mark.parametrize("name", CASES)
def test_a_field_has_its_value_to_the_last_bit(name):
    expression, values = CASES[name]
    found = Predictor(finding(expression, values)).predict(ROWS)
    np.testing.assert_array_equal(found, places(values))


def test_a_field_of_text():
    predictor = Predictor(finding(bins(), ["5", "4", NAN], "string"))
    assert predictor.predict(ROWS).tolist() == [1, 1, 0, 2, 2]
    predictor = Predictor(
        finding(apply("if", POSITIVE, text("p"), text("q")), ["q", "p"], "string")
    )
    np.testing.assert_array_equal(predictor.predict(ROWS), [0, 0, 1, 1, NAN])


@pytest.mark.parametrize("name", ["scaler", "norm", "bins"])
def test_a_field_of_one_column_is_explained_as_that_column(name):
    values = Predictor(finding(*CASES[name])).explain(ROWS).values
    assert values[:, 0].any() and not values[:, 1:].any()


def test_a_field_of_several_columns_is_explained_under_its_own_name():
    expression, values = CASES["lenient"]
    found = Predictor(finding(expression, values)).explain(ROWS)
    assert list(found.feature_names) == ["c", "z"]
    np.testing.assert_allclose(found.values[:, 1] + found.base_values, places(values), atol=1e-12)


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        (apply("ln", "x"), "'ln'.*last digit"),
        (apply("floor", apply("*", apply("exp", "x"), 2)), "'exp'.*last digit"),
        (apply("lowercase", "c"), "'lowercase'"),
        (apply("+", "c", 1), "integer and string"),
        (apply("+", "z", 1), "at most 100 deep|more than 100 deep"),
        (flag(apply("lessThan", "x", tag("Constant", "1", dataType="float"))), "engines differ"),
    ],
)
def test_other_expressions_are_refused_by_name(expression, cause):
    with pytest.raises(TreeOpError, match=f"({cause}).*make 'z' a DataField"):
        convert(finding(expression, [1]))


def defining(data, **functions):
    """Add functions to a file. Each is a body, and the attributes of each parameter by name."""
    defined = (
        tag(
            "DefineFunction",
            *(tag("ParameterField", name=each, **own) for each, own in parameters.items()),
            body,
            name=name,
            optype="continuous",
        )
        for name, (body, parameters) in functions.items()
    )
    shared = tag("TransformationDictionary", *defined)
    return data.replace(b"</DataDictionary>", f"</DataDictionary>{shared}".encode())


OWN = {
    "share": (apply("/", "n", "x"), {"n": {}, "x": {}}),
    "twice": (apply("+", apply("share", "a", 0.5), 1), {"a": {}}),
    "narrow": (apply("*", "a", 1), {"a": {"dataType": "float"}}),
    "first": (tag("FieldRef", field="a"), {"a": {}, "b": {}}),
    "is_b": (flag(apply("equal", "a", text("b"))), {"a": {}}),
}
CALLS = {
    "parameters hide fields": (apply("share", "x", "n"), CASES["ratio"][1]),
    "nested": (apply("twice", "x"), [-1, 1, 2.4, 6, NAN]),
    "typed": (apply("narrow", "x"), np.float32([-1, 0, 0.7, 2.5, NAN]).tolist()),
    "unread argument": (apply("first", "n", RATIO), [2, NULL, NAN, 3, 1]),
    "text": (apply("is_b", "c"), [0, 1, NULL, 0, 0]),
    "filled": (having(apply("is_b", "c"), mapMissingTo=5), [0, 1, 5, 0, 0]),
    "default": (having(apply("twice", "x"), defaultValue=9), [-1, 1, 2.4, 6, 9]),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_function_that_the_file_defines(name):
    expression, values = CALLS[name]
    found = Predictor(defining(finding(expression, values), **OWN)).predict(ROWS)
    np.testing.assert_array_equal(found, places(values))


def test_a_constant_argument_reads_no_column():
    data = defining(finding(apply("twice", "n"), [5, 1]), **OWN)
    assert list(Predictor(data).explain(ROWS).feature_names) == ["x", "n", "c"]


def test_a_defined_function_in_an_output():
    data = document(tree(ROOT, more=output(last=apply("twice", "sum"))))
    assert Predictor(defining(data, **OWN)).predict({"x": 2, "n": 0, "c": "a"}) == [5]


def doubling(level):
    return apply("+", *[apply(f"f{level + 1}", "a")] * 2) if level < 30 else apply("abs", "a")


@pytest.mark.parametrize(
    ("functions", "cause"),
    [
        ({"f0": (apply("f0", "a"), {"a": {}})}, "at most 100 deep"),
        ({"f0": (apply("abs", "x"), {"a": {}})}, "'x' is not a parameter of f0"),
        ({"f0": OWN["share"]}, "f0 takes 2 arguments"),
        ({f"f{n}": (doubling(n), {"a": {}}) for n in range(31)}, "at most 20,000 expressions"),
    ],
)
def test_a_faulty_function_is_refused(functions, cause):
    with pytest.raises(TreeOpError, match=f"{cause}.*make 'z' a DataField"):
        convert(defining(finding(apply("f0", "x"), [1]), **functions))


@pytest.mark.parametrize(
    ("expression", "values"),
    [
        (apply("ln", apply("+", "x", 0.5)), [NULL, *np.log([0.5, 1.2, 3]), NAN]),
        (apply("ln1p", apply("abs", "x")), np.log1p([1, 0, 0.7, 2.5, NAN])),
        (apply("log10", apply("+", "x", 2)), np.log10([1, 2, 2.7, 4.5, NAN])),
        (apply("pow", "x", 1.5), [NULL, 0, 0.7**1.5, 2.5**1.5, NAN]),
    ],
)
def test_an_inexact_function_whose_result_is_rounded_to_a_float(expression, values):
    values = [each if each is NULL else float(np.float32(each)) for each in values]
    found = Predictor(finding(expression, values, "float")).predict(ROWS)
    np.testing.assert_array_equal(found, places(values))


def test_a_text_constant_stands_in_for_some_categories():
    rare = apply("if", apply("isIn", "c", text("b"), text("e")), text("rare"), "c")
    found = Predictor(finding(rare, ["b", "rare", "a", NAN], "string")).predict(ROWS)
    assert found.tolist() == [2, 1, 3, 1, 2]


def test_computed_fields_after_pickling_and_in_the_commands(tmp_path, capsys):
    expression, values = CALLS["nested"]
    model, rows, saved = (tmp_path / name for name in ("model.pmml", "rows.csv", "model.onnx"))
    model.write_bytes(defining(finding(expression, values), **OWN))
    rows.write_text("x,n,c\n2.5,1,a\n0,1,b\n")
    predictor = pickle.loads(pickle.dumps(Predictor(model)))
    np.testing.assert_array_equal(predictor.predict(ROWS), places(values))
    found = predictor.explain(ROWS)
    np.testing.assert_allclose(found.values[:, 0] + found.base_values, places(values), atol=1e-12)
    assert main(["convert", str(model), "-o", str(saved)]) == 0
    for path in (model, saved):
        capsys.readouterr()
        assert main(["predict", str(path), str(rows)]) == 0
        assert list(map(float, capsys.readouterr().out.split()[1:])) == [3, 1]
