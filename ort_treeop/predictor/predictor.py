"""Predict from any supported model, with the methods of its trainer."""

import numbers
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from ort_treeop.conversion.model import Options
from ort_treeop.conversion.sources import convert_source, open_source
from ort_treeop.diagnostics import KernelReport
from ort_treeop.errors import TreeOpError
from ort_treeop.predictor import signature
from ort_treeop.predictor.example import ExampleRows
from ort_treeop.predictor.loaded import LoadedModel
from ort_treeop.predictor.outputs import Columns


class Predictor:
    """Runs a model on ONNX Runtime with our kernel. It can be pickled, and shared by threads.

    source: a fitted model, the path of a trainer's file or of an ONNX file, or an ONNX model.
    threads: how many threads one call may use. By default, one for each core.
    allow_pickle: open a pickle or joblib file. That runs code from the file.
    """

    def __init__(
        self,
        source: Any,
        *,
        threads: int | None = None,
        example: Any = None,
        allow_pickle: bool = False,
    ) -> None:
        if threads is not None and (not isinstance(threads, numbers.Integral) or threads < 1):
            raise TreeOpError(f"threads must be a whole number from 1, not {threads!r}")
        opened = open_source(source, allow_pickle)
        is_onnx = opened.reader is None
        options = Options(example=None if example is None else ExampleRows(example))
        model = opened.content if is_onnx else convert_source(opened, options).proto
        self._load(model, threads)
        # A Pipeline's steps compute in the precision that they are given, and a graph has only one.
        self._for_float32: Predictor | None = None
        if not is_onnx and signature.has_pipeline_steps(model):
            narrow = convert_source(opened, Options(np.dtype(np.float32))).proto
            self._for_float32 = Predictor(narrow, threads=threads)

    def predict(self, X: Any) -> NDArray[Any]:
        """What the trainer's `predict` gives: values, labels, or a Booster's probabilities."""
        return self._answer("predict", X)

    def predict_proba(self, X: Any) -> Any:
        """A classifier's probabilities, with a column for each of `classes_`."""
        return self._answer("predict_proba", X)

    def decision_function(self, X: Any) -> NDArray[Any]:
        """An IsolationForest's scores, which are negative for outliers."""
        return self._answer("decision_function", X)

    def predict_columns(self, X: Any) -> Columns:
        """Every output from one pass, as named vectors: the columns of `ort-treeop predict`."""
        return self._answer("predict_columns", X)

    @property
    def classes_(self) -> Any:
        """A classifier's labels, or a list of them for each of several outputs."""
        classes = [labels.copy() for labels in self._loaded.outputs.classes]
        if not classes:
            raise AttributeError("the model names no classes")
        return classes[0] if len(classes) == 1 else classes

    @property
    def n_features_in_(self) -> int | None:
        return self.features.count

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        if self.features.names is None:
            raise AttributeError("the model stores no feature names")
        return np.array(self.features.names, object)

    def to_onnx(self) -> onnx.ModelProto:
        """The model, as it was given or converted."""
        return onnx.ModelProto.FromString(self._loaded.serialized)

    def kernels(self) -> list[KernelReport]:
        """Report what our kernel planned and ran for each tree node."""
        return self._loaded.traced.kernels() + (
            self._for_float32.kernels() if self._for_float32 else []
        )

    # A pickle holds the standard file and plain options, so that later releases can open it.
    def __getstate__(self) -> dict[str, Any]:
        return {
            "onnx": self._loaded.serialized,
            "threads": self._threads,
            "float32": self._for_float32,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._load(onnx.ModelProto.FromString(state["onnx"]), state["threads"])
        self._for_float32 = state["float32"]

    def _load(self, model: onnx.ModelProto, threads: int | None) -> None:
        self._loaded, self._threads = LoadedModel(model, threads), threads
        self.metadata, self.features = self._loaded.metadata, self._loaded.features

    def _answer(self, name: str, rows: Any) -> Any:
        if self._for_float32 is not None and self.features.are_float32(rows):
            return self._for_float32._answer(name, rows)
        return self._loaded.answer(name, rows)
