"""Read scikit-learn's tree models, and Pipelines that end in any supported model."""

import dataclasses
from collections.abc import Callable
from typing import Any

import sklearn
from sklearn import ensemble
from sklearn.model_selection._search import BaseSearchCV
from sklearn.pipeline import Pipeline

from ort_treeop.conversion.column_types import RowTypes, Typing
from ort_treeop.conversion.model import Model, Options
from ort_treeop.conversion.readers.sklearn import (
    adaboost,
    gradient_boosting,
    isolation,
    pipeline,
    trees,
)
from ort_treeop.conversion.readers.sklearn.answers import answered_by
from ort_treeop.conversion.readers.sklearn.fitted import (
    VERSION,
    known_class,
    name_of,
    require_fitted,
)
from ort_treeop.conversion.readers.sklearn.known import require_known
from ort_treeop.conversion.readers.sklearn.precision import settle
from ort_treeop.conversion.readers.subclasses import refuse_overrides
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
    if VERSION < _OLDEST_VERSION:
        raise TreeOpError(
            f"converting needs scikit-learn {'.'.join(map(str, _OLDEST_VERSION))} or newer, "
            f"but {sklearn.__version__} is installed"
        )
    if options.row_types is not None:
        return _read(estimator, options)
    typing = Typing()
    model = _read(estimator, dataclasses.replace(options, row_types=RowTypes(typing)))
    return settle(model, typing, options)


def _read(estimator: Any, options: Options) -> Model:
    refuse_overrides(estimator)
    kind = known_class(estimator, {Pipeline, BaseSearchCV, *_READERS})
    if kind is None:
        raise TreeOpError(
            f"cannot convert a {name_of(estimator)}: from scikit-learn we take decision trees, "
            "forests, gradient boosting, AdaBoost, Bagging, IsolationForest and Pipelines that end "
            "in one"
        )
    if kind is Pipeline:
        return pipeline.read(estimator, options)
    require_fitted(estimator)
    if kind is BaseSearchCV:
        if not hasattr(estimator, "best_estimator_"):
            raise TreeOpError(f"the {name_of(estimator)} holds no model: fit it with refit=True")
        return answered_by(estimator, options.read_inner(estimator.best_estimator_), options)
    require_known(estimator, kind)
    options.refuse("missing", source="a scikit-learn model")
    return _READERS[kind](estimator, options)
