"""CalibratedClassifierCV, and the classifiers that move a threshold."""

from typing import Any

import numpy as np

from ort_treeop.conversion.margin import weighted_sum
from ort_treeop.conversion.model import Emitted, Model, Options
from ort_treeop.conversion.readers.sklearn.curves import interpolate
from ort_treeop.conversion.readers.sklearn.fitted import VERSION, name_of
from ort_treeop.conversion.readers.sklearn.known import require_known
from ort_treeop.conversion.readers.sklearn.wrappers.holder import Ask, Holder
from ort_treeop.conversion.readers.sklearn.wrappers.results import (
    Result,
    both_classes,
    classified,
    mean,
    shares,
    spread,
)
from ort_treeop.conversion.writer import links
from ort_treeop.errors import TreeOpError
from ort_treeop.graphs.builder import Graph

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
    # A steep step, or the logarithm of a tiny probability, shows a member's last digit.
    is_gentle = wrapper.method == "sigmoid" and not _TAKES_LOGITS
    holder = Holder(wrapper, options, "float64" if is_gentle else "trainer")
    members = [holder.add(fold.estimator) for fold in folds]
    metadata = holder.describe([wrapper.classes_], answer_dtype="float64")

    def write(graph: Graph, _: str, ask: Ask) -> Emitted:
        results = list(map(ask, members))
        parts = [_calibrated(graph, *pair) for pair in zip(folds, results, strict=True)]
        margin = weighted_sum([each.margin for each in results], [1 / len(folds)] * len(folds))
        outputs = classified(graph, metadata, mean(graph, parts))
        return Emitted(outputs, margin=margin.inside(name_of(wrapper)))

    return holder.model(metadata, write)


def _calibrated(graph: Graph, fold: Any, result: Result) -> str:
    has_margins, n_classes = hasattr(fold.estimator, "decision_function"), len(fold.classes)
    has_margins &= not (_TAKES_LOGITS and hasattr(fold.estimator, "predict_proba"))
    method = "decision_function" if has_margins else "predict_proba"
    least = np.finfo(result.metadata.answer_dtype).eps
    if fold.method == "temperature":
        logits = result.of(method)
        if has_margins and result.width(method) == 1:
            logits = graph.add("MatMul", logits, [[-1, 1]])
        elif not has_margins and _TAKES_LOGITS:
            logits = graph.add("Log", graph.add("Clip", logits, least, 1 - least))
        elif not has_margins:
            logits = graph.add("Log", graph.add("Add", logits, 1e-12))
        return links.softmax(graph, graph.add("Mul", logits, fold.calibrators[0].beta_))

    scores, curves = result.positive(method), fold.calibrators
    if fold.method == "isotonic":
        points = ([each.X_thresholds_ for each in curves], [each.y_thresholds_ for each in curves])
        each = interpolate(graph, scores, *points)
    else:
        if _TAKES_LOGITS and not has_margins:
            scores = graph.add("Clip", scores, least, 1 - least)
            scores = graph.add("Log", graph.add("Div", scores, graph.add("Sub", 1, scores)))
        scaled = graph.add("Mul", scores, [each.a_ for each in curves])
        each = links.sigmoid_of_negated(graph, graph.add("Add", scaled, [c.b_ for c in curves]))
    if n_classes == 2:
        return both_classes(graph, each)
    seen = np.searchsorted(fold.classes, fold.estimator.classes_)[: len(curves)]
    return shares(graph, spread(graph, each, seen, n_classes), 1 / n_classes)


def read_threshold(wrapper: Any, options: Options) -> Model:
    inner = getattr(wrapper, "estimator_", wrapper.estimator)
    holder = Holder(wrapper, options, "float64")
    member = holder.add(inner)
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
    metadata = holder.describe([classes], proba_layout=layout)

    def write(graph: Graph, _: str, ask: Ask) -> Emitted:
        result = ask(member)
        if method == "predict_proba":
            score = graph.columns(result.of(method), int(not is_first))
        else:
            score = graph.add("Mul", graph.columns(result.of(method), 0), -1 if is_first else 1)
        is_second = graph.add("Less" if is_first else "GreaterOrEqual", score, threshold)
        outputs = classified(
            graph,
            metadata,
            result.of("predict_proba") if layout == "matrix" else None,
            graph.cast(is_second, np.int64),
            (result.of("decision_function"), 1) if "margins" in result.outputs else None,
        )
        return Emitted(outputs, margin=result.margin.inside(name_of(wrapper)))

    return holder.model(metadata, write)
