"""Shape a graph's outputs as the trainer's own methods return them, or as named columns."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray

from ort_treeop.metadata import Metadata

Array = NDArray[Any]
Columns = dict[str, Array]


class Method(NamedTuple):
    """The graph outputs that one method needs, and what makes its answer of them."""

    outputs: list[str]
    finish: Callable[..., Any]


class Outputs(NamedTuple):
    methods: dict[str, Method]
    """By name: `predict`, `predict_columns`, and `predict_proba` or `decision_function`."""
    classes: Sequence[Array] = ()
    """The labels of each output of a classifier, where the model names them."""


def converted_outputs(graph: onnx.GraphProto, metadata: Metadata) -> Outputs:
    """For a graph of ours."""
    names = [value.name for value in graph.output]
    real = np.dtype(metadata.answer_dtype)
    shaped = _as_vector if metadata.predict_ndim == 1 else _as_matrix
    if metadata.task == "regression":
        return _regressor(names[0], lambda values: shaped(values).astype(real, copy=False))
    if metadata.task == "outlier_detection":
        return _outlier_detector(names, lambda scores: scores.ravel().astype(real, copy=False))

    label_type = metadata.class_dtype and np.dtype(metadata.class_dtype)
    classes = [np.array(labels, label_type or None) for labels in metadata.classes]

    def typed(labels: Array) -> Array:
        return labels.astype(label_type, copy=False) if label_type else labels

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

    methods = _classifier(names, classes, per_output, typed)
    methods["predict_proba"] = Method([names[1]], probabilities)
    if metadata.predict_returns == "probabilities":
        methods["predict"] = Method([names[1]], booster_prediction)
    else:
        methods["predict"] = Method([names[0]], lambda labels: typed(shaped(labels)))
    return Outputs(methods, classes)


def exported_outputs(graph: onnx.GraphProto, labels: list[Any] | None) -> Outputs:
    """For a graph from elsewhere: a classifier gives whole numbers or text, then scores."""
    names = [value.name for value in graph.output]
    first_type = graph.output[0].type.tensor_type.elem_type
    gives_labels = first_type not in (
        onnx.TensorProto.FLOAT,
        onnx.TensorProto.DOUBLE,
        onnx.TensorProto.FLOAT16,
    )
    if not gives_labels or len(names) == 1:
        return _regressor(names[0], _as_vector, "label" if gives_labels else "prediction")
    if names[1] == "scores" and labels is None:  # As skl2onnx writes IsolationForest.
        return _outlier_detector(names, _as_vector)

    def per_output(scores: Any) -> list[Array]:
        """Several outputs come as a list or as `[K, N, C]`, and a ZipMap that stays as dicts."""
        if isinstance(scores, list) and scores and isinstance(scores[0], dict):
            return [np.array([[row[key] for key in labels or row] for row in scores], np.float32)]
        return list(scores) if isinstance(scores, list) or scores.ndim == 3 else [scores]

    def probabilities(scores: Any) -> Any:
        parts = per_output(scores)
        return parts[0] if len(parts) == 1 else parts

    classes = [np.array(labels, object if isinstance(labels[0], str) else None)] if labels else []
    methods = _classifier(names, classes, per_output, lambda labels: labels)
    methods["predict"] = Method([names[0]], _as_vector)
    methods["predict_proba"] = Method([names[1]], probabilities)
    return Outputs(methods, classes)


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
    return Outputs({"predict": Method([output], finish), "predict_columns": columns})


def _outlier_detector(names: Sequence[str], finish: Callable[[Array], Array]) -> Outputs:
    def columns(labels: Array, scores: Array) -> Columns:
        return _numbered("label", labels) | _numbered("score", scores)

    return Outputs(
        {
            "predict": Method([names[0]], _as_vector),
            "decision_function": Method([names[1]], finish),
            "predict_columns": Method(list(names[:2]), columns),
        }
    )


def _classifier(
    names: Sequence[str],
    classes: Sequence[Array],
    per_output: Callable[[Any], list[Array]],
    typed: Callable[[Array], Array],
) -> dict[str, Method]:
    def columns(labels: Array, scores: Any) -> Columns:
        named = _numbered("label", typed(labels))
        parts = per_output(scores)
        for k, part in enumerate(parts):
            prefix = "probability" if len(parts) == 1 else f"probability_{k}"
            vectors = _as_matrix(part).T
            is_named = len(classes) == len(parts) and len(classes[k]) == len(vectors)
            suffixes = [f"column_{i}" for i in range(len(vectors))]
            if is_named:
                suffixes = [_label_text(label) for label in classes[k].tolist()]
            named |= {f"{prefix}_{s}": v for s, v in zip(suffixes, vectors, strict=True)}
        return named

    return {"predict_columns": Method(list(names[:2]), columns)}


def _label_text(label: Any) -> str:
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
