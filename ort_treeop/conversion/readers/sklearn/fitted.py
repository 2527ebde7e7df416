"""What all of scikit-learn's fitted objects have in common."""

from collections.abc import Container
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from ort_treeop.errors import TreeOpError
from ort_treeop.metadata import Metadata, Precision, Scalar

_ANSWERING_METHODS = ("predict", "decision_function", "score_samples", "transform", "_raw_predict")


def name_of(estimator: Any) -> str:
    return type(estimator).__name__


def known_class(estimator: Any, known: Container[type]) -> type | None:
    """The nearest of the `known` classes, unless a user's subclass answers in its own way."""
    for kind in type(estimator).__mro__:
        if kind in known:
            return kind
        is_foreign = kind.__module__.partition(".")[0] != "sklearn"
        if is_foreign and any(_overrides(kind, name) for name in vars(kind)):
            return None
    return None


def _overrides(kind: type, name: str) -> bool:
    # scikit-learn itself wraps some inherited methods anew in each subclass.
    module = getattr(vars(kind)[name], "__module__", None) or ""
    return name.startswith(_ANSWERING_METHODS) and module.partition(".")[0] != "sklearn"


def require_fitted(estimator: Any) -> None:
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        raise TreeOpError(f"the {name_of(estimator)} is not fitted: call fit first") from None


def feature_names(estimator: Any) -> tuple[str, ...] | None:
    names = getattr(estimator, "feature_names_in_", None)
    return None if names is None else tuple(map(str, names))


def describe(
    estimator: Any, *, n_outputs: int = 1, precision: Precision = "float32", **fields: Any
) -> Metadata:
    """The metadata of a regressor or classifier. `fields` add to it, or overrule it."""
    usual: dict[str, Any] = {"task": "regression", "predict_ndim": 1 if n_outputs == 1 else 2}
    if is_classifier(estimator):
        classes = [estimator.classes_] if n_outputs == 1 else estimator.classes_
        usual |= {
            "task": "classification",
            "classes": tuple(map(_labels, classes)),
            "class_dtype": str(classes[0].dtype),
            "predict_returns": "label",
            "proba_layout": "matrix" if n_outputs == 1 else "list",
        }
    return Metadata(
        trainer="sklearn",
        n_features=int(estimator.n_features_in_),
        precision=precision,
        feature_names=feature_names(estimator),
        **usual | fields,
    )


def plain(values: Any) -> list[Any]:
    """Python's own numbers and strings in place of NumPy's."""
    return [value.item() if isinstance(value, np.generic) else value for value in values]


def _labels(classes: Any) -> tuple[Scalar, ...]:
    labels = tuple(plain(classes))
    if classes.dtype.kind in "mM" or not all(isinstance(label, Scalar) for label in labels):
        raise TreeOpError(f"class labels must be text or numbers, not {classes.dtype}")
    return labels
