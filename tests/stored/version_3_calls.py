"""The calls whose answers `version_3/answers.npz` holds."""

from pathlib import Path

import numpy as np
import pandas as pd

import ort_treeop
from tests.stored.version_2_calls import CALLS, NUMBERS, plain

FOLDER = Path(__file__).parent / "version_3"
EVERY_NTH_ROW = 3


def read_rows():
    types = {"job": "category", "town": "category", "note": object}
    return pd.read_csv(FOLDER / "rows.csv", dtype=types, parse_dates=["day"])


def answers_of(name, predictor, widths):
    """Every answer that the Predictor gives. A call that it refuses has none."""
    answers = {}
    for width in widths:
        rows = read_rows()[::EVERY_NTH_ROW].astype(dict.fromkeys(NUMBERS, width))
        rows = rows.iloc[:, : predictor.n_features_in_]
        for call, answer in (CALLS | _MORE_CALLS).items():
            try:
                parts = answer(predictor, rows)
            except ort_treeop.TreeOpError:
                continue
            for part, values in parts.items():
                answers[f"{name} {width} {call} {part}"] = plain(values)
    return answers


def _against_background(predictor, rows):
    found = predictor.explain(rows[:10], background=rows[-8:])
    return {"values": found.values, "base": np.asarray(found.base_values)}


def _with_class_offsets(predictor, rows):
    offsets = np.linspace(-1, 1, 3 * len(rows)).reshape(-1, 3)
    return predictor.predict_columns(rows, base_margin=offsets)


_MORE_CALLS = {"background": _against_background, "class_offsets": _with_class_offsets}
