"""Compare a graph's answers with the trainer's, and tell a wrong answer from rounding."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ort_treeop.conversion.model import Answers
from ort_treeop.data.category_columns import ROUNDS_IDS
from ort_treeop.data.cells import CellError
from ort_treeop.metadata import NO_EXACT_ANSWER, UNSEEN_BY_MEMBER
from ort_treeop.runtime.session import SessionError
from ort_treeop.serving.loaded import LoadedModel
from ort_treeop.verify.host import Host
from ort_treeop.verify.probes.difference import distances_between
from ort_treeop.verify.tolerance import Tolerance


class Mismatch(NamedTuple):
    method: str
    rows: NDArray[Any]
    """These rows differ. `expected` and `found` show the first of them."""
    n_rows: int
    expected: str
    found: str
    is_rounding: bool = False
    """The answers are within the tolerance, but should have been equal."""


class Comparison:
    """This compares the trainer with `loaded`, and with the user's file if there is a `host`.

    exact: the methods whose answers must be equal. The others have the tolerance.
    """

    def __init__(
        self,
        answers: Answers,
        loaded: LoadedModel,
        host: Host | None,
        tolerance: Tolerance,
        exact: Collection[str],
    ) -> None:
        assert loaded.metadata is not None
        self._loaded, self._metadata, self._host = loaded, loaded.metadata, host
        self._answers, self._tolerance, self._exact = dict(answers), tolerance, exact
        if "decision_function" not in loaded.outputs.methods:  # A file has margins only if asked.
            self._answers.pop("decision_function", None)

    def ask_trainer(self, rows: Any) -> dict[str, Any]:
        return {name: answer(rows) for name, answer in self._answers.items()}

    def is_declared(self, error: Exception) -> bool:
        """Say whether the error is one that the file raises on purpose, to refuse a row."""
        if isinstance(error, SessionError):  # XGBoost 3.2 lets some unseen categories pass.
            return UNSEEN_BY_MEMBER in error.reason or NO_EXACT_ANSWER in error.reason
        if not isinstance(error, CellError):
            return False
        return error.reason == self._metadata.refusal or error.reason.endswith(ROUNDS_IDS)

    def compare(self, rows: Any, expected: dict[str, Any]) -> Mismatch | None:
        theirs = {name: _matrix(answer) for name, answer in expected.items()}
        found = {name: self._loaded.answer(name, rows) for name in expected}
        mismatch = self._mismatch(theirs, found)
        if mismatch is not None or self._host is None:
            return mismatch
        for positions, found in self._host.answers(rows):
            part = {name: theirs[name][positions] for name in theirs if name in found}
            if (mismatch := self._mismatch(part, found)) is not None:
                return mismatch._replace(rows=positions[mismatch.rows])
        return None

    def _mismatch(
        self, expected: dict[str, NDArray[Any]], found: dict[str, Any]
    ) -> Mismatch | None:
        for name in sorted(expected, reverse=True):  # Probabilities say more than a label.
            theirs, ours = expected[name], _matrix(found[name])
            if theirs.shape != ours.shape:
                one, other = (f"of shape {each.shape}" for each in (theirs, ours))
                return Mismatch(name, np.arange(len(ours)), len(ours), one, other)
            differs = self._past_tolerance(name, theirs, found)
            if is_rounding := name in self._exact and not differs.any():
                differs = ((theirs != ours) & ((theirs == theirs) | (ours == ours))).any(axis=1)
            if differs.any():
                wrong = np.flatnonzero(differs)
                one, other = (str(each[wrong[0], :40].tolist()) for each in (theirs, ours))
                return Mismatch(name, wrong, len(ours), one, other, is_rounding)
        return None

    def _past_tolerance(self, name: str, theirs: NDArray[Any], found: dict[str, Any]) -> Any:
        ours = _matrix(found[name])
        if name == "predict" and self._metadata.predict_returns == "label":
            return (theirs != ours).any(axis=1) & ~self._near_ties(found, len(ours))
        values = theirs.astype(np.float64)
        is_sum = self._metadata.task == "regression" or name == "decision_function"
        allowed = self._tolerance.of_sums if is_sum else self._tolerance.of_probabilities
        return (distances_between(values, ours) > allowed(values)).any(axis=1)

    def _near_ties(self, found: dict[str, Any], count: int) -> NDArray[np.bool_]:
        """Mark the rows whose label the last digit of a score decides, or whose scores are NaN."""
        if self._metadata.task == "outlier_detection":
            return np.abs(_matrix(found["decision_function"])[:, 0]) <= self._tolerance.relative
        scores = found.get("predict_proba", [])
        if self._metadata.proba_layout == "positive":
            scores = [np.column_stack([column, 1 - column]) for column in _matrix(scores).T]
        is_tied = np.zeros(count, bool)
        for output in scores if isinstance(scores, list) else [scores]:
            best = np.sort(_matrix(output), axis=1)[:, -2:]
            is_tied |= (best.shape[1] == 2) & ~(best[:, -1] - best[:, 0] > self._tolerance.relative)
        return is_tied


def _matrix(answer: Any) -> NDArray[Any]:
    """Return an answer as one matrix, with several outputs side by side."""
    if isinstance(answer, list):
        return np.hstack([_matrix(part) for part in answer])
    array = np.asarray(answer)
    return array.reshape(len(array), array[:1].size)
