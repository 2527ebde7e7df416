"""`convert`: from any source to an exact ONNX model."""

import numbers
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import onnx
from numpy.typing import DTypeLike

from ort_treeop.column_inputs import named_inputs
from ort_treeop.columns.types import UnknownTypesError, require_known_types
from ort_treeop.conversion import rewrite
from ort_treeop.conversion.model import Model, Options
from ort_treeop.conversion.sources import naming, open_source, read_source
from ort_treeop.conversion.writer.lower import ANSWERS, MARGINS, FreeTextError, Target, lower
from ort_treeop.data.rows import ExampleRows
from ort_treeop.errors import TreeOpError
from ort_treeop.metadata import stored_version
from ort_treeop.predictor import Predictor
from ort_treeop.serving import declarations
from ort_treeop.serving.loaded import LoadedModel
from ort_treeop.serving.makers import EXPLAINING, Request
from ort_treeop.serving.makers.converted_file import FileMaker
from ort_treeop.verify import check_conversion
from ort_treeop.verify.host import Host

__all__ = ["convert", "load_model"]

_NAME_THE_TYPES = (
    "pass some training rows as example=, or the type of all columns as dtype='float32' or "
    "'float64' (in the command, --example or --dtype)"
)


def convert(
    source: Any,
    *,
    example: Any = None,
    inputs: Literal["matrix", "columns"] = "matrix",
    dtype: DTypeLike | None = None,
    rounds: int | None = None,
    raw_scores: bool = False,
    margins: bool = False,
    base_margin: bool = False,
    explain: bool = False,
    missing: float | None = None,
    feature_order: Sequence[str] | None = None,
    zipmap: bool = True,
    allow_pickle: bool = False,
) -> onnx.ModelProto:
    """Convert a model so that it predicts as its trainer does.

    Args:
        source: A fitted model, or the path or bytes of a model file.
        example: Some real rows, in any form that `Predictor` takes. They give the columns' types
            and categories, and a fitted model's answers are checked on them too.
        inputs: `"matrix"` gives the one input `X`. `"columns"` gives a named input for each
            column, with text as strings.
        dtype: float32 or float64, for the graph's input and scores. By default, the precision in
            which the trainer compares.
        rounds: Keep only this many boosting rounds, from the first.
        raw_scores: Give margins as `prediction`, without the link function or labels.
        margins: Add a classifier's margins as one more output.
        base_margin: Add an optional input of that name, for a booster's offsets.
        explain: Add the outputs `contributions` (SHAP values) and `leaves`. The file then needs
            the plugin.
        missing: The value that an XGBoost model takes as missing, which its files do not record.
        feature_order: The names of the columns of `X`, for TensorFlow's generic tree model.
        zipmap: With False, an ONNX export gives its probabilities as a matrix, and not as ZipMap's
            list of dictionaries. A model from any other source never has a ZipMap.
        allow_pickle: Open a pickle or joblib file. That runs code from the file.

    Raises:
        TreeOpError: The model cannot be converted exactly, or the graph fails the check against it.
    """
    if rounds is not None and (not isinstance(rounds, numbers.Integral) or rounds < 1):
        raise TreeOpError(f"rounds must be a whole number from 1, not {rounds!r}")
    if inputs not in ("matrix", "columns"):
        raise TreeOpError(f"inputs must be 'matrix' or 'columns', not {inputs!r}")
    rows = None if example is None else ExampleRows(example)
    options = Options(_graph_type(dtype), rounds, raw_scores, feature_order, missing, rows)
    opened = open_source(source, allow_pickle)
    if opened.predictor is not None:
        raise TreeOpError("a Predictor is converted already: its to_onnx() gives the ONNX model")
    if opened.reader is None:
        with naming(opened.path):
            for name, is_given in (("base_margin", base_margin), ("margins", margins)):
                if is_given:
                    raise TreeOpError(f"the option {name} does not apply to an ONNX model")
            return _rewritten(opened.content, options, inputs, explain, zipmap)
    model = read_source(opened, options)
    with naming(opened.path):
        _require_extras(model, base_margin, margins)
        require_known_types(model.metadata, _NAME_THE_TYPES)
        named = named_inputs(model, rows) if inputs == "columns" else None
        outputs = {*ANSWERS, *[MARGINS] * margins, *(EXPLAINING if explain else ())}
        file = lower(model, Target(inputs=named, outputs=outputs, offsets=base_margin))
        # Predictor runs only a part of some files, and our operators in place of their functions.
        differs = bool(explain or named or base_margin or file.functions)
        if model.answers or rows or explain or named:
            maker = FileMaker(file)
            plain = maker.graph(Request())
            loaded = LoadedModel(maker, 1, plain)
            host = Host(file, loaded, model) if differs else None
            check_conversion(plain, loaded, model, rows, host)
    return file


def load_model(source: Any, *, allow_pickle: bool = False, example: Any = None) -> onnx.ModelProto:
    """Give a graph for the commands that only look at it: an ONNX model as it is, or else ours."""
    opened = open_source(source, allow_pickle)
    try:
        if opened.predictor is not None:
            return opened.predictor._loaded.to_onnx()
        try:
            return opened.content if opened.reader is None else convert(opened, example=example)
        except UnknownTypesError:
            return convert(opened, dtype=np.float64)
    except FreeTextError:
        model = Predictor(opened, threads=1, example=example)._loaded.maker.model()
        assert model is not None
        return lower(model, Target(takes_terms=True))


def _rewritten(
    model: onnx.ModelProto, options: Options, inputs: str, explain: bool, zipmap: bool
) -> onnx.ModelProto:
    options.refuse("feature_order", "missing", "example", source="an ONNX model")
    remedy = "convert the trainer's own model or file"
    if inputs != "matrix":
        raise TreeOpError(f"an ONNX model keeps the inputs that it has: {remedy}")
    if explain:
        raise TreeOpError(
            "an ONNX model does not hold how many training rows reached each leaf, which SHAP "
            f"values need: {remedy}"
        )
    rewritten = rewrite.read(model, options)
    if stored_version(model) is None:
        declarations.keep_classes(model.graph, rewritten.graph)
        declarations.correct_shapes(rewritten)
    if not zipmap:
        declarations.remove_zipmaps(rewritten)
    return rewritten


def _require_extras(model: Model, base_margin: bool, margins: bool) -> None:
    if base_margin and model.metadata.base_margin == "none":
        raise TreeOpError(
            "this model takes no base_margin: only boosted XGBoost, LightGBM and CatBoost models "
            "do, alone or at the end of a Pipeline"
        )
    if margins and MARGINS not in model.head:
        raise TreeOpError("this model is no classifier with margins: leave that option out")


def _graph_type(dtype: Any) -> np.dtype | None:
    if dtype is None:
        return None
    try:
        if np.dtype(dtype) in (np.float32, np.float64):
            return np.dtype(dtype)
    except (TypeError, ValueError):
        pass
    raise TreeOpError(f"dtype must be float32 or float64, not {dtype!r}")
