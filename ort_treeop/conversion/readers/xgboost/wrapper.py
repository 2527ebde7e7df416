"""Read what the scikit-learn interface adds to a Booster, and choose the outputs of each."""

import dataclasses
import functools
import json
from typing import Any

import numpy as np

from ort_treeop.columns import links
from ort_treeop.columns.graph import Columns
from ort_treeop.conversion.model import Head
from ort_treeop.conversion.readers.known import check_fields
from ort_treeop.conversion.readers.xgboost import schema
from ort_treeop.conversion.readers.xgboost.objectives import OBJECTIVES, Version
from ort_treeop.conversion.tree_model import TreeModel, argmax
from ort_treeop.errors import TreeOpError


@dataclasses.dataclass(frozen=True)
class Wrapper:
    is_classifier: bool
    missing: float | None = None
    classes: list[Any] | None = None
    parallel_trees: int | None = None
    tree_limit: int | None = None
    """Up to 1.3, how many trees of each output predict, whatever `best_iteration` is. 0 is all."""
    squashes_logitraw: bool | None = None
    """Whether `predict_proba` applies a sigmoid for `binary:logitraw`, if that was observed."""


def saved_wrapper(attributes: dict[str, str], version: Version) -> Wrapper | None:
    """Read the wrapper that saved a file, if any, since the file must predict as that did."""
    if "scikit_learn" not in attributes:
        return None
    state = json.loads(attributes["scikit_learn"])
    if version >= (2,):
        check_fields(state, schema.WRAPPER)
    is_forest = str(state.get("type")).startswith("XGBRF")
    return Wrapper(
        is_classifier=state.get("_estimator_type") == "classifier" or "classes_" in state,
        missing=state.get("missing"),
        classes=state.get("classes_"),
        parallel_trees=state.get("n_estimators" if is_forest else "num_parallel_tree"),
        tree_limit=int(state.get("best_ntree_limit") or 0) if version < (1, 4) else None,
    )


def choose_outputs(
    model: TreeModel, objective: str, wrapper: Wrapper | None, version: Version
) -> None:
    """Make the model a classifier if its wrapper is one, or if a Booster's objective says so."""
    returns: Any = OBJECTIVES[objective].booster_predicts
    own = model.arithmetic
    assert own is not None
    if not (wrapper.is_classifier if wrapper else returns != "prediction"):
        if objective == "multi:softmax":
            model.head = _class_number
            model.arithmetic = dataclasses.replace(own, link=links.identity)
            model.metadata = dataclasses.replace(model.metadata, predict_ndim=1)
        return
    n_scores = model.forest.n_targets
    multiclass = model.link is links.softmax
    multilabel = n_scores > 1 and not multiclass
    classes = [tuple(range(n_scores))] if multiclass else [(0, 1)] * n_scores
    class_dtype = "float64" if multilabel else "int32" if objective == "multi:softmax" else "int64"
    if wrapper:
        # The wrapper takes two probabilities for those of two separate labels.
        mistakes_two = objective == "multi:softprob" and n_scores == 2 and version >= (1, 6)
        returns = "indicator" if mistakes_two else "label"
        if wrapper.classes and not multilabel and wrapper.classes != list(classes[0]):
            classes, class_dtype = [tuple(wrapper.classes)], str(np.array(wrapper.classes).dtype)
        if objective == "binary:logitraw" and _squashes_logitraw(wrapper, version):
            model.link, model.cutoff = links.sigmoid, 0.5  # The label still goes by the margin.
            model.arithmetic = dataclasses.replace(own, link=links.c_sigmoid, ranks_margins=True)
        if objective == "multi:softmax":  # The wrapper's probabilities are SciPy's.
            link = functools.partial(links.numpy_softmax, dtype="float32")
            model.arithmetic = dataclasses.replace(own, link=link)
    model.has_margins = True
    model.metadata = dataclasses.replace(
        model.metadata,
        task="classification",
        classes=tuple(classes),
        class_dtype=class_dtype if wrapper else "float32",
        predict_returns=returns,
        predict_ndim=2 if multilabel or (multiclass and returns != "label") else 1,
        proba_layout="positive" if multilabel else "matrix",
    )


def _squashes_logitraw(wrapper: Wrapper, version: Version) -> bool:
    if wrapper.squashes_logitraw is not None:
        return wrapper.squashes_logitraw
    if (3, 4, 1) < version < (3, 5):
        raise TreeOpError(
            "XGBoost changed predict_proba for binary:logitraw after 3.4.1, and the file does not "
            "show whether its release had the change: convert the XGBClassifier itself"
        )
    return version >= (3, 5)


def _class_number(probabilities: Columns) -> Head:
    return {"prediction": argmax(probabilities)}
