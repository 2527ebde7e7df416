"""The named cases themselves: that they are right, and that they catch what is wrong."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest

from ort_treeop.conformance import oracle
from ort_treeop.conformance.case import Answer, Status
from ort_treeop.conformance.cases import all_cases
from ort_treeop.conformance.faults import FAULTS, SEEN_ON, faults_of, is_listed_release
from ort_treeop.conformance.runner import run_cases
from tests.conformance.record_builtin import RECORD, failures

CASES = {case.name: case for case in all_cases()}
VALID = [case for case in CASES.values() if case.expected is not None]

# The main differences in docs/semantics.md: a case, and how it ends on onnxruntime 1.32 and on the
# reference of onnx 1.24.
DIFFERENCES = {
    "softmax_two_targets_float": ("wrong", "wrong"),
    "logistic_one_target_float": ("wrong", "wrong"),
    "regressor_logistic_of_minus_17": ("differs", "differs"),
    "logistic_to_the_last_digit_double": ("differs", "differs"),
    "probit_tails_float": ("wrong", "wrong"),
    "softmax_zero_all_zero_float": ("differs", "pass"),
    "neq_nan_tracks_false_float": ("wrong", "wrong"),
    "neq_nan_tracks_absent_float": ("wrong", "wrong"),
    "set_against_a_fraction_float": ("wrong", "pass"),
    "set_holding_a_fraction_float": ("refused", "pass"),
    "set_holding_a_huge_value_float": ("refused", "pass"),
    "set_holding_infinity_float": ("refused", "pass"),
    "set_empty_float": ("differs", "pass"),
    "set_holding_zero_float": ("pass", "wrong"),
    "set_order_is_node_order_float": ("pass", "wrong"),
    "eq_chain_to_two_targets_float": ("wrong", "pass"),
    "single_leaf_after_a_tree_float": ("pass", "wrong"),
    "leq_plain_float16": ("refused", "pass"),
    "n_targets_absent_float": ("differs", "differs"),
    "hitrates_double": ("refused", "pass"),
    "shared_node_float": ("differs", "pass"),
    "shared_nodes_40_deep": ("differs", "hung"),
    "15000_levels_deep": ("crashed", "refused"),
    "zero_rows_float": ("pass", "refused"),
}


@pytest.fixture(scope="module")
def builtin():
    """How each case ended on the release whose faults are listed, whichever is installed."""
    return dict.fromkeys(CASES, Status.PASS) | json.loads(RECORD.read_text())


def test_there_are_hundreds_of_cases_whose_names_suit_a_folder():
    assert len(all_cases()) == len(CASES) >= 300
    assert all(re.fullmatch("[a-z0-9_]+", name) for name in CASES)
    assert sum(case.feature == "official node tests" for case in VALID) >= 2


def test_the_written_answers_are_the_oracles():
    verdicts = {c.name: c.judge(Answer(oracle.evaluate(c.model.graph.node[0], c.X))) for c in VALID}
    assert not {name: v for name, v in verdicts.items() if v.status != Status.PASS}


def test_valid_cases_pass_the_onnx_checker():
    for case in VALID:
        onnx.checker.check_model(case.model)


def test_no_case_accepts_a_slightly_wrong_answer():
    for case in VALID:
        scores = case.expected[-1]
        if scores.size:
            wrong = scores.copy()
            last = scores[-1, -1]
            wrong[-1, -1] = last * 1.01 + np.copysign(0.001, last) if np.isfinite(last) else 0
            assert case.judge(Answer([*case.expected[:-1], wrong])).status != Status.PASS, case.name


@pytest.mark.skipif(not is_listed_release(), reason=f"the record is of onnxruntime {SEEN_ON}")
def test_the_record_of_the_builtin_is_true():
    assert failures() == json.loads(RECORD.read_text())


def test_each_known_difference_is_found_on_the_builtin(builtin):
    found = {name: builtin[name] for name in DIFFERENCES}
    assert found == {name: statuses[0] for name, statuses in DIFFERENCES.items()}


@pytest.mark.skipif(not onnx.__version__.startswith("1.24."), reason="the record is of onnx 1.24")
def test_each_known_difference_is_found_on_the_reference():
    found = {}
    for hangs, time_limit in (False, 120), (True, 1):
        cases = [CASES[name] for name, ends in DIFFERENCES.items() if (ends[1] == "hung") == hangs]
        verdicts = run_cases("reference", cases, time_limit=time_limit).verdicts
        found |= {name: verdict.status for name, verdict in verdicts.items()}
    assert found == {name: statuses[1] for name, statuses in DIFFERENCES.items()}


def test_the_documented_differences_of_the_builtin_are_real_and_complete(builtin):
    page = (Path(__file__).parents[2] / "docs" / "semantics.md").read_text()
    documented = set(re.findall(r"`(\w+)` \|$", page.partition("## Differences")[2], re.MULTILINE))
    right = {name for name in documented if builtin[name] == Status.PASS}
    assert right == {name for name, ends in DIFFERENCES.items() if ends[0] == "pass"}
    assert {fault.case for fault in FAULTS} <= documented


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.case)
def test_a_fault_shows_in_its_case_and_is_foreseen_there(fault, builtin):
    case = CASES[fault.case]
    assert builtin[case.name] != Status.PASS
    assert fault in faults_of(case.model.graph.node[0], case.X.dtype)


def test_whatever_the_builtin_gets_wrong_in_a_model_is_foreseen(builtin):
    # Shape inference and the input's rank are not properties of the node.
    cases = [case for case in VALID if case.feature != "shape inference" and case.X.ndim == 2]
    failing = [case for case in cases if builtin[case.name] != Status.PASS]
    assert not [c.name for c in failing if not faults_of(c.model.graph.node[0], c.X.dtype)]


@pytest.mark.parametrize(
    "name",
    [
        "two_levels_float",
        "set_unsorted_double",
        "neq_nan_tracks_true_float",
        "eq_chain_to_one_leaf_float",
        "eq_chain_to_two_weights_float",
        "eq_chain_to_two_columns_float",
        "node_shared_by_two_trees_double",
        "hitrates_float",
        "regressor_base_then_softmax",
        "regressor_eq_chain",
        "classifier_negative_scores",
        "classifier_one_score_logistic_labels_3_7",
    ],
)
def test_no_fault_is_foreseen_where_the_builtin_is_right(name, builtin):
    case = CASES[name]
    assert builtin[name] == Status.PASS
    assert all(fault.only_rounding for fault in faults_of(case.model.graph.node[0], case.X.dtype))


@pytest.mark.parametrize(
    ("answer", "status", "got"),
    [
        (Answer([np.array([[1], [1], [2]], np.float32)]), "pass", ""),
        (Answer([np.array([[1], [np.nan], [2]], np.float32)]), "wrong", "[nan] (1 of 3 rows)"),
        (Answer([np.array([[1], [1], [2]], np.float64)]), "wrong", "float64 [3, 1]"),
        (Answer([np.array([1, 1, 2], np.float32)]), "wrong", "float32 [3]"),
        (Answer([]), "wrong", ""),
        (Answer(error="no such operator"), "refused", "no such operator"),
    ],
)
def test_answers_are_judged_by_value_type_and_shape(answer, status, got):
    case = CASES["leq_plain_float"]
    assert (case.judge(answer).status, case.judge(answer).got) == (status, got)
    assert replace(case, ruling=True).judge(answer).status == ("differs", "pass")[status == "pass"]


def test_an_invalid_model_must_be_refused():
    case = CASES["invalid_cycle"]
    assert case.judge(Answer(error="anything")).status == Status.PASS
    assert case.judge(Answer([case.X])).status == Status.WRONG


def test_a_lost_symbolic_batch_size_is_wrong():
    case = CASES["symbolic_batch_float"]
    assert case.judge(Answer(case.expected, shapes=[["N", 2]])).status == Status.PASS
    assert case.judge(Answer(case.expected, shapes=[[None, 2]])).status == Status.WRONG
