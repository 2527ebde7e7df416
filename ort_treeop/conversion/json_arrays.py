"""Parse JSON that is mostly long lists of numbers, without a Python object for each number."""

import json
from typing import Any

import numpy as np

from ort_treeop.runtime.decimals import ListKind, read_decimals

_STAND_IN = "-Infinity"
"""`json` hands each of these words to a function of ours, which puts the next array there."""


def parse_with_arrays(data: bytes) -> Any:
    """Parse UTF-8 as `json.loads` does, but give a key's plain list of numbers as an array."""
    text = np.frombuffer(data, np.uint8)
    opens, closes = (np.flatnonzero(text == ord(bracket)) for bracket in "[]")
    opens = opens[(opens >= 3) & (opens < closes.max(initial=0))]
    # A quote after a letter can only end a string, so the bracket that follows is in none.
    letter, quote, colon = (text[opens - back] for back in (3, 2, 1))
    is_letter = (letter >= ord("a")) & (letter <= ord("z"))
    opens = opens[is_letter & (quote == ord('"')) & (colon == ord(":"))]
    closes = closes[np.searchsorted(closes, opens)]
    values, counts, kinds = read_decimals(data, opens + 1, closes, b",")

    taken = counts > 0
    between = zip([0, *(closes[taken] + 1).tolist()], [*opens[taken].tolist(), None], strict=True)
    outline = _STAND_IN.encode().join([data[start:end] for start, end in between]).decode()
    if outline.count(_STAND_IN) != np.count_nonzero(taken):  # The file has that word itself.
        return json.loads(data.decode())
    ends = np.cumsum(counts[taken]).tolist()
    with np.errstate(invalid="ignore"):
        by_kind = {ListKind.WHOLE: values.astype(np.int64), ListKind.REAL: values}
    lists = zip(kinds[taken].tolist(), [0, *ends], ends, strict=False)
    arrays = iter([by_kind[kind][start:end] for kind, start, end in lists])
    return json.loads(
        outline, parse_constant=lambda word: next(arrays) if word == _STAND_IN else float(word)
    )
