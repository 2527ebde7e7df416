"""`convert`: from any source to an exact ONNX model."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike

from ort_treeop.conversion import rewrite
from ort_treeop.conversion.model import Options
from ort_treeop.conversion.sources import Source, convert_source, naming, open_source
from ort_treeop.errors import TreeOpError
from ort_treeop.explain.outputs import add_explanations
from ort_treeop.predictor.example import ExampleRows
from ort_treeop.predictor.loaded import LoadedModel
from ort_treeop.predictor.selfcheck import check_conversion

__all__ = ["convert", "load_model"]


def convert(
    source: Any,
    *,
    dtype: DTypeLike | None = None,
    rounds: int | None = None,
    raw_scores: bool = False,
    feature_order: Sequence[str] | None = None,
    missing: float | None = None,
    example: Any = None,
    explain: bool = False,
    allow_pickle: bool = False,
) -> onnx.ModelProto:
    """Convert a fitted model, or the path of a model file, so that it predicts as its trainer does.

    dtype: float32 or float64, for the graph's input and scores. By default, the precision in which
        the trainer compares.
    rounds: keep only this many boosting rounds, from the first.
    raw_scores: give margins as `prediction`, without the link function or labels.
    feature_order: the names of the columns of `X`, for TensorFlow's generic tree model.
    missing: the value that an XGBoost model takes as missing, which its files do not record.
    explain: add the outputs `contributions` (SHAP values) and `leaves`. The file needs the plugin.
    allow_pickle: open a pickle or joblib file. That runs code from the file.
    """
    if rounds is not None and (not isinstance(rounds, numbers.Integral) or rounds < 1):
        raise TreeOpError(f"rounds must be a whole number from 1, not {rounds!r}")
    rows = None if example is None else ExampleRows(example)
    options = Options(_graph_type(dtype), rounds, raw_scores, feature_order, missing, rows)
    opened = open_source(source, allow_pickle)
    if opened.reader is None:
        with naming(opened.path):
            options.refuse("feature_order", "missing", "example", source="an ONNX model")
            if explain:
                raise TreeOpError(
                    "an ONNX model does not hold how many training rows reached each leaf, which "
                    "SHAP values need: convert the trainer's own model or file"
                )
            return rewrite.read(opened.content, options)
    return _checked(opened, options, rows, explain)


def load_model(source: Any, *, allow_pickle: bool = False) -> onnx.ModelProto:
    """Return an ONNX model or file as it is, and convert any other source with the defaults."""
    opened = open_source(source, allow_pickle)
    if opened.reader is None:
        return opened.content
    return _checked(opened, Options(), None)


def _checked(
    source: Source, options: Options, example: ExampleRows | None, explain: bool = False
) -> onnx.ModelProto:
    converted = convert_source(source, options)
    proto, answers = converted.proto, converted.answers
    with naming(source.path):
        if answers:
            check_conversion(proto, LoadedModel(proto, threads=1), answers, example)
        if explain:
            add_explanations(proto, converted.margin)
    return proto


def _graph_type(dtype: Any) -> np.dtype | None:
    if dtype is None:
        return None
    try:
        if np.dtype(dtype) in (np.float32, np.float64):
            return np.dtype(dtype)
    except (TypeError, ValueError):
        pass
    raise TreeOpError(f"dtype must be float32 or float64, not {dtype!r}")
