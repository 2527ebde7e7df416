"""MultiOutput and OneVsRest, which have a member for each output or class."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier
from sklearn.multiclass import OneVsRestClassifier

from ort_treeop.conversion.model import Model, Options
from ort_treeop.conversion.readers.sklearn.wrappers.holder import Ask, Holder
from ort_treeop.conversion.readers.sklearn.wrappers.results import (
    Outputs,
    Result,
    both_classes,
    classified,
    predicted,
    shares,
    spread,
    stacked,
)
from ort_treeop.errors import TreeOpError
from ort_treeop.graphs.builder import Graph
from ort_treeop.metadata import Metadata


def read_multi_output(wrapper: Any, options: Options) -> Model:
    holder = Holder(wrapper, options)
    members = list(map(holder.add, wrapper.estimators_))
    classes, fields = [], {}
    if is_classifier(wrapper):
        classes = [np.asarray(member.estimator.classes_) for member in members]
        fields = {"proba_layout": "list" if hasattr(wrapper, "predict_proba") else "none"}
    metadata = holder.describe(classes, predict_ndim=2, **fields)
    return holder.model(
        metadata,
        lambda graph, _, ask: several_outputs(graph, metadata, [*map(ask, members)], wrapper),
    )


def several_outputs(
    graph: Graph, metadata: Metadata, results: Sequence[Result], wrapper: Any
) -> Outputs:
    if not metadata.classes:
        return predicted(graph.concat([each.of("predict") for each in results]), len(results))
    probabilities = margins = None
    if metadata.proba_layout != "none":
        width = max(map(len, metadata.classes))
        parts = [
            spread(graph, each.of("predict_proba"), np.arange(len(classes)), width)
            for each, classes in zip(results, metadata.classes, strict=True)
        ]
        probabilities = stacked(graph, parts)
    if hasattr(wrapper, "decision_function") and {*map(len, metadata.classes)} == {2}:
        margins = graph.concat([each.of("decision_function") for each in results]), len(results)
    winner = stacked(graph, [each.winner for each in results])
    return classified(graph, metadata, probabilities, winner, margins)


def read_one_vs_rest(wrapper: Any, options: Options) -> Model:
    if wrapper.label_binarizer_.sparse_input_:
        raise TreeOpError("a OneVsRestClassifier of sparse labels does not convert: make y dense")
    holder = Holder(wrapper, options, "float64")
    members = list(map(holder.add, wrapper.estimators_))
    count, is_multilabel = len(members), wrapper.multilabel_
    has_probabilities = hasattr(wrapper, "predict_proba")
    layout = ("positive" if is_multilabel else "matrix") if has_probabilities else "none"
    classes = [np.arange(2)] * count if is_multilabel else [wrapper.classes_]
    metadata = holder.describe(classes, proba_layout=layout)
    first = members[0]
    cutoff = 0.0 if first.has("decision_function") and is_classifier(first.estimator) else 0.5

    def write(graph: Graph, _: str, ask: Ask) -> Outputs:
        results = list(map(ask, members))
        scores = graph.concat(list(map(_score, results)))
        if count > 1 and not is_multilabel:
            last = int(_last_wins_tie())
            winner = graph.add("ArgMax", scores, axis=1, keepdims=0, select_last_index=last)
        else:
            passed = graph.add("Greater", scores if count > 1 else graph.columns(scores, 0), cutoff)
            winner = graph.cast(passed, np.int64)
        probabilities = None
        if has_probabilities:
            parts = [each.positive("predict_proba") for each in results]
            if is_multilabel or count == 1:
                probabilities = stacked(graph, [both_classes(graph, each) for each in parts])
            else:
                probabilities = shares(graph, graph.concat(parts), 0)
        margins = (scores, count) if hasattr(wrapper, "decision_function") else None
        return classified(graph, metadata, probabilities, winner, margins)

    return holder.model(metadata, write)


def _score(result: Result) -> str:
    methods = ("decision_function", "predict_proba", "predict")
    return result.positive(next(name for name in methods if hasattr(result.estimator, name)))


@functools.cache
def _last_wins_tie() -> bool:
    """Releases differ, so see what this one does."""
    rows = np.zeros((3, 1))
    return bool(OneVsRestClassifier(DummyClassifier()).fit(rows, [0, 1, 2]).predict(rows)[0])
