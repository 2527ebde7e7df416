"""Read single trees, and the ensembles that average them: forests and Bagging."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import ensemble
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline

from ort_treeop.columns.graph import apply
from ort_treeop.columns.links import Link
from ort_treeop.conversion.model import Options
from ort_treeop.conversion.readers.sklearn.answers import as_margins, public_answers
from ort_treeop.conversion.readers.sklearn.fitted import is_skipped, known_class, name_of
from ort_treeop.conversion.readers.sklearn.known import require_known
from ort_treeop.conversion.readers.sklearn.nodes import TREES, FittedTree, trees_model
from ort_treeop.conversion.tree_model import Arithmetic, TreeModel, in_order, sum_of_trees
from ort_treeop.forest.limits import check_size

FORESTS = (
    ensemble.RandomForestClassifier,
    ensemble.RandomForestRegressor,
    ensemble.ExtraTreesClassifier,
    ensemble.ExtraTreesRegressor,
)
BAGGING = (ensemble.BaggingClassifier, ensemble.BaggingRegressor)

_Members = FittedTree | list[Any]
"""A tree, or a list of these, whose mean is taken."""


def members_of(estimator: Any) -> list[Any]:
    """List the members without imbalanced-learn's samplers, which do nothing at prediction."""

    def bare(member: Any) -> Any:
        is_bare = known_class(member, [Pipeline]) and all(
            is_skipped(s) for _, s in member.steps[:-1]
        )
        return member.steps[-1][1] if is_bare else member

    return list(map(bare, estimator.estimators_))


def holds_only_trees(estimator: Any) -> bool:
    """Say whether all members are trees or forests, so that one forest can stand for them."""
    return all(
        holds_only_trees(member)
        if known_class(member, BAGGING)
        else known_class(member, (*TREES, *FORESTS))
        for member in members_of(estimator)
    )


def read_averaged(estimator: Any, options: Options) -> TreeModel:
    """Read a tree, a forest or Bagging, as the mean of its members' values or class fractions."""
    options.refuse("rounds", source=f"{name_of(estimator)}, which is not boosted")
    classes = np.arange(np.max(estimator.n_classes_)) if is_classifier(estimator) else None
    found = _members(estimator, np.arange(estimator.n_features_in_), classes)
    members = found if isinstance(found, list) else [found]
    trees = list(_flattened(members, len(members)))
    n_splits = sum(tree.estimator.tree_.node_count // 2 for tree in trees)
    check_size(len(trees), n_splits, options.dtype or np.dtype(np.float32))

    n_outputs = trees[0].estimator.n_outputs_
    n_targets = n_outputs * (1 if classes is None else len(classes))
    model = trees_model(estimator, trees, n_targets, n_outputs=n_outputs)
    model.divisor, model.arithmetic = len(members), Arithmetic()
    if isinstance(members[0], list):
        model.arithmetic = Arithmetic(margins=_mean_of_means(estimator, members, n_targets))
    model.leaf_shape = () if isinstance(estimator, TREES) else None
    model.answers = public_answers(estimator, model.metadata)
    if options.raw_scores:
        model.answers = {"predict": lambda rows: as_margins(_averages(estimator, rows))}
    return model


def _averages(estimator: Any, rows: Any) -> Any:
    """Give the values, or each output's class fractions side by side, padded to one width."""
    if not is_classifier(estimator):
        return estimator.predict(rows)
    fractions = estimator.predict_proba(rows)
    if not isinstance(fractions, list):
        return fractions
    width = max(each.shape[1] for each in fractions)
    return np.hstack([np.pad(each, [(0, 0), (0, width - each.shape[1])]) for each in fractions])


def _members(
    estimator: Any, columns: NDArray[Any], classes: NDArray[Any] | None, forest: Any = None
) -> _Members:
    """Give each tree, with its columns and classes mapped to those of the outermost model."""
    if isinstance(estimator, TREES):
        values = estimator.tree_.value.reshape(estimator.tree_.node_count, -1)
        targets = 0 if classes is None or estimator.n_outputs_ > 1 else classes
        return FittedTree(estimator, values, targets, columns, forest)
    require_known(estimator, known_class(estimator, (*FORESTS, *BAGGING)) or FORESTS[0])
    if not isinstance(estimator, BAGGING):
        return [_members(member, columns, classes, estimator) for member in members_of(estimator)]
    # A member that was fitted on a sample of the rows may have missed some classes.
    return [
        _members(member, columns[own], None if classes is None else classes[member.classes_])
        for member, own in zip(members_of(estimator), estimator.estimators_features_, strict=True)
    ]


def _flattened(members: _Members, share: float) -> Iterator[FittedTree]:
    """Yield trees whose sum is the members' mean times `share`."""
    if not isinstance(members, list):
        yield members if share == 1 else members._replace(value=np.multiply(members.value, share))
        return
    for member in members:
        yield from _flattened(member, share / len(members))


def _mean_of_means(estimator: Any, members: list[Any], width: int) -> Link:
    """Average as Bagging does over forests. Each of those gets targets of its own."""
    forests: list[list[FittedTree]] = []

    def mean_of(group: list[Any]) -> Link:
        if isinstance(group[0], list):
            parts = list(map(mean_of, group))
            return lambda sums: apply("total", *(part(sums) for part in parts)) / len(group)
        first = len(forests) * width
        forests.append([tree._replace(target=first + tree.target) for tree in group])
        return lambda sums: sums[first : first + width] / len(group)

    mean = mean_of(members)
    forest = trees_model(estimator, itertools.chain(*forests), len(forests) * width).forest
    return lambda columns: mean(in_order(sum_of_trees(forest, columns, "scores"), "float64"))
