"""Voting, and Bagging and AdaBoost over any member."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from ort_treeop.conversion.margin import Margin, weighted_sum
from ort_treeop.conversion.model import Emitted, Model, Options
from ort_treeop.conversion.one_hot import take_columns
from ort_treeop.conversion.readers.sklearn.adaboost import weighted_median
from ort_treeop.conversion.readers.sklearn.wrappers.holder import Ask, Holder
from ort_treeop.conversion.readers.sklearn.wrappers.results import (
    Outputs,
    Result,
    classified,
    mean,
    predicted,
    spread,
    weighted_total,
    winner_by_margins,
)
from ort_treeop.conversion.writer import links
from ort_treeop.graphs.builder import Graph


def read_voting(wrapper: Any, options: Options) -> Model:
    holder, weights = Holder(wrapper, options), wrapper._weights_not_none
    members = list(map(holder.add, wrapper.estimators_))
    fields: dict[str, Any] = {} if weights is None else {"answer_dtype": "float64"}
    if not is_classifier(wrapper):
        return holder.model(
            holder.describe(**fields),
            lambda graph, _, ask: _mean_prediction(graph, list(map(ask, members)), weights),
        )
    is_soft, count = wrapper.voting == "soft", len(wrapper.classes_)
    layout = "matrix" if is_soft else "none"
    metadata = holder.describe([wrapper.classes_], proba_layout=layout, **fields)

    def write(graph: Graph, _: str, ask: Ask) -> Outputs:
        results = list(map(ask, members))
        if is_soft:
            scores = mean(graph, [each.of("predict_proba") for each in results], weights)
        else:
            scores = weighted_total(graph, [_vote(each, count) for each in results], weights)
        return classified(graph, metadata, scores)

    return holder.model(metadata, write)


def read_bagging(wrapper: Any, options: Options) -> Model:
    holder = Holder(wrapper, options)
    subsets = [columns.tolist() for columns in wrapper.estimators_features_]
    members = list(map(holder.add_on_array, wrapper.estimators_, subsets))
    classes = [wrapper.classes_] if is_classifier(wrapper) else []
    fields: dict[str, Any] = {"answer_dtype": "float64"}
    if not classes:
        fields = {"predict_ndim": members[0].model.metadata.predict_ndim}
    metadata = holder.describe(classes, **fields)

    def write(graph: Graph, rows: str, ask: Ask) -> Outputs | Emitted:
        results = [
            ask(each, take_columns(graph, rows, own))
            for each, own in zip(members, subsets, strict=True)
        ]
        if not classes:
            return _mean_prediction(graph, results, None)
        count = len(classes[0])
        parts = [
            spread(graph, each.of("predict_proba"), _positions(each), count)
            if hasattr(each.estimator, "predict_proba")
            else _vote(each, count)
            for each in results
        ]
        margins, method = None, "decision_function"
        if hasattr(wrapper, method) and {len(_positions(each)) for each in results} == {count}:
            margins = mean(graph, [each.of(method) for each in results]), results[0].width(method)
        return classified(graph, metadata, mean(graph, parts), None, margins)

    return holder.model(metadata, write)


def read_adaboost(wrapper: Any, options: Options) -> Model:
    holder, columns = Holder(wrapper, options), list(range(wrapper.n_features_in_))
    members = [holder.add_on_array(member, columns) for member in wrapper.estimators_]
    weights = wrapper.estimator_weights_[: len(members)]
    classes = [wrapper.classes_] if is_classifier(wrapper) else []
    metadata = holder.describe(classes, **{"answer_dtype": "float64"} if classes else {})

    def write(graph: Graph, _: str, ask: Ask) -> Outputs:
        results = list(map(ask, members))
        if not classes:
            predictions = graph.concat([each.of("predict") for each in results])
            return predicted(weighted_median(graph, predictions, weights), 1)
        count = len(classes[0])
        # A member adds its weight to its class, and takes as much from the others together.
        table = np.where(np.eye(count), 1, -1 / max(count - 1, 1))
        seen = [np.searchsorted(classes[0], each.estimator.classes_) for each in results]
        votes = [each.by_winner(table[own]) for each, own in zip(results, seen, strict=True)]
        scores = graph.add("Div", weighted_total(graph, votes, weights), weights.sum())
        probabilities = links.softmax(graph, graph.add("Div", scores, max(count - 1, 1)))
        margins = (graph.add("MatMul", scores, [[-1], [1]]), 1) if count == 2 else (scores, count)
        winner = winner_by_margins(graph, *margins)
        return classified(graph, metadata, probabilities, winner, margins)

    return holder.model(metadata, write)


def _mean_prediction(graph: Graph, results: Sequence[Result], weights: Any) -> Emitted:
    values = mean(graph, [each.of("predict") for each in results], weights)
    amounts = np.ones(len(results)) if weights is None else np.array(weights, float)
    margin = weighted_sum([each.margin for each in results], amounts / amounts.sum())
    is_sum = all(each.margin.is_prediction for each in results)
    return Emitted(
        predicted(values, results[0].width("predict")), margin=margin if is_sum else Margin()
    )


def _positions(result: Result) -> list[int]:
    """These wrappers fit their members on the positions of the classes."""
    return list(map(int, result.metadata.classes[0]))


def _vote(result: Result, count: int) -> str:
    return result.by_winner(np.eye(count)[_positions(result)])
