"""Tell a wrong answer from rounding."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ort_treeop.conversion.model import Answers
from ort_treeop.forest.forest import Forest
from ort_treeop.predictor.loaded import LoadedModel
from ort_treeop.probes.difference import DEFAULT_TOLERANCE, compare_output

_FLOAT32_ROUNDING = 2.0**-22


class Mismatch(NamedTuple):
    method: str
    rows: NDArray[Any]
    """The positions of those that differ. The answers are for the first."""
    n_rows: int
    expected: str
    found: str


class Verdict:
    def __init__(self, answers: Answers, loaded: LoadedModel, forests: Sequence[Forest]) -> None:
        assert loaded.metadata is not None
        self._loaded, self._metadata = loaded, loaded.metadata
        self._answers = dict(answers)
        if "decision_function" not in loaded.outputs.methods:  # A file has margins only if asked.
            self._answers.pop("decision_function", None)
        self._tolerance = DEFAULT_TOLERANCE
        if self._metadata.answer_dtype == "float32":  # The trainer rounds after every tree.
            self._tolerance += _FLOAT32_ROUNDING * sum(len(forest.roots) for forest in forests)
        # A floor of 1 would hide any fault of a model whose targets are millionths.
        weights = [np.abs(forest.weight_value).max(initial=0) for forest in forests]
        is_regression = self._metadata.task == "regression"
        self._floor = min(1.0, max(weights, default=1.0)) if is_regression else 1.0

    def ask_trainer(self, rows: Any) -> dict[str, Any]:
        return {name: answer(rows) for name, answer in self._answers.items()}

    def compare(self, rows: Any, expected: dict[str, Any]) -> Mismatch | None:
        found = {name: self._loaded.answer(name, rows) for name in expected}
        for name in sorted(expected, reverse=True):  # Probabilities say more than a label.
            theirs, ours = _matrix(expected[name]), _matrix(found[name])
            if theirs.shape != ours.shape:
                shapes = (f"of shape {each.shape}" for each in (theirs, ours))
                return Mismatch(name, np.arange(len(ours)), len(ours), *shapes)
            if name == "predict" and self._metadata.predict_returns == "label":
                differs = (theirs != ours).any(axis=1) & ~self._near_ties(found, len(ours))
            else:
                pair = theirs.astype(np.float64), ours.astype(np.float64)
                differs = compare_output(*pair, len(ours), self._tolerance, self._floor).rows
            if differs.any():
                wrong = np.flatnonzero(differs)
                shown = (str(each[wrong[0], :40].tolist()) for each in (theirs, ours))
                return Mismatch(name, wrong, len(ours), *shown)
        return None

    def _near_ties(self, found: dict[str, Any], count: int) -> NDArray[np.bool_]:
        """The rows whose label the last digit of a score decides, or whose scores are NaN."""
        if self._metadata.task == "outlier_detection":
            return np.abs(_matrix(found["decision_function"])[:, 0]) <= self._tolerance
        scores = found.get("predict_proba", [])
        if self._metadata.proba_layout == "positive":
            scores = [np.column_stack([column, 1 - column]) for column in _matrix(scores).T]
        is_tied = np.zeros(count, bool)
        for output in scores if isinstance(scores, list) else [scores]:
            best = np.sort(_matrix(output), axis=1)[:, -2:]
            is_tied |= (best.shape[1] == 2) & ~(best[:, -1] - best[:, 0] > self._tolerance)
        return is_tied


def _matrix(answer: Any) -> NDArray[Any]:
    """A row for each row, and several outputs side by side."""
    if isinstance(answer, list):
        return np.hstack([_matrix(part) for part in answer])
    array = np.asarray(answer)
    return array.reshape(len(array), array[:1].size)
