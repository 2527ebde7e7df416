"""Read LightGBM models: wrappers, Boosters, text files and JSON dumps.

Files need no lightgbm package.
"""

import dataclasses
from typing import Any

import numpy as np

from ort_treeop.conversion.model import Options
from ort_treeop.conversion.readers.lightgbm.booster import BoostedTree, Booster
from ort_treeop.conversion.readers.lightgbm.categories import read_categories
from ort_treeop.conversion.readers.lightgbm.dump import parse_dump
from ort_treeop.conversion.readers.lightgbm.linear import LinearModel
from ort_treeop.conversion.readers.lightgbm.live import asker
from ort_treeop.conversion.readers.lightgbm.splits import Splits
from ort_treeop.conversion.readers.lightgbm.text import parse_text
from ort_treeop.conversion.readers.live import live_answers
from ort_treeop.conversion.readers.parsing import given_names, reading, unfitted, unknown_objective
from ort_treeop.conversion.tree_model import TreeModel
from ort_treeop.conversion.writer import links
from ort_treeop.conversion.writer.links import Step
from ort_treeop.errors import TreeOpError
from ort_treeop.forest.forest import Forest, Rounding
from ort_treeop.forest.limits import MAX_TARGETS, check_count
from ort_treeop.metadata import Metadata

_LINKS: dict[str, Step] = {
    **dict.fromkeys(["regression", "regression_l1", "huber", "fair"], links.identity),
    **dict.fromkeys(["quantile", "mape", "lambdarank", "rank_xendcg", "custom"], links.identity),
    **dict.fromkeys(["poisson", "gamma", "tweedie"], links.exp),
    **dict.fromkeys(["binary", "multiclassova", "cross_entropy", "xentropy"], links.sigmoid),
    **dict.fromkeys(["cross_entropy_lambda", "xentlambda"], links.softplus),
    "multiclass": links.softmax,
}
_CLASSIFIERS = ("binary", "multiclass", "multiclassova")


def read(content: Any, options: Options) -> TreeModel:
    if isinstance(content, str | dict):
        with reading("LightGBM"):
            booster = parse_text(content) if isinstance(content, str) else parse_dump(content)
            return _read_booster(booster, None, None, options)
    native, wrapper = content, None
    if hasattr(type(content), "fit"):
        if not content.__sklearn_is_fitted__():
            raise unfitted(content)
        if content.get_params().get("pred_early_stop"):
            raise TreeOpError("pred_early_stop skips trees row by row, which ONNX cannot: unset it")
        native, wrapper = content.booster_, content
    if not hasattr(type(native), "num_trees"):
        raise TreeOpError(f"cannot convert LightGBM's {type(content).__name__}: pass one Booster")
    text = native.model_to_string(num_iteration=-1)
    with reading("LightGBM"):
        booster = parse_text(text)
        best = native.best_iteration if native.best_iteration > 0 else None
        model = _read_booster(booster, wrapper, best, options)
    ask = asker(content, options)
    model.answers = live_answers(ask, model.metadata, options, has_proba=wrapper is not None)
    return model


def _read_booster(booster: Booster, wrapper: Any, best: int | None, options: Options) -> TreeModel:
    n_scores = check_count("outputs", booster.trees_per_round, MAX_TARGETS)
    available, spare = divmod(len(booster.trees), n_scores)
    if spare:
        raise ValueError(f"its {len(booster.trees)} trees are not rounds of {n_scores}")
    rounds = options.kept_rounds(available, best)
    metadata = Metadata(
        trainer="lightgbm",
        task="regression",
        n_features=len(booster.feature_names),
        precision="float64",
        feature_names=given_names(booster.feature_names, "Column_{}"),
        categories=read_categories(booster),
        other_arrays="float32",
        category_types_give="codes",
        libsvm_first_index=0,
        predict_ndim=1 if n_scores == 1 else 2,
    )
    model = _sum_of_trees(booster.trees[: rounds * n_scores], n_scores, metadata)
    if options.raw_scores:
        return model

    name, *settings = (booster.objective or "").split(" ")
    if name not in _LINKS:
        raise unknown_objective("LightGBM", name)
    model.link = _LINKS[name]
    for setting in filter(None, settings):
        key, _, value = setting.partition(":")
        if key == "sqrt" and model.link is links.identity:
            model.link = links.signed_square
        elif key == "sigmoid" and model.link is links.sigmoid and 0 < float(value) < np.inf:
            model.slope = float(value)
        elif key != "num_class" or int(value) != n_scores:
            raise unknown_objective("LightGBM", booster.objective)
    if booster.averages and rounds:
        model.slope /= rounds  # Not in `scale`: LightGBM's raw scores are the plain sum.
    if name != "custom" and (hasattr(wrapper, "classes_") if wrapper else name in _CLASSIFIERS):
        model.metadata = _as_classifier(model.metadata, n_scores, wrapper)
    return model


def _sum_of_trees(trees: list[BoostedTree], n_scores: int, metadata: Metadata) -> TreeModel:
    n_features = metadata.n_features
    splits = Splits(trees, n_features)
    linear = None
    values: list[Any] = [tree.value for tree in trees]
    n_targets = n_scores
    if any(tree.linear for tree in trees):
        linear = LinearModel(trees, n_features, n_scores)
        values, n_targets = linear.leaf_numbers(), len(trees)
    forest = Forest.from_trees(
        (splits.tree(tree, values[k], k % n_targets) for k, tree in enumerate(trees)),
        n_targets=n_targets,
        n_features=n_features + len(splits.copied_columns),
        rounding=Rounding.TRUNCATE,
    )
    model = TreeModel(forest, metadata, before=splits.append_copies, n_scores=n_scores)
    if len(splits.copied_columns):
        model.tree_columns = (*range(n_features), *splits.copied_columns.tolist())
    if linear:
        model.before = lambda graph, rows: splits.append_copies(graph, linear.note_input(rows))
        model.after = linear.evaluate
        model.after_obstacle = "its leaves are linear models. Train it with linear_tree=False"
    return model


def _as_classifier(metadata: Metadata, n_scores: int, wrapper: Any) -> Metadata:
    n_classes = max(2, n_scores)
    classes = np.arange(n_classes) if wrapper is None else np.asarray(wrapper.classes_)
    if len(classes) != n_classes:
        raise TreeOpError(f"the classifier saw {len(classes)} classes but scores {n_classes}")
    return dataclasses.replace(
        metadata,
        task="classification",
        classes=(tuple(classes.tolist()),),
        class_dtype=str(classes.dtype),
        predict_returns="probabilities" if wrapper is None else "label",
        predict_ndim=metadata.predict_ndim if wrapper is None else 1,
    )
