"""Read AdaBoost over trees as one forest."""

import dataclasses
import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ort_treeop.columns import links
from ort_treeop.columns.graph import Columns, apply, inexact
from ort_treeop.conversion.model import Options
from ort_treeop.conversion.readers.sklearn.answers import boosted_answers
from ort_treeop.conversion.readers.sklearn.nodes import FittedTree, trees_model
from ort_treeop.conversion.tree_model import Arithmetic, TreeModel, in_order, sum_of_trees


def read_classifier(estimator: Any, options: Options) -> TreeModel:
    """Read SAMME: a tree adds its weight to its class, and takes as much from the rest together."""
    members, weights = _kept(estimator, options)
    n_classes = len(estimator.classes_)

    def voting(member: Any, weight: float) -> FittedTree:
        choice = member.tree_.value[:, 0].argmax(axis=1)
        target = np.searchsorted(estimator.classes_, member.classes_)
        if n_classes == 2:
            return FittedTree(member, np.where(target[choice] == 1, weight, -weight))
        return FittedTree(member, weight * (choice[:, None] == np.arange(len(target))), target)

    model = trees_model(
        estimator, map(voting, members, weights), 1 if n_classes == 2 else n_classes
    )
    model.answers, model.has_margins = boosted_answers(estimator, model.metadata, options), True
    others, total = max(n_classes - 1, 1), float(weights.sum())

    def voting_on_all(member: Any, weight: float) -> FittedTree:
        choice = member.classes_[member.tree_.value[:, 0].argmax(axis=1)]
        votes = np.where(choice[:, None] == estimator.classes_, weight, -1 / others * weight)
        return FittedTree(member, votes * (n_classes > 1))

    def own_margins(columns: Columns) -> Columns:
        forest = model.forest
        if n_classes != 2:
            forest = trees_model(estimator, map(voting_on_all, members, weights), n_classes).forest
        shares = in_order(sum_of_trees(forest, columns, "scores"), "float64") / total
        return shares * 2 if n_classes == 2 else shares

    def own_link(margins: Columns) -> Columns:
        if n_classes == 2:
            return inexact(links.c_sigmoid(margins), links.NUMPY_EXP)
        return links.numpy_softmax(margins / others)

    model.arithmetic = Arithmetic(own_link, margins=own_margins)
    if n_classes == 2:
        return dataclasses.replace(model, scale=2 / weights.sum(), link=links.sigmoid)
    scale = n_classes / others / weights.sum()
    return dataclasses.replace(
        model, scale=scale, base=-1 / others, slope=1 / others, link=links.softmax
    )


def read_regressor(estimator: Any, options: Options) -> TreeModel:
    """Read the weighted median of the trees' predictions. Each tree has a target of its own."""
    members, weights = _kept(estimator, options)
    trees = (FittedTree(tree, tree.tree_.value[:, 0, 0], n) for n, tree in enumerate(members))

    model = trees_model(estimator, trees, len(members))
    return dataclasses.replace(
        model,
        after=functools.partial(weighted_median, weights=weights),
        n_scores=1,
        arithmetic=Arithmetic(),
        answers=boosted_answers(estimator, model.metadata, options),
    )


def weighted_median(predictions: Columns, weights: NDArray[np.float64]) -> Columns:
    return apply("weighted_median", predictions, width=1, weights=weights)


def _kept(estimator: Any, options: Options) -> tuple[list[Any], NDArray[np.float64]]:
    rounds = options.kept_rounds(len(estimator.estimators_))
    return estimator.estimators_[:rounds], estimator.estimator_weights_[:rounds]
