"""SHAP values and leaf numbers on one thread, beside the trainers, the shap package and Woodelf.

python -m benchmarks.explain [NAME ...]

The trainers and shap take the same time for each row, so they are given fewer. Woodelf takes a
fixed time for each tree, so it is given whole batches, but only every 50th tree.
"""

import argparse
import functools
import importlib.metadata
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import shap
import woodelf
import xgboost

from benchmarks import page, trainers
from benchmarks.timing import race
from benchmarks.workloads import WORKLOADS, Workload
from ort_treeop import Predictor

BATCH = 1024
LONG_BATCH = 30 * BATCH
WOODELF_STRIDE = 50
UNPRUNED = Workload(
    "rf_10_deep",
    "scikit-learn forest, 10 unpruned trees",
    trainers.RANDOM_FOREST,
    {"n_estimators": 10, "max_features": 0.2},
)
MODELS: dict[str, Any] = {name: WORKLOADS[name] for name in ("xgb_d6", "xgb_d8", "lgb_double")}
MODELS[UNPRUNED.name] = UNPRUNED

Explain = Callable[[np.ndarray], np.ndarray]


def trainers_own(workload: Workload, model: Any) -> Explain | None:
    if workload.trainer is trainers.XGBOOST:
        booster = model.get_booster()
        booster.set_param("nthread", 1)
        return lambda X: booster.predict(xgboost.DMatrix(X, nthread=1), pred_contribs=True)[:, :-1]
    if workload.trainer is trainers.LIGHTGBM:
        return lambda X: model.booster_.predict(X, pred_contrib=True, num_threads=1)[:, :-1]
    return None


def by_woodelf(model: Any, rows: np.ndarray) -> Explain:
    explainer = woodelf.WoodelfExplainer(model)
    explainer.shap_values(pd.DataFrame(rows[:1]), tree_limit=1, verbose=False)  # Reads the model.
    explainer.model.trees = explainer.model.trees[WOODELF_STRIDE // 2 :: WOODELF_STRIDE]
    return lambda X: explainer.shap_values(pd.DataFrame(X), verbose=False)


def microseconds_a_row(
    engines: dict[str, Callable[[np.ndarray], Any]], rows: np.ndarray, batch: int
) -> dict[str, float]:
    seconds = race(engines, dict.fromkeys(engines, rows), batch)
    return {name: time / batch * 1e6 for name, time in seconds.items()}


def measure(workload: Workload) -> dict[str, dict[str, str]]:
    """A row for each table."""
    model, rows = workload.model(), workload.rows(LONG_BATCH)
    predictor = Predictor(model, threads=1)
    own = trainers_own(workload, model)
    peers: dict[str, Explain] = {"Trainer": own} if own else {}
    peers["shap"] = functools.partial(shap.TreeExplainer(model).shap_values, check_additivity=False)
    if own:
        model.set_params(n_jobs=1)
    values = predictor.explain(rows[:2]).values
    for peer in peers.values():
        np.testing.assert_allclose(values, peer(rows[:2]), rtol=1e-5, atol=1e-5)

    ours = {"Ours": predictor.explain}
    one_row = microseconds_a_row(ours | peers, rows, 1)
    batch = microseconds_a_row(ours, rows, BATCH) | microseconds_a_row(
        peers, rows, 128 if own else 2
    )
    long_batch = dict(batch)
    if own:  # Woodelf is not run on unpruned trees, whose leaves it takes one by one.
        sampled = {"Woodelf": by_woodelf(model, rows)}
        for times, size in ((batch, BATCH), (long_batch, LONG_BATCH)):
            times["Woodelf"] = microseconds_a_row(sampled, rows, size)["Woodelf"] * WOODELF_STRIDE
        long_batch |= microseconds_a_row(ours, rows, LONG_BATCH)

    methods = {"predict": predictor.predict, "apply": predictor.apply}
    leaves = microseconds_a_row(methods, rows, BATCH)
    return {
        "SHAP values of one row": against_peers(one_row),
        f"SHAP values of {BATCH:,} rows": against_peers(batch),
        **({f"SHAP values of {LONG_BATCH:,} rows": against_peers(long_batch)} if own else {}),
        f"Leaves of {BATCH:,} rows": {f"`{name}`": f"{time:.3f}" for name, time in leaves.items()}
        | {"Ratio": f"{leaves['apply'] / leaves['predict']:.1f}"},
    }


def against_peers(times: dict[str, float]) -> dict[str, str]:
    fastest = min(time for name, time in times.items() if name != "Ours")
    names = ("Ours", "Trainer", "shap", "Woodelf")
    cells = {name: f"{times[name]:,.1f}" if name in times else "" for name in names}
    return cells | {"Times the fastest": f"{fastest / times['Ours']:.0f}"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(MODELS)}")
    names = parser.parse_args().names or list(MODELS)
    if unknown := set(names) - set(MODELS):
        parser.error(f"unknown: {', '.join(sorted(unknown))}")
    warnings.simplefilter("ignore")
    tables: dict[str, list[dict[str, str]]] = {}
    for name in names:
        for title, row in measure(MODELS[name]).items():
            tables.setdefault(title, []).append({"Model": MODELS[name].description} | row)
    peers = [f"{name} {importlib.metadata.version(name)}" for name in ("shap", "woodelf-explainer")]
    print(page.describe_machine(), f"{', '.join(peers)}.")
    for title, rows in tables.items():
        print(f"\n## {title}, in microseconds a row\n\n{page.markdown_table(rows)}")


if __name__ == "__main__":
    main()
