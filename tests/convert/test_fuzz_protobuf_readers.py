import pytest

from ort_treeop import TreeOpError, convert
from tests.convert.fuzz_protobuf_readers import run, samples
from tests.convert.generic_models import stump


@pytest.mark.parametrize("name", samples())
def test_a_mutant_gives_a_model_or_a_refusal(tmp_path, name):
    assert set(run(name, tmp_path, first_seed=0, count=40)) == {"converted", "refused"}


def test_a_json_number_too_large_for_a_double_is_refused():
    with pytest.raises(TreeOpError, match="too large"):
        convert(stump("0", 10**400))


def test_an_output_name_that_is_not_utf8_is_refused():
    model = samples()["classifier.onnx"]
    damaged = type(model).FromString(
        model.SerializeToString().replace(b"\x05label", b"\x05labe\xff")
    )
    with pytest.raises(TreeOpError, match="not valid text"):
        convert(damaged)


def test_a_lone_surrogate_in_json_is_refused():
    for document in (stump("0", 0.5, "\ud800"), stump("\ud800"), {"ensemble": {"\ud800": 1}}):
        with pytest.raises(TreeOpError):
            convert(document)
