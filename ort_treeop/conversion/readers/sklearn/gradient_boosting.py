"""Read GradientBoosting and HistGradientBoosting."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor

from ort_treeop.columns import links
from ort_treeop.columns.links import Link
from ort_treeop.conversion.model import Options
from ort_treeop.conversion.readers.sklearn.answers import boosted_answers
from ort_treeop.conversion.readers.sklearn.categories import CategoryColumns, set_split
from ort_treeop.conversion.readers.sklearn.fitted import describe, known_class, name_of
from ort_treeop.conversion.readers.sklearn.known import require_known_fields
from ort_treeop.conversion.readers.sklearn.nodes import FittedTree, in_bitset, trees_model
from ort_treeop.conversion.tree_model import Arithmetic, TreeModel
from ort_treeop.errors import TreeOpError
from ort_treeop.forest.forest import Forest, Mode, TreeArrays

# For each of scikit-learn's links: ours for a file, its own, and the slope.
_LINKS: dict[str, tuple[Link, Link, float]] = {
    "IdentityLink": (links.identity, links.identity, 1.0),
    "LogLink": (links.exp, links.numpy_exp, 1.0),
    "LogitLink": (links.sigmoid, links.c_sigmoid, 1.0),
    "HalfLogitLink": (links.sigmoid, lambda margins: links.c_sigmoid(margins * 2), 2.0),
    "MultinomialLogit": (links.softmax, links.numpy_softmax, 1.0),
}


def read_classic(estimator: Any, options: Options) -> TreeModel:
    stages = estimator.estimators_[: options.kept_rounds(len(estimator.estimators_))]
    trees = (
        FittedTree(tree, tree.tree_.value[:, 0, 0], target)
        for stage in stages
        for target, tree in enumerate(stage)
    )
    model = trees_model(estimator, trees, stages.shape[1])
    return dataclasses.replace(
        model,
        answers=boosted_answers(estimator, model.metadata, options),
        has_margins=True,
        leaf_shape=stages.shape if is_classifier(estimator) else None,
        scale=estimator.learning_rate,
        base=_initial_margins(estimator),
        second_wins_tie=True,
        **_link(estimator, is_linked=is_classifier(estimator)),
    )


def _initial_margins(estimator: Any) -> NDArray[np.float64]:
    init = estimator.init_
    is_dummy = known_class(init, (DummyClassifier, DummyRegressor)) is not None
    if not (isinstance(init, str) or (is_dummy and init.strategy != "stratified")):
        raise TreeOpError(
            f"{name_of(estimator)} converts only with an init that predicts a constant, "
            f"not with this {name_of(init)}"
        )
    return estimator._raw_predict_init(np.zeros((1, estimator.n_features_in_), np.float32))[0]


def _link(estimator: Any, is_linked: bool = True) -> dict[str, Any]:
    link = name_of(estimator._loss.link) if is_linked else "IdentityLink"
    if link not in _LINKS:
        raise TreeOpError(f"the loss {name_of(estimator._loss)} has the unknown link {link}")
    usual, own, slope = _LINKS[link]
    return {"link": usual, "slope": slope, "arithmetic": Arithmetic(own, starts_at_base=True)}


def read_histogram(estimator: Any, options: Options) -> TreeModel:
    if is_classifier(estimator) and len(estimator.classes_) < 2:
        raise TreeOpError(f"the {name_of(estimator)} was fitted on one class only")
    columns, lists = np.arange(estimator.n_features_in_), []
    if estimator.is_categorical_ is not None:
        # The trees see the categorical columns first, each encoded as positions in its list.
        columns = np.argsort(~estimator.is_categorical_, kind="stable")
        encoder = estimator._preprocessor.named_transformers_["encoder"]
        lists = list(zip(columns.tolist(), encoder.categories_, strict=False))
    categories = CategoryColumns(lists)
    held = [categories.held(*each) for each in lists]
    stages = estimator._predictors[: options.kept_rounds(len(estimator._predictors))]
    trees = (
        _histogram_tree(predictor, target, columns, held)
        for stage in stages
        for target, predictor in enumerate(stage)
    )
    metadata = describe(estimator, precision="float64", categories=categories.tables)
    link = _link(estimator)
    return TreeModel(
        Forest.from_trees(
            trees, n_targets=estimator.n_trees_per_iteration_, n_features=len(columns)
        ),
        metadata,
        answers=boosted_answers(
            estimator, metadata, options, has_log_link=link["link"] is links.exp
        ),
        base=estimator._baseline_prediction.ravel(),
        has_margins=True,
        **link,
    )


def _histogram_tree(
    predictor: Any, target: int, columns: NDArray[Any], held: list[NDArray[np.float64]]
) -> TreeArrays:
    nodes = predictor.nodes
    require_known_fields(predictor, [*vars(predictor), *nodes.dtype.names])
    is_leaf, missing_true = nodes["is_leaf"] != 0, nodes["missing_go_to_left"] != 0
    true_child, false_child = (
        np.where(is_leaf, -1, nodes[side].astype(np.int64)) for side in ("left", "right")
    )
    is_set = (nodes["is_categorical"] != 0) & ~is_leaf
    sets = {}
    for node in np.flatnonzero(is_set).tolist():
        own = held[nodes["feature_idx"][node]]
        words = predictor.raw_left_cat_bitsets[nodes["bitset_idx"][node]]
        split = set_split(own, in_bitset(words, np.arange(len(own))), missing_true[node])
        if not split.members_go_left:
            true_child[node], false_child[node] = false_child[node], true_child[node]
        sets[node], missing_true[node] = split.members, split.nan_is_member
    return TreeArrays(
        true_child=true_child,
        false_child=false_child,
        feature=columns[nodes["feature_idx"]],
        threshold=nodes["num_threshold"],
        value=nodes["value"],
        target=target,
        mode=np.where(is_set, Mode.MEMBER, Mode.LEQ),
        missing_true=missing_true,
        sets=sets,
        cover=nodes["count"],
    )
