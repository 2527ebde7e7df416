"""Single trees, and the ensembles that average them: forests and Bagging."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import ensemble
from sklearn.base import is_classifier

from ort_treeop.conversion.model import Options
from ort_treeop.conversion.readers.sklearn.answers import as_margins, public_answers
from ort_treeop.conversion.readers.sklearn.fitted import known_class, name_of
from ort_treeop.conversion.readers.sklearn.known import require_known
from ort_treeop.conversion.readers.sklearn.nodes import TREES, FittedTree, trees_model
from ort_treeop.conversion.tree_model import TreeModel
from ort_treeop.errors import TreeOpError
from ort_treeop.forest.limits import check_size

FORESTS = (
    ensemble.RandomForestClassifier,
    ensemble.RandomForestRegressor,
    ensemble.ExtraTreesClassifier,
    ensemble.ExtraTreesRegressor,
)
BAGGING = (ensemble.BaggingClassifier, ensemble.BaggingRegressor)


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
    trees = list(_members(estimator, np.arange(estimator.n_features_in_), classes, n_members))
    n_splits = sum(tree.estimator.tree_.node_count // 2 for tree in trees)
    check_size(len(trees), n_splits, options.dtype or np.dtype(np.float32))

    n_outputs = trees[0].estimator.n_outputs_
    n_targets = n_outputs * (1 if classes is None else len(classes))
    model = trees_model(estimator, trees, n_targets, n_outputs=n_outputs)
    model.divisor = n_members
    model.leaf_shape = () if isinstance(estimator, TREES) else None
    model.answers = public_answers(estimator, model.metadata)
    if options.raw_scores:
        model.answers = {"predict": lambda rows: as_margins(_averages(estimator, rows))}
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
    estimator: Any,
    columns: NDArray[Any],
    classes: NDArray[Any] | None,
    share: float,
    forest: Any = None,
) -> Iterator[FittedTree]:
    """Each tree, with the outermost model's columns and classes behind its own."""
    if isinstance(estimator, TREES):
        values = estimator.tree_.value.reshape(estimator.tree_.node_count, -1)
        targets = 0 if classes is None or estimator.n_outputs_ > 1 else classes
        yield FittedTree(
            estimator, values if share == 1 else values * share, targets, columns, forest
        )
        return
    require_known(estimator, known_class(estimator, (*FORESTS, *BAGGING)) or FORESTS[0])
    require_members(estimator, (*TREES, *FORESTS, *BAGGING), "trees and forests")
    share /= len(estimator.estimators_)
    for number, member in enumerate(estimator.estimators_):
        if isinstance(estimator, BAGGING):
            # A member that was fitted on a sample of the rows may have missed some classes.
            seen = None if classes is None else classes[member.classes_]
            own = columns[estimator.estimators_features_[number]]
            yield from _members(member, own, seen, share)
        else:
            yield from _members(member, columns, classes, share, estimator)
