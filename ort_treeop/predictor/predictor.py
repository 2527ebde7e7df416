"""Predict from any supported model, with the methods of its trainer."""

import copy
import numbers
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from numpy.typing import NDArray

from ort_treeop.conversion.model import Options
from ort_treeop.conversion.sources import convert_source, open_source
from ort_treeop.diagnostics import KernelReport, TracedSession
from ort_treeop.errors import TreeOpError
from ort_treeop.metadata import read_metadata
from ort_treeop.predictor import signature
from ort_treeop.predictor.inputs.features import Feed
from ort_treeop.predictor.outputs import Columns, Method, converted_outputs, exported_outputs, join
from ort_treeop.runtime.library import register

_FATAL_ONLY = 4  # ONNX Runtime logs each error that it also raises.
_EXTENSIONS_DOMAIN = "ai.onnx.contrib"


class Predictor:
    """Runs a model on ONNX Runtime with our kernel. It can be pickled, and shared by threads.

    source: a fitted model, the path of a trainer's file or of an ONNX file, or an ONNX model.
    threads: how many threads one call may use. By default, one for each core.
    allow_pickle: open a pickle or joblib file. That runs code from the file.
    """

    def __init__(
        self, source: Any, *, threads: int | None = None, allow_pickle: bool = False
    ) -> None:
        if threads is not None and (not isinstance(threads, numbers.Integral) or threads < 1):
            raise TreeOpError(f"threads must be a whole number from 1, not {threads!r}")
        opened = open_source(source, allow_pickle)
        is_onnx = isinstance(opened.content, onnx.ModelProto)
        model = opened.content if is_onnx else convert_source(opened, Options())
        self._load(model, model.SerializeToString(), threads)
        # A Pipeline's steps compute in the precision that they are given, and a graph has only one.
        self._for_float32: Predictor | None = None
        if not is_onnx and signature.has_pipeline_steps(model):
            narrow = convert_source(opened, Options(np.dtype(np.float32)))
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
        classes = [labels.copy() for labels in self._outputs.classes]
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
        return onnx.ModelProto.FromString(self._serialized)

    def kernels(self) -> list[KernelReport]:
        """Report what our kernel planned and ran for each tree node."""
        return self._traced.kernels() + (self._for_float32.kernels() if self._for_float32 else [])

    # A pickle holds the standard file and plain options, so that later releases can open it.
    def __getstate__(self) -> dict[str, Any]:
        return {"onnx": self._serialized, "threads": self._threads, "float32": self._for_float32}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._load(onnx.ModelProto.FromString(state["onnx"]), state["onnx"], state["threads"])
        self._for_float32 = state["float32"]

    def _load(self, model: onnx.ModelProto, serialized: bytes, threads: int | None) -> None:
        self._serialized, self._threads = serialized, threads
        self.metadata = metadata = read_metadata(model)
        self.features = signature.read_features(model, metadata)
        if metadata is None:
            model = copy.deepcopy(model)
            labels = signature.class_labels(model.graph)
            signature.serve_batches(model.graph)
            self._outputs = exported_outputs(model.graph, labels)
            serialized = model.SerializeToString()
        else:
            self._outputs = converted_outputs(model.graph, metadata)

        extensions = any(node.domain == _EXTENSIONS_DOMAIN for node in model.graph.node)
        options = register(extensions=extensions)
        options.log_severity_level = _FATAL_ONLY
        try:
            self._traced = TracedSession(serialized, threads=threads, options=options)
        except Exception as error:  # ONNX Runtime's errors have no base class of their own.
            raise TreeOpError(f"ONNX Runtime cannot load the model: {error}") from error
        self._session: ort.InferenceSession = self._traced.session

    def _answer(self, name: str, rows: Any) -> Any:
        method = self._outputs.methods.get(name)
        if method is None:
            offered = ", ".join(sorted(self._outputs.methods))
            raise TreeOpError(f"this model has no {name}: it offers {offered}")
        if self._for_float32 is not None and self.features.are_float32(rows):
            return self._for_float32._answer(name, rows)
        feed = self.features.matrix_feed(rows)
        if feed is not None:
            return self._run(method, feed)
        return join([self._run(method, feed) for feed in self.features.feeds(rows)])

    def _run(self, method: Method, feed: Feed) -> Any:
        try:
            results = self._session.run(method.outputs, feed)
        except Exception as error:
            raise TreeOpError(f"ONNX Runtime cannot run the model: {error}") from error
        return method.finish(*results)
