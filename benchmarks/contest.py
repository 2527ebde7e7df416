"""One workload's engines, checked against one another before any is timed."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from benchmarks import sessions
from benchmarks.peers import Peer, trainer_predictor
from benchmarks.timing import Predict, race
from benchmarks.workloads import AnyWorkload, Workload
from ort_treeop.diagnostics import TracedSession, available_isas

BUILTIN = "Builtin"
PLUGIN = "ort-treeop"
PLUGIN_AVX2 = "ort-treeop, AVX2"

BATCH = 10_240
POOL_ROWS = 2**17
POOL_CELLS = 2**25
CHECKED_ROWS = 1_100
TOLERANCE = 1e-5
"""Of the largest score. The builtin and several peers add up in float32."""


class Contest:
    def __init__(self, workload: AnyWorkload, peers: Sequence[Peer]) -> None:
        self.workload = workload
        self._peers = peers
        self._times: dict[int, dict[str, float]] = {}

    @cached_property
    def engines(self) -> dict[str, Predict]:
        """The builtin, the plugin, and each peer that runs the model."""
        path = self.workload.onnx_path()
        engines = {BUILTIN: sessions.as_engine(sessions.builtin_session(path))}
        rows = self.workload.rows(CHECKED_ROWS, seed=1)
        expected = engines[BUILTIN](rows)
        isas: dict[str, str | None] = {PLUGIN: None}
        if "avx2" in available_isas()[1:]:
            isas[PLUGIN_AVX2] = "avx2"
        for label, isa in isas.items():
            plugin = sessions.plugin_session(path, isa=isa)
            engines[label] = self.checked_plugin(label, plugin, rows, expected)
        if isinstance(self.workload, Workload):
            self._check(BUILTIN, engines[BUILTIN], *self.trainer_answers)
            for peer in self._peers:
                if predict := peer.load(self.workload):
                    engines[peer.label] = predict
                    if peer.same_model:
                        self._check(peer.label, predict, *self.trainer_answers)
        return engines

    @cached_property
    def trainer_answers(self) -> tuple[np.ndarray, np.ndarray]:
        """Rows, and the trainer's scores for them.

        Exporters and peers round thresholds, so a row within one float32 step of one is left out.
        """
        assert isinstance(self.workload, Workload)
        predict = trainer_predictor(self.workload)
        rows = self.workload.rows(CHECKED_ROWS, seed=1)
        step = np.spacing(rows.astype(np.float32))
        step[:, : len(self.workload.dataset.cardinalities)] = 0
        below, scores, above = (_scores(predict, each) for each in (rows - step, rows, rows + step))
        clear = ((below == scores) & (above == scores)).all(axis=1)
        return rows[clear], scores[clear]

    def checked_plugin(
        self, label: str, plugin: TracedSession, rows: np.ndarray, expected: np.ndarray
    ) -> Predict:
        predict = sessions.as_engine(plugin.session)
        self._check(label, predict, rows, expected)
        if not all(kernel.calls for kernel in plugin.kernels()):
            raise RuntimeError(f"{self.workload.name}: our kernel did not run in {label}")
        return predict

    def times(self, batch: int, labels: Sequence[str] | None = None) -> dict[str, float]:
        """Seconds per call for these engines (all by default), measured once for all sections."""
        wanted = {label: self.engines[label] for label in labels or self.engines}
        if not wanted.keys() <= self._times.get(batch, {}).keys():
            self._times[batch] = self.race(wanted, batch)
        return self._times[batch]

    def race(self, engines: Mapping[str, Predict], batch: int) -> dict[str, float]:
        pool = self.pool if batch <= len(self.pool) else self.workload.rows(batch)
        return race(engines, dict.fromkeys(engines, pool), batch)

    @cached_property
    def pool(self) -> np.ndarray:
        """Far more rows than a branch predictor can learn."""
        columns = self.workload.rows(1).shape[1]
        return self.workload.rows(min(POOL_ROWS, POOL_CELLS // columns))

    def _check(self, label: str, predict: Predict, rows: np.ndarray, expected: np.ndarray) -> None:
        expected = expected.reshape(len(rows), -1)
        errors = np.abs(_scores(predict, rows) - expected).max(axis=1)
        wrong = ~(errors <= TOLERANCE * max(1, np.abs(expected).max()))
        if wrong.any():
            raise RuntimeError(
                f"{self.workload.name}: {label} disagrees on {wrong.sum()} of {len(rows)} rows, "
                f"by up to {errors.max():.3g}"
            )


def _scores(predict: Predict, rows: np.ndarray) -> np.ndarray:
    return np.asarray(predict(rows)).reshape(len(rows), -1)
