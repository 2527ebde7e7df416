"""ONNX Runtime sessions as engines to race: the builtin, the plugin and an empty graph."""

from pathlib import Path

import numpy as np
import onnxruntime as ort
from onnx import ModelProto, helper

from benchmarks.timing import Predict
from ort_treeop.diagnostics import TracedSession


def builtin_session(source: Path | bytes) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return ort.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def plugin_session(
    source: Path | ModelProto, *, isa: str | None = None, threads: int = 1
) -> TracedSession:
    traced = TracedSession(source, isa=isa, threads=threads)
    kernels = traced.kernels()
    if not kernels or (isa and any(kernel.isa != isa for kernel in kernels)):
        raise RuntimeError(f"the session is not on our {isa or 'best'} kernel: {kernels}")
    return traced


def empty_session(dtype: np.dtype) -> ort.InferenceSession:
    """One Identity node: what `session.run` costs before any tree is evaluated."""
    kind = helper.np_dtype_to_tensor_dtype(dtype)
    graph = helper.make_graph(
        [helper.make_node("Identity", ["X"], ["Y"])],
        "empty",
        [helper.make_tensor_value_info("X", kind, [None, None])],
        [helper.make_tensor_value_info("Y", kind, [None, None])],
    )
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 21)])
    return builtin_session(model.SerializeToString())


def as_engine(session: ort.InferenceSession) -> Predict:
    name = session.get_inputs()[0].name
    return lambda rows: session.run(None, {name: rows})[-1]
