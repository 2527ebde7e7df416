"""Read scikit-learn's tree models, and Pipelines that end in any supported model."""

import re
from collections.abc import Callable
from typing import Any

import sklearn
from sklearn import ensemble
from sklearn.model_selection._search import BaseSearchCV
from sklearn.pipeline import Pipeline

from ort_treeop.conversion.model import Model, Options
from ort_treeop.conversion.readers.sklearn import (
    adaboost,
    gradient_boosting,
    isolation,
    pipeline,
    trees,
)
from ort_treeop.conversion.readers.sklearn.answers import Answered, changes_answers, public_answers
from ort_treeop.conversion.readers.sklearn.fitted import known_class, name_of, require_fitted
from ort_treeop.errors import TreeOpError

_OLDEST_VERSION = (1, 6)

_READERS: dict[type, Callable[[Any, Options], Model]] = {
    **dict.fromkeys((*trees.TREES, *trees.FORESTS, *trees.BAGGING), trees.read_averaged),
    ensemble.GradientBoostingClassifier: gradient_boosting.read_classic,
    ensemble.GradientBoostingRegressor: gradient_boosting.read_classic,
    ensemble.HistGradientBoostingClassifier: gradient_boosting.read_histogram,
    ensemble.HistGradientBoostingRegressor: gradient_boosting.read_histogram,
    ensemble.AdaBoostClassifier: adaboost.read_classifier,
    ensemble.AdaBoostRegressor: adaboost.read_regressor,
    ensemble.IsolationForest: isolation.read,
}


def read(estimator: Any, options: Options) -> Model:
    if tuple(map(int, re.findall(r"\d+", sklearn.__version__)[:2])) < _OLDEST_VERSION:
        raise TreeOpError(
            f"converting needs scikit-learn {'.'.join(map(str, _OLDEST_VERSION))} or newer, "
            f"but {sklearn.__version__} is installed"
        )
    kind = known_class(estimator, {Pipeline, BaseSearchCV, *_READERS})
    if kind is None:
        raise TreeOpError(
            f"cannot convert a {name_of(estimator)}: from scikit-learn we take decision trees, "
            "forests, gradient boosting, AdaBoost, Bagging, IsolationForest and Pipelines that end "
            "in one, but no subclass that predicts in its own way"
        )
    if kind is Pipeline:
        return pipeline.read(estimator, options)
    require_fitted(estimator)
    if kind is BaseSearchCV:
        if not hasattr(estimator, "best_estimator_"):
            raise TreeOpError(f"the {name_of(estimator)} holds no model: fit it with refit=True")
        best = options.read_inner(estimator.best_estimator_)
        if changes_answers(options):
            return best
        return Answered(best, public_answers(estimator, best.metadata))
    options.refuse("missing", source="a scikit-learn model")
    return _READERS[kind](estimator, options)
