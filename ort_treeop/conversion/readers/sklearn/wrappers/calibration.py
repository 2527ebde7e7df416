"""Read CalibratedClassifierCV, and the classifiers that move a threshold."""

from typing import Any

import numpy as np

from ort_treeop.columns import links
from ort_treeop.columns.graph import OWN_BITS, Columns, apply, choose, inexact, where
from ort_treeop.conversion.model import Model, Options
from ort_treeop.conversion.readers.sklearn.fitted import VERSION, name_of
from ort_treeop.conversion.readers.sklearn.known import require_known
from ort_treeop.conversion.readers.sklearn.wrappers.isotonic import isotonic
from ort_treeop.conversion.readers.sklearn.wrappers.meta_estimator import MetaEstimator
from ort_treeop.conversion.readers.sklearn.wrappers.results import (
    Result,
    classified,
    mean,
    shares,
    softmax,
    spread,
)
from ort_treeop.conversion.tree_model import both_classes
from ort_treeop.conversion.tree_sum import weighted_sum
from ort_treeop.errors import TreeOpError

# From 1.10, a member's probabilities come before its margins, and the sigmoid takes their logits.
_TAKES_LOGITS = VERSION >= (1, 10)


def read_calibrated(wrapper: Any, options: Options) -> Model:
    folds = wrapper.calibrated_classifiers_
    for fold in folds:
        if fold.method not in ("sigmoid", "isotonic", "temperature"):
            raise TreeOpError(
                f"the calibration method {fold.method!r} is unknown: upgrade ort-treeop"
            )
        for part in (fold, *fold.calibrators):
            require_known(part, type(part))
    # A steep step, or the logarithm of a tiny probability, magnifies a member's last digit.
    is_gentle = wrapper.method == "sigmoid" and not _TAKES_LOGITS
    meta = MetaEstimator(wrapper, options, "float64" if is_gentle else "trainer")
    members = [meta.add(fold.estimator) for fold in folds]
    metadata = meta.describe([wrapper.classes_], answer_dtype="float64")

    results = list(map(meta.ask, members))
    parts = [_calibrated(*pair) for pair in zip(folds, results, strict=True)]
    tree_sum = weighted_sum([each.tree_sum for each in results], [1 / len(folds)] * len(folds))
    return meta.model(
        metadata, classified(metadata, mean(parts)), tree_sum.inside(name_of(wrapper))
    )


def _calibrated(fold: Any, result: Result) -> Columns:
    has_margins, n_classes = hasattr(fold.estimator, "decision_function"), len(fold.classes)
    has_margins &= not (_TAKES_LOGITS and hasattr(fold.estimator, "predict_proba"))
    method = "decision_function" if has_margins else "predict_proba"
    least = np.finfo(result.metadata.answer_dtype).eps
    if fold.method == "temperature":
        logits = result.of(method)
        if has_margins and len(logits) == 1:
            logits = logits * [-1, 1]
        elif not has_margins:
            logits = apply(
                "log", apply("clip", logits, least, 1 - least) if _TAKES_LOGITS else logits + 1e-12
            )
        return softmax(logits * float(fold.calibrators[0].beta_), result.metadata.answer_dtype)

    scores, curves = result.positive(method), fold.calibrators
    if fold.method == "isotonic":
        each = isotonic(scores, curves)
    else:
        if _TAKES_LOGITS and not has_margins:
            scores = apply("clip", scores, least, 1 - least)
            own = apply("logit", scores, precision=result.metadata.answer_dtype).cast("float64")
            scores = inexact(choose(OWN_BITS, own, apply("logit", scores)), "SciPy's logit")
        negated = scores * [c.a_ for c in curves] + [c.b_ for c in curves]
        each = links.either(links.sigmoid_of_negated, lambda x: links.c_sigmoid(-x), negated)
    if n_classes == 2:
        both = both_classes(each)
        # Interpolation can overshoot 1. scikit-learn clips that, but not the other class's share.
        return where(both > 1, 1, both) if fold.method == "isotonic" else both
    seen = np.searchsorted(fold.classes, fold.estimator.classes_)[: len(curves)]
    return shares(spread(each, seen, n_classes), 1 / n_classes)


def read_threshold(wrapper: Any, options: Options) -> Model:
    inner = getattr(wrapper, "estimator_", wrapper.estimator)
    meta = MetaEstimator(wrapper, options, "float64", compares=True)
    member = meta.add(inner)
    method = wrapper.response_method
    if method == "auto":
        method = "predict_proba" if member.has("predict_proba") else "decision_function"
    if hasattr(wrapper, "best_threshold_"):
        threshold, positive = wrapper.best_threshold_, wrapper._curve_scorer._get_pos_label()
    else:
        threshold, positive = wrapper.threshold, wrapper.pos_label
    if isinstance(threshold, str):
        threshold = 0.5 if method == "predict_proba" else 0.0
    classes = np.asarray(inner.classes_)
    if len(classes) != 2:
        raise TreeOpError(f"a {name_of(wrapper)} needs two classes, not {len(classes)}")
    is_first = positive is not None and bool(classes[0] == positive)
    layout = "matrix" if member.has("predict_proba") else "none"
    metadata = meta.describe([classes], proba_layout=layout)

    result = meta.ask(member)
    if method == "predict_proba":
        score = result.of(method)[int(not is_first)]
    else:
        score = -result.of(method) if is_first else result.of(method)
    probabilities = result.of("predict_proba") if layout == "matrix" else None
    # NumPy rounds a plain number to the scores' type, but keeps the type of one of its own.
    threshold = float(np.result_type(result.metadata.answer_dtype, threshold).type(threshold))
    is_second = score < threshold if is_first else score >= threshold
    head = classified(metadata, probabilities, is_second, result.margins)
    return meta.model(metadata, head, result.tree_sum.inside(name_of(wrapper)))
