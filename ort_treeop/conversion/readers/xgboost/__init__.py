"""Read XGBoost models: wrappers, Boosters, and JSON, UBJSON and old binary files.

Files need no xgboost package. Every source is first brought to the layout of the JSON format.
"""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ort_treeop.conversion.model import Model, Options
from ort_treeop.conversion.readers.known import check_fields, check_notes, unknown, written_by
from ort_treeop.conversion.readers.live import live_answers
from ort_treeop.conversion.readers.parsing import (
    check_outputs,
    given_names,
    integers,
    reading,
    singles,
)
from ort_treeop.conversion.readers.xgboost import old_binary, schema, ubjson
from ort_treeop.conversion.readers.xgboost.categories import read_categories
from ort_treeop.conversion.readers.xgboost.live import asker, take_apart
from ort_treeop.conversion.readers.xgboost.missing import mark_odd_codes, mark_value
from ort_treeop.conversion.readers.xgboost.objectives import Version, arithmetic_of, objective_of
from ort_treeop.conversion.readers.xgboost.trees import leaf_width, read_trees
from ort_treeop.conversion.readers.xgboost.wrapper import Wrapper, choose_outputs, saved_wrapper
from ort_treeop.conversion.tree_model import TreeModel, built
from ort_treeop.errors import TreeOpError
from ort_treeop.forest.forest import Forest, Rounding, check_range
from ort_treeop.metadata import Metadata


def read(content: Any, options: Options) -> TreeModel | Model:
    if isinstance(content, str):
        raise TreeOpError(
            "this is an XGBoost dump, which leaves out the base score and the objective: "
            "save the model with save_model instead"
        )
    is_file = isinstance(content, bytes | dict)
    data, wrapper = (content, None) if is_file else take_apart(content)
    with reading("XGBoost"):
        whole = _parse(data)
        document = whole.get("Model", whole)  # A snapshot holds the model and its settings.
        version = tuple(integers(document["version"], "version", 3).tolist())
        with written_by("XGBoost " + (".".join(map(str, version)) if any(version) else "0.x")):
            _check_known(whole, document, version)
            if is_file:
                wrapper = saved_wrapper(document["learner"].get("attributes", {}), version)
            model = _read_learner(document["learner"], version, wrapper, options)
    if not is_file and (ask := asker(content, options)):
        model.answers = live_answers(ask, model.metadata, options, has_proba=wrapper is not None)
    is_magnified = (
        options.accuracy == "trainer"
        and document["learner"]["objective"]["name"] != "reg:expectileerror"
    )
    return built(model, options).with_own_bits() if is_magnified else model


def _parse(content: bytes | dict[str, Any]) -> Any:
    if isinstance(content, dict):
        return content
    is_ubjson = content.startswith(b"{") and not old_binary.recognises(content)
    return ubjson.decode(content) if is_ubjson else old_binary.decode(content)


def _check_known(whole: dict[str, Any], document: dict[str, Any], version: Version) -> None:
    booster = document["learner"]["gradient_booster"]["name"]
    if booster == "gblinear":
        raise TreeOpError("XGBoost's gblinear booster has no trees to convert")
    if booster not in ("gbtree", "dart"):
        raise unknown("booster", booster)
    if whole is not document:
        check_fields(whole, schema.SNAPSHOT)
    objective_of(document["learner"]["objective"]["name"], version, 1)  # Before its settings.
    check_fields(document, schema.MODEL)
    attributes = document["learner"].get("attributes", {})
    check_notes(attributes, schema.ATTRIBUTES, is_newer=version > schema.NEWEST)


def _read_learner(
    learner: dict[str, Any], version: Version, wrapper: Wrapper | None, options: Options
) -> TreeModel:
    sizes, name = learner["learner_model_param"], learner["objective"]["name"]
    n_scores = max(int(sizes["num_class"]), int(sizes.get("num_target", 1)), 1)
    booster = learner["gradient_booster"]
    groups = _groups(booster.get("gbtree", booster)["model"], n_scores)
    base_score = np.array(str(sizes["base_score"]).strip("[]").split(","), float).astype(np.float32)
    if len(base_score) not in (1, n_scores):
        raise ValueError(f"base_score has {len(base_score)} entries for {n_scores} outputs")
    metadata = Metadata(
        trainer="xgboost",
        task="regression",
        n_features=int(sizes["num_feature"]),
        precision="float32",
        feature_names=given_names(learner.get("feature_names", []), "f{}"),
        categories=read_categories(booster.get("gbtree", booster)["model"]),
        sparse_absent="missing",
        answer_dtype="float32",
        category_types_give="codes",
        libsvm_first_index=0,
        predict_ndim=1 if n_scores == 1 else 2,
    )
    objective = objective_of(name, version, n_scores)
    base = objective.to_margin(np.broadcast_to(base_score, n_scores)).astype(np.float64)
    if version >= (3, 1) and not len(groups) and int(sizes.get("boost_from_average", 0)):
        base = np.full(n_scores, base_score, np.float64)  # It waits for a first round to fit it.
    if version < (1, 1) and not np.isfinite(base).all():
        raise ValueError("its release rounded base_score to six decimals, which left nothing of it")
    if np.isfinite(base).all():
        metadata = dataclasses.replace(metadata, base_margin="replaces")
    forest = _read_forest(learner, groups, base, version, wrapper, options)
    own = arithmetic_of(name, objective.link)
    model = TreeModel(forest, metadata, base=base, link=objective.link, arithmetic=own)
    if len(forest.roots) == 1:
        model.leaf_shape = ()
    if not options.raw_scores:
        choose_outputs(model, name, wrapper, version)

    missing = wrapper.missing if wrapper and options.missing is None else options.missing
    if missing is not None and not np.isnan(missing):
        mark_value(model, missing)
    if (1, 6) <= version < (1, 7, 3):
        mark_odd_codes(model)
    return model


def _read_forest(
    learner: dict[str, Any],
    groups: NDArray[np.int64],
    base: NDArray[np.float64],
    version: Version,
    wrapper: Wrapper | None,
    options: Options,
) -> Forest:
    booster, n_scores = learner["gradient_booster"], len(base)
    model = booster.get("gbtree", booster)["model"]
    trees, n_trees = model["trees"], len(groups)

    # Dart's weights were the booster's up to 3.3, where it became gbtree, and then the model's.
    parent = model if "weight_drop" in model else booster
    weights = np.ones(n_trees)
    if booster["name"] == "dart" or len(parent.get("weight_drop", ())):
        weights = singles(parent["weight_drop"], "weight_drop", n_trees)
    kept = _kept_trees(model, n_scores, learner.get("attributes", {}), wrapper, options)
    # There a wrapper adds each leaf to the base, and takes the base off again before it scales.
    rounds_at_base = wrapper and booster["name"] == "dart" and (1, 4) <= version < (3, 3)
    starts = np.nan_to_num(base[groups] * bool(rounds_at_base), nan=0, posinf=0, neginf=0)
    return Forest.from_trees(
        read_trees(trees[:kept], groups, weights, starts.astype(np.float32)),
        n_targets=n_scores,
        n_features=int(learner["learner_model_param"]["num_feature"]),
        precision="float32",
        rounding=Rounding.FLOOR if version >= (1, 6) else Rounding.TRUNCATE,
    )


def _groups(model: dict[str, Any], n_scores: int) -> NDArray[np.int64]:
    """Give the output that each tree adds to."""
    trees, n_trees = model["trees"], int(model["gbtree_model_param"]["num_trees"])
    if len(trees) != n_trees:
        raise ValueError(f"it has {len(trees)} trees, and num_trees is {n_trees}")
    groups = integers(model["tree_info"], "tree_info", n_trees)
    check_range("a tree's output", groups, n_scores)
    served = max(len(np.unique(groups)), leaf_width(trees[0])) if n_trees else 0
    if n_trees and served != n_scores:
        raise ValueError(f"its trees do not cover its {n_scores} outputs")
    check_outputs(n_scores, served)
    return groups


def _kept_trees(
    model: dict[str, Any],
    n_scores: int,
    attributes: dict[str, str],
    wrapper: Wrapper | None,
    options: Options,
) -> int:
    n_trees = len(model["trees"])
    if wrapper and wrapper.tree_limit is not None and options.rounds is None:
        return max(0, wrapper.tree_limit) * n_scores or n_trees
    if "iteration_indptr" in model:
        round_ends = integers(model["iteration_indptr"], "iteration_indptr")
        if (np.diff(round_ends, prepend=0) < 0).any() or round_ends[-1] != n_trees:
            raise ValueError("iteration_indptr does not divide the trees into rounds")
    else:
        # Before 1.6, only a wrapper's settings say how many trees a round has.
        stored = model["gbtree_model_param"].get("num_parallel_tree")
        parallel = max(1, int(stored or 1), int((wrapper and wrapper.parallel_trees) or 1))
        round_ends = np.append(np.arange(0, n_trees, parallel * n_scores), n_trees)
    best = None
    if wrapper and "best_iteration" in attributes:
        best = max(0, int(attributes["best_iteration"]) + 1)
    return int(round_ends[options.kept_rounds(len(round_ends) - 1, best)])
