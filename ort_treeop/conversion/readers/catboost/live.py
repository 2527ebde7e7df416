"""Ask a live CatBoost model for its answers, and for its JSON, which shows its trees in full."""

import json
import math
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from ort_treeop.conversion.model import Options
from ort_treeop.conversion.readers.catboost.cbm_tables import restore_tables, with_short_tables
from ort_treeop.conversion.readers.catboost.cbm_trees import restore_trees, with_first_tree
from ort_treeop.conversion.readers.live import Ask
from ort_treeop.conversion.readers.parsing import reading
from ort_treeop.errors import TreeOpError, require

# Stands for an infinite border, which catboost learns from infinite data but cannot write as JSON.
_STAND_IN = np.float32(3.4e38)


def asker(model: Any, options: Options, predict_gives: str) -> Ask:
    """Make a function that asks the model. A plain `CatBoost` is asked for `predict_gives`."""
    base = require("catboost", extra="catboost").CatBoost
    settings = {"ntree_end": int(options.rounds or 0), "thread_count": 1, "verbose": False}
    types = {"margins": "RawFormulaVal", "predict": predict_gives, "predict_proba": "Probability"}

    def ask(question: str, rows: Any) -> Any:
        if question == "margins" or type(model).predict is base.predict:
            return base.predict(model, rows, types[question], **settings)
        return getattr(model, question)(rows, **settings)

    return ask


def load_cbm(data: bytes) -> Any:
    catboost = require("catboost", extra="catboost")
    try:
        return catboost.CatBoost().load_model(blob=data)
    except (catboost.CatBoostError, ValueError) as error:
        raise TreeOpError(f"the CatBoost model is cut off or damaged: {error}") from error


def export_json(model: Any) -> Any:
    cbm = _saved(model, "cbm")
    shorter = with_first_tree(cbm)
    cut = with_short_tables(shorter or cbm)
    document = _document(model if cut is cbm else load_cbm(cut))
    with reading("CatBoost"):
        if shorter is not None:
            restore_trees(document, cbm)
        if document.get("ctr_data"):
            restore_tables(document, cbm)
    return document


def _document(model: Any) -> Any:
    borders = [np.array(values, "<f4") for values in model.get_borders().values()]
    infinite = [values for values in borders if np.isinf(values).any()]
    if not infinite:
        return json.loads(_saved(model, "json"))
    if any((np.abs(values) == _STAND_IN).any() for values in borders):
        raise TreeOpError("catboost cannot export this model, which has infinite borders")
    data = _saved(model, "cbm")
    for values in infinite:
        finite = np.where(np.isinf(values), np.copysign(_STAND_IN, values), values).astype("<f4")
        length = len(values).to_bytes(4, "little")  # A .cbm file holds each list after its length.
        data = data.replace(length + values.tobytes(), length + finite.tobytes())
    return json.loads(_saved(load_cbm(data), "json"), parse_float=_restore_infinity)


def _restore_infinity(text: str) -> float:
    value = float(text)
    return value * math.inf if math.isclose(abs(value), _STAND_IN, rel_tol=1e-9) else value


def _saved(model: Any, file_format: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model"
        try:
            model.save_model(str(path), format=file_format)
        except require("catboost", extra="catboost").CatBoostError as error:
            hint = ": sum the models with another ctr_merge_policy than KeepAllTables"
            cause = f"{error}{hint * ('ctr_data' in str(error))}"
            raise TreeOpError(f"catboost cannot export this model: {cause}") from error
        return path.read_bytes()
