"""The benchmark's tables. Each function measures one workload and gives its row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import onnx

from benchmarks import loading, sessions
from benchmarks.contest import BATCH, BUILTIN, PLUGIN, PLUGIN_AVX2, Contest
from benchmarks.peers import PEERS
from benchmarks.timing import race
from benchmarks.workloads import MAIN, SHAPES, SMALL_TREE, WORKLOADS, AnyWorkload, Workload, cached
from ort_treeop import convert

Row = dict[str, str]


SWEPT_WORKLOADS = [*MAIN, SMALL_TREE]
SMALL_BATCHES = (1, 3, 10, 30, 100, 1_000, BATCH)
LARGE_BATCHES = (100_000, 1_000_000)
PEER_BATCHES = (1, 10, 100, 1_000, BATCH)
PEER_LABELS = [peer.label for peer in PEERS.values()]


def figure(value: float) -> str:
    """Three significant digits, without an exponent."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def _speedup(times: dict[str, float], ours: str, other: str) -> str:
    return figure(times[other] / times[ours]) if ours in times and other in times else ""


def _times(contest: Contest) -> Row:
    times = contest.times(BATCH)
    return {
        label: figure(times[label] / BATCH * 1e6) if label in times else ""
        for label in (PLUGIN, PLUGIN_AVX2, BUILTIN, *PEER_LABELS)
    }


def _speed(contest: Contest) -> Row:
    batch, hundred, one = (contest.times(size) for size in (BATCH, 100, 1))
    return {
        "10,240 rows, vs builtin": _speedup(batch, PLUGIN, BUILTIN),
        "vs oneDAL": _speedup(batch, PLUGIN, PEERS["onedal"].label),
        "AVX2 forced, vs builtin": _speedup(batch, PLUGIN_AVX2, BUILTIN),
        "100 rows, vs builtin": _speedup(hundred, PLUGIN, BUILTIN),
        "One row, vs builtin": _speedup(one, PLUGIN, BUILTIN),
    }


def _shapes(contest: Contest) -> Row:
    times = contest.times(BATCH)
    best = min(times.keys() & PEER_LABELS, key=times.__getitem__, default="")
    return {
        "vs builtin": _speedup(times, PLUGIN, BUILTIN),
        "vs best peer": _speedup(times, PLUGIN, best),
        "Best peer": best,
    }


def sweep(contest: Contest) -> dict[int, dict[str, float]]:
    """Seconds per call, by batch size and engine. Only some workloads get the slow cases."""
    swept = contest.workload in SWEPT_WORKLOADS
    return {
        size: contest.times(size, None if swept and size in PEER_BATCHES else (BUILTIN, PLUGIN))
        for size in SMALL_BATCHES + (LARGE_BATCHES if swept else ())
    }


def _batches(contest: Contest) -> Row:
    times = sweep(contest)
    return {
        f"{size:,}": _speedup(times.get(size, {}), PLUGIN, BUILTIN)
        for size in SMALL_BATCHES + LARGE_BATCHES
    }


def _latency(contest: Contest) -> Row:
    engines = {
        "Empty session": sessions.as_engine(sessions.empty_session(contest.pool.dtype)),
        PLUGIN: contest.engines[PLUGIN],
        BUILTIN: contest.engines[BUILTIN],
    }
    times = contest.race(engines, 1)
    times[f"{PLUGIN} above empty"] = times[PLUGIN] - times["Empty session"]
    return {label: f"{seconds * 1e6:.1f}" for label, seconds in times.items()}


def _threads(contest: Contest) -> Row:
    pair = sessions.plugin_session(contest.workload.onnx_path(), threads=2)
    one, rows = contest.engines[PLUGIN], contest.pool[:BATCH]
    engines = {"one": one, "two": contest.checked_plugin("2 threads", pair, rows, one(rows))}
    return {
        f"Batch of {size:,}": _speedup(contest.race(engines, size), "two", "one")
        for size in (1, 100, BATCH, 100_000)
    }


def _loading(contest: Contest) -> Row:
    workload = contest.workload
    path, rows = workload.onnx_path(), workload.rows(BATCH)
    builtin = loading.measure_load(path, rows, plugin=False)
    plugin = loading.measure_load(path, rows, plugin=True)
    nodes = loading.count_nodes(path)
    growth = ""
    if workload in MAIN:
        tenth = cached(f"{workload.name}.tenth.onnx", partial(loading.write_first_tenth, path))
        seconds = loading.measure_load(tenth, rows, plugin=True).seconds
        growth = f"{figure(plugin.seconds / seconds)} for {nodes / loading.count_nodes(tenth):.1f}"
    return {
        "Builtin, ms": figure(builtin.seconds * 1e3),
        f"{PLUGIN}, ms": figure(plugin.seconds * 1e3),
        "Ratio": figure(plugin.seconds / builtin.seconds),
        "Growth in time, for nodes": growth,
        "Table bytes a node": figure(plugin.table_bytes / nodes),
        "Builtin, resident MB": f"{builtin.resident_bytes / 1e6:,.1f}",
        f"{PLUGIN}, resident MB": f"{plugin.resident_bytes / 1e6:,.1f}",
    }


def _converted(contest: Contest) -> Row:
    workload = contest.workload
    assert isinstance(workload, Workload)
    checked, expected = contest.trainer_answers
    plugins = {"float32": sessions.plugin_session(convert(workload.model(), dtype="float32"))}
    default = convert(workload.model())
    kind = default.graph.input[0].type.tensor_type.elem_type
    dtype = onnx.helper.tensor_dtype_to_np_dtype(kind).name
    if dtype not in plugins:
        plugins[dtype] = sessions.plugin_session(default)

    engines = {"legacy": contest.engines[PLUGIN]}
    for name, plugin in plugins.items():
        engines[name] = contest.checked_plugin(name, plugin, checked.astype(name), expected)
    pools = {name: contest.pool.astype(name) for name in plugins} | {"legacy": contest.pool}
    times = race(engines, pools, BATCH)
    return {
        "Legacy export, µs a row": figure(times["legacy"] / BATCH * 1e6),
        "float32, vs legacy": _speedup(times, "float32", "legacy"),
        "Default dtype": dtype,
        "Default, vs legacy": _speedup(times, dtype, "legacy"),
    }


@dataclass(frozen=True)
class Section:
    workloads: Sequence[AnyWorkload]
    measure: Callable[[Contest], Row]


_ALL = list(WORKLOADS.values())
SECTIONS = {
    "times": Section(_ALL, _times),
    "speed": Section(MAIN, _speed),
    "shapes": Section(SHAPES, _shapes),
    "batches": Section(_ALL, _batches),
    "latency": Section(SWEPT_WORKLOADS, _latency),
    "threads": Section(MAIN, _threads),
    "loading": Section(_ALL, _loading),
    "converted": Section(MAIN, _converted),
}
