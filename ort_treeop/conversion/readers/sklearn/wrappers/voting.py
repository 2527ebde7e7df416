"""Read Voting, and Bagging and AdaBoost over any member."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from ort_treeop.columns.graph import Columns, side_by_side
from ort_treeop.conversion.model import Head, Model, Options
from ort_treeop.conversion.readers.sklearn.adaboost import weighted_median
from ort_treeop.conversion.readers.sklearn.wrappers.meta_estimator import MetaEstimator
from ort_treeop.conversion.readers.sklearn.wrappers.results import (
    Result,
    by_members,
    classified,
    mean,
    softmax,
    spread,
    weighted_total,
    winner_by_margins,
)
from ort_treeop.conversion.tree_sum import TreeSum, weighted_sum
from ort_treeop.metadata import Metadata


def read_voting(wrapper: Any, options: Options) -> Model:
    compares = getattr(wrapper, "voting", None) == "hard"
    meta, weights = MetaEstimator(wrapper, options, compares=compares), wrapper._weights_not_none
    members = list(map(meta.add, wrapper.estimators_))
    # NumPy averages in the common type of the scores and the weights.
    widens = weights is not None and not np.can_cast(np.asarray(weights).dtype, np.float32)
    fields: dict[str, Any] = {"answer_dtype": "float64"} if widens else {}
    if not is_classifier(wrapper):
        metadata = meta.describe(**fields)
        head, tree_sum = _mean_prediction(list(map(meta.ask, members)), weights, metadata)
        prediction = by_members(head["prediction"], len(members), metadata.answer_dtype)
        return meta.model(metadata, {"prediction": prediction}, tree_sum)

    is_soft, count = wrapper.voting == "soft", len(wrapper.classes_)
    layout = "matrix" if is_soft else "none"
    metadata = meta.describe([wrapper.classes_], proba_layout=layout, **fields)

    results = list(map(meta.ask, members))
    if is_soft:
        scores = mean(
            [each.of("predict_proba") for each in results], weights, metadata.answer_dtype
        )
    else:
        scores = weighted_total([_vote(each, count) for each in results], weights)
    return meta.model(metadata, classified(metadata, scores))


def read_bagging(wrapper: Any, options: Options) -> Model:
    meta = MetaEstimator(wrapper, options)
    subsets = [columns.tolist() for columns in wrapper.estimators_features_]
    members = list(map(meta.add_on_array, wrapper.estimators_, subsets))
    classes = [wrapper.classes_] if is_classifier(wrapper) else []
    fields: dict[str, Any] = {"answer_dtype": "float64"}
    if not classes:
        fields = {"predict_ndim": members[0].model.metadata.predict_ndim}
    metadata = meta.describe(classes, **fields)

    results = list(map(meta.ask, members))
    if not classes:
        return meta.model(metadata, *_mean_prediction(results, None, metadata))
    count = len(classes[0])
    parts = [
        spread(each.of("predict_proba"), _positions(each), count)
        if hasattr(each.estimator, "predict_proba")
        else _vote(each, count)
        for each in results
    ]
    margins, method = None, "decision_function"
    if hasattr(wrapper, method) and {len(_positions(each)) for each in results} == {count}:
        margins = mean(
            [each.of(method) for each in results], None, results[0].metadata.answer_dtype
        )
    return meta.model(metadata, classified(metadata, mean(parts), None, margins))


def read_adaboost(wrapper: Any, options: Options) -> Model:
    meta = MetaEstimator(wrapper, options, compares=is_classifier(wrapper))
    columns = list(range(wrapper.n_features_in_))
    members = [meta.add_on_array(member, columns) for member in wrapper.estimators_]
    weights = wrapper.estimator_weights_[: len(members)]
    classes = [wrapper.classes_] if is_classifier(wrapper) else []
    metadata = meta.describe(classes, **{"answer_dtype": "float64"} if classes else {})

    results = list(map(meta.ask, members))
    if not classes:
        predictions = side_by_side(each.of("predict") for each in results)
        return meta.model(metadata, {"prediction": weighted_median(predictions, weights)})
    count = len(classes[0])
    # A member adds its weight to its class, and takes as much from the others together.
    table = np.where(np.eye(count), 1, -1 / max(count - 1, 1))
    seen = [np.searchsorted(classes[0], each.estimator.classes_) for each in results]
    votes = [each.by_winner(table[own]) for each, own in zip(results, seen, strict=True)]
    scores = weighted_total(votes, weights) / weights.sum()
    margins = scores[1] - scores[0] if count == 2 else scores
    probabilities = softmax(scores / max(count - 1, 1))
    return meta.model(
        metadata, classified(metadata, probabilities, winner_by_margins(margins), margins)
    )


def _mean_prediction(
    results: Sequence[Result], weights: Any, metadata: Metadata
) -> tuple[Head, TreeSum]:
    amounts = np.ones(len(results)) if weights is None else np.array(weights, float)
    tree_sum = weighted_sum([each.tree_sum for each in results], amounts / amounts.sum())
    head = {
        "prediction": mean([each.of("predict") for each in results], weights, metadata.answer_dtype)
    }
    return head, tree_sum if tree_sum.is_prediction else TreeSum()


def _positions(result: Result) -> list[int]:
    """Give the positions of the classes that a member saw. It was fitted on those as labels."""
    return list(map(int, result.metadata.classes[0]))


def _vote(result: Result, count: int) -> Columns:
    return result.by_winner(np.eye(count)[_positions(result)])
