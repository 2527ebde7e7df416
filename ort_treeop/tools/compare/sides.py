"""Open each side of `compare --against`: a model on our kernel, or a trainer's own."""

import sys
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ort_treeop.conversion.model import Model, Options
from ort_treeop.conversion.sources import Source, naming, open_source, read_source
from ort_treeop.conversion.state import model_state
from ort_treeop.data.rows import ExampleRows, as_table
from ort_treeop.errors import TreeOpError
from ort_treeop.predictor import Predictor
from ort_treeop.serving.loaded import LoadedModel
from ort_treeop.serving.makers import Absent
from ort_treeop.serving.makers.model import ModelMaker
from ort_treeop.tools.compare import answers
from ort_treeop.tools.compare.answers import Answers
from ort_treeop.tools.compare.trainers import load_with_trainer
from ort_treeop.verify.tables import for_trainer


@dataclass(frozen=True)
class Side:
    path: Path
    answered_by: str
    """Whose answers these are, in words."""
    loaded: LoadedModel
    """For a trainer, this only tells of its columns and thresholds."""
    trainer: Model | None = None

    def answer(self, rows: Any) -> Answers:
        with naming(self.path), warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            if self.trainer is None:
                return answers.of_columns(self.loaded.answer("predict_columns", rows))
            return self._ask(self.trainer, rows)

    def rows_from(self, other: "Side", rows: Any) -> Any:
        """Give rows that were read or made for the other side the form that this side takes."""
        own, theirs = self.loaded.features, other.loaded.features
        has_categories = bool(theirs.metadata and theirs.metadata.categories)
        if self is other or theirs.names is None:
            return rows
        if as_table(rows) is None:
            by_name = own.names not in (None, theirs.names) and not has_categories
            return dict(zip(theirs.names, rows.T, strict=True)) if by_name else rows
        if has_categories and not (own.metadata or own.names or own.takes_category_values):
            # A booster's export takes the codes that its trainer gave the categories.
            return np.vstack([feed["X"] for feed in other.loaded.feeds(rows)])
        return rows

    def _ask(self, trainer: Model, rows: Any) -> Answers:
        metadata = trainer.metadata
        wanted = "decision_function" if metadata.task == "outlier_detection" else "predict_proba"
        names = trainer.answers.keys() & {"predict", wanted}
        taken = for_trainer(rows, metadata)
        try:
            given = {name: trainer.answers[name](taken) for name in names}
        except Exception as error:  # Each trainer has errors of its own.
            raise TreeOpError(f"the trainer does not take the rows: {error!r:.300}") from error
        classes = [
            f"probability_{f'{k}_' * (len(metadata.classes) > 1)}{label}"
            for k, labels in enumerate(metadata.classes)
            for label in labels
        ]
        return answers.of_trainer(given, metadata, classes)


def our_side(path: Path, source: Source, absent: Absent | None, example: Any) -> Side:
    loaded = Predictor(source, threads=1, absent=absent, example=example)._loaded
    how = "run" if source.reader is None else "converted, and run"
    return Side(path, f"{how} with the plugin", loaded)


def other_side(path: Path, source: Source, absent: Absent | None, example: Any) -> Side:
    """A trainer answers for its own model, wherever it can."""
    if source.reader is None:
        return our_side(path, source, absent, example)
    options = Options(example=None if example is None else ExampleRows(example))
    model = read_source(source, options)  # We refuse a damaged file before its trainer meets it.
    if not model.answers:
        try:
            live = load_with_trainer(source.reader.module, path)
            model = read_source(open_source(live, allow_pickle=False), options)
        except TreeOpError as reason:
            note = f"our conversion of it, NOT its trainer's answers ({reason})"
            return Side(path, note, LoadedModel(ModelMaker(model_state(model)), 1))
    version = getattr(sys.modules.get(source.reader.package or ""), "__version__", "")
    name = f"{source.reader.name} {version}".strip()
    return Side(path, f"{name} itself", LoadedModel(ModelMaker(model_state(model)), 1), model)
