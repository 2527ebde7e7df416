"""Find the margin in a file's graph: the last value that is a weighted sum of its trees.

The nodes after the trees are computed on made-up scores, which shows the weights.
"""

import contextlib
import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ort_treeop.explain.file_values import MOVE_CELLS, Evaluator, UnclearGraphError, attribute
from ort_treeop.graphs.builder import Graph, Value
from ort_treeop.graphs.writing import values_behind

MOST_SCORES = 4096
_TRIALS, _MOST_MEMBERS = 32, 64
_LINEAR_IN_ALL = ("Add", "Sub", "Sum", "Mean", "Concat")
_LINEAR_IN_FIRST = MOVE_CELLS | {
    *("Neg", "Mul", "Div", "MatMul", "Gemm", "Scaler", "ReduceSum", "ReduceMean", "CumSum")
}
_LINKS = ("Sigmoid", "Softmax", "Exp")
_WIDE = Graph(np.float64)


class Margin(NamedTuple):
    """`scores @ weights + base`, where the scores of all tree nodes stand side by side."""

    value: Value
    """The file's own nodes compute this."""
    weights: NDArray[np.float64]
    base: NDArray[np.float64]
    is_answer: bool
    """No link follows."""
    is_log_odds: bool
    """The answer is two probabilities, and the logistic function gives the second."""


class Head:
    """These are the nodes from some tree nodes to `answer`. `trees` has each one's width."""

    def __init__(self, answer: Value, trees: Mapping[Value, int], evaluate: Evaluator) -> None:
        self._answer, self._order = answer, values_behind([answer], trees)
        self._count = count = sum(trees.values())
        if count > MOST_SCORES:
            raise UnclearGraphError(f"its trees give more than {MOST_SCORES:,} separate scores")
        self._owners = np.arange(len(trees)).repeat(list(trees.values()))
        # Zeros give the base, a row for each score its weights, and the other rows try the link.
        trials = np.random.default_rng(0).normal(0, 1, (_TRIALS, count))
        trials[::2] *= 4
        # The trials come again for each tree node, with zeros for the others.
        members = range(len(trees) if len(trees) <= _MOST_MEMBERS else 0)
        alone = [trials * (self._owners == n) for n in members]
        scores = np.vstack([np.zeros(count), np.eye(count), trials, *alone])
        self._n_rows, self._n_trees = len(scores), len(trees)
        self._arrays: dict[Value, Any] = {
            value: scores[:, self._owners == n] for n, value in enumerate(trees)
        }
        self._linear, self._links = set(trees), list[tuple[Value, Value]]()
        varying = set(trees)
        for value in (each for each in self._order if each not in trees):
            self._follow(value, varying, evaluate)

    def margin(self, has_two_classes: bool) -> Margin | None:
        """Give None unless the answer is a weighted sum, or comes from one through a known link."""
        is_answer = self._answer in self._linear
        if is_answer:
            source, sign = self._answer, 1.0
        elif len(self._links) == 1 and self._links[0][0].operator in _LINKS:
            source, sign = self._links[0][1], self._sign(self._links[0][0])
        elif (spelled := self._before_spelled_logistic()) is not None:
            source, sign = spelled
        else:
            return None
        if (margins := self._matrix(source)) is None:
            return None
        margins, shape = sign * margins, _WIDE.integers([-1, margins.shape[1]])
        own = _WIDE.add("Mul", _WIDE.add("Reshape", _WIDE.cast(source, _WIDE.dtype), shape), sign)
        # Exporters write the margin `m` of two classes as `[-m, m]` or as `[0, m]`.
        is_pair = has_two_classes and not is_answer and margins.shape[1] == 2
        if is_pair and (self._is_log_odds(margins[:, 1:]) or _is_one_margin(margins)):
            margins, own = margins[:, 1:], _WIDE.columns(own, [1])
        weights = self._weights(margins)
        return Margin(own, weights, margins[0], is_answer, self._is_log_odds(margins))

    def member_weights(self) -> list[NDArray[np.float64]] | None:
        """Give each tree node's own margin, if the answer adds up their separate probabilities."""
        if (answers := self._matrix(self._answer)) is None or self._n_trees > _MOST_MEMBERS:
            return None
        changes = (answers[1 + self._count :, -1] - answers[0, -1]).reshape(-1, _TRIALS)
        if not np.allclose(changes[0], changes[1:].sum(axis=0), rtol=1e-6, atol=1e-6):
            return None
        found: dict[int, NDArray[np.float64]] = {}
        for link, source in self._links:
            if (margins := self._matrix(source)) is None or margins.shape[1] > 2:
                return None
            weights = self._sign(link) * self._weights(margins)
            weights = np.diff(weights) if link.operator == "Softmax" else weights[:, -1:]
            for owner in np.unique(self._owners[weights.any(axis=1)]).tolist():
                found.setdefault(owner, weights[self._owners == owner])
        return [found[n] for n in sorted(found)] if len(found) == self._n_trees else None

    def _before_spelled_logistic(self) -> tuple[Value, float] | None:
        """Find the margin and its sign, where other nodes compute the logistic function."""
        for (_, source), sign in itertools.product(self._links, (1.0, -1.0)):
            margins = self._matrix(source)
            if margins is not None and self._is_log_odds(sign * margins):
                return source, sign
        return None

    def _follow(self, value: Value, varying: set[Value], evaluate: Evaluator) -> None:
        if value.operator == "Input":
            raise UnclearGraphError("its answer reads the columns directly, as linear leaves do")
        places = [n for n, each in enumerate(value.inputs) if each in varying]
        if places and value.operator != "Shape":
            varying.add(value)
            sums = [each for each in value.inputs if each in self._linear]
            if len(sums) == len(places) and _is_linear(value, places):
                self._linear.add(value)
            else:
                self._links += [(value, each) for each in sums]
        if all(each in self._arrays for each in value.inputs):
            with contextlib.suppress(UnclearGraphError):  # What needs the value is refused.
                inputs = [self._arrays[each] for each in value.inputs]
                self._arrays[value] = _computed(value, inputs, evaluate)

    def _matrix(self, value: Value) -> NDArray[np.float64] | None:
        has_rows = np.shape(self._arrays.get(value, ()))[:1] == (self._n_rows,)
        return self._arrays[value].reshape(self._n_rows, -1) if has_rows else None

    def _weights(self, margins: NDArray[Any]) -> NDArray[np.float64]:
        with np.errstate(invalid="ignore"):  # A class without training rows has the base -inf.
            return np.where(np.isinf(margins[0]), 0, margins[1 : self._count + 1] - margins[0])

    def _sign(self, link: Value) -> float:
        """In `1 / (1 + exp(x))`, the margin is `-x`."""
        sums = [each for each in self._order if each.operator == "Add" and link in each.inputs]
        divisors = [v.inputs[-1] for v in self._order if v.operator in ("Div", "Reciprocal")]
        return -1.0 if link.operator == "Exp" and any(v in divisors for v in sums) else 1.0

    def _is_log_odds(self, margins: NDArray[Any]) -> bool:
        answers = self._matrix(self._answer)
        if margins.shape[1] > 2 or answers is None or answers.shape[1] != 2:
            return False
        log_odds = margins if margins.shape[1] == 1 else np.diff(margins)
        with np.errstate(all="ignore"):
            return np.allclose(answers[:, 1:], 1 / (1 + np.exp(-log_odds)), rtol=0, atol=1e-9)


def _is_linear(value: Value, varying: list[int]) -> bool:
    if value.operator == "Cast":
        return value.dtype is not None and value.dtype.kind == "f"
    if value.operator in ("Mul", "MatMul") and len(varying) == 1:
        return True
    return value.operator in _LINEAR_IN_ALL or (
        value.operator in _LINEAR_IN_FIRST and varying == [0]
    )


def _computed(value: Value, inputs: list[Any], evaluate: Evaluator) -> Any:
    """All floats are widened, so that the weights keep their digits."""
    if value.operator == "Absent":
        return None
    if value.operator == "Cast" and inputs[0].dtype.kind == "f" and _is_linear(value, [0]):
        return inputs[0]
    if value.operator == "Scaler":
        return (inputs[0] - attribute(value, "offset", 0)) * attribute(value, "scale", 1)
    result = evaluate(value, inputs)
    return result.astype(np.float64) if result.dtype.kind == "f" else result


def _is_one_margin(margins: NDArray[Any]) -> bool:
    return np.array_equal(margins[:, 0], -margins[:, 1]) or not margins[:, 0].any()
