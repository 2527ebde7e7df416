"""The time and memory that creating a session takes, measured in a new process."""

import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import onnx
import psutil

from benchmarks import sessions
from benchmarks.workloads import WORKLOADS, Workload
from ort_treeop import Predictor
from ort_treeop.diagnostics import available_isas
from ort_treeop.runtime.heap import release_freed_memory

Result = TypeVar("Result")

REPEATS = 5
REPEAT_SECONDS = 0.5


@dataclass(frozen=True)
class Load:
    seconds: float
    resident_bytes: int
    """How much the process grew, from before the session to after its first call."""
    table_bytes: int


def measure_load(path: Path, rows: np.ndarray, *, plugin: bool) -> Load:
    return in_new_process(_load, path, rows, plugin)


def in_new_process(work: Callable[..., Result], *arguments: Any) -> Result:
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as process:
        return process.submit(work, *arguments).result()


def predictor_memory(source: Path | str, rows: np.ndarray) -> tuple[int, int]:
    """How far a Predictor of a file or a workload grows a Linux process: for good, and at most."""
    workload = WORKLOADS.get(str(source))
    model = workload.model() if isinstance(workload, Workload) else source
    release_freed_memory()
    Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak so far.
    before = psutil.Process().memory_info().rss
    predictor = Predictor(model, threads=1)
    predictor.predict(rows)
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return psutil.Process().memory_info().rss - before, int(peak) * 1024 - before


def _load(path: Path, rows: np.ndarray, plugin: bool) -> Load:
    sessions.as_engine(sessions.empty_session(rows.dtype))(rows)  # ONNX Runtime's own start-up.
    available_isas()  # Maps our library.
    process = psutil.Process()
    before = process.memory_info().rss
    seconds: list[float] = []
    while len(seconds) < REPEATS and sum(seconds) < REPEAT_SECONDS:
        began = time.perf_counter()
        traced = sessions.plugin_session(path) if plugin else None
        session = traced.session if traced else sessions.builtin_session(path)
        seconds.append(time.perf_counter() - began)
        if len(seconds) == 1:
            sessions.as_engine(session)(rows)
            resident_bytes = process.memory_info().rss - before
            table_bytes = sum(kernel.table_bytes for kernel in traced.kernels()) if traced else 0
        del traced, session
    return Load(min(seconds), resident_bytes, table_bytes)


def count_nodes(path: Path) -> int:
    """Splits and leaves. The legacy operators list leaves among the nodes; v5 lists them apart."""
    return sum(
        len(attribute.ints)
        for node in onnx.load(path).graph.node
        for attribute in node.attribute
        if attribute.name in ("nodes_featureids", "leaf_targetids")
    )


def write_first_tenth(source: Path, target: Path) -> None:
    """Save a legacy regressor with only the first tenth of its trees."""
    model = onnx.load(source)
    (node,) = (each for each in model.graph.node if each.op_type == "TreeEnsembleRegressor")
    tree_ids = {
        attribute.name.removesuffix("treeids"): np.array(attribute.ints)
        for attribute in node.attribute
        if attribute.name.endswith("_treeids")
    }
    for prefix, ids in tree_ids.items():
        kept = np.searchsorted(ids, (ids[-1] + 1) // 10)  # Exporters write tree after tree.
        for attribute in node.attribute:
            if attribute.name.startswith(prefix):
                del attribute.ints[kept:], attribute.floats[kept:], attribute.strings[kept:]
    onnx.save(model, target)
