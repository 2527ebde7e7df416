"""One ONNX model in a session, answering on a user's rows as its trainer would."""

import copy
from typing import Any

import onnx

from ort_treeop.diagnostics import TracedSession
from ort_treeop.errors import TreeOpError
from ort_treeop.metadata import VERSION, read_metadata, stored_version, write_metadata
from ort_treeop.predictor import signature
from ort_treeop.predictor.inputs.features import Feed
from ort_treeop.predictor.outputs import Method, converted_outputs, exported_outputs, join
from ort_treeop.runtime.library import register

_FATAL_ONLY = 4  # ONNX Runtime logs each error that it also raises.
_EXTENSIONS_DOMAIN = "ai.onnx.contrib"


class LoadedModel:
    def __init__(self, model: onnx.ModelProto, threads: int | None) -> None:
        self.metadata = metadata = read_metadata(model)
        if metadata is not None and stored_version(model) != str(VERSION):
            # Version 1 holds the user's names where ONNX Runtime may upload them.
            model = copy.deepcopy(model)
            write_metadata(model, metadata)
        self.serialized = served = model.SerializeToString()
        self.features = signature.read_features(model, metadata)
        if metadata is None:
            model = copy.deepcopy(model)
            labels = signature.class_labels(model.graph)
            signature.serve_batches(model.graph)
            self.outputs = exported_outputs(model.graph, labels)
            served = model.SerializeToString()
        else:
            self.outputs = converted_outputs(model.graph, metadata)

        extensions = any(node.domain == _EXTENSIONS_DOMAIN for node in model.graph.node)
        options = register(extensions=extensions)
        options.log_severity_level = _FATAL_ONLY
        try:
            self.traced = TracedSession(served, threads=threads, options=options)
        except Exception as error:  # ONNX Runtime's errors have no base class of their own.
            raise TreeOpError(f"ONNX Runtime cannot load the model: {error}") from error
        self._session = self.traced.session

    def answer(self, name: str, rows: Any) -> Any:
        method = self.outputs.methods.get(name)
        if method is None:
            offered = ", ".join(sorted(self.outputs.methods))
            raise TreeOpError(f"this model has no {name}: it offers {offered}")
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
