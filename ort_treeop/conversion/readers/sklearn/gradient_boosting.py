"""GradientBoosting and HistGradientBoosting."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor

from ort_treeop.conversion.model import Options
from ort_treeop.conversion.readers.sklearn.answers import boosted_answers
from ort_treeop.conversion.readers.sklearn.categories import is_nan, is_number
from ort_treeop.conversion.readers.sklearn.fitted import describe, known_class, name_of, plain
from ort_treeop.conversion.readers.sklearn.trees import as_forest, as_tree
from ort_treeop.conversion.tree_model import TreeModel
from ort_treeop.conversion.writer import links
from ort_treeop.errors import TreeOpError
from ort_treeop.forest.forest import Forest, Mode, Tree
from ort_treeop.metadata import category_table

_LINKS: dict[str, dict[str, Any]] = {
    "IdentityLink": {"link": links.identity},
    "LogLink": {"link": links.exp},
    "LogitLink": {"link": links.sigmoid},
    "HalfLogitLink": {"link": links.sigmoid, "slope": 2.0},
    "MultinomialLogit": {"link": links.softmax},
}


def read_classic(estimator: Any, options: Options) -> TreeModel:
    stages = estimator.estimators_[: options.kept_rounds(len(estimator.estimators_))]
    trees = (
        as_tree(tree, tree.tree_.value[:, 0, 0], target)
        for stage in stages
        for target, tree in enumerate(stage)
    )
    metadata = describe(estimator)
    return TreeModel(
        as_forest(estimator, trees, stages.shape[1]),
        metadata,
        answers=boosted_answers(estimator, metadata, options),
        scale=estimator.learning_rate,
        base=_initial_margins(estimator),
        second_wins_tie=True,
        **(_link(estimator) if is_classifier(estimator) else {}),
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


def _link(estimator: Any) -> dict[str, Any]:
    link = name_of(estimator._loss.link)
    if link not in _LINKS:
        raise TreeOpError(f"the loss {name_of(estimator._loss)} has the unknown link {link}")
    return _LINKS[link]


def read_histogram(estimator: Any, options: Options) -> TreeModel:
    if is_classifier(estimator) and len(estimator.classes_) < 2:
        raise TreeOpError(f"the {name_of(estimator)} was fitted on one class only")
    columns, categories = np.arange(estimator.n_features_in_), []
    if estimator.is_categorical_ is not None:
        # The trees see the categorical columns first, each encoded as positions in its list.
        columns = np.argsort(~estimator.is_categorical_, kind="stable")
        lists = estimator._preprocessor.named_transformers_["encoder"].categories_
        categories = [_Categories(int(columns[n]), values) for n, values in enumerate(lists)]
    stages = estimator._predictors[: options.kept_rounds(len(estimator._predictors))]
    trees = (
        _histogram_tree(predictor, target, columns, categories)
        for stage in stages
        for target, predictor in enumerate(stage)
    )
    tables = tuple(each.table for each in categories if each.table is not None)
    metadata, link = describe(estimator, precision="float64", categories=tables), _link(estimator)
    return TreeModel(
        Forest.from_trees(
            trees, n_targets=estimator.n_trees_per_iteration_, n_features=len(columns)
        ),
        metadata,
        answers=boosted_answers(
            estimator, metadata, options, has_log_link=link["link"] is links.exp
        ),
        base=estimator._baseline_prediction.ravel(),
        **link,
    )


class _Categories:
    """A categorical column. `X` holds numbers as they are, and text as positions in `table`."""

    def __init__(self, column: int, categories: NDArray[Any]) -> None:
        values = plain(categories)
        if None in values and any(map(is_nan, values)):
            raise TreeOpError(f"column {column} has both None and NaN as categories: use one")
        # None is sorted last, and is a category like any other to the trees. In `X` it is NaN.
        named = [value for value in values if value is not None and not is_nan(value)]
        self.table = None
        if not all(map(is_number, named)):
            self.table = category_table(column, named, unseen="minus_one", arrays_hold="values")
        held = named if self.table is None else range(len(named))
        self.held = np.array([*held, *[np.nan] * (None in values)], np.float64)


def _histogram_tree(
    predictor: Any, target: int, columns: NDArray[Any], categories: list[_Categories]
) -> Tree:
    nodes = predictor.nodes
    is_leaf, missing_true = nodes["is_leaf"] != 0, nodes["missing_go_to_left"] != 0
    true_child, false_child = (
        np.where(is_leaf, -1, nodes[side].astype(np.int64)) for side in ("left", "right")
    )
    is_set = (nodes["is_categorical"] != 0) & ~is_leaf
    sets = {}
    for node in np.flatnonzero(is_set).tolist():
        held = categories[nodes["feature_idx"][node]].held
        words = predictor.raw_left_cat_bitsets[nodes["bitset_idx"][node]]
        word, bit = np.divmod(np.arange(len(held)), 32)
        is_member = (words[word] >> bit & 1) != 0
        # An unseen category goes with the missing values, so the set lists the other side.
        if missing_true[node]:
            is_member = ~is_member
            true_child[node], false_child[node] = false_child[node], true_child[node]
        sets[node] = held[is_member & ~np.isnan(held)]
        missing_true[node] = np.isnan(held[is_member]).any()
    return Tree(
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
