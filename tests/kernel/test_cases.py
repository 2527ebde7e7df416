"""The compliance kit's cases, on every path of our kernel."""

import re

import pytest

from ort_treeop.conformance.case import Answer, Status
from ort_treeop.conformance.cases import all_cases
from tests.kernel.harness import every_path, plugin

pytestmark = pytest.mark.kernel

CASES = all_cases()


def named(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.name)


@named([case for case in CASES if case.expected is not None])
def test_a_valid_model_gives_the_expected_answer(case):
    for engine, isa in every_path():
        traced = plugin(case.model, engine=engine, isa=isa)
        shapes = [output.shape for output in traced.session.get_outputs()]
        verdict = case.judge(Answer(traced.run({"X": case.X}), shapes=shapes))
        assert verdict.status == Status.PASS, (engine, isa, verdict)
        (kernel,) = traced.kernels()
        assert (kernel.calls, kernel.isa) == (1, isa)


@named([case for case in CASES if case.feature in ("invalid models", "invalid legacy models")])
def test_an_invalid_model_is_refused_at_load_with_its_cause(case):
    with pytest.raises(Exception, match=case.message):
        plugin(case.model)


@named([case for case in CASES if case.feature == "invalid inputs"])
def test_an_invalid_input_is_refused_at_run_with_its_cause(case):
    traced = plugin(case.model)
    assert traced.kernels()
    with pytest.raises(Exception, match=case.message):
        traced.run({"X": case.X})


def test_a_message_stays_readable_when_the_model_holds_bytes_that_are_not_text():
    (case,) = (case for case in CASES if case.name == "invalid_regressor_unknown_mode")
    model = case.model.SerializeToString().replace(b"BRANCH_NEAR", b"BRANCH_\xff\x1b\xfeR")
    with pytest.raises(Exception, match=re.escape("nodes_modes[2] = 'BRANCH_")):
        plugin(model)
