"""The quick readers of numbers give what Python's own give, or leave the text to them."""

import json
import random
import re
from pathlib import Path

import numpy as np
import pytest

from ort_treeop import Predictor, TreeOpError
from ort_treeop.conversion.json_arrays import parse_with_arrays
from ort_treeop.runtime.decimals import ListKind, read_decimals

CASES = Path(__file__).parents[1] / "cases" / "trainers"


def read_one(text):
    return read_decimals(text.encode(), np.array([0]), np.array([len(text)]), b" ")


@pytest.mark.parametrize("spelling", ["{!r}", "{:.17g}", "{:.8E}", "{:.40e}"])
def test_each_number_is_the_nearest_double(spelling):
    numbers = np.random.default_rng(0).integers(2**64, size=3000, dtype=np.uint64).view(float)
    numbers = numbers[(np.abs(numbers) < 1e15) | (np.abs(numbers) > 1e18) & np.isfinite(numbers)]
    words = [*map(spelling.format, numbers.tolist()), "5e-324", "-0.0", "9007199254740993.0"]
    values, _, kinds = read_one(" ".join(words))
    if kinds[0] == ListKind.UNREAD and read_one("0.5").kinds[0] == ListKind.UNREAD:
        pytest.skip("this C++ library cannot read doubles")
    assert values.tobytes() == np.array(list(map(float, words))).tobytes()


@pytest.mark.parametrize(
    "text",
    [*"inf nan -0 01 1. .5 +1 1e 1e999 - 0x1 1_0 9007199254740993".split(), "1 ", " 1", "1  2"],  # noqa: SIM905
)
def test_an_unusual_spelling_is_left_to_python(text):
    values, counts, kinds = read_one(text)
    assert (values.tolist(), counts.tolist(), kinds.tolist()) == ([], [0], [ListKind.UNREAD])


def plain(value):
    """Give the lists of numbers as NumPy would read them, in a form that can be compared."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list) and not set(map(type, value)) <= {int, float}:
        return list(map(plain, value))
    return repr(np.asarray(value).tolist()) if isinstance(value, list | np.ndarray) else repr(value)


def test_json_with_arrays_agrees_with_json_on_changed_documents():
    text = r'{"a":[1,-2],"b":{"c":[1.5E0,2],"d":[]},"e":"x\":[3]","f":[[4],{"g":[5]}],"h":[NaN,6]}'
    assert parse_with_arrays(text.encode())["a"].dtype == np.int64
    choices = random.Random(0)
    for _ in range(3000):
        at = choices.randrange(len(text))
        new = choices.choice([*'[]{}",:\\-0.E a', "", "-Infinity", '"k":[7],'])
        changed = text[:at] + new + text[at + choices.randrange(3) :]
        try:
            expected = json.loads(changed)
        except ValueError:
            with pytest.raises(ValueError):
                parse_with_arrays(changed.encode())
        else:
            assert plain(parse_with_arrays(changed.encode())) == plain(expected), changed


def test_lightgbm_lists_in_another_spelling_give_the_same_model():
    text = (CASES / "lgb_reg.txt").read_text()
    spaced = re.sub(r"((leaf_value|left_child)=\S+) ", r"\1 \t ", text, count=3)
    assert Predictor(spaced.encode()).to_onnx() == Predictor(text.encode()).to_onnx()


def test_a_number_that_lightgbm_lists_under_the_wrong_tree_is_refused():
    first, second, *rest = (CASES / "lgb_reg.txt").read_text().split("\nthreshold=")
    moved, second = second.split(" ", 1)
    text = "\nthreshold=".join([first, second, f"{moved} {rest[0]}", *rest[1:]])
    with pytest.raises(TreeOpError, match=r"threshold in tree 0 has \d+ entries"):
        Predictor(text.encode())
