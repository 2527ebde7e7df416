"""The other engines, each on one thread and through its fastest Python call."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import trainers
from benchmarks.timing import Predict
from benchmarks.workloads import CACHE, Workload, cached


@dataclass(frozen=True)
class Peer:
    label: str
    load: Callable[[Workload], Predict | None]
    """Gives None for a model that the peer cannot run."""
    same_model: bool = True


def trainer_predictor(workload: Workload) -> Predict:
    model = workload.model()
    if workload.trainer is trainers.XGBOOST:
        booster = model.get_booster()
        booster.set_param({"nthread": 1})
        return booster.inplace_predict
    if workload.trainer is trainers.LIGHTGBM:
        return partial(model.booster_.predict, num_threads=1)
    predict = model.predict_proba if workload.dataset.classes else model.predict
    return partial(predict, thread_count=1) if workload.trainer is trainers.CATBOOST else predict


def _onedal(workload: Workload) -> Predict | None:
    import daal4py

    # It imports neither categories nor a forest of many classes, and Treelite no lone tree.
    many_class_forest = workload.trainer is trainers.RANDOM_FOREST and workload.dataset.classes
    lone_tree = workload.trainer is trainers.DECISION_TREE
    if workload.dataset.cardinalities or many_class_forest or lone_tree:
        return None

    def convert(draft: Path) -> None:
        source = workload.model()
        if workload.trainer.library == "scikit-learn":
            import treelite

            source = treelite.sklearn.import_model(source)
        draft.write_bytes(pickle.dumps(daal4py.mb.convert_model(source)))

    daal4py.daalinit(1)
    model = pickle.loads(cached(f"{workload.name}.onedal.pickle", convert).read_bytes())
    return model.predict_proba if workload.dataset.classes else model.predict


def _lleaves(workload: Workload) -> Predict | None:
    if workload.trainer is not trainers.LIGHTGBM:
        return None
    import lleaves

    text = cached(f"{workload.name}.txt", lambda draft: workload.model().booster_.save_model(draft))
    model = lleaves.Model(model_file=str(text))
    model.compile(
        cache=str(CACHE / f"{workload.name}.lleaves.o"),
        use_fp64=workload.dataset.dtype == "float64",
        # Inlining trees of 255 leaves takes LLVM over 10 minutes and 7 GB, to save a call a tree.
        finline=workload.parameters["num_leaves"] < 255,
    )
    return partial(model.predict, n_jobs=1)


def lignum_modes(path: Path) -> dict[str, Any]:
    """lignum's interpreter, and its compiled trees for any trainer's file but CatBoost's."""
    import lignum

    modes = {"lignum": lignum.load(str(path))}
    if path.suffix != ".cbm":
        library = cached(
            f"{path.name}.lignum.so", lambda to: lignum.load(str(path)).compile(library=to)
        )
        modes["lignum, compiled"] = lignum.load(str(path), compiled=library)
    return modes


def _ydf(workload: Workload) -> Predict:
    import ydf

    ydf.verbose(0)
    categorical = len(workload.dataset.cardinalities)

    def table(rows: np.ndarray) -> dict[str, np.ndarray]:
        codes = {f"c{column}": rows[:, column].astype(np.int32) for column in range(categorical)}
        return {"x": rows[:, categorical:], **codes}

    def train(draft: Path) -> None:
        rows, target = workload.dataset.training_data()
        draft.write_bytes(_ydf_learner(workload).train(table(rows) | {"y": target}).serialize())

    model = ydf.deserialize_model(cached(f"{workload.name}.ydf", train).read_bytes())
    return lambda rows: model.predict(table(rows), num_threads=1)


def _ydf_learner(workload: Workload) -> Any:
    """A learner for as many trees as the workload has, with the same limit on depth or leaves."""
    import ydf

    dataset, wanted = workload.dataset, workload.parameters
    depth = wanted.get("max_depth", wanted.get("depth"))
    settings = {
        "label": "y",
        "task": ydf.Task.CLASSIFICATION if dataset.classes else ydf.Task.REGRESSION,
        "features": [
            (f"c{column}", ydf.Semantic.CATEGORICAL) for column in range(len(dataset.cardinalities))
        ],
        "include_all_columns": True,
        "num_trees": wanted.get("n_estimators", wanted.get("iterations", 1)),
        "max_depth": depth + 1 if depth else -1,  # YDF counts the leaves as a level.
        "num_candidate_attributes": 6,  # Trains several times sooner, to the same shape.
    }
    if workload.trainer in (trainers.RANDOM_FOREST, trainers.DECISION_TREE):
        return ydf.RandomForestLearner(
            **settings, min_examples=2, winner_take_all=False, compute_oob_performances=False
        )
    if "num_leaves" in wanted:
        settings |= {"growing_strategy": "BEST_FIRST_GLOBAL", "max_num_nodes": wanted["num_leaves"]}
    return ydf.GradientBoostedTreesLearner(**settings, early_stopping="NONE", validation_ratio=0.0)


PEERS = {
    "onedal": Peer("oneDAL", _onedal),
    "trainer": Peer("Trainer", trainer_predictor),
    "lleaves": Peer("lleaves", _lleaves),
    "ydf": Peer("YDF", _ydf, same_model=False),
}
