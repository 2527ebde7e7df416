"""Linear and constant models, which wrappers hold beside trees."""

from typing import Any

import numpy as np
import scipy.sparse
from sklearn import dummy, linear_model, multiclass, svm
from sklearn.base import is_classifier

from ort_treeop.conversion.model import Emitted, Model, Options, Output
from ort_treeop.conversion.readers.sklearn.answers import Written, public_answers
from ort_treeop.conversion.readers.sklearn.fitted import class_fields, describe, name_of
from ort_treeop.conversion.readers.sklearn.precision import WIDE
from ort_treeop.conversion.readers.sklearn.wrappers.results import (
    both_classes,
    classified,
    predicted,
    shares,
    winner_by_margins,
)
from ort_treeop.conversion.writer import links
from ort_treeop.errors import TreeOpError
from ort_treeop.graphs.builder import Graph
from ort_treeop.metadata import REFUSED, Metadata

_PLAIN = """LinearRegression Ridge RidgeCV Lasso LassoCV ElasticNet ElasticNetCV Lars LarsCV
    LassoLars LassoLarsCV LassoLarsIC MultiTaskLasso MultiTaskLassoCV MultiTaskElasticNet
    MultiTaskElasticNetCV OrthogonalMatchingPursuit OrthogonalMatchingPursuitCV BayesianRidge
    ARDRegression HuberRegressor QuantileRegressor TheilSenRegressor SGDRegressor PoissonRegressor
    GammaRegressor TweedieRegressor LogisticRegression LogisticRegressionCV RidgeClassifier
    RidgeClassifierCV SGDClassifier Perceptron"""
LINEAR = (*(getattr(linear_model, name) for name in _PLAIN.split()), svm.LinearSVC, svm.LinearSVR)
CONSTANT = (dummy.DummyClassifier, dummy.DummyRegressor, multiclass._ConstantPredictor)
_LINKS = {"IdentityLink": links.identity, "LogLink": links.exp}


def read_linear(estimator: Any, options: Options) -> Model:
    options.refuse("rounds", "raw_scores", source=f"a {name_of(estimator)}")
    given = estimator.coef_
    weights = np.atleast_2d(given.toarray() if scipy.sparse.issparse(given) else given).T
    width, classifies = weights.shape[1], is_classifier(estimator)
    fields: dict[str, Any] = {"predict_ndim": 1 if classifies or given.ndim == 1 else 2}
    if classifies and width != (1 if len(estimator.classes_) == 2 else len(estimator.classes_)):
        raise TreeOpError(f"a {name_of(estimator)} with several outputs does not convert")
    binarizer = getattr(estimator, "_label_binarizer", None)
    if binarizer is not None and binarizer.y_type_.startswith("multilabel"):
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

    def write(graph: Graph, rows: str) -> Emitted:
        wide = graph.of_type(WIDE)
        products = wide.add("MatMul", graph.cast(rows, WIDE), weights)
        margins = wide.add("Add", products, estimator.intercept_)
        if classifies:
            winner = winner_by_margins(wide, margins, width)
            probabilities = _probabilities(wide, estimator, margins, width)
            outputs = classified(wide, metadata, probabilities, winner, (margins, width))
        else:
            outputs = predicted(_LINKS[link](wide, margins), width)
        is_finite = wide.add("Less", wide.add("Abs", wide.columns(margins, 0)), np.inf)
        return Emitted(outputs | {REFUSED: Output(wide.add("Not", is_finite), [], np.dtype(bool))})

    return Written(metadata, WIDE, public_answers(estimator, metadata), write)


def _probabilities(graph: Graph, estimator: Any, margins: str, width: int) -> str | None:
    if not hasattr(estimator, "predict_proba"):
        return None
    if isinstance(estimator, linear_model.LogisticRegression):
        # Up to 1.7 it could be told to take each class against the rest, or softmax for two.
        mode = getattr(estimator, "multi_class", "auto")
        if mode == "multinomial" and width == 1:
            return links.softmax(graph, graph.add("MatMul", margins, [[-1, 1]]))
        is_apart = mode == "ovr" or (mode != "multinomial" and estimator.solver == "liblinear")
        if width > 1 and not is_apart:
            return links.softmax(graph, margins)
    if getattr(estimator, "loss", None) == "modified_huber":
        each = graph.add("Div", graph.add("Add", graph.add("Clip", margins, -1, 1), 1), 2)
    else:
        each = links.sigmoid(graph, margins)
    return both_classes(graph, each) if width == 1 else shares(graph, each, 1 / width)


def read_constant(estimator: Any, options: Options) -> Model:
    """A Dummy, or what OneVsRest puts for a class that was always there or never."""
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

    def write(graph: Graph, rows: str) -> Emitted:
        wide = graph.of_type(WIDE)
        shape = graph.add("Concat", graph.add("Shape", rows, end=1), graph.integers([1]), axis=0)
        label = estimator.predict(row)
        if not classifies:
            return Emitted(predicted(wide.add("Expand", [label], shape), 1))
        probabilities = wide.add("Expand", estimator.predict_proba(row), shape)
        margins = None
        if hasattr(estimator, "decision_function"):
            margins = wide.add("Expand", [label], shape), 1
        return Emitted(classified(wide, metadata, probabilities, None, margins))

    return Written(metadata, np.dtype(np.float32), {}, write)
