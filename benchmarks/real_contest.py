"""One real model's contestants, each checked against the trainer and given its fastest form."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa

from benchmarks import trainers
from benchmarks.peers import lignum_modes
from benchmarks.real_models import RealModel
from benchmarks.timing import Predict, race
from ort_treeop import Predictor

OURS, TRAINER = "Predictor", "Trainer"
LIGNUM = ("lignum", "lignum, compiled")
CHECKED_ROWS = 600
SINGLE_ROWS = 4_000
TOLERANCE = 1e-5
ROUNDS, SAMPLE_SECONDS = 16, 0.004
"""Of many short samples, some escape the machine's other work."""


@dataclass(frozen=True)
class Entry:
    """A call, and a pool of rows in one form that it takes."""

    form: str
    call: Predict
    pool: Any


@dataclass(frozen=True)
class Time:
    seconds: float
    form: str


@dataclass(frozen=True)
class _Singles:
    """A pool whose slice of one row is that row itself, such as a record."""

    rows: Sequence[Any]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, span: slice) -> Any:
        return self.rows[span.start]


class RealContest:
    def __init__(self, case: RealModel) -> None:
        self.case, self.model, self.pool = case, case.model(), case.table.pool
        # LightGBM's file need not say which columns are categories, and a record does not either.
        example = self.pool[:100] if case.trainer is trainers.LIGHTGBM else None
        self.predictor = Predictor(case.path(), threads=1, example=example)

    def with_plain_columns(self) -> "RealContest":
        """The same contest on columns of text or integers, in place of pandas categories."""
        plain = copy.copy(self)
        kinds = {name: self.pool[name].cat.categories.dtype for name in self.case.table.categories}
        plain.pool = self.pool.astype(kinds)
        return plain

    def predict_times(self, batch: int, labels: Sequence[str] | None = None) -> dict[str, Time]:
        """Time these contestants' scores (all by default), which are a classifier's probability."""
        entries = self._predict_entries(batch)
        entries = {label: entries[label] for label in labels or entries if label in entries}
        expected = self.trainer_scores(self.pool[:CHECKED_ROWS])
        for label, own in entries.items():
            for entry in own:
                size = min(batch, CHECKED_ROWS)
                starts = range(0, min(CHECKED_ROWS, 30 * size) - size + 1, size)
                got = [_scores(entry.call(entry.pool[at : at + size]), size) for at in starts]
                self.check(f"{label} on {entry.form}", np.hstack(got), expected[: len(got) * size])
        return race_fastest_forms(entries, batch)

    def trainer_scores(self, rows: Any) -> np.ndarray:
        return _scores(self._trainer_call(rows), len(rows))

    def check(self, label: str, got: Any, expected: Any) -> None:
        bound = TOLERANCE * max(1, np.abs(expected).max())
        if np.shape(got) != np.shape(expected) or not (np.abs(got - expected) <= bound).all():
            raise RuntimeError(f"{self.case.name}: {label} disagrees with the trainer")

    def _predict_entries(self, batch: int) -> dict[str, list[Entry]]:
        is_catboost = self.case.trainer is trainers.CATBOOST
        ours = self.predictor.predict
        if is_catboost and self.case.table.classes:
            ours = self.predictor.predict_proba
        # lignum reads a pandas frame's categories only for CatBoost. For the other trainers it
        # gets a matrix of the codes, whose making is not timed.
        if not self.case.table.has_categories:
            forms = {OURS: ["NumPy"], TRAINER: ["NumPy"], "lignum": ["NumPy"]}
        elif batch == 1:
            forms = {
                OURS: ["record"],
                TRAINER: ["list" if is_catboost else "pandas"],
                "lignum": ["list" if is_catboost else "codes"],
            }
        else:
            forms = {
                OURS: ["pandas", "Arrow"],
                TRAINER: ["pandas"],
                "lignum": ["pandas" if is_catboost else "codes", "Arrow"],
            }
        calls = {OURS: ours, TRAINER: self._trainer_call}
        calls |= {label: partial(mode.predict, n_jobs=1) for label, mode in self._lignum.items()}
        return {
            label: [Entry(form, call, self._form(form)) for form in forms[label.split(",")[0]]]
            for label, call in calls.items()
        }

    def _form(self, form: str) -> Any:
        if form == "Arrow":
            return pa.Table.from_pandas(self.pool, preserve_index=False).combine_chunks()
        if form == "codes":
            codes = {name: self.pool[name].cat.codes for name in self.case.table.categories}
            return np.ascontiguousarray(self.pool.assign(**codes), np.float64)
        if form in ("record", "list"):
            records = self.pool[:SINGLE_ROWS].to_dict("records")
            return _Singles(records if form == "record" else [[*r.values()] for r in records])
        return self.pool

    @cached_property
    def _lignum(self) -> dict[str, Any]:
        return lignum_modes(self.case.path())

    @cached_property
    def _trainer_call(self) -> Predict:
        if self.case.trainer is trainers.XGBOOST:
            return self.model.get_booster().inplace_predict
        if self.case.trainer is trainers.LIGHTGBM:
            return partial(self.model.booster_.predict, num_threads=1)
        if self.case.table.classes:
            return partial(self.model.predict_proba, thread_count=1)
        return partial(self.model.predict, thread_count=1)


def race_fastest_forms(entries: Mapping[str, Sequence[Entry]], batch: int) -> dict[str, Time]:
    """Race every form of every contestant, and keep each one's best."""
    named = {f"{label}/{entry.form}": entry for label, own in entries.items() for entry in own}
    calls = {name: entry.call for name, entry in named.items()}
    seconds = race(
        calls, {name: entry.pool for name, entry in named.items()}, batch, ROUNDS, SAMPLE_SECONDS
    )
    return {
        label: min(
            (Time(seconds[f"{label}/{entry.form}"], entry.form) for entry in own),
            key=lambda time: time.seconds,
        )
        for label, own in entries.items()
    }


def best_lignum(times: Mapping[str, Time]) -> Time:
    return min((times[mode] for mode in LIGNUM if mode in times), key=lambda time: time.seconds)


def _scores(answer: Any, rows: int) -> np.ndarray:
    """Of two classes' probabilities, keep the second."""
    return np.reshape(answer, (rows, -1))[:, -1]
