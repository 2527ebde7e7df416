"""Ask a live LightGBM model for its own answers."""

from typing import Any

from ort_treeop.conversion.model import Options
from ort_treeop.conversion.readers.live import Ask


def asker(model: Any, options: Options) -> Ask:
    def ask(question: str, rows: Any) -> Any:
        raw = question == "margins"
        method = getattr(model, "predict" if raw else question)
        return method(rows, raw_score=raw, num_iteration=options.rounds, num_threads=1)

    return ask
