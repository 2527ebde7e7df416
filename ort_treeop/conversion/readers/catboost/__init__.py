"""Read CatBoost models: objects, JSON files, and `.cbm` files through the catboost package."""

import dataclasses
import json
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ort_treeop.columns import links
from ort_treeop.columns.links import Link
from ort_treeop.conversion.model import Options
from ort_treeop.conversion.readers.catboost.counters import read_through_counters
from ort_treeop.conversion.readers.catboost.features import FeaturesInfo, refuse_features
from ort_treeop.conversion.readers.catboost.live import asker, export_json, load_cbm
from ort_treeop.conversion.readers.catboost.losses import LOSSES, Kind, arithmetic_of
from ort_treeop.conversion.readers.catboost.lost_tables import refuse_lost_tables
from ort_treeop.conversion.readers.catboost.schema import check_known, version_of
from ort_treeop.conversion.readers.catboost.trees import nested_trees, oblivious_trees
from ort_treeop.conversion.readers.known import written_by
from ort_treeop.conversion.readers.live import live_answers, refuse_overrides
from ort_treeop.conversion.readers.parsing import (
    floats,
    integers,
    reading,
    unfitted,
    unknown_objective,
)
from ort_treeop.conversion.tree_model import TreeModel
from ort_treeop.errors import TreeOpError
from ort_treeop.forest.forest import Forest, check_range
from ort_treeop.forest.limits import MAX_TARGETS, check_count
from ort_treeop.metadata import Metadata

_LABEL_TYPES: dict[str, type] = {"Integer": int, "Float": float, "Boolean": bool, "String": str}
_PREDICTION_TYPES = {links.exp: "Exponent", LOSSES["RMSEWithUncertainty"][1]: "RMSEWithUncertainty"}


def read(content: Any, options: Options) -> TreeModel:
    document, wrapper = content, None
    if isinstance(content, bytes):
        document = _export(load_cbm(content))
    elif not isinstance(content, dict):
        refuse_overrides(content)
        document, wrapper = _export(content), content
    with reading("CatBoost"), written_by(f"CatBoost {version_of(document)}".strip()):
        tables, n_trained = document.get("ctr_data") or {}, getattr(wrapper, "n_features_in_", 0)
        features = FeaturesInfo(document["features_info"], tables, n_trained or 0)
        check_known(document)
        if document is content:
            refuse_lost_tables(document, features)
        model = _read_trees(document, features, wrapper, options)
    if features.combinations:
        recoded = {column: features.codes[column] for column in features.recoded}
        read_through_counters(model, recoded, features.combinations, features.stride, options)
    if wrapper is not None:
        gives = _PREDICTION_TYPES.get(model.link, "RawFormulaVal")
        ask = asker(wrapper, options, "Class" if model.metadata.classes else gives)
        model.answers = live_answers(ask, model.metadata, options, has_proba=True)
    return model


def _export(model: Any) -> Any:
    if not hasattr(model, "is_fitted"):
        raise TreeOpError(f"cannot convert CatBoost's {type(model).__name__}: it is no model")
    if not model.is_fitted():
        raise unfitted(model)
    for kind, columns in {
        "text": model.get_text_feature_indices(),
        "embedding": model.get_embedding_feature_indices(),
    }.items():
        refuse_features(kind, (model.feature_names_[column] for column in columns))
    return export_json(model)


def _read_trees(
    document: dict[str, Any], features: FeaturesInfo, wrapper: Any, options: Options
) -> TreeModel:
    info = document.get("model_info") or {}
    oblivious = "oblivious_trees" in document
    trees = document["oblivious_trees" if oblivious else "trees"]
    scale, bias = document.get("scale_and_bias", [1, []])
    bias = floats(bias if isinstance(bias, list) else [bias], "the bias")
    width = _leaf_width(trees[0]) if trees else max(1, len(bias))
    check_count("outputs", width, MAX_TARGETS)

    kind, link = _loss(info, width, wrapper, options.raw_scores)
    labels, targets = np.arange(2), np.arange(width)
    if kind in (Kind.BINARY, Kind.MULTICLASS):
        labels, seen = _labels(info.get("class_params") or info.get("multiclass_params"), width)
        targets = seen if kind == Kind.MULTICLASS else targets
    n_scores = len(labels) if kind == Kind.MULTICLASS else width
    # A class that was declared but never seen has no leaves, and no chance.
    base = np.full(n_scores, -np.inf)
    base[targets] = bias if bias.any() else 0

    read_trees = oblivious_trees if oblivious else nested_trees
    forest = Forest.from_trees(
        read_trees(trees[: options.kept_rounds(len(trees))], features, targets),
        n_targets=n_scores,
        n_features=features.width,
        precision="float32",
    )
    metadata = Metadata(
        trainer="catboost",
        task="regression",
        n_features=features.count,
        precision="float32",
        feature_names=features.names,
        categories=features.tables(),
        unused_columns=features.dropped,
        base_margin="adds" if scale else "none",
        predict_ndim=1 if n_scores == 1 else 2,
    )
    if kind != Kind.REGRESSION:
        metadata = dataclasses.replace(
            metadata,
            task="classification",
            classes=(tuple(labels.tolist()),) * (width if kind == Kind.MULTILABEL else 1),
            class_dtype="object" if labels.dtype.kind == "U" else str(labels.dtype),
            predict_returns="label",
            proba_layout="positive" if kind == Kind.MULTILABEL else "matrix",
        )
    threshold = np.float64(info.get("binclass_probability_threshold", 0.5))
    cutoff = -math.log(odds) if 0 < (odds := 1 / threshold - 1) < np.inf else float(-np.log(odds))
    return TreeModel(
        forest,
        metadata,
        scale=float(scale),
        base=base,
        link=link,
        cutoff=cutoff,
        has_margins=True,
        arithmetic=arithmetic_of(link),
    )


def _leaf_width(tree: dict[str, Any]) -> int:
    if "leaf_values" in tree:
        return len(tree["leaf_values"]) >> len(tree.get("splits") or [])
    while "left" in tree:
        tree = tree["left"]
    return len(tree["value"]) if isinstance(tree["value"], list) else 1


def _loss(info: dict[str, Any], width: int, wrapper: Any, raw_scores: bool) -> tuple[Kind, Link]:
    """Find the task and the link from the loss, or for a custom loss from the object's class."""
    if hasattr(wrapper, "_get_default_prediction_type"):
        # A regressor goes by its own settings, which load_model(blob=) does not fill in.
        links_by_type = {name: link for link, name in _PREDICTION_TYPES.items()}
        link = links_by_type.get(wrapper._get_default_prediction_type(), links.identity)
        if link is not LOSSES["RMSEWithUncertainty"][1] or width == 2:
            return Kind.REGRESSION, link
    # A sum of models has no settings, but names the loss if its members had the same one.
    loss = info.get("params", {}).get("loss_function") or json.loads(
        info.get("loss_function", "{}")
    )
    name = loss.get("type")
    if name in LOSSES:
        if name == "RMSEWithUncertainty" and width != 2:
            raise ValueError(f"{name} needs 2 values in a leaf, not {width}")
        return LOSSES[name]
    if hasattr(wrapper, "predict_proba"):
        return LOSSES["Logloss" if width == 1 else "MultiClass"]
    if wrapper is None and not raw_scores:
        raise unknown_objective("CatBoost", name)
    return Kind.REGRESSION, links.identity


def _labels(params: dict[str, Any] | None, width: int) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """Give all the class labels, and the position among them of each class that has leaves."""
    if not params:
        return np.arange(max(2, width)), np.arange(width)
    seen = integers(params["class_to_label"], "class_to_label")
    if params["class_names"]:
        label_type = _LABEL_TYPES[params.get("class_label_type", "String")]
        labels = np.array([label_type(name) for name in params["class_names"]])
    else:
        count = int(params["classes_count"]) or max(2, width)
        labels = np.arange(check_count("classes", count, MAX_TARGETS))
    check_range("a class", seen, len(labels))
    return labels, seen
