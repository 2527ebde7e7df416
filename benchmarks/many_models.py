"""Time Predictors with default settings beside ones with `threads=1`.

python -m benchmarks.many_models

Many of them, called in turn beside a busy process, should not slow each other. One alone should
gain from the other cores. The machine must be otherwise idle.
"""

import contextlib
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from typing import Any

import lightgbm
import numpy as np

from benchmarks import page
from ort_treeop import Predictor

MODELS = 19
BATCHES = (1, 100, 500, 2_000, 10_000)
ROUNDS, SAMPLE_SECONDS = 9, 0.05


@contextlib.contextmanager
def busy_process() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def sample(predictors: Sequence[Predictor], rows: Any) -> float:
    """Give the mean seconds of a call, over long enough to take in the scheduler's delays."""
    began, calls = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - began) < SAMPLE_SECONDS:
        for predictor in predictors:
            predictor.predict(rows)
        calls += len(predictors)
    return elapsed / calls


def table(model: str, count: int, pool: Any) -> str:
    booster = lightgbm.Booster(model_str=model)
    sides = [[Predictor(booster, threads=n) for _ in range(count)] for n in (1, None)]
    rows = []
    for batch in BATCHES:
        samples = [[sample(side, pool[:batch]) for side in sides] for _ in range(ROUNDS)]
        single, default = map(statistics.median, zip(*samples, strict=True))
        rows.append(
            {
                "Rows": f"{batch:,}",
                "`threads=1`, µs": f"{single * 1e6:,.1f}",
                "Default, µs": f"{default * 1e6:,.1f}",
                "Default's share of the time": f"{default / single:.2f}",
            }
        )
    return page.markdown_table(rows)


def main() -> None:
    pool = np.random.default_rng(0).normal(size=(max(BATCHES), 16))
    settings = {"num_leaves": 63, "num_threads": 1, "verbose": -1}
    data = lightgbm.Dataset(pool, np.tanh(pool * pool[:, ::-1] + pool).sum(axis=1))
    model = lightgbm.train(settings, data, 500).model_to_string()
    print(f"## One Predictor alone\n\n{table(model, 1, pool)}\n")
    with busy_process():
        print(f"## {MODELS} in turn, beside a busy process\n\n{table(model, MODELS, pool)}")


if __name__ == "__main__":
    main()
