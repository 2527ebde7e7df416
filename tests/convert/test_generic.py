import itertools
import json
import re

import google.protobuf
import numpy as np
import pytest
from google.protobuf import json_format, text_format

from ort_treeop import TreeOpError, convert
from ort_treeop.conversion.readers.tensorflow.schema import message_type
from ort_treeop.metadata import read_metadata
from tests.convert.generic_models import (
    COMPARISONS,
    NESTED,
    NESTED_NAMES,
    dense,
    ensemble,
    evaluate,
    message,
    sparse,
    split,
    stump,
    tree,
)
from tests.convert.support import DTYPES, assert_model_gives, run_stock

ENCODINGS = {
    "binary": lambda document: message(document).SerializeToString(),
    "text": lambda document: text_format.MessageToString(message(document)).encode(),
    "json": lambda document: json.dumps(document, indent=1).encode(),
    "camel_case_json": lambda document: json_format.MessageToJson(message(document)).encode(),
}


@pytest.fixture
def from_bytes(tmp_path):
    def read(data, **options):
        (tmp_path / "model").write_bytes(data)
        return convert(tmp_path / "model", **options)

    return read


def around(values, dtype):
    on = np.array(values, dtype)
    return [*on, *np.nextafter(on, dtype(np.inf)), *np.nextafter(on, dtype(-np.inf)), np.nan]


def check(document, names, values, n_outputs=1, **options):
    for dtype in DTYPES:
        rows = np.array(list(itertools.product(around(values, dtype), repeat=len(names))), dtype)
        wanted = [
            evaluate(document, dict(zip(names, row, strict=True)), n_outputs)
            for row in rows.tolist()
        ]
        assert_model_gives(convert(document, dtype=dtype, **options), rows, {"prediction": wanted})


def test_nested_sums_and_averages_of_oblique_dense_and_sparse_trees():
    check(NESTED, NESTED_NAMES, [0.1, 0.25, 0.5, 1, 4], n_outputs=3)


@pytest.mark.parametrize("default", ["LEFT", "RIGHT"])
@pytest.mark.parametrize("comparison", COMPARISONS)
def test_every_comparison_with_every_type_of_threshold(comparison, default):
    thresholds = [
        {"float_value": 0.375},
        {"double_value": 0.1},
        {"int32_value": 2**24 + 1},
        {"int64_value": 2**53 + 1},
        {"int64_value": -(2**53) - 3},
    ]
    stumps = [stump(x, t, comparison, default) for t in thresholds for x in ("0", {"0": 1.0})]
    values = [value for threshold in thresholds for value in threshold.values()]
    check(ensemble("summation", *stumps), ["0"], [*values, np.inf])


def test_an_oblique_sum_is_not_rounded_to_float32():
    check(stump({"0": 1.0, "1": 2.0**-40}, 1.0), ["0", "1"], [1, -1, 0])


@pytest.mark.parametrize("with_features", [False, True])
@pytest.mark.parametrize(
    "model", [NESTED, stump("age"), tree(dense(4))], ids=["nested", "stump", "leaf"]
)
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_encoding_of_either_top_message_reads_alike(
    from_bytes, encoding, model, with_features
):
    document = {"model": model} if with_features else model
    assert from_bytes(ENCODINGS[encoding](document)) == convert(model)


def test_a_message_object_converts():
    assert convert(message(NESTED)) == convert(NESTED)


@pytest.mark.parametrize("codec", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("encoding", ["text", "json"])
def test_a_byte_order_mark_and_crlf_change_nothing(from_bytes, encoding, codec):
    text = ENCODINGS[encoding](NESTED).decode().replace("\n", "\r\n")
    assert from_bytes(text.encode(codec)) == convert(NESTED)


def test_a_binary_file_whose_length_byte_is_a_brace_is_not_json(from_bytes):
    files = (ENCODINGS["binary"](stump("x" * length)) for length in range(1, 120))
    data = next(data for data in files if data.startswith(b"\n{"))
    assert run_stock(from_bytes(data), np.array([[0.0], [1.0]]))["prediction"].tolist() == [
        [1],
        [2],
    ]


def test_additional_data_of_unknown_types_is_ignored(from_bytes):
    plain = convert(NESTED)
    extra = b"""# Saved [by/hand].
        additional_data { [type.googleapis.com/some.Stats] { gain: 1.5 note { text: "}" } } }
        additional_data { type_url: "type.googleapis.com/some.Other" value: "\\010\\001" }
    """
    assert from_bytes(extra + ENCODINGS["text"](NESTED)) == plain
    assert convert(NESTED | {"additionalData": [{"@type": "a.b/some.Stats", "gain": 1.5}]}) == plain
    binary = message(NESTED)
    binary.ensemble.summation_combination_technique.additional_data.add(type_url=b"a/b", value=b"c")
    assert from_bytes(binary.SerializeToString()) == plain


def test_names_are_sorted_and_include_the_listed_features():
    document = {
        "features": {"unused": {}, "b": {}},
        "model": ensemble("summation", stump("b"), stump("a")),
    }
    assert read_metadata(convert(document)).feature_names == ("a", "b", "unused")


def test_the_caller_may_give_the_order_of_the_columns():
    order = ["income", "spare", "age", "height [m/s]"]
    check(NESTED, order, [0.5], n_outputs=3, feature_order=order)
    assert read_metadata(convert(NESTED, feature_order=order)).feature_names == tuple(order)
    with pytest.raises(TreeOpError, match="lacks the feature 'age'"):
        convert(NESTED, feature_order=["income"])
    with pytest.raises(TreeOpError, match="twice"):
        convert(NESTED, feature_order=[*order, "age"])


def test_decimal_ids_are_column_numbers():
    document = ensemble("averaging", stump("10"), stump("2", 5.0))
    model, rows = convert(document), np.eye(11)[[2, 10]] * 3
    assert read_metadata(model).feature_names is None
    assert_model_gives(model, rows, {"prediction": [1, 1.5]})


def without(node, field):
    return {"binary_node": {k: v for k, v in node["binary_node"].items() if k != field}}


ROOT = split("0", 0.5, 1, 1)
CUSTOM = {"@type": "type.googleapis.com/some.Thing"}


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ({"custom_model": CUSTOM}, "custom_model"),
        (ensemble("custom", stump("0")), "custom_combination_technique"),
        (tree({"custom_node_type": CUSTOM}), "custom_node_type"),
        (tree({"binary_node": {"custom_left_child_test": CUSTOM}}), "custom_left_child_test"),
        (stump("0", {"custom_value": CUSTOM}), "custom_value"),
        (stump("0", {}), "float_value or double_value"),
        (stump("0", "NaN"), "threshold is NaN"),
        (stump("0", 0.5, 7), "type 7 is unknown"),
        (stump("0", 0.5, "LESS_THAN", 2), "default_direction 2"),
        (stump("-1"), "feature id -1"),
        (stump("9" * 5000), "feature id 999"),
        (stump({}), "0 features"),
        ({"ensemble": {"members": [{"submodel": stump("0")}]}}, "combination_technique is missing"),
        (ensemble("averaging"), "no members"),
        ({"features": {"a": {}}}, "decision_tree or ensemble is missing"),
        (tree(), "no nodes"),
        (tree(ROOT), "node 0: left_child_id is 1, but the tree has no such node"),
        (tree(without(ROOT, "right_child_id"), dense(1)), "right_child_id is missing"),
        (tree(ROOT | {"node_id": 1}, dense(1)), "two nodes have the id 1"),
        (tree(split("0", 0.5, 1, 0), dense(1)), "cycle"),
        (tree(*(split("0", n, n + 1, n + 1) for n in range(80)), dense(1)), "share too many"),
        (tree(split("0", 0.5, 1, 2), dense(1), dense(1, 2)), "differ in length"),
        (tree(sparse({-1: 1.0})), "negative key"),
        (tree(sparse({2**62: 1.0})), "outputs"),
        ({"decision_tree": {"nodez": []}}, "nodez"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_faulty_model_is_refused_with_the_cause(document, cause):
    with pytest.raises(TreeOpError, match=cause):
        convert(document)


def test_a_misspelt_field_in_text_is_refused(from_bytes):
    with pytest.raises(TreeOpError, match="treshold"):
        from_bytes(ENCODINGS["text"](NESTED).replace(b"threshold", b"treshold"))


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_cut_off_file_is_refused(from_bytes, encoding):
    data = ENCODINGS[encoding](NESTED).rstrip(b"\n")
    for length in [*range(1, len(data), len(data) // 40), len(data) - 1]:
        with pytest.raises(TreeOpError):
            from_bytes(data[:length])


def nested(levels):
    top = model = message_type("Model")()
    for _ in range(levels):
        model.ensemble.summation_combination_technique.SetInParent()
        model = model.ensemble.members.add().submodel
    model.CopyFrom(message(stump("0")))
    return top


def test_ensembles_nest_30_deep_and_far_deeper_ones_are_refused(from_bytes):
    plain = convert(stump("0"))
    assert from_bytes(nested(30).SerializeToString()) == plain
    assert from_bytes(json_format.MessageToJson(nested(30)).encode()) == plain
    # An old protobuf gives the same error for a binary file that is too deep as for any other.
    is_old = int(google.protobuf.__version__.split(".")[0]) < 7
    with pytest.raises(TreeOpError, match="nested too deeply" + "|not a model file" * is_old):
        from_bytes(nested(200).SerializeToString())
    for data in (
        json_format.MessageToJson(nested(40)).encode(),
        b"ensemble { members { submodel { " * 10_000,
    ):
        with pytest.raises(TreeOpError, match="nested too deeply"):
            from_bytes(data)


def test_a_tree_may_be_thousands_of_levels_deep():
    depth = 2000
    splits = [split("0", float(n), depth + 1 + n, n + 1) for n in range(depth)]
    document = tree(*splits, dense(-1), *(dense(n) for n in range(depth)))
    rows = np.array([[-5], [1234.5], [1e9]])
    assert_model_gives(convert(document), rows, {"prediction": [0, 1235, -1]})


def test_our_schema_has_the_published_names_and_numbers(external_data):
    text = (external_data / "formats" / "generic_tree_model.proto").read_text()
    published = set(re.findall(r"(\w+) = (\d+)", re.sub(r"//.*", "", text)))
    schema = message_type("Model").DESCRIPTOR.file
    parts = [each.fields for each in schema.message_types_by_name.values()]
    parts += [each.values for each in schema.enum_types_by_name.values()]
    assert {(each.name, str(each.number)) for part in parts for each in part} == published
