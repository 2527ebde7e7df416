"""Single trees, and the ensembles that average them: forests and Bagging."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import ensemble
from sklearn.base import is_classifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from ort_treeop.conversion.model import Options
from ort_treeop.conversion.readers.sklearn.answers import as_margins, public_answers
from ort_treeop.conversion.readers.sklearn.fitted import describe, known_class, name_of
from ort_treeop.conversion.tree_model import TreeModel
from ort_treeop.errors import TreeOpError
from ort_treeop.forest.forest import Forest, Tree
from ort_treeop.forest.limits import check_size

TREES = (DecisionTreeClassifier, DecisionTreeRegressor)
FORESTS = (
    ensemble.RandomForestClassifier,
    ensemble.RandomForestRegressor,
    ensemble.ExtraTreesClassifier,
    ensemble.ExtraTreesRegressor,
)
BAGGING = (ensemble.BaggingClassifier, ensemble.BaggingRegressor)


def as_tree(
    estimator: Any, value: ArrayLike, target: ArrayLike = 0, columns: NDArray[Any] | None = None
) -> Tree:
    """A fitted tree's splits with `value` in its nodes. It was fitted on `columns` of `X`."""
    tree = estimator.tree_
    return Tree(
        true_child=tree.children_left,
        false_child=tree.children_right,
        feature=tree.feature if columns is None else columns[np.maximum(tree.feature, 0)],
        threshold=tree.threshold,
        value=value,
        target=target,
        missing_true=tree.missing_go_to_left != 0,
        cover=tree.weighted_n_node_samples,
    )


def as_forest(estimator: Any, trees: Iterable[Tree], n_targets: int) -> Forest:
    return Forest.from_trees(
        trees, n_targets=n_targets, n_features=estimator.n_features_in_, precision="float32"
    )


def require_members(estimator: Any, kinds: tuple[type, ...], wanted: str) -> None:
    for member in estimator.estimators_:
        if known_class(member, kinds) is None:
            raise TreeOpError(
                f"{name_of(estimator)} converts over {wanted}, not over {name_of(member)}"
            )


def read_averaged(estimator: Any, options: Options) -> TreeModel:
    """A tree, a forest or Bagging: the mean of its members' values or class fractions."""
    options.refuse("rounds", source=f"{name_of(estimator)}, which is not boosted")
    n_members = 1 if isinstance(estimator, TREES) else len(estimator.estimators_)
    classes = np.arange(np.max(estimator.n_classes_)) if is_classifier(estimator) else None
    members = list(_members(estimator, np.arange(estimator.n_features_in_), classes, n_members))
    n_splits = sum(tree.tree_.node_count // 2 for tree, *_ in members)
    check_size(len(members), n_splits, options.dtype or np.dtype(np.float32))

    n_outputs = members[0][0].n_outputs_
    trees = (
        as_tree(
            tree,
            tree.tree_.value.reshape(tree.tree_.node_count, -1) * share,
            0 if targets is None or n_outputs > 1 else targets,
            columns,
        )
        for tree, columns, targets, share in members
    )
    forest = as_forest(estimator, trees, n_outputs * (1 if classes is None else len(classes)))
    model = TreeModel(forest, describe(estimator, n_outputs=n_outputs))
    model.answers = public_answers(estimator, model.metadata)
    if options.raw_scores:
        model.answers = {"predict": lambda rows: as_margins(_averages(estimator, rows))}
    if n_members > 1:
        # Dividing as scikit-learn does, rather than scaling, keeps its ties between classes.
        model.after = lambda graph, sums: graph.add("Div", sums, n_members)
    return model


def _averages(estimator: Any, rows: Any) -> Any:
    """The values, or each output's class fractions side by side, padded to one width."""
    if not is_classifier(estimator):
        return estimator.predict(rows)
    fractions = estimator.predict_proba(rows)
    if not isinstance(fractions, list):
        return fractions
    width = max(each.shape[1] for each in fractions)
    return np.hstack([np.pad(each, [(0, 0), (0, width - each.shape[1])]) for each in fractions])


def _members(
    estimator: Any, columns: NDArray[Any], classes: NDArray[Any] | None, share: float
) -> Iterator[tuple[Any, NDArray[Any], NDArray[Any] | None, float]]:
    """Each tree, with the outermost model's columns and classes behind its own, and its weight."""
    if isinstance(estimator, TREES):
        yield estimator, columns, classes, share
        return
    require_members(estimator, (*TREES, *FORESTS, *BAGGING), "trees and forests")
    share /= len(estimator.estimators_)
    for number, member in enumerate(estimator.estimators_):
        if isinstance(estimator, BAGGING):
            # A member that was fitted on a sample of the rows may have missed some classes.
            seen = None if classes is None else classes[member.classes_]
            yield from _members(
                member, columns[estimator.estimators_features_[number]], seen, share
            )
        else:
            yield from _members(member, columns, classes, share)
