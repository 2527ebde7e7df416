"""Read MultiOutput and OneVsRest, which have a member for each output or class."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier
from sklearn.multiclass import OneVsRestClassifier

from ort_treeop.columns.graph import Columns, side_by_side
from ort_treeop.conversion.model import Head, Model, Options
from ort_treeop.conversion.readers.sklearn.wrappers.meta_estimator import MetaEstimator
from ort_treeop.conversion.readers.sklearn.wrappers.results import (
    Result,
    by_members,
    classified,
    shares,
    spread,
)
from ort_treeop.conversion.tree_model import argmax, both_classes
from ort_treeop.errors import TreeOpError
from ort_treeop.metadata import Metadata


def read_multi_output(wrapper: Any, options: Options) -> Model:
    meta = MetaEstimator(wrapper, options)
    members = list(map(meta.add, wrapper.estimators_))
    classes, fields = [], {}
    if is_classifier(wrapper):
        classes = [np.asarray(member.estimator.classes_) for member in members]
        fields = {"proba_layout": "list" if hasattr(wrapper, "predict_proba") else "none"}
    metadata = meta.describe(classes, predict_ndim=2, **fields)
    return meta.model(metadata, several_outputs(metadata, [*map(meta.ask, members)], wrapper))


def several_outputs(metadata: Metadata, results: Sequence[Result], wrapper: Any) -> Head:
    if not metadata.classes:
        return {"prediction": side_by_side(each.of("predict") for each in results)}
    probabilities = margins = None
    if metadata.proba_layout != "none":
        width = max(map(len, metadata.classes))
        probabilities = side_by_side(
            spread(each.of("predict_proba"), np.arange(len(classes)), width)
            for each, classes in zip(results, metadata.classes, strict=True)
        )
    if hasattr(wrapper, "decision_function") and {*map(len, metadata.classes)} == {2}:
        margins = side_by_side(each.of("decision_function") for each in results)
    return classified(
        metadata, probabilities, side_by_side(each.winner for each in results), margins
    )


def read_one_vs_rest(wrapper: Any, options: Options) -> Model:
    if wrapper.label_binarizer_.sparse_input_:
        raise TreeOpError("a OneVsRestClassifier of sparse labels does not convert: make y dense")
    meta = MetaEstimator(wrapper, options, "float64")
    members = list(map(meta.add, wrapper.estimators_))
    count, is_multilabel = len(members), wrapper.multilabel_
    has_probabilities = hasattr(wrapper, "predict_proba")
    layout = ("positive" if is_multilabel else "matrix") if has_probabilities else "none"
    classes = [np.arange(2)] * count if is_multilabel else [wrapper.classes_]
    metadata = meta.describe(classes, proba_layout=layout)
    first = members[0]
    cutoff = 0.0 if first.has("decision_function") and is_classifier(first.estimator) else 0.5

    results = list(map(meta.ask, members))
    scores, is_one_label = side_by_side(map(_score, results)), count > 1 and not is_multilabel
    winner = argmax(scores, last_wins=_last_wins_tie()) if is_one_label else scores > cutoff
    probabilities = None
    if has_probabilities:
        positives = side_by_side(each.positive("predict_proba") for each in results)
        positives = positives.cast(dtype := metadata.answer_dtype)
        probabilities = (
            by_members(shares(positives, 0), count, dtype)
            if is_one_label
            else both_classes(positives)
        )
    margins = scores if hasattr(wrapper, "decision_function") else None
    return meta.model(metadata, classified(metadata, probabilities, winner, margins))


def _score(result: Result) -> Columns:
    methods = ("decision_function", "predict_proba", "predict")
    return result.positive(next(name for name in methods if hasattr(result.estimator, name)))


@functools.cache
def _last_wins_tie() -> bool:
    """Ask this release of scikit-learn whether the last class wins a tie, as releases differ."""
    rows = np.zeros((3, 1))
    return bool(OneVsRestClassifier(DummyClassifier()).fit(rows, [0, 1, 2]).predict(rows)[0])
