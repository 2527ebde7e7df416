"""Run and time a model on one thread, in a process of its own: the builtin can crash."""

import math
import multiprocessing
import time
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort

from ort_treeop.diagnostics import KernelReport, TracedSession
from ort_treeop.errors import TreeOpError, require
from ort_treeop.tools.compare.data import Feeds, graph_inputs

MOST_PASSES = 20
TIMING_SECONDS = 0.5
_FATAL_ONLY = 4


@dataclass(frozen=True)
class Trial:
    outputs: dict[str, np.ndarray]
    seconds: float
    """The best pass over all the rows."""
    kernels: list[KernelReport]


@dataclass(frozen=True)
class Failure:
    stage: str
    """`load` or `run`."""
    reason: str


def fixed_batch(model: onnx.ModelProto) -> int | None:
    """The number of rows that each call must have, if the model fixes it."""
    shapes = (info.type.tensor_type.shape.dim for info in graph_inputs(model))
    return next((dims[0].dim_value for dims in shapes if dims and dims[0].dim_value > 0), None)


def run_trial(
    model: onnx.ModelProto, feeds: Feeds, *, plugin: bool, extensions: bool = False
) -> Trial | Failure:
    other_operators = []
    if extensions:
        package = require("onnxruntime_extensions", extra="extensions")
        other_operators.append(package.get_library_path())
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs,), daemon=True)
    process.start()
    theirs.close()
    stage = "load"
    try:
        ours.send((model.SerializeToString(), _calls(model, feeds), plugin, other_operators))
        while isinstance(message := ours.recv(), str):
            stage = message
    except (EOFError, ConnectionError):
        process.join()
        return Failure(stage, f"it crashed its process (exit code {process.exitcode})")
    finally:
        process.kill()
        process.join()
        ours.close()
    return Failure(stage, str(message)) if isinstance(message, Exception) else message


def _calls(model: onnx.ModelProto, feeds: Feeds) -> list[Feeds]:
    count = len(next(iter(feeds.values())))
    batch = fixed_batch(model) or count
    if count % batch:
        raise TreeOpError(f"the model takes {batch} rows at a time, and there are {count:,}")
    return [
        {name: rows[start : start + batch] for name, rows in feeds.items()}
        for start in range(0, count, batch)
    ]


def _serve(parent: Connection) -> None:
    """Send the name of each new stage, and then a Trial or an error."""
    try:
        model, calls, plugin, other_operators = parent.recv()
        ort.set_default_logger_severity(_FATAL_ONLY)
        options = ort.SessionOptions()
        options.intra_op_num_threads = 1
        for library in other_operators:
            options.register_custom_ops_library(library)
        if plugin:
            traced = TracedSession(model, options=options)
            session = traced.session
        else:
            session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        parent.send("run")
        outputs, seconds = _time_passes(session, calls)
        parent.send(Trial(outputs, seconds, traced.kernels() if plugin else []))
    except KeyboardInterrupt:
        pass  # The parent has it too.
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        parent.send(RuntimeError(" ".join(str(error).split())))


def _time_passes(
    session: ort.InferenceSession, calls: list[Feeds]
) -> tuple[dict[str, np.ndarray], float]:
    best, deadline = math.inf, time.perf_counter() + TIMING_SECONDS
    for _ in range(MOST_PASSES):
        began = time.perf_counter()
        results = [session.run(None, feeds) for feeds in calls]
        best = min(best, time.perf_counter() - began)
        if time.perf_counter() > deadline:
            break
    outputs = {
        info.name: np.concatenate([_as_array(result[place]) for result in results])
        for place, info in enumerate(session.get_outputs())
    }
    return outputs, best


def _as_array(output: Any) -> np.ndarray:
    """A tensor as it is; ZipMap's dictionaries as rows; a sequence of tensors side by side."""
    if not isinstance(output, list) or not output:
        return np.atleast_1d(output)
    if isinstance(output[0], dict):
        return np.array([[row[label] for label in sorted(row)] for row in output], np.float32)
    parts = [_as_array(part) for part in output]
    if len({len(part) for part in parts}) > 1:
        return np.concatenate([part.ravel() for part in parts])
    return np.column_stack([part.reshape(len(part), -1) for part in parts])
