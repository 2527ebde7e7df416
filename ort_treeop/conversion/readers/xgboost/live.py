"""Ask a live XGBoost model for its own answers."""

import copy
import functools
from typing import Any

import numpy as np

from ort_treeop.conversion.model import Options
from ort_treeop.conversion.readers.live import Ask
from ort_treeop.errors import require


def asker(model: Any, options: Options) -> Ask:
    is_wrapper = hasattr(model, "get_booster")
    rounds = {} if options.rounds is None else {"iteration_range": (0, int(options.rounds))}

    @functools.cache
    def on_one_thread() -> Any:
        """A copy, since threads and devices are settings of the model."""
        booster = (model.get_booster() if is_wrapper else model).copy()
        booster.set_param({"nthread": 1, "device": "cpu"})
        if not is_wrapper:
            return booster
        wrapper = copy.copy(model)
        wrapper._Booster, wrapper.n_jobs, wrapper.device = booster, 1, "cpu"
        if options.missing is not None:
            wrapper.missing = options.missing
        return wrapper

    def ask(question: str, rows: Any) -> Any:
        # An array has no names, and a Booster that has some would refuse it.
        settings = {**rounds, "validate_features": hasattr(rows, "columns")}
        if not is_wrapper:
            missing = np.nan if options.missing is None else options.missing
            xgboost = require("xgboost", extra="xgboost")
            rows = xgboost.DMatrix(rows, missing=missing, nthread=1, enable_categorical=True)
        if question == "margins":
            return on_one_thread().predict(rows, output_margin=True, **settings)
        return getattr(on_one_thread(), question)(rows, **settings)

    return ask
