"""Read the linear and constant models that meta-estimators hold beside trees."""

import functools
from typing import Any

import numpy as np
import scipy.sparse
from sklearn import dummy, linear_model, multiclass, svm
from sklearn.base import is_classifier

from ort_treeop.columns import links
from ort_treeop.columns.exponentials import c_exp
from ort_treeop.columns.graph import Columns, apply, inexact, input_columns, same_in_each_row, times
from ort_treeop.conversion.model import Model, Options
from ort_treeop.conversion.readers.sklearn.answers import public_answers
from ort_treeop.conversion.readers.sklearn.fitted import class_fields, describe, name_of
from ort_treeop.conversion.readers.sklearn.wrappers.results import (
    classified,
    shares,
    softmax,
    winner_by_margins,
)
from ort_treeop.conversion.tree_model import both_classes
from ort_treeop.errors import TreeOpError
from ort_treeop.metadata import REFUSED, Metadata

_PLAIN = """LinearRegression Ridge RidgeCV Lasso LassoCV ElasticNet ElasticNetCV Lars LarsCV
    LassoLars LassoLarsCV LassoLarsIC MultiTaskLasso MultiTaskLassoCV MultiTaskElasticNet
    MultiTaskElasticNetCV OrthogonalMatchingPursuit OrthogonalMatchingPursuitCV BayesianRidge
    ARDRegression HuberRegressor QuantileRegressor TheilSenRegressor SGDRegressor PoissonRegressor
    GammaRegressor TweedieRegressor LogisticRegression LogisticRegressionCV RidgeClassifier
    RidgeClassifierCV SGDClassifier Perceptron"""
LINEAR = (*(getattr(linear_model, name) for name in _PLAIN.split()), svm.LinearSVC, svm.LinearSVR)
CONSTANT = (dummy.DummyClassifier, dummy.DummyRegressor, multiclass._ConstantPredictor)
_LINKS: dict[str, links.Link] = {
    "IdentityLink": links.identity,
    "LogLink": functools.partial(links.either, links.exp, c_exp),
}


def read_linear(estimator: Any, options: Options) -> Model:
    options.refuse("rounds", "raw_scores", source=f"a {name_of(estimator)}")
    given = estimator.coef_
    weights = np.atleast_2d(given.toarray() if scipy.sparse.issparse(given) else given).T
    width, classifies = weights.shape[1], is_classifier(estimator)
    fields: dict[str, Any] = {"predict_ndim": 1 if classifies or given.ndim == 1 else 2}
    binarizer = getattr(estimator, "_label_binarizer", None)
    is_multilabel = binarizer is not None and binarizer.y_type_.startswith("multilabel")
    n_classes = len(estimator.classes_) if classifies else 0
    if is_multilabel or (classifies and width != (1 if n_classes == 2 else n_classes)):
        raise TreeOpError(f"a {name_of(estimator)} with several outputs does not convert")
    if classifies and not hasattr(estimator, "predict_proba"):
        fields["proba_layout"] = "none"
    refusal = (
        f"the {name_of(estimator)} is given a missing or infinite value, which it does not take"
    )
    metadata = describe(estimator, precision="float64", refusal=refusal, **fields)
    link = (
        name_of(estimator._base_loss.link) if hasattr(estimator, "_base_loss") else "IdentityLink"
    )
    if link not in _LINKS:
        raise TreeOpError(f"the {name_of(estimator)} has the unknown link {link}")

    margins = times(input_columns(len(weights)).cast("float64"), weights) + estimator.intercept_
    margins = inexact(margins, f"the matrix product of the {name_of(estimator)}", weights.dtype)
    if classifies:
        probabilities = _probabilities(estimator, margins)
        head = classified(metadata, probabilities, winner_by_margins(margins), margins)
    else:
        head = {"prediction": _LINKS[link](margins)}
    head[REFUSED] = np.logical_not(abs(margins[0]) < np.inf)
    return Model(metadata, head, np.dtype(np.float64), answers=public_answers(estimator, metadata))


def _probabilities(estimator: Any, margins: Columns) -> Any:
    if not hasattr(estimator, "predict_proba"):
        return None
    if isinstance(estimator, linear_model.LogisticRegression):
        # Up to 1.7 it could be told to take each class against the rest, or softmax for two.
        mode = getattr(estimator, "multi_class", "auto")
        if mode == "multinomial" and len(margins) == 1:
            return softmax(margins * [-1, 1])
        is_apart = mode == "ovr" or (mode != "multinomial" and estimator.solver == "liblinear")
        if len(margins) > 1 and not is_apart:
            return softmax(margins)
    if getattr(estimator, "loss", None) == "modified_huber":
        each = (apply("clip", margins, -1, 1) + 1) / 2
    else:
        each = links.either(links.sigmoid, links.c_sigmoid, margins)
    return both_classes(each) if len(each) == 1 else shares(each, 1 / len(each))


def read_constant(estimator: Any, options: Options) -> Model:
    """Read a Dummy, or the constant that OneVsRest uses for a class in all rows or in none."""
    options.refuse("rounds", "raw_scores", source=f"a {name_of(estimator)}")
    if getattr(estimator, "strategy", None) in ("stratified", "uniform"):
        raise TreeOpError(f"a {name_of(estimator)} that draws at random has no one answer")
    if getattr(estimator, "n_outputs_", 1) != 1:
        raise TreeOpError(f"a {name_of(estimator)} with several outputs does not convert")
    count = getattr(estimator, "n_features_in_", 0)
    if not count:
        raise TreeOpError(f"the {name_of(estimator)} does not record how many columns it takes")
    row, classifies = np.zeros((1, count)), hasattr(estimator, "predict_proba")
    classes = getattr(estimator, "classes_", np.arange(2))
    fields = class_fields([classes]) if classifies else {"task": "regression"}
    metadata = Metadata(
        "sklearn",
        n_features=count,
        precision="float32",
        unused_columns=tuple(range(count)),
        **fields,
    )

    def answer(method: str) -> Columns:
        return same_in_each_row(getattr(estimator, method)(row), input_columns(1).cast("float64"))

    if not classifies:
        return Model(metadata, {"prediction": answer("predict")}, np.dtype(np.float32))
    margins = answer("predict") if hasattr(estimator, "decision_function") else None
    head = classified(metadata, answer("predict_proba"), None, margins)
    return Model(metadata, head, np.dtype(np.float32))
