"""AdaBoost over trees."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ort_treeop.conversion.model import Options
from ort_treeop.conversion.readers.sklearn.answers import boosted_answers
from ort_treeop.conversion.readers.sklearn.fitted import describe
from ort_treeop.conversion.readers.sklearn.trees import TREES, as_forest, as_tree, require_members
from ort_treeop.conversion.tree_model import TreeModel
from ort_treeop.conversion.writer import links
from ort_treeop.forest.forest import Tree
from ort_treeop.graphs.builder import Graph


def read_classifier(estimator: Any, options: Options) -> TreeModel:
    """SAMME: a tree adds its weight to its class, and takes as much from the others together."""
    members, weights = _kept(estimator, options)
    n_classes = len(estimator.classes_)

    def voting(member: Any, weight: float) -> Tree:
        choice = member.tree_.value[:, 0].argmax(axis=1)
        target = np.searchsorted(estimator.classes_, member.classes_)
        if n_classes == 2:
            return as_tree(member, np.where(target[choice] == 1, weight, -weight))
        return as_tree(member, weight * (choice[:, None] == np.arange(len(target))), target)

    forest = as_forest(estimator, map(voting, members, weights), 1 if n_classes == 2 else n_classes)
    metadata = describe(estimator)
    answers = boosted_answers(estimator, metadata, options)
    if n_classes == 2:
        scale = 2 / weights.sum()
        return TreeModel(forest, metadata, scale=scale, link=links.sigmoid, answers=answers)
    others = max(n_classes - 1, 1)
    return TreeModel(
        forest,
        metadata,
        scale=n_classes / others / weights.sum(),
        base=-1 / others,
        slope=1 / others,
        link=links.softmax,
        answers=answers,
    )


def read_regressor(estimator: Any, options: Options) -> TreeModel:
    """The weighted median of the trees' predictions, each of which has a target of its own."""
    members, weights = _kept(estimator, options)
    trees = (as_tree(tree, tree.tree_.value[:, 0, 0], n) for n, tree in enumerate(members))

    def median(graph: Graph, predictions: str) -> str:
        count = graph.integers([len(members)])
        ascending, order = graph.node("TopK", [predictions, count], n_outputs=2, largest=0).output
        ordered_weights = graph.add("Gather", graph.constant(weights, np.float64), order)
        running = graph.add("CumSum", ordered_weights, graph.integers(1))
        half = graph.add("Mul", graph.columns(running, [-1]), graph.constant(0.5, np.float64))
        reached = graph.cast(graph.add("GreaterOrEqual", running, half), np.int32)
        return graph.add("GatherElements", ascending, graph.add("ArgMax", reached, axis=1), axis=1)

    forest, metadata = as_forest(estimator, trees, len(members)), describe(estimator)
    answers = boosted_answers(estimator, metadata, options)
    return TreeModel(forest, metadata, after=median, n_scores=1, answers=answers)


def _kept(estimator: Any, options: Options) -> tuple[list[Any], NDArray[np.float64]]:
    require_members(estimator, TREES, "single trees")
    rounds = options.kept_rounds(len(estimator.estimators_))
    return estimator.estimators_[:rounds], estimator.estimator_weights_[:rounds]
