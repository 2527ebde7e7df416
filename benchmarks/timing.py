"""Time several engines in turn, on rows that none of them has just seen."""

import gc
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

Predict = Callable[[Any], Any]

ROUNDS = 7
SAMPLE_SECONDS = 0.02
"""Short calls are repeated, each on new rows, until a sample lasts this long."""
ENGINE_SECONDS = 1.5
"""An engine leaves the race once its samples have taken this long."""


@dataclass
class _Runner:
    predict: Predict
    pool: Any
    batch: int
    seconds: float
    calls_made: int = 0
    spent: float = 0.0
    latest: float = math.inf
    best: float = math.inf

    def sample(self) -> None:
        self._time_calls()
        if self.latest < self.seconds:
            # Those calls only refilled the cache after the other engines, and sized the sample.
            self._time_calls()
        self.best = min(self.best, self.latest)

    def _time_calls(self) -> None:
        count = max(1, round(self.seconds / self.latest))
        in_pool = len(self.pool) // self.batch
        starts = [(self.calls_made + call) % in_pool * self.batch for call in range(count)]
        batches = [self.pool[start : start + self.batch] for start in starts]
        predict = self.predict
        began = time.perf_counter()
        for rows in batches:
            predict(rows)
        elapsed = time.perf_counter() - began
        self.calls_made += count
        self.spent += elapsed
        self.latest = elapsed / count


def race(
    engines: Mapping[str, Predict],
    pools: Mapping[str, Any],
    batch: int,
    rounds: int = ROUNDS,
    sample_seconds: float = SAMPLE_SECONDS,
) -> dict[str, float]:
    """Each engine's best seconds per call, as it goes through its pool of rows in order.

    A pool is anything with a length that can be sliced. The slicing is not timed.
    """
    runners = {
        name: _Runner(predict, pools[name], batch, sample_seconds)
        for name, predict in engines.items()
    }
    gc.disable()
    try:
        for _ in range(rounds):
            for runner in runners.values():
                if runner.spent < ENGINE_SECONDS:
                    runner.sample()
    finally:
        gc.enable()
    return {name: runner.best for name, runner in runners.items()}
