"""What a member gives to the model that holds it, and what that gives in turn, in float64."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ort_treeop.conversion.model import Emitted, Output
from ort_treeop.conversion.readers.sklearn.fitted import name_of
from ort_treeop.conversion.readers.sklearn.precision import WIDE, Value
from ort_treeop.conversion.writer.labels import WINNER, classifier_outputs
from ort_treeop.errors import TreeOpError
from ort_treeop.graphs.builder import Graph
from ort_treeop.metadata import REFUSED, Metadata

Outputs = dict[str, Output]

_OUTPUTS = {
    "predict": "prediction",
    "predict_proba": "probabilities",
    "decision_function": "margins",
}


class Result:
    def __init__(self, graph: Graph, emitted: Emitted, metadata: Metadata, estimator: Any) -> None:
        self._graph, self.metadata, self.estimator = graph.of_type(WIDE), metadata, estimator
        self.outputs, self.margin = emitted.outputs, emitted.margin

    @property
    def winner(self) -> str:
        """`[N]`: the label's position among the classes."""
        return self._output(WINNER, "label").value

    def of(self, method: str) -> str:
        """The matrix that a method gives. A classifier's `predict` must give numbers."""
        if method == "predict" and self.metadata.classes:
            if any(isinstance(label, str) for label in self.metadata.classes[0]):
                raise TreeOpError(f"the {name_of(self.estimator)}'s labels are text, not numbers")
            return self.by_winner(np.array(self.metadata.classes).T)
        value, _, dtype = self._output(_OUTPUTS[method], method)
        return Value(value, dtype).cast(self._graph, WIDE)

    def width(self, method: str) -> int:
        if method == "predict" and self.metadata.classes:
            return 1
        return self._output(_OUTPUTS[method], method).shape[-1]

    def positive(self, method: str) -> str:
        """Like `of`, but only the second of two probabilities."""
        is_pair = method == "predict_proba" and self.width(method) == 2
        return self._graph.columns(self.of(method), [1]) if is_pair else self.of(method)

    def by_winner(self, table: Any) -> str:
        """The table's row for each label."""
        return self._graph.add("Gather", table, self.winner)

    def _output(self, name: str, method: str) -> Output:
        if len(self.metadata.classes) > 1:
            raise TreeOpError(
                f"a {name_of(self.estimator)} with several outputs cannot be a member"
            )
        if name not in self.outputs:
            raise TreeOpError(f"the {name_of(self.estimator)}'s {method} does not convert")
        return self.outputs[name]


def predicted(values: str, width: int) -> Outputs:
    return {"prediction": Output(values, [width], WIDE)}


def classified(
    graph: Graph,
    metadata: Metadata,
    probabilities: str | None,
    winner: str | None = None,
    margins: tuple[str, int] | None = None,
) -> Outputs:
    """By default the likeliest class wins. `margins` is a matrix and its width."""
    if winner is None:
        assert probabilities is not None
        winner = graph.add("ArgMax", probabilities, axis=-1, keepdims=0)
    shown = None if metadata.proba_layout == "none" else probabilities
    outputs = classifier_outputs(graph, metadata.classes, winner, shown)
    return outputs | ({"margins": Output(margins[0], [margins[1]], WIDE)} if margins else {})


def refused_by_any(graph: Graph, results: Sequence[Result]) -> Outputs:
    flags = [result.outputs[REFUSED].value for result in results if REFUSED in result.outputs]
    if not flags:
        return {}
    either = functools.reduce(functools.partial(graph.add, "Or"), flags)
    return {REFUSED: Output(either, [], np.dtype(bool))}


def winner_by_margins(graph: Graph, margins: str, width: int, cutoff: float = 0.0) -> str:
    if width > 1:
        return graph.add("ArgMax", margins, axis=1, keepdims=0)
    return graph.cast(graph.add("Greater", graph.columns(margins, 0), cutoff), np.int64)


def both_classes(graph: Graph, second: str) -> str:
    return graph.concat([graph.add("Sub", 1, second), second])


def shares(graph: Graph, amounts: str, if_all_zero: float) -> str:
    total = graph.add("ReduceSum", amounts, graph.integers([1]))
    is_zero = graph.add("Equal", total, 0)
    return graph.add("Where", is_zero, if_all_zero, graph.add("Div", amounts, total))


def weighted_total(graph: Graph, values: Sequence[str], weights: Any = None) -> str:
    if weights is not None:
        values = [graph.add("Mul", *pair) for pair in zip(values, weights, strict=True)]
    return graph.add("Sum", *values)


def mean(graph: Graph, values: Sequence[str], weights: Any = None) -> str:
    if len(values) == 1:
        return values[0]
    count = len(values) if weights is None else np.sum(weights)
    return graph.add("Div", weighted_total(graph, values, weights), count)


def spread(graph: Graph, values: str, positions: Any, width: int) -> str:
    """Put the columns at these positions of a wider matrix of zeros."""
    if np.array_equal(positions, np.arange(width)):
        return values
    return graph.add("MatMul", values, np.eye(width)[positions])


def stacked(graph: Graph, values: Sequence[str]) -> str:
    """One value for each of several outputs, along a new axis after the rows'."""
    if len(values) == 1:
        return values[0]
    return graph.concat([graph.add("Unsqueeze", each, graph.integers([1])) for each in values])
