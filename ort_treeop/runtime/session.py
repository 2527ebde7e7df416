"""Load a model on ONNX Runtime. Every session of the package is made here."""

import os
import re
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

import onnx
import onnxruntime as ort
from google.protobuf.message import DecodeError

from ort_treeop.compiled import binding
from ort_treeop.errors import TreeOpError
from ort_treeop.runtime.forks import keep_in_children
from ort_treeop.runtime.library import register, register_extensions
from ort_treeop.runtime.reports import KernelReport, kernel_reports

Loadable = onnx.ModelProto | bytes | str | os.PathLike[str]

_FATAL_ONLY = 4  # ONNX Runtime logs each error that it also raises.
_EXTENSIONS_DOMAINS = ("ai.onnx.contrib", "com.microsoft.extensions")

# ONNX Runtime gives each domain of a plugin the opsets 1 to 1000, and a model that does not import
# a domain its last opset. No plugin can change either, and none of ONNX's operators has that opset.
_ML_DOMAIN = "ai.onnx.ml"
_ASSUMED_OPSET = re.compile(
    r'"ai\.onnx\.ml".*No Op registered for (\w+) with domain_version of 1000'
)
_ADD_IMPORT = f'add it, as in model.opset_import.add(domain="{_ML_DOMAIN}", version=5)'


class SessionError(TreeOpError):
    """ONNX Runtime would not load or run a model. `reason` is its own words, on one line."""

    def __init__(self, action: str, reason: str) -> None:
        super().__init__(action, reason)
        self.action, self.reason = action, " ".join(reason.split())

    def __str__(self) -> str:
        # A graph refuses a row by failing in a node that is named for the reason.
        if refusal := re.search(r"Name:'Gather_\d+: (.*)' Status Message: indices", self.reason):
            return f"a row is refused: {refusal[1]}"
        return f"ONNX Runtime cannot {self.action} the model: {self.reason}"


class Session:
    """A session runs a model on the CPU. `session` is its `onnxruntime.InferenceSession`.

    plugin: run the tree nodes on our kernel, and not on the builtin.
    threads: how many one call may use. By default, one for each core.
    extensions: load onnxruntime-extensions at once, and not only if the model turns out to need it.
    optimize: let ONNX Runtime rewrite the graph and work out its constant parts.
    options: used as they are. Without them, nothing is logged.
    settings: the kernel's `ort_treeop.*` entries, such as `isa` and `engine`.
    """

    def __init__(
        self,
        model: Loadable,
        *,
        plugin: bool = True,
        threads: int | None = None,
        extensions: bool = False,
        optimize: bool = True,
        options: ort.SessionOptions | None = None,
        **settings: str | None,
    ) -> None:
        may_add_extensions = options is None and not extensions
        if options is None:
            options = ort.SessionOptions()
            options.log_severity_level = _FATAL_ONLY
        if threads is not None:
            options.intra_op_num_threads = threads
            settings["threads"] = str(threads)  # A plugin cannot ask for that.
        if not optimize:
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        if extensions:
            register_extensions(options)
        if plugin:
            register(options)
        self._tag = uuid.uuid4().hex
        for key, value in {"tag": self._tag, **settings}.items():
            if value is not None:
                options.add_session_config_entry(f"ort_treeop.{key}", value)

        source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
        if plugin and options.optimized_model_filepath and _lacks_ml_import(source):
            raise TreeOpError(
                f"the model does not import {_ML_DOMAIN}, so the optimized file would load only "
                f"with the plugin: save it from a session without the plugin, or {_ADD_IMPORT}"
            )
        try:
            self.session = self._load(source, options, may_add_extensions)
        except TreeOpError:
            raise
        except Exception as error:  # ONNX Runtime's errors have no base class of their own.
            if plugin and (found := _ASSUMED_OPSET.search(str(error))):
                cause = f"its {found[1]} node is of {_ML_DOMAIN}, which the model does not import"
                raise SessionError("load", f"{cause}. With a plugin, {_ADD_IMPORT}") from error
            self._fail("load", error)
        keep_in_children(self.session)

    def run(self, feeds: Mapping[str, Any], outputs: Sequence[str] | None = None) -> list[Any]:
        """Return the named outputs, or else every output of the model."""
        try:
            return list(self.session.run(outputs, dict(feeds)))
        except Exception as error:
            self._fail("run", error)

    def kernels(self) -> list[KernelReport]:
        """Report each of our kernels in this session. A model without tree nodes has none."""
        return kernel_reports(self._tag)

    def _fail(self, action: str, error: Exception) -> NoReturn:
        raise SessionError(action, str(error)) from error

    def _load(self, source: Any, options: ort.SessionOptions, may_add_extensions: bool) -> Any:
        try:
            return self._create(source, options)
        except Exception as error:
            # The error names the domain of the missing operator, wherever in the model it is.
            if not (may_add_extensions and any(name in str(error) for name in _EXTENSIONS_DOMAINS)):
                raise
        register_extensions(options)
        return self._create(source, options)

    def _create(self, source: Any, options: ort.SessionOptions) -> Any:
        # Its fallback would only print to standard output, and try the same provider again.
        return ort.InferenceSession(source, options, ["CPUExecutionProvider"], enable_fallback=0)


class BoundSession(Session):
    """Predictor's sessions run through our binding, so `session` is a `binding.Session`."""

    def __init__(self, model: onnx.ModelProto, threads: int | None) -> None:
        self._outputs = [value.name for value in model.graph.output]
        super().__init__(model, threads=threads)

    def run(self, feeds: Mapping[str, Any], outputs: Sequence[str] | None = None) -> list[Any]:
        return super().run(feeds, outputs or self._outputs)

    def _create(self, source: Any, options: ort.SessionOptions) -> Any:
        # A pattern would be kept for each number of rows, and saves no time here.
        options.enable_mem_pattern = False
        # Each session has its own threads, and idle ones that spin take the others' cores.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")

        def register_binding() -> bytes:
            options.register_custom_ops_library(binding.PATH)  # See native/python/session.h.
            return source

        return _WeaklyHeld(register_binding)


class _WeaklyHeld(binding.Session):
    """Unlike its base, a Python class can have weak references, which a fork needs."""


def _lacks_ml_import(source: bytes | str | os.PathLike[str]) -> bool:
    try:
        data = source if isinstance(source, bytes) else Path(source).read_bytes()
        imports = onnx.ModelProto.FromString(data).opset_import
    except (OSError, DecodeError):  # An .ort file imports every domain.
        return False
    return all(entry.domain != _ML_DOMAIN for entry in imports)
