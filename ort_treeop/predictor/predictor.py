"""Predict from any supported model, with the methods of its trainer."""

import contextlib
import numbers
from collections.abc import Callable
from types import MethodType
from typing import Any, NoReturn, TypeVar, cast, get_args

import numpy as np
import onnx
from numpy.typing import NDArray

from ort_treeop.columns.types import require_known_types
from ort_treeop.conversion.model import Options
from ort_treeop.conversion.rewrite import advising
from ort_treeop.conversion.sources import naming, open_source, read_source
from ort_treeop.conversion.state import model_state
from ort_treeop.conversion.writer.background import Scale
from ort_treeop.conversion.writer.explaining import USE_BACKGROUND
from ort_treeop.data.rows import ExampleRows
from ort_treeop.errors import TreeOpError, require
from ort_treeop.explain.explanation import Explanation
from ort_treeop.runtime.heap import release_freed_memory
from ort_treeop.runtime.outline import Outline
from ort_treeop.runtime.reports import KernelReport
from ort_treeop.serving.loaded import LoadedModel
from ort_treeop.serving.makers import Absent, GraphMaker
from ort_treeop.serving.makers.model import ModelMaker
from ort_treeop.serving.outputs import Columns
from ort_treeop.stored.files import open_file
from ort_treeop.stored.pickles import open_pickle
from ort_treeop.verify import check_conversion
from ort_treeop.verify.sums import check_explanation

_LARGE_MODEL_BYTES = 2**22
"""Loading such a model leaves the heap many times as large."""

_Function = TypeVar("_Function", bound=Callable[..., Any])


class NoSuchMethodError(TreeOpError, AttributeError):
    """The model lacks what this method of Predictor gives, so `hasattr` is False."""


class _IfOffered:
    """A method that a Predictor has only if its model does."""

    def __init__(self, function: Any) -> None:
        self._function, self._name = function, function.__name__

    def __get__(self, predictor: "Predictor | None", owner: type | None = None) -> Any:
        if predictor is None:
            return self._function
        if self._name not in predictor._offered:
            offered = ", ".join(sorted(predictor._offered))
            raise NoSuchMethodError(f"this model has no {self._name}: it offers {offered}")
        return MethodType(self._function, predictor)


def _if_offered(function: _Function) -> _Function:
    return cast(_Function, _IfOffered(function))


class Predictor:
    """Runs a model on ONNX Runtime with our kernel. It can be pickled, and shared by threads.

    Args:
        source: A fitted model, an ONNX model, or the path or bytes of any model file.
        threads: How many threads one call may use. By default, one for each core.
        example: Some real rows. They give the columns' types and say which are categories, and a
            fitted model's answers are checked on them too.
        absent: For a file from another exporter, what an entry that a sparse matrix leaves out
            means: `"missing"` to XGBoost, and `"zero"` to the other trainers.
        allow_pickle: Open a pickle or joblib file. That runs code from the file.
    """

    _checked_sums: set[Scale | None]

    def __init__(
        self,
        source: Any,
        *,
        threads: int | None = None,
        example: Any = None,
        absent: Absent | None = None,
        allow_pickle: bool = False,
    ) -> None:
        if threads is not None and (not isinstance(threads, numbers.Integral) or threads < 1):
            raise TreeOpError(f"threads must be a whole number from 1, not {threads!r}")
        self._adopt(_load(source, threads, example, absent, allow_pickle))

    def predict(self, X: Any, *, base_margin: Any = None) -> NDArray[Any]:
        """What the trainer's `predict` gives: values, labels, or a Booster's probabilities.

        Args:
            X: An array, a frame, a sparse matrix, one record (a dict of values) or a list of them.
            base_margin: An offset for each row, and for each class if there are more than two. It
                replaces XGBoost's base score, and is added to LightGBM's and CatBoost's margins.
        """
        return self._loaded.answer("predict", X, base_margin)

    @_if_offered
    def predict_proba(self, X: Any, *, base_margin: Any = None) -> Any:
        """A classifier's probabilities, with a column for each of `classes_`."""
        return self._loaded.answer("predict_proba", X, base_margin)

    @_if_offered
    def decision_function(self, X: Any, *, base_margin: Any = None) -> NDArray[Any]:
        """A classifier's margins, or an IsolationForest's scores (negative for outliers)."""
        return self._loaded.answer("decision_function", X, base_margin)

    def predict_columns(self, X: Any, *, base_margin: Any = None) -> Columns:
        """Every output from one pass, as named vectors: the columns of `ort-treeop predict`."""
        return self._loaded.answer("predict_columns", X, base_margin)

    def explain(
        self, X: Any, *, background: Any = None, scale: Scale = "margin", base_margin: Any = None
    ) -> Explanation:
        """Give exact SHAP values, which with the base value add up to the margin or probability.

        Args:
            X: The rows to explain.
            background: Rows to compare them with, in any form that `X` may have. The values are
                then interventional. Without it they are path-dependent.
            scale: With `"probability"`, the values add up to the probability of the second of two
                classes. That needs a background.
            base_margin: As in `predict`. It changes only the base value.
        """
        if scale not in get_args(Scale):
            raise TreeOpError(f"scale must be 'margin' or 'probability', not {scale!r}")
        if background is None and scale == "probability":
            raise TreeOpError(f"the probability scale needs a background: {USE_BACKGROUND}")
        explanation = self._loaded.explain(X, base_margin, background, scale)
        kind = None if background is None else scale
        if kind not in self._checked_sums and check_explanation(
            explanation, self._loaded, X, base_margin, kind
        ):
            self._checked_sums.add(kind)
        return explanation

    def apply(self, X: Any) -> NDArray[np.int32]:
        """Each row's leaf in each tree, in the trainer's numbering and shape."""
        return self._loaded.apply(X)

    @_if_offered
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """A classifier's accuracy, or a regressor's R². It needs scikit-learn."""
        metrics, labels = require("sklearn.metrics", extra="sklearn"), self._loaded.outputs.labels
        if labels is None:
            return float(metrics.r2_score(y, self.predict(X), sample_weight=sample_weight))
        found = self._loaded.run(labels, X)
        return float(metrics.accuracy_score(y, found, sample_weight=sample_weight))

    @property
    def classes_(self) -> Any:
        """A classifier's labels, or a list of them for each of several outputs."""
        classes = [labels.copy() for labels in self._loaded.outputs.classes]
        if not classes:
            raise AttributeError("the model names no classes")
        return classes[0] if len(classes) == 1 else classes

    @property
    def n_features_in_(self) -> int | None:
        """How many columns the model takes, if it says."""
        return self.features.count

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        """The names of the model's columns, if it stores any."""
        if self.features.names is None:
            raise AttributeError("the model stores no feature names")
        return np.array(self.features.names, object)

    def to_onnx(self) -> onnx.ModelProto:
        """Give the model as it was given or converted. A file of version 1 is upgraded."""
        remedy = "make the Predictor with example=rows, or use convert(model, dtype=...)"
        require_known_types(self.metadata, remedy)
        return self._loaded.to_onnx()

    def kernels(self) -> list[KernelReport]:
        """Report what our kernel planned and ran for each tree node."""
        return self._loaded.sessions.kernels()

    def fit(self, X: Any, y: Any = None, **parameters: Any) -> NoReturn:
        """Refuses, as a Predictor cannot learn. scikit-learn's tools look for the method."""
        raise TreeOpError("a Predictor cannot be fitted: fit the model, and make a new Predictor")

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        tags, kind = require("sklearn.utils", extra="sklearn"), self._estimator_type
        return tags.Tags(
            estimator_type=kind,
            target_tags=tags.TargetTags(required=kind != "outlier_detector"),
            classifier_tags=tags.ClassifierTags() if kind == "classifier" else None,
            regressor_tags=tags.RegressorTags() if kind == "regressor" else None,
            input_tags=tags.InputTags(allow_nan=True, sparse=True, categorical=True),
        )

    # A pickle holds plain data with a version, so that later releases can open it.
    def __getstate__(self) -> dict[str, Any]:
        return self._loaded.maker.state() | {"threads": self._loaded.threads}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._adopt(LoadedModel(open_pickle(state), state["threads"]))

    def _adopt(self, loaded: LoadedModel) -> None:
        self._loaded, self.metadata, self.features = loaded, loaded.metadata, loaded.features
        self._offered = set(loaded.outputs.methods)
        self._checked_sums = set()
        if loaded.outputs.labels is not None:
            self._estimator_type = "classifier"
        else:
            has_scores = "decision_function" in self._offered
            self._estimator_type = "outlier_detector" if has_scores else "regressor"
        if self._estimator_type != "outlier_detector":
            self._offered.add("score")
        if loaded.maker.n_bytes > _LARGE_MODEL_BYTES:
            release_freed_memory()


def _load(
    source: Any, threads: int | None, example: Any, absent: Absent | None, allow_pickle: bool
) -> LoadedModel:
    opened = open_source(source, allow_pickle, outline=True)
    rows = None if example is None else ExampleRows(example)
    model = None if opened.reader is None else read_source(opened, Options(example=rows))
    is_onnx = isinstance(opened.content, onnx.ModelProto | Outline)
    with naming(opened.path), advising(opened.content) if is_onnx else contextlib.nullcontext():
        if model is not None:
            maker: GraphMaker = ModelMaker(model_state(model), absent)
            # Free the file, and the trees unless the check needs them, before the graph is made.
            opened = opened._replace(content=None)
            model = model if model.answers else None
        elif is_onnx:
            maker = open_file(opened.content, absent)
        else:
            given = {"absent": absent} if absent else {}
            maker = open_pickle(opened.predictor.__getstate__() | given)
        plain = maker.plain_graph()
        loaded = LoadedModel(maker, threads, plain)
    with naming(opened.path):
        check_conversion(plain, loaded, model, rows)
    loaded.forget_calls()
    return loaded
