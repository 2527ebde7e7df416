"""Read scikit-learn's tree models, and its Pipelines and wrappers over any supported model."""

import dataclasses
from collections.abc import Callable
from typing import Any

from sklearn import compose, ensemble, model_selection, multiclass, multioutput
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection._search import BaseSearchCV
from sklearn.pipeline import Pipeline

from ort_treeop.columns.types import RowTypes, Typing
from ort_treeop.conversion.model import Model, Options
from ort_treeop.conversion.readers.live import refuse_overrides
from ort_treeop.conversion.readers.sklearn import (
    adaboost,
    gradient_boosting,
    isolation,
    linear,
    own_models,
    pipeline,
    trees,
)
from ort_treeop.conversion.readers.sklearn.answers import answered_by
from ort_treeop.conversion.readers.sklearn.fitted import known_class, name_of, require_fitted
from ort_treeop.conversion.readers.sklearn.known import require_known
from ort_treeop.conversion.readers.sklearn.pipeline.dates import with_bare_times
from ort_treeop.conversion.readers.sklearn.precision import settle
from ort_treeop.conversion.readers.sklearn.wrappers import (
    calibration,
    per_target,
    stacking,
    targets,
    voting,
)
from ort_treeop.conversion.tree_model import TreeModel, built
from ort_treeop.conversion.user_converters import converter_for
from ort_treeop.errors import TreeOpError

_Read = Callable[[Any, Options], Model | TreeModel]

_TREES: dict[type, _Read] = {
    **dict.fromkeys((*trees.TREES, *trees.FORESTS, *trees.BAGGING), trees.read_averaged),
    ensemble.GradientBoostingClassifier: gradient_boosting.read_classic,
    ensemble.GradientBoostingRegressor: gradient_boosting.read_classic,
    ensemble.HistGradientBoostingClassifier: gradient_boosting.read_histogram,
    ensemble.HistGradientBoostingRegressor: gradient_boosting.read_histogram,
    ensemble.AdaBoostClassifier: adaboost.read_classifier,
    ensemble.AdaBoostRegressor: adaboost.read_regressor,
    ensemble.IsolationForest: isolation.read,
}
_WRAPPERS: dict[type, _Read] = {
    CalibratedClassifierCV: calibration.read_calibrated,
    model_selection.FixedThresholdClassifier: calibration.read_threshold,
    model_selection.TunedThresholdClassifierCV: calibration.read_threshold,
    ensemble.VotingClassifier: voting.read_voting,
    ensemble.VotingRegressor: voting.read_voting,
    **dict.fromkeys(trees.BAGGING, voting.read_bagging),
    ensemble.AdaBoostClassifier: voting.read_adaboost,
    ensemble.AdaBoostRegressor: voting.read_adaboost,
    ensemble.StackingClassifier: stacking.read_stacking,
    ensemble.StackingRegressor: stacking.read_stacking,
    multioutput.ClassifierChain: stacking.read_chain,
    multioutput.RegressorChain: stacking.read_chain,
    multioutput.MultiOutputClassifier: per_target.read_multi_output,
    multioutput.MultiOutputRegressor: per_target.read_multi_output,
    multiclass.OneVsRestClassifier: per_target.read_one_vs_rest,
    compose.TransformedTargetRegressor: targets.read_transformed,
}
# Any row exercises the whole of such a model, so the parity check would notice an unknown field.
_PLAIN: dict[type, Callable[[Any, Options], Model]] = {
    **dict.fromkeys(linear.LINEAR, linear.read_linear),
    **dict.fromkeys(linear.CONSTANT, linear.read_constant),
}


def read(estimator: Any, options: Options) -> Model:
    if options.row_types is not None:
        return _read(estimator, options)
    typing = Typing()
    model = _read(estimator, dataclasses.replace(options, row_types=RowTypes(typing)))
    if options.example is not None:
        model = with_bare_times(model, options.example)
    return settle(model, typing, options)


def _read(estimator: Any, options: Options) -> Model:
    if converter := converter_for(type(estimator)):
        return own_models.read(estimator, converter, options)
    refuse_overrides(estimator)
    meta_estimators = (Pipeline, BaseSearchCV, FrozenEstimator)
    kind = known_class(estimator, {*meta_estimators, *_TREES, *_WRAPPERS, *_PLAIN})
    if kind is None:
        raise TreeOpError(
            f"cannot convert a {name_of(estimator)}: from scikit-learn we take tree models, linear "
            "ones, and the Pipelines and wrappers that hold them"
        )
    if kind is Pipeline:
        return pipeline.read(estimator, options)
    if kind is FrozenEstimator:
        require_known(estimator, kind)
        return options.read_inner(estimator.estimator)
    if kind is not model_selection.FixedThresholdClassifier:  # It may wrap a fitted model as it is.
        require_fitted(estimator)
    if kind is BaseSearchCV:
        if not hasattr(estimator, "best_estimator_"):
            raise TreeOpError(f"the {name_of(estimator)} holds no model: fit it with refit=True")
        return answered_by(estimator, options.read_inner(estimator.best_estimator_), options)
    options.refuse("missing", source="a scikit-learn model")
    if kind in _PLAIN:
        return _PLAIN[kind](estimator, options)
    require_known(estimator, kind)
    is_forest = kind not in _WRAPPERS or (kind in _TREES and _is_one_forest(estimator, kind))
    return built((_TREES if is_forest else _WRAPPERS)[kind](estimator, options), options)


def _is_one_forest(estimator: Any, kind: type) -> bool:
    if kind in trees.BAGGING:
        return trees.holds_only_trees(estimator)
    return all(known_class(member, trees.TREES) for member in estimator.estimators_)
