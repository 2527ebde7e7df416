"""Convert one scikit-learn workload with ort-treeop and with skl2onnx, each in its own process.

    python -m benchmarks.conversion [--workload rf_deep] [--only ort-treeop]

The time runs from the fitted model to the serialised file, without imports. The peak is the whole
process's resident memory, so it includes the fitted model.
"""

import argparse
import importlib
import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import ort_treeop
from benchmarks.workloads import WORKLOADS

CONVERTERS = ("ort-treeop", "skl2onnx")
SKLEARN_WORKLOADS = ("rf_deep", "rf_10class", "sklearn_gb", "small_tree")


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    file_bytes: int


def _fill_cache(name: str) -> None:
    WORKLOADS[name].model()


def _measure(name: str, converter: str) -> Cost:
    workload = WORKLOADS[name]
    model = workload.model()
    is_ours = converter == "ort-treeop"
    importlib.import_module("ort_treeop.conversion.readers.sklearn" if is_ours else "skl2onnx")

    started, cpu_started = time.perf_counter(), time.process_time()
    if is_ours:
        proto = ort_treeop.convert(model)
    else:
        proto = workload.trainer.export(model, workload.dataset.columns)
    size = len(proto.SerializeToString())
    seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - cpu_started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return Cost(seconds, cpu_seconds, peak * (1 if sys.platform == "darwin" else 1024), size)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--workload", choices=SKLEARN_WORKLOADS, default="rf_deep")
    parser.add_argument("--only", choices=CONVERTERS, help="run one converter alone")
    arguments = parser.parse_args()

    costs = {}
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        pool.submit(_fill_cache, arguments.workload).result()
        print("| Converter | Seconds | CPU seconds | Peak memory (GB) | File (MB) |")
        print("|---|---:|---:|---:|---:|", flush=True)
        for converter in [arguments.only] if arguments.only else CONVERTERS:
            cost = costs[converter] = pool.submit(_measure, arguments.workload, converter).result()
            print(
                f"| {converter} | {cost.seconds:.1f} | {cost.cpu_seconds:.1f} "
                f"| {cost.peak_bytes / 1e9:.2f} | {cost.file_bytes / 1e6:.0f} |",
                flush=True,
            )
    if not arguments.only:
        ratio = costs["skl2onnx"].seconds / costs["ort-treeop"].seconds
        print(f"\nskl2onnx takes {ratio:.1f} times as long on {arguments.workload}.")


if __name__ == "__main__":
    main()
