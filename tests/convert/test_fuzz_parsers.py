"""A short seeded pass of the fuzzer, and what longer ones found."""

import itertools
import json

import pytest

from ort_treeop import TreeOpError, convert
from tests.convert.fuzz_parsers import check, check_mutant, sample_files

NAMES = [
    *(f"xgboost{kind}" for kind in (".json", ".ubj", "-vector.json", ".bin")),
    *(f"lightgbm{kind}" for kind in (".txt", ".json", "-linear.txt", "-linear.json")),
    *(f"catboost{kind}" for kind in (".json", "-nested.json")),
]


@pytest.mark.parametrize("name", NAMES)
def test_a_mutant_gives_a_model_or_a_refusal(tmp_path, name):
    converted = (check_mutant(name, seed, tmp_path) for seed in range(500))
    first = set(itertools.islice(converted, 25))
    assert False in first
    assert True in first or any(converted)


def test_a_label_that_is_not_unicode_is_refused():
    document = json.loads(sample_files()["catboost-nested.json"])
    document["model_info"]["class_params"].update(
        class_label_type="String", class_names=["a", "\ud800"]
    )
    with pytest.raises(TreeOpError, match="not valid Unicode"):
        convert(document)


def test_a_tiny_file_of_a_million_classes_and_no_trees_is_refused():
    document = json.loads(sample_files()["xgboost.json"])
    learner = document["learner"]
    learner["learner_model_param"].update(num_class=str(2**20), base_score="5E-1")
    learner["objective"] = {"name": "multi:softprob"}
    trees = {"trees": [], "tree_info": [], "gbtree_model_param": {"num_trees": "0"}}
    learner["gradient_booster"] = {"name": "gbtree", "model": trees}
    with pytest.raises(TreeOpError, match="1,048,576 outputs that no tree serves"):
        convert(document)


def test_outputs_that_no_tree_serves_are_refused():
    document = json.loads(sample_files()["xgboost.json"])
    document["learner"]["learner_model_param"]["num_target"] = str(2**20)
    with pytest.raises(TreeOpError, match="do not cover its 1048576 outputs"):
        convert(document)


@pytest.mark.parametrize(
    "content",
    [
        b'{"learner":' + b"[" * 100_000,
        b"{i\x01a" + b"[" * 100_000,
        b"{i\x01a[$Z#L" + (2**62).to_bytes(8),
        b"{i\x01a[$D#L" + (2**62).to_bytes(8),
        b"{i\x01a[#L" + (2**62).to_bytes(8),
    ],
    ids=range(5),
)
def test_endless_nesting_and_huge_counts_are_refused(tmp_path, content):
    (tmp_path / "model").write_bytes(content)
    assert not check(tmp_path / "model")
