"""Exact conversion to ONNX TreeEnsemble v5.

`sources` picks a reader, the reader produces a `TreeModel` around one `Forest`, and `writer` turns
that into ONNX.
"""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike

from ort_treeop.conversion.model import Options
from ort_treeop.conversion.sources import convert_source, open_source
from ort_treeop.errors import TreeOpError

__all__ = ["convert", "load_model"]


def convert(
    source: Any,
    *,
    dtype: DTypeLike | None = None,
    rounds: int | None = None,
    raw_scores: bool = False,
    feature_order: Sequence[str] | None = None,
    missing: float | None = None,
    allow_pickle: bool = False,
) -> onnx.ModelProto:
    """Convert a fitted model, or the path of a model file, so that it predicts as its trainer does.

    dtype: float32 or float64, for the graph's input and scores. By default, the precision in which
        the trainer compares.
    rounds: keep only this many boosting rounds, from the first.
    raw_scores: give margins as `prediction`, without the link function or labels.
    feature_order: the names of the columns of `X`, for TensorFlow's generic tree model.
    missing: the value that an XGBoost model takes as missing, which its files do not record.
    allow_pickle: open a pickle or joblib file. That runs code from the file.
    """
    if rounds is not None and (not isinstance(rounds, numbers.Integral) or rounds < 1):
        raise TreeOpError(f"rounds must be a whole number from 1, not {rounds!r}")
    options = Options(_graph_type(dtype), rounds, raw_scores, feature_order, missing)
    return convert_source(open_source(source, allow_pickle), options)


def load_model(source: Any, *, allow_pickle: bool = False) -> onnx.ModelProto:
    """Return an ONNX model or file as it is, and convert any other source with the defaults."""
    opened = open_source(source, allow_pickle)
    if isinstance(opened.content, onnx.ModelProto):
        return opened.content
    return convert_source(opened, Options())


def _graph_type(dtype: Any) -> np.dtype | None:
    if dtype is None:
        return None
    try:
        if np.dtype(dtype) in (np.float32, np.float64):
            return np.dtype(dtype)
    except (TypeError, ValueError):
        pass
    raise TreeOpError(f"dtype must be float32 or float64, not {dtype!r}")
