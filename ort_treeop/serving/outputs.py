"""Shape a graph's outputs as the trainer's own methods return them, or as named columns."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray

from ort_treeop.conversion.writer.lower import MARGINS
from ort_treeop.errors import TreeOpError
from ort_treeop.metadata import Metadata
from ort_treeop.serving.exported import Roles

Array = NDArray[Any]
Columns = dict[str, Array]


class Method(NamedTuple):
    """The graph outputs that one method needs, and what makes its answer of them."""

    outputs: list[str]
    finish: Callable[..., Any]
    only_picks: bool = False
    """`finish` only picks, arranges and casts the cells of one output, whatever their values."""

    def picks(self, result: Any) -> Array | None:
        """Give the answer for a result of this shape and type whose cells hold their own places.

        The binding then copies those cells of each later result, without a call of `finish`.
        """
        if not self.only_picks or not isinstance(result, np.ndarray):
            return None
        if result.dtype not in ("f4", "f8", "i4", "i8") or result.size > 2**24:
            return None
        return self.finish(np.arange(result.size).reshape(result.shape).astype(result.dtype))


class Outputs(NamedTuple):
    methods: dict[str, Method]
    """By the names of Predictor's methods."""
    classes: Sequence[Array] = ()
    """The labels of each output of a classifier, where the model names them."""
    labels: Method | None = None
    """Gives a classifier's labels, even where its `predict` does not."""


def converted_outputs(graph: onnx.GraphProto, metadata: Metadata) -> Outputs:
    """For a graph of ours."""
    names = [value.name for value in graph.output]
    real = np.dtype(metadata.answer_dtype)
    shaped = _as_vector if metadata.predict_ndim == 1 else _as_matrix

    def as_margins(scores: Array) -> Array:
        return _as_vector(scores).astype(real, copy=False)

    if metadata.task == "regression":
        return _regressor(names[0], lambda values: shaped(values).astype(real, copy=False))
    if len(names) < 2 and metadata.proba_layout != "none":
        raise TreeOpError(
            f"the model is damaged: it has one output, but its task is {metadata.task}"
        )
    if metadata.task == "outlier_detection":
        return _labelled_scores(names[0], names[1], as_margins)

    label_type = np.dtype(metadata.class_dtype) if metadata.class_dtype else None
    classes = [np.array(labels, label_type) for labels in metadata.classes]

    def typed(labels: Array) -> Array:
        if metadata.null_predictions:
            return _with_nulls(labels, label_type)
        return labels if label_type is None else labels.astype(label_type, copy=False)

    def per_output(scores: Array) -> list[Array]:
        if scores.ndim == 2:
            return [scores]
        return [scores[:, k, : len(labels)] for k, labels in enumerate(classes)]

    def probabilities(scores: Array) -> Any:
        scores = scores.astype(real, copy=False)
        if metadata.proba_layout == "list":
            return per_output(scores)
        return _as_matrix(scores[..., 1]) if metadata.proba_layout == "positive" else scores

    def booster_prediction(scores: Array) -> Array:
        one_per_output = metadata.predict_ndim == 1 or scores.ndim == 3
        return (scores[..., 1] if one_per_output else scores).astype(real)

    labels = Method([names[0]], lambda labels: typed(shaped(labels)), not metadata.null_predictions)
    if metadata.proba_layout == "none":
        columns = Method([names[0]], lambda labels: _numbered("label", typed(labels)))
        methods = {"predict": labels, "predict_columns": columns}
    else:
        predictions = {
            "probabilities": Method([names[1]], booster_prediction, only_picks=True),
            "indicator": Method([names[1]], lambda scores: (scores > 0.5).astype(np.float64)),
        }
        methods = {
            "predict": predictions.get(metadata.predict_returns, labels),
            "predict_proba": Method([names[1]], probabilities, only_picks=True),
            "predict_columns": Method(names[:2], _classifier_columns(classes, per_output, typed)),
        }
    if MARGINS in names:
        methods["decision_function"] = Method([MARGINS], as_margins, only_picks=True)
    return Outputs(methods, classes, labels)


def exported_outputs(roles: Roles) -> Outputs:
    """For a graph from elsewhere."""
    label, probabilities, scores, names = roles
    if label is None or not (probabilities or scores):
        return _regressor(str(label or scores), _as_vector, "label" if label else "prediction")
    classes = [np.array(names, object if isinstance(names[0], str) else None)] if names else []
    labels = Method([label], _as_vector, only_picks=True)
    if probabilities is None:
        methods = _labelled_scores(label, str(scores), _as_vector).methods
        return Outputs(methods, classes, labels if classes else None)

    def per_output(given: Any) -> list[Array]:
        """Several outputs come as a list or as `[K, N, C]`, and a ZipMap that stays as dicts."""
        if isinstance(given, list) and given and isinstance(given[0], dict):
            return [np.array([[row[key] for key in names or row] for row in given], np.float32)]
        if isinstance(given, list) or given.ndim == 3:
            return list(given)
        is_of_truth = names == [False, True] and _as_matrix(given).shape[1] == 1
        return [np.column_stack([1 - given, given]) if is_of_truth else given]

    def matrices(given: Any) -> Any:
        parts = per_output(given)
        return parts[0] if len(parts) == 1 else parts

    columns = _classifier_columns(classes, per_output, lambda labels: labels)
    methods = {
        "predict": labels,
        "predict_proba": Method([probabilities], matrices),
        "predict_columns": Method([label, probabilities], columns),
    }
    if scores is not None:
        methods["decision_function"] = Method([scores], _as_vector, only_picks=True)
    return Outputs(methods, classes, labels)


def join(answers: Sequence[Any]) -> Any:
    """Join the answers for consecutive chunks of rows."""
    first = answers[0]
    if len(answers) == 1:
        return first
    if isinstance(first, dict):
        return {name: join([answer[name] for answer in answers]) for name in first}
    if isinstance(first, list):
        return [join(parts) for parts in zip(*answers, strict=True)]
    return np.concatenate(answers)


def _regressor(output: str, finish: Callable[[Array], Array], name: str = "prediction") -> Outputs:
    columns = Method([output], lambda values: _numbered(name, values))
    return Outputs(
        {"predict": Method([output], finish, only_picks=True), "predict_columns": columns}
    )


def _labelled_scores(label: str, scores: str, finish: Callable[[Array], Array]) -> Outputs:
    def columns(labels: Array, values: Array) -> Columns:
        return _numbered("label", labels) | _numbered("score", values)

    return Outputs(
        {
            "predict": Method([label], _as_vector),
            "decision_function": Method([scores], finish),
            "predict_columns": Method([label, scores], columns),
        }
    )


def _classifier_columns(
    classes: Sequence[Array],
    per_output: Callable[[Any], list[Array]],
    typed: Callable[[Array], Array],
) -> Callable[[Array, Any], Columns]:
    def columns(labels: Array, scores: Any) -> Columns:
        named = _numbered("label", typed(labels))
        parts = per_output(scores)
        for k, part in enumerate(parts):
            prefix = "probability" if len(parts) == 1 else f"probability_{k}"
            vectors = _as_matrix(part).T
            is_named = len(classes) == len(parts) and len(classes[k]) == len(vectors)
            suffixes = [f"column_{i}" for i in range(len(vectors))]
            if is_named:
                suffixes = [label_text(label) for label in classes[k].tolist()]
            named |= {f"{prefix}_{s}": v for s, v in zip(suffixes, vectors, strict=True)}
        return named

    return columns


def _with_nulls(labels: Array, label_type: np.dtype | None) -> Array:
    """None where there is no label, except among numbers, where NaN stays."""
    objects: Any = None
    if labels.dtype == object:
        return np.where(labels == "", objects, labels)
    return np.where(np.isnan(labels), objects, labels == 1) if label_type == "?" else labels


def label_text(label: Any) -> str:
    return str(label).removesuffix(".0") if isinstance(label, float) else str(label)


def _numbered(name: str, values: Array) -> Columns:
    vectors = _as_matrix(values).T
    if len(vectors) == 1:
        return {name: vectors[0]}
    return {f"{name}_{k}": vector for k, vector in enumerate(vectors)}


def _as_vector(values: Array) -> Array:
    """`[N, 1]` as `[N]`, and any other shape as it is."""
    return values.ravel() if values.shape[1:] == (1,) else values


def _as_matrix(values: Array) -> Array:
    return values[:, None] if values.ndim == 1 else values
