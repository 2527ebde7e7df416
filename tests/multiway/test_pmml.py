"""PMML, where the right answer is worked out by hand, and what is refused."""

import contextlib
import random

import numpy as np
import pytest

from ort_treeop import Predictor, TreeOpError, convert
from ort_treeop.cli.main import main
from tests.multiway.pmml_files import TRUE, RandomModels, compound, document, ensemble, tag, tree

BELOW, ABOVE = (
    tag("SimplePredicate", field="x", operator=operator, value=value)
    for operator, value in (("lessThan", 0), ("greaterThan", 1))
)
CHILDREN = [tag("Node", BELOW, id="a", score=1), tag("Node", ABOVE, id="b", score=2)]
ROOT = tag("Node", "\n".join([TRUE, *CHILDREN]), score=9, defaultChild="b")
ROWS = {"x": [-1, 2, 0.5, None], "n": [0] * 4, "c": ["a"] * 4}
PLAIN = document(tree(ROOT))


@pytest.mark.parametrize(
    ("unknown", "no_child", "expected"),
    [
        ("none", "returnNullPrediction", [1, 2, np.nan, np.nan]),
        ("none", "returnLastPrediction", [1, 2, 9, 9]),
        ("lastPrediction", "returnNullPrediction", [1, 2, np.nan, 9]),
        ("defaultChild", "returnNullPrediction", [1, 2, np.nan, 2]),
        ("nullPrediction", "returnLastPrediction", [1, 2, 9, np.nan]),
    ],
)
def test_each_strategy(unknown, no_child, expected):
    model = tree(ROOT, missingValueStrategy=unknown, noTrueChildStrategy=no_child)
    predictor = Predictor(document(model))
    np.testing.assert_array_equal(predictor.predict(ROWS), expected)
    assert [kernel.calls for kernel in predictor.kernels()] == [1]


def test_a_row_that_reaches_no_leaf_has_the_number_minus_one():
    assert Predictor(PLAIN).apply(ROWS).tolist() == [[2], [3], [-1], [-1]]
    counted = PLAIN.replace(b"<Node ", b'<Node recordCount="1" ')
    assert Predictor(convert(counted, explain=True)).apply(ROWS).tolist() == [[2], [3], [-1], [-1]]


def test_a_tree_without_record_counts_is_explained_against_a_background():
    predictor, rows = Predictor(PLAIN), {name: cells[:2] for name, cells in ROWS.items()}
    with pytest.raises(TreeOpError, match="background"):
        predictor.explain(rows)
    assert predictor.explain(rows, background=rows).values.tolist() == [[-0.5, 0, 0], [0.5, 0, 0]]


def test_the_first_unknown_predicate_decides_though_a_later_one_is_true():
    root = tag("Node", TRUE, CHILDREN[0], tag("Node", TRUE, id="b", score=2), defaultChild="a")
    model = document(tree(root, missingValueStrategy="defaultChild"))
    assert Predictor(model).predict(ROWS).tolist() == [1, 2, 2, 1]


def test_an_invalid_value_gives_no_prediction_and_a_target_may_give_a_default():
    assert np.isnan(Predictor(PLAIN).predict({"x": -1, "n": 0, "c": "new"}))
    default = tag("TargetValue", defaultValue=7)
    targets = tag("Targets", tag("Target", default, field="y"))
    assert Predictor(document(tree(ROOT, more=targets))).predict(ROWS).tolist() == [1, 2, 7, 7]


@pytest.mark.parametrize(("bounds", "expected"), [({}, 53), ({"max": 4}, 43)])
def test_a_default_is_bounded_and_rescaled_as_in_jpmml(bounds, expected):
    steps = {"rescaleFactor": 10, "rescaleConstant": 3, **bounds}
    targets = tag("Targets", tag("Target", tag("TargetValue", defaultValue=5), field="y", **steps))
    for model in (tree(ROOT, more=targets), ensemble([(1, tree(ROOT))], "sum", more=targets)):
        assert Predictor(document(model)).predict(ROWS).tolist() == [13, 23, expected, expected]


@pytest.mark.parametrize("method", ["majorityVote", "average"])
def test_the_class_that_the_dictionary_lists_first_wins_a_tie(method):
    leaves = (tree(tag("Node", TRUE, score=k), "classification") for k in ("maybe", "yes"))
    model = ensemble([(1, leaf) for leaf in leaves], method, "classification")
    assert Predictor(document(model)).predict(ROWS).tolist() == ["yes"] * 4


@pytest.mark.parametrize("strategy", ["weightedConfidence", "aggregateNodes"])
def test_the_advice_on_a_strategy_that_blends_leaves(strategy):
    for model in (
        alone := tree(ROOT, missingValueStrategy=strategy),
        ensemble([(1, alone)], "sum"),
    ):
        predictor = Predictor(document(model))
        found = predictor.predict({name: cells[:3] for name, cells in ROWS.items()})
        np.testing.assert_array_equal(found, [1, 2, np.nan])
        with pytest.raises(TreeOpError, match=r"row 3 .*change the strategy to 'nullPrediction'"):
            predictor.predict(ROWS)
    found = Predictor(document(tree(ROOT, missingValueStrategy="nullPrediction"))).predict(ROWS)
    np.testing.assert_array_equal(found, [1, 2, np.nan, np.nan])


def test_the_advice_on_a_field_that_a_formula_derives():
    halved = tag("Apply", tag("FieldRef", field="n"), tag("Constant", "2"), function="/")
    derived = tag("DerivedField", halved, name="z", optype="continuous", dataType="double")
    root = ROOT.replace('field="x"', 'field="z"')
    with pytest.raises(TreeOpError, match="make 'z' a DataField and an active MiningField"):
        convert(document(tree(root, more=tag("LocalTransformations", derived))))
    mended = document(tree(root)).replace(b'name="x"', b'name="z"')
    rows = {"z": [-1, 2], "n": [-2, 4], "c": ["a"] * 2}
    assert Predictor(mended).predict(rows).tolist() == [1, 2]


@pytest.mark.parametrize("word", ["true", "TRUE"])
def test_a_boolean_stands_for_its_word_in_a_field_of_text(word):
    is_set = tag("SimplePredicate", field="c", operator="equal", value="a")
    root = tag("Node", TRUE, tag("Node", is_set, score=1), tag("Node", TRUE, score=2))
    text = document(tree(root)).decode().replace('"a"', f'"{word}"').replace('"b"', '"false"')
    predictor, rows = Predictor(text.encode()), {"x": [0, 0], "n": [0, 0], "c": [True, False]}
    assert predictor.predict(rows).tolist() == [1, 2]
    twice = Predictor(text.replace('"e"', '"True"').encode())
    with pytest.raises(TreeOpError, match="read the column as text"):
        twice.predict(rows)
    assert twice.predict(rows | {"c": [word, "false"]}).tolist() == [1, 2]


def test_the_commands_take_it_and_leave_a_null_label_empty(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    root = (
        ROOT.replace('"9"', '"no"')
        .replace('score="1"', 'score="no"')
        .replace('score="2"', 'score="yes"')
    )
    (tmp_path / "tree.pmml").write_bytes(document(tree(root, "classification")))
    (tmp_path / "rows.csv").write_text("x,n,c\n2,0,a\n0.5,0,a\n")
    assert main(["predict", "tree.pmml", "rows.csv"]) == 0
    assert capsys.readouterr().out.splitlines()[1:] == ["yes,0,1,0", ",nan,nan,nan"]
    for words in (
        ["inspect"],
        ["convert", "-o", "tree.onnx"],
        ["compare", "--rows", "99"],
        ["check"],
    ):
        assert main([*words, "tree.pmml"]) == 0


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(encoding):
    saved = f"\n{PLAIN.decode()}".replace("\n", "\r\n").encode(encoding)
    assert convert(saved) == convert(PLAIN)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (
            "<TreeModel ",
            '<TreeModel missingValueStrategy="guess" ',
            r"line 3, <TreeModel>.*guess",
        ),
        ("<TreeModel ", '<TreeModel novelty="1" ', "line 3, <TreeModel>: the attribute novelty"),
        ('score="2">', 'score="2"><Regression/>', "line 6, <Regression>"),
        (
            'field="x" operator="lessThan"',
            'field="z" operator="lessThan"',
            "line 5, <SimplePredicate>: 'z'",
        ),
        ('value="0"', 'value="zero"', "line 5, <SimplePredicate>: 'zero'"),
        ('version="4.4"', 'version="5.0"', "version 5.0"),
        ("</PMML>", "", "cut off"),
        ("<PMML ", '<!DOCTYPE PMML [<!ENTITY a "b">]><PMML ', "entities and outside references"),
        ("<Header/>", "<Extension>" * 20_000, "nested at most 10,000 deep"),
    ],
    ids=range(9),
)
def test_anything_else_is_refused_by_element_and_line(old, new, cause):
    with pytest.raises(TreeOpError, match=cause):
        convert(PLAIN.replace(old.encode(), new.encode()))


def test_the_forest_stays_linear_where_copying_subtrees_would_double_it_at_each_level():
    def chain(depth):
        node = ""
        for n in reversed(range(depth)):
            tests = (tag("SimplePredicate", field=f, operator="greaterThan", value=n) for f in "xn")
            node = tag("Node", compound("or", *tests), node, score=n + 1)
        root = tag("Node", TRUE, node, score=0)
        return convert(document(tree(root, noTrueChildStrategy="returnLastPrediction")))

    assert chain(80).ByteSize() < 5 * chain(20).ByteSize()
    rows = {"x": [-1, 30.5, 3], "n": [0, 7, 99], "c": ["a"] * 3}
    assert Predictor(chain(80)).predict(rows).tolist() == [0, 31, 80]


def test_weights_count_in_a_sum():
    members = [(2, tree(ROOT)), (0.5, tree(ROOT))]
    found = Predictor(document(ensemble(members, "weightedSum"))).predict(ROWS)
    np.testing.assert_array_equal(found, [2.5, 5, np.nan, np.nan])


def test_a_damaged_file_gives_a_model_or_a_refusal():
    draw, converted = random.Random(0), 0
    for seed in range(150):
        parts = (
            RandomModels(seed).file(draw.choice(["lone_tree", "lone_tree", "forest"])).split(b'"')
        )
        parts[draw.randrange(1, len(parts), 2)] = draw.choice(
            [b"", b"-1", b"1e999", b"nan", draw.choice(parts[1::2])]
        )
        with contextlib.suppress(TreeOpError):
            converted += bool(convert(b'"'.join(parts)))
    assert 0 < converted < 150
