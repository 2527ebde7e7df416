"""Read LightGBM models: wrappers, Boosters, CVBoosters, text files and JSON dumps.

Files need no lightgbm package.
"""

import dataclasses
import functools
import sys
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ort_treeop.columns import links
from ort_treeop.columns.exponentials import c_exp
from ort_treeop.columns.graph import Columns, apply
from ort_treeop.columns.links import Link
from ort_treeop.conversion.model import Head, Model, Options
from ort_treeop.conversion.readers.known import check_fields, written_by
from ort_treeop.conversion.readers.lightgbm import schema
from ort_treeop.conversion.readers.lightgbm.booster import BoostedTrees, Booster
from ort_treeop.conversion.readers.lightgbm.categories import read_categories
from ort_treeop.conversion.readers.lightgbm.dump import parse_dump
from ort_treeop.conversion.readers.lightgbm.linear import LinearModel
from ort_treeop.conversion.readers.lightgbm.live import asker, is_cv_booster, take_apart
from ort_treeop.conversion.readers.lightgbm.splits import Splits
from ort_treeop.conversion.readers.lightgbm.text import format_version, parse_text
from ort_treeop.conversion.readers.live import live_answers, refuse_overrides
from ort_treeop.conversion.readers.parsing import (
    check_outputs,
    given_names,
    reading,
    unknown_objective,
)
from ort_treeop.conversion.tree_model import Arithmetic, TreeModel, argmax, both_classes, built
from ort_treeop.conversion.tree_sum import weighted_sum
from ort_treeop.errors import TreeOpError
from ort_treeop.forest.forest import Forest, Rounding
from ort_treeop.metadata import Metadata

_LINKS: dict[str, Link] = {
    **dict.fromkeys(["regression", "regression_l1", "huber", "fair"], links.identity),
    **dict.fromkeys(["quantile", "mape", "lambdarank", "rank_xendcg", "custom"], links.identity),
    **dict.fromkeys(["poisson", "gamma", "tweedie"], links.exp),
    **dict.fromkeys(["binary", "multiclassova", "cross_entropy", "xentropy"], links.sigmoid),
    **dict.fromkeys(["cross_entropy_lambda", "xentlambda"], links.softplus),
    "multiclass": links.softmax,
}
_OWN_LINKS: dict[Link, Link] = {
    links.exp: c_exp,
    links.sigmoid: links.c_sigmoid,
    links.softplus: links.c_softplus,
    links.softmax: links.c_softmax,
}
_CLASSIFIERS = ("binary", "multiclass", "multiclassova")


def read(content: Any, options: Options) -> TreeModel | Model:
    if isinstance(content, dict) and "boosters" in content:
        with reading("LightGBM"), written_by("LightGBM"):
            check_fields(content, schema.FOLDS)
            return _mean([_read_saved(text, options) for text in content["boosters"]], options)
    if isinstance(content, str | dict):
        return _read_saved(content, options)
    model: TreeModel | Model
    if is_cv_booster(content):
        refuse_overrides(content)
        model = _mean([_read_live(fold, options) for fold in content.boosters], options)
    else:
        model = _read_live(content, options)
    ask, has_proba = asker(content, options), hasattr(type(content), "predict_proba")
    answers = live_answers(ask, model.metadata, options, has_proba=has_proba)
    return dataclasses.replace(model, answers=answers)


def _mean(folds: list[TreeModel], options: Options) -> Model:
    """Average the predictions of the folds, as a CVBooster does."""
    if not folds:
        raise TreeOpError("the CVBooster is empty: get one from cv(return_cvbooster=True)")
    models = [built(fold, options) for fold in folds]
    first = models[0]
    if any(each.metadata != first.metadata for each in models):
        raise TreeOpError("the CVBooster's boosters differ in their columns or their outputs")
    head = {
        name: apply("total", *(each.head[name] for each in models)) / len(models)
        for name in first.head
        if name != "winner"
    }
    if "probabilities" in head:
        head["winner"] = argmax(head["probabilities"])
    tree_sum = weighted_sum([each.tree_sum for each in models], [1 / len(models)] * len(models))
    if any(fold.link is not links.identity for fold in folds) and not options.raw_scores:
        tree_sum = tree_sum.inside("CVBooster")
    return dataclasses.replace(first, head=head, tree_sum=tree_sum)


def _read_saved(content: str | dict[str, Any], options: Options) -> TreeModel:
    with reading("LightGBM"):
        # A file names its format, and not the release.
        version = format_version(content) if isinstance(content, str) else content.get("version")
        with written_by(f"LightGBM in format {version}" if version else "LightGBM"):
            booster = parse_text(content) if isinstance(content, str) else parse_dump(content)
            return _read_booster(booster, None, None, options)


def _read_live(model: Any, options: Options) -> TreeModel:
    native, wrapper = take_apart(model)
    text = native.model_to_string(num_iteration=-1)
    best = native.best_iteration if native.best_iteration > 0 else None
    with reading("LightGBM"), written_by(f"LightGBM {sys.modules['lightgbm'].__version__}"):
        return _read_booster(parse_text(text), wrapper, best, options)


def _read_booster(booster: Booster, wrapper: Any, best: int | None, options: Options) -> TreeModel:
    n_scores = check_outputs(booster.trees_per_round, served=len(booster.trees))
    available, spare = divmod(len(booster.trees), n_scores)
    if spare:
        raise ValueError(f"its {len(booster.trees)} trees are not rounds of {n_scores}")
    rounds = options.kept_rounds(available, best)
    names = given_names(booster.feature_names, "Column_{}")
    metadata = Metadata(
        trainer="lightgbm",
        task="regression",
        n_features=len(booster.feature_names),
        precision="float64",
        feature_names=names,
        categories=read_categories(booster, names, options.example),
        other_arrays="float32",
        object_arrays="float32" if wrapper is None else "float64",
        # LightGBM trains no random forest on offsets.
        base_margin="none" if booster.averages else "adds",
        category_types_give="codes",
        libsvm_first_index=0,
        predict_ndim=1 if n_scores == 1 else 2,
    )
    model = _sum_of_trees(booster.trees.first(rounds * n_scores), n_scores, metadata)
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
    divisor = rounds if booster.averages and rounds else 1
    link = functools.partial(
        _own_result, _OWN_LINKS.get(model.link, model.link), divisor, model.slope
    )
    model.arithmetic = dataclasses.replace(
        model.arithmetic or Arithmetic(), link=link, ranks_margins=False
    )
    model.slope /= divisor  # Not in `scale`: LightGBM's raw scores are the plain sum.
    if name != "custom" and (hasattr(wrapper, "classes_") if wrapper else name in _CLASSIFIERS):
        _make_classifier(model, wrapper)
    return model


def _own_result(link: Link, divisor: int, slope: float, margins: Any) -> Any:
    margins = margins / divisor if divisor != 1 else margins
    return link(margins * slope if slope != 1 else margins)


def _sum_of_trees(trees: BoostedTrees, n_scores: int, metadata: Metadata) -> TreeModel:
    n_features = metadata.n_features
    splits = Splits(trees, n_features)
    linear = None
    values: ArrayLike = trees.value
    n_targets = n_scores
    if any(trees.linear):
        linear = LinearModel(trees, n_features, n_scores)
        values, n_targets = linear.leaf_numbers(), len(trees)
    forest = Forest.from_trees(
        [splits.arrays(values, np.arange(len(trees)) % n_targets)],
        n_targets=n_targets,
        n_features=n_features + len(splits.copied_columns),
        rounding=Rounding.TRUNCATE,
    )
    model = TreeModel(forest, metadata, n_scores=n_scores, arithmetic=Arithmetic())
    model.columns = splits.with_copies(model.input)
    if linear:
        model.after = functools.partial(linear.margins, model.input)
        model.arithmetic = Arithmetic(after=functools.partial(linear.own_margins, model.input))
        model.after_unsupported = "its leaves are linear models. Train it with linear_tree=False"
    return model


def _make_classifier(model: TreeModel, wrapper: Any) -> None:
    n_classes = max(2, model.width)
    classes = np.arange(n_classes) if wrapper is None else np.asarray(wrapper.classes_)
    if len(classes) == model.width == 1:
        model.head, model.labels = _only_class, [classes.tolist() * 2]
    elif len(classes) != n_classes:
        raise TreeOpError(f"the classifier saw {len(classes)} classes but scores {n_classes}")
    model.has_margins = True
    model.metadata = dataclasses.replace(
        model.metadata,
        task="classification",
        classes=(tuple(classes.tolist()),),
        class_dtype=str(classes.dtype),
        predict_returns="probabilities" if wrapper is None else "label",
        predict_ndim=model.metadata.predict_ndim if wrapper is None else 1,
    )


def _only_class(second: Columns) -> Head:
    """Give the two probabilities that the wrapper has even when it was fitted on one class."""
    both = both_classes(second)
    return {"winner": argmax(both), "probabilities": both}
