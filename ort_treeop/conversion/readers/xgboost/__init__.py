"""Read XGBoost models: wrappers, Boosters, and JSON, UBJSON and old binary files.

Files need no xgboost package. Every source is first brought to the layout of the JSON format.
"""

import dataclasses
import functools
import json
from typing import Any

import numpy as np

from ort_treeop.conversion.model import Options, Output
from ort_treeop.conversion.readers.live import live_answers
from ort_treeop.conversion.readers.parsing import (
    given_names,
    integers,
    reading,
    singles,
    unfitted,
)
from ort_treeop.conversion.readers.xgboost import old_binary, ubjson
from ort_treeop.conversion.readers.xgboost.categories import read_categories
from ort_treeop.conversion.readers.xgboost.live import asker
from ort_treeop.conversion.readers.xgboost.objectives import OBJECTIVES, base_margin
from ort_treeop.conversion.readers.xgboost.trees import leaf_width, read_tree
from ort_treeop.conversion.tree_model import TreeModel
from ort_treeop.conversion.writer import links
from ort_treeop.errors import TreeOpError
from ort_treeop.forest.forest import Forest, Rounding, check_range
from ort_treeop.forest.limits import MAX_TARGETS, check_count
from ort_treeop.graphs.builder import Graph
from ort_treeop.metadata import Metadata


@dataclasses.dataclass(frozen=True)
class Wrapper:
    """What the scikit-learn interface adds to a Booster."""

    is_classifier: bool
    missing: float | None = None
    classes: list[Any] | None = None


def read(content: Any, options: Options) -> TreeModel:
    if isinstance(content, str):
        raise TreeOpError(
            "this is an XGBoost dump, which leaves out the base score and the objective: "
            "save the model with save_model instead"
        )
    if isinstance(content, bytes | dict):
        with reading("XGBoost"):
            document = _parse(content)
            return _read_document(document, _saved_wrapper(document), options)
    booster, wrapper = content, None
    if hasattr(content, "get_booster"):
        if not content.__sklearn_is_fitted__():
            raise unfitted(content)
        booster = content.get_booster()
        wrapper = Wrapper(hasattr(content, "predict_proba"), content.missing)
    if not hasattr(booster, "save_raw"):
        raise TreeOpError(f"cannot convert XGBoost's {type(content).__name__}: it is no model")
    try:
        data = bytes(booster.save_raw("ubj"))
    except ValueError as error:
        raise TreeOpError("the Booster is not fitted: train it or load a model first") from error
    with reading("XGBoost"):
        model = _read_document(_parse(data), wrapper, options)
    ask = asker(content, options)
    model.answers = live_answers(ask, model.metadata, options, has_proba=wrapper is not None)
    return model


def _parse(content: bytes | dict[str, Any]) -> dict[str, Any]:
    if isinstance(content, bytes):
        is_ubjson = content.startswith(b"{") and not old_binary.recognises(content)
        content = ubjson.decode(content) if is_ubjson else old_binary.decode(content)
    assert isinstance(content, dict)
    return content.get("Model", content)  # A snapshot holds the model and its settings.


def _saved_wrapper(document: dict[str, Any]) -> Wrapper | None:
    """A file predicts as the object that saved it did."""
    saved = document["learner"].get("attributes", {}).get("scikit_learn")
    if saved is None:
        return None
    state = json.loads(saved)
    is_classifier = state.get("_estimator_type") == "classifier" or "classes_" in state
    # Releases before 2.0 saved the wrapper's settings and labels too.
    return Wrapper(is_classifier, state.get("missing"), state.get("classes_"))


def _read_document(
    document: dict[str, Any], wrapper: Wrapper | None, options: Options
) -> TreeModel:
    learner = document["learner"]
    booster, sizes = learner["gradient_booster"], learner["learner_model_param"]
    if booster["name"] not in ("gbtree", "dart"):
        raise TreeOpError(f"XGBoost's {booster['name']} booster has no trees to convert")
    objective = learner["objective"]["name"]
    if objective not in OBJECTIVES:
        raise TreeOpError(
            f"the XGBoost model has the unknown objective {objective!r}, so neither its link "
            "function nor the meaning of its base score is known"
        )
    model = booster.get("gbtree", booster)["model"]
    n_scores = max(int(sizes["num_class"]), int(sizes.get("num_target", 1)), 1)
    check_count("outputs", n_scores, MAX_TARGETS)

    n_trees = int(model["gbtree_model_param"]["num_trees"])
    if len(model["trees"]) != n_trees:
        raise ValueError(f"it has {len(model['trees'])} trees, and num_trees is {n_trees}")
    groups = integers(model["tree_info"], "tree_info", n_trees)
    check_range("a tree's output", groups, n_scores)
    if n_trees and n_scores not in (groups.max() + 1, leaf_width(model["trees"][0])):
        raise ValueError(f"its trees do not cover its {n_scores} outputs")
    weights = np.ones(n_trees)
    if booster["name"] == "dart":
        weights = singles(booster["weight_drop"], "weight_drop", n_trees)
    attributes = learner.get("attributes", {}) if wrapper else {}
    kept = _kept_trees(model, n_scores, attributes, options)
    forest = Forest.from_trees(
        map(read_tree, model["trees"][:kept], groups, weights),
        n_targets=n_scores,
        n_features=int(sizes["num_feature"]),
        precision="float32",
        rounding=Rounding.FLOOR,
    )

    base_score = np.array(str(sizes["base_score"]).strip("[]").split(","), float).astype(np.float32)
    if len(base_score) not in (1, n_scores):
        raise ValueError(f"base_score has {len(base_score)} entries for {n_scores} outputs")
    version = tuple(integers(document["version"], "version", 3).tolist())
    metadata = Metadata(
        trainer="xgboost",
        task="regression",
        n_features=int(sizes["num_feature"]),
        precision="float32",
        feature_names=given_names(learner.get("feature_names", []), "f{}"),
        categories=read_categories(model),
        sparse_absent="missing",
        answer_dtype="float32",
        category_types_give="codes",
        libsvm_first_index=0,
        predict_ndim=1 if n_scores == 1 else 2,
    )
    result = TreeModel(
        forest,
        metadata,
        base=base_margin(base_score, objective, version).astype(np.float64),
        link=OBJECTIVES[objective].link,
    )
    _choose_outputs(result, objective, wrapper)
    missing = wrapper.missing if wrapper and options.missing is None else options.missing
    if missing is not None and not np.isnan(missing):
        result.before = functools.partial(_mark_missing, missing=np.float32(missing))
    return result


def _kept_trees(
    model: dict[str, Any], n_scores: int, attributes: dict[str, str], options: Options
) -> int:
    n_trees = len(model["trees"])
    if "iteration_indptr" in model:
        round_ends = integers(model["iteration_indptr"], "iteration_indptr")
        if (np.diff(round_ends, prepend=0) < 0).any() or round_ends[-1] != n_trees:
            raise ValueError("iteration_indptr does not divide the trees into rounds")
    else:
        parallel = max(1, int(model["gbtree_model_param"].get("num_parallel_tree", 1)))
        round_ends = np.append(np.arange(0, n_trees, parallel * n_scores), n_trees)
        if options.rounds is None and "best_ntree_limit" in attributes:
            # The oldest files do not record how many trees a round has, but do record this.
            return max(0, int(attributes["best_ntree_limit"])) * n_scores or n_trees
    best = max(0, int(attributes["best_iteration"]) + 1) if "best_iteration" in attributes else None
    return int(round_ends[options.kept_rounds(len(round_ends) - 1, best)])


def _choose_outputs(model: TreeModel, objective: str, wrapper: Wrapper | None) -> None:
    """A wrapper is a classifier by its class; a Booster, by its objective."""
    predicts = OBJECTIVES[objective].booster_predicts
    if not (wrapper.is_classifier if wrapper else predicts != "prediction"):
        if objective == "multi:softmax":
            model.outputs = _class_number
            model.metadata = dataclasses.replace(model.metadata, predict_ndim=1)
        return
    n_scores = model.forest.n_targets
    multiclass = model.link is links.softmax
    multilabel = n_scores > 1 and not multiclass
    classes = [tuple(range(n_scores))] if multiclass else [(0, 1)] * n_scores
    class_dtype = "float64" if multilabel else "int32" if objective == "multi:softmax" else "int64"
    if wrapper and wrapper.classes and not multilabel and wrapper.classes != list(classes[0]):
        classes, class_dtype = [tuple(wrapper.classes)], str(np.array(wrapper.classes).dtype)
    returns: Any = "label" if wrapper else predicts
    model.metadata = dataclasses.replace(
        model.metadata,
        task="classification",
        classes=tuple(classes),
        class_dtype=class_dtype if wrapper else "float32",
        predict_returns=returns,
        predict_ndim=2 if multilabel or (multiclass and returns == "probabilities") else 1,
        proba_layout="positive" if multilabel else "matrix",
    )


def _class_number(graph: Graph, probabilities: str) -> dict[str, Output]:
    number = graph.cast(graph.add("ArgMax", probabilities, axis=1), graph.dtype)
    return {"prediction": Output(number, [1], graph.dtype)}


def _mark_missing(graph: Graph, rows: str, missing: np.float32) -> str:
    narrowed = rows if graph.dtype == np.float32 else graph.cast(rows, np.float32)
    is_missing = graph.add("Equal", narrowed, graph.constant(missing, np.float32))
    return graph.add("Where", is_missing, np.nan, rows)
