"""The benchmark's models: trained once, exported, and kept in benchmarks/cache/.

`python -m benchmarks.workloads [NAME ...]` fills the cache ahead of a run.
ORT_TREEOP_BENCHMARK_CACHE names another folder for it.
"""

import os
import pickle
import sys
import time
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from benchmarks import trainers
from benchmarks.datasets import Dataset
from ort_treeop import convert
from ort_treeop.files import atomic_output

CACHE = Path(os.environ.get("ORT_TREEOP_BENCHMARK_CACHE", Path(__file__).parent / "cache"))
PUBLIC_DATA_VARIABLE = "ORT_TREEOP_TEST_DATA"


class PublicDataMissingError(Exception):
    """The folder of other people's models has not been named."""


@dataclass(frozen=True)
class Workload:
    """A model that we train ourselves."""

    name: str
    description: str
    trainer: trainers.Trainer
    parameters: dict[str, Any]
    dataset: Dataset = field(default_factory=Dataset)
    v5: bool = False
    """The file comes from `ort_treeop.convert`, as no exporter writes this shape."""

    def model(self) -> Any:
        """The trainer's fitted model."""
        return pickle.loads(cached(f"{self.name}.pickle", self._train).read_bytes())

    def onnx_path(self) -> Path:
        return cached(f"{self.name}.onnx", lambda draft: onnx.save(self._export(), draft))

    def rows(self, count: int, seed: int = 0) -> np.ndarray:
        """Rows that the trainer has not seen. Each seed gives other rows."""
        return self.dataset.rows(count, _generator(self.name, seed))

    def _train(self, draft: Path) -> None:
        draft.write_bytes(pickle.dumps(self.trainer.fit(self.dataset, self.parameters)))

    def _export(self) -> onnx.ModelProto:
        if self.v5:
            return convert(self.model(), dtype=self.dataset.dtype)
        return self.trainer.export(self.model(), self.dataset.columns)


@dataclass(frozen=True)
class PublicWorkload:
    """Someone else's exported model, with sample rows and without the trainer's own model."""

    name: str
    description: str
    model_file: str
    rows_file: str
    columns: int

    def onnx_path(self) -> Path:
        return cached(
            f"{self.name}.onnx", lambda draft: draft.write_bytes(_public(self.model_file))
        )

    def rows(self, count: int, seed: int = 0) -> np.ndarray:
        """Draw each column apart from the others: the sample alone is few enough to be learnt."""
        path = cached(f"{self.name}.csv", lambda draft: draft.write_bytes(_public(self.rows_file)))
        sample = np.loadtxt(path, delimiter=",", usecols=range(self.columns), dtype=np.float32)
        picks = _generator(self.name, seed).integers(len(sample), size=(count, self.columns))
        return np.take_along_axis(sample, picks, axis=0)


AnyWorkload = Workload | PublicWorkload


def cached(name: str, write: Callable[[Path], object]) -> Path:
    """The cache's file of this name, which `write` makes if it is not there yet."""
    path = CACHE / name
    if not path.exists():
        CACHE.mkdir(exist_ok=True)
        with atomic_output(path) as draft:
            write(draft)
    return path


def _generator(name: str, seed: int) -> np.random.Generator:
    return np.random.default_rng([zlib.crc32(name.encode()), seed])


def _public(name: str) -> bytes:
    folder = os.environ.get(PUBLIC_DATA_VARIABLE)
    if not folder:
        raise PublicDataMissingError(
            f"set {PUBLIC_DATA_VARIABLE} to the folder that holds public/{name}"
        )
    return (Path(folder) / "public" / name).read_bytes()


_XGB_D6 = {"n_estimators": 500, "max_depth": 6, "learning_rate": 0.1}
_LGB_31 = {"n_estimators": 500, "num_leaves": 31}
_RF_D8 = {"n_estimators": 100, "max_depth": 8}

MAIN = [
    Workload("xgb_d6", "XGBoost, 500 trees, depth 6", trainers.XGBOOST, _XGB_D6),
    Workload("lgb_31", "LightGBM, 500 trees, 31 leaves", trainers.LIGHTGBM, _LGB_31),
    Workload("xgb_d8", "XGBoost, 500 trees, depth 8", trainers.XGBOOST, _XGB_D6 | {"max_depth": 8}),
    Workload(
        "lgb_255",
        "LightGBM, 300 trees, 255 leaves",
        trainers.LIGHTGBM,
        {"n_estimators": 300, "num_leaves": 255},
    ),
    Workload(
        "rf_deep",
        "scikit-learn forest, 100 unpruned trees",
        trainers.RANDOM_FOREST,
        {"n_estimators": 100, "max_features": 0.2},
    ),
]
SHAPES: list[AnyWorkload] = [
    Workload(
        "xgb_10class",
        "XGBoost, 10 classes, 1,000 trees, depth 6",
        trainers.XGBOOST,
        _XGB_D6 | {"n_estimators": 100},
        Dataset(classes=10),
    ),
    Workload(
        "rf_10class",
        "scikit-learn forest, 10 classes, 100 trees, depth 8",
        trainers.RANDOM_FOREST,
        _RF_D8,
        Dataset(classes=10),
    ),
    Workload(
        "rf_10class_v5",
        "scikit-learn forest, 10 classes, 100 trees, depth 8, v5",
        trainers.RANDOM_FOREST,
        _RF_D8,
        Dataset(classes=10),
        v5=True,
    ),
    Workload(
        "lgb_categories",
        "LightGBM, 500 trees, 8 columns of 3 to 200 categories",
        trainers.LIGHTGBM,
        _LGB_31,
        Dataset(cardinalities=(3, 5, 8, 12, 20, 50, 100, 200)),
    ),
    Workload(
        "xgb_nan",
        "XGBoost, 500 trees, depth 6, 20% NaN",
        trainers.XGBOOST,
        _XGB_D6,
        Dataset(missing=0.2),
    ),
    Workload(
        "lgb_double",
        "LightGBM, 500 trees, 31 leaves, float64, v5",
        trainers.LIGHTGBM,
        _LGB_31,
        Dataset(dtype="float64"),
        v5=True,
    ),
    Workload(
        "lgb_wide",
        "LightGBM, 500 trees, 1,000 columns",
        trainers.LIGHTGBM,
        _LGB_31,
        Dataset(columns=1000),
    ),
    Workload(
        "sklearn_gb",
        "scikit-learn GradientBoosting, 500 trees, depth 7",
        trainers.GRADIENT_BOOSTING,
        {"n_estimators": 500, "max_depth": 7, "subsample": 0.5, "max_features": 0.2},
    ),
    Workload(
        "catboost",
        "CatBoost, 1,000 oblivious trees, depth 6",
        trainers.CATBOOST,
        {"iterations": 1000, "depth": 6},
    ),
    PublicWorkload(
        "higgs",
        "Treebeard's higgs model: XGBoost, 100 trees",
        "treebeard/higgs.onnx",
        "treebeard/higgs.csv",
        columns=28,
    ),
]
SMALL_TREE = Workload(
    "small_tree", "One scikit-learn tree, depth 4", trainers.DECISION_TREE, {"max_depth": 4}
)
WORKLOADS: dict[str, AnyWorkload] = {each.name: each for each in [*MAIN, *SHAPES, SMALL_TREE]}


if __name__ == "__main__":
    for name in sys.argv[1:] or WORKLOADS:
        start = time.perf_counter()
        print(WORKLOADS[name].onnx_path(), f"{time.perf_counter() - start:.0f} s", flush=True)
