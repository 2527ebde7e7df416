"""The calls whose answers `version_2/answers.npz` holds."""

from pathlib import Path

import numpy as np
import onnxruntime as ort
import pandas as pd

import ort_treeop

FOLDER = Path(__file__).parent / "version_2"
NUMBERS = ["age", "net pay"]


def read_rows():
    return pd.read_csv(FOLDER / "rows.csv", dtype={"job": "category", "town": "category"})


def answers_of(name, predictor, widths):
    """Every answer that the Predictor gives. A call that it refuses has none."""
    answers = {}
    for width in widths:
        rows = read_rows().astype(dict.fromkeys(NUMBERS, width))
        rows = rows[NUMBERS] if predictor.n_features_in_ == len(NUMBERS) else rows
        for call, answer in CALLS.items():
            try:
                parts = answer(predictor, rows)
            except ort_treeop.TreeOpError:
                continue
            for part, values in parts.items():
                answers[f"{name} {width} {call} {part}"] = plain(values)
    return answers


def file_answers(path):
    """The outputs of a file with an input for each column, in a plain session."""
    session = ort.InferenceSession(path, ort_treeop.register())
    if session.get_inputs()[0].name == "X":
        return {}
    rows = read_rows().rename(columns=lambda name: name.replace(" ", "_"))
    feeds = {v.name: np.asarray(rows[v.name.replace(" ", "_")]) for v in session.get_inputs()}
    outputs = zip(session.get_outputs(), session.run(None, feeds), strict=True)
    return {f"{path.name} session {output.name}": plain(values) for output, values in outputs}


def _explained(predictor, rows):
    found = predictor.explain(rows)
    return {"values": found.values, "base": found.base_values, "names": found.feature_names}


def _with_offsets(predictor, rows):
    return predictor.predict_columns(rows, base_margin=np.linspace(-1, 1, len(rows)))


def plain(values):
    values = np.asarray(values)
    return values.astype(str) if values.dtype == object else values


CALLS = {
    "predict": lambda predictor, rows: predictor.predict_columns(rows),
    "offsets": _with_offsets,
    "margins": lambda predictor, rows: {"values": predictor.decision_function(rows)},
    "explain": _explained,
    "apply": lambda predictor, rows: {"leaves": predictor.apply(rows)},
}
