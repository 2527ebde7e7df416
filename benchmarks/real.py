"""Time Predictor and the command on real tables, beside each trainer and lignum, on one thread.

python -m benchmarks.real [--models movielens ames_cat ...] [--sections predict ...] [--rows 100]

A whole run, which is one with `--held-out` alone, also updates docs/performance.md.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import catboost
import lightgbm
import lignum
import numpy as np
import pandas as pd
import xgboost

from benchmarks import page, trainers
from benchmarks.real_contest import (
    LIGNUM,
    OURS,
    ROUNDS,
    SAMPLE_SECONDS,
    TRAINER,
    RealContest,
    best_lignum,
)
from benchmarks.real_models import HELD_OUT, MODELS, RealModel
from benchmarks.timing import ENGINE_SECONDS, Predict, race
from ort_treeop import Predictor
from ort_treeop.cli.main import main as command

Row = dict[str, str]
BATCHES = (1, 100, 10_000)
MOST_EXPLAINED_BY_TRAINER = 100
"""Each further row costs a trainer the same, so a longer batch's time is extrapolated."""
LOADS = 3


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.5 else f"{value:#.3g}".rstrip(".")


def compared(seconds: Mapping[str, float], unit: str) -> Row:
    """Each contestant's time, and how many times as fast as the others Predictor is."""
    scale = {"µs": 1e6, "ms": 1e3}[unit]
    row = {f"{label}, {unit}": "" for label in (OURS, TRAINER, *LIGNUM)}
    row |= {f"{label}, {unit}": figure(value * scale) for label, value in seconds.items()}
    row["vs trainer"] = figure(seconds[TRAINER] / seconds[OURS])
    modes = [seconds[mode] for mode in LIGNUM if mode in seconds]
    return row | {"vs lignum": figure(min(modes) / seconds[OURS]) if modes else ""}


def predicting(contest: RealContest, batches: Sequence[int]) -> Iterator[Row]:
    contests = {contest.case.name: contest}
    if contest.case.trainer is trainers.CATBOOST and contest.case.table.has_categories:
        contests[f"{contest.case.name}, plain"] = contest.with_plain_columns()
    for name, each in contests.items():
        for batch in batches:
            times = each.predict_times(batch)
            row = compared({label: own.seconds for label, own in times.items()}, "µs")
            forms = f"{times[OURS].form}; {best_lignum(times).form}"
            yield {"Model": name, "Rows": f"{batch:,}"} | row | {"Forms": forms}


def _trainers_own(contest: RealContest, explains: bool) -> Predict:
    """The trainer's call for SHAP values, or else for leaf numbers."""
    model, trainer = contest.model, contest.case.trainer
    option = "pred_contrib" if explains else "pred_leaf"
    if trainer is trainers.LIGHTGBM:
        return partial(model.booster_.predict, **{option: True}, num_threads=1)
    if trainer is trainers.XGBOOST:
        predict = partial(model.get_booster().predict, **{option + "s" * explains: True})
        return lambda rows: predict(xgboost.DMatrix(rows, enable_categorical=True, nthread=1))
    pool = partial(catboost.Pool, cat_features=contest.case.table.categories, thread_count=1)
    if explains:
        return lambda rows: model.get_feature_importance(pool(rows), "ShapValues", thread_count=1)
    return lambda rows: model.calc_leaf_indexes(pool(rows), thread_count=1)


def explaining(contest: RealContest, batches: Sequence[int]) -> Iterator[Row]:
    calls = {OURS: contest.predictor.explain, TRAINER: _trainers_own(contest, explains=True)}
    rows = contest.pool[:10]
    contest.check("explain", calls[OURS](rows).values, calls[TRAINER](rows)[:, :-1])

    @cache
    def timed(label: str, batch: int) -> float:
        return race({label: calls[label]}, {label: contest.pool}, batch, rounds=2)[label]

    most = MOST_EXPLAINED_BY_TRAINER
    for batch in batches:
        theirs = timed(TRAINER, min(batch, most))
        if batch > most:
            theirs += (theirs - timed(TRAINER, 1)) / (most - 1) * (batch - most)
        yield {"Rows": f"{batch:,}"} | compared({OURS: timed(OURS, batch), TRAINER: theirs}, "µs")


def applying(contest: RealContest, batches: Sequence[int]) -> Iterator[Row]:
    calls = {OURS: contest.predictor.apply, TRAINER: _trainers_own(contest, explains=False)}
    contest.check("apply", *(call(contest.pool[:100]).astype(float) for call in calls.values()))
    for batch in batches:
        seconds = race(calls, dict.fromkeys(calls, contest.pool), batch, ROUNDS, SAMPLE_SECONDS)
        yield {"Rows": f"{batch:,}"} | compared(seconds, "µs")


def best_seconds(calls: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    best: dict[str, float] = {}
    for _ in range(rounds):
        for label, call in calls.items():
            if best.get(label, 0) > ENGINE_SECONDS:
                continue
            began = time.perf_counter()
            result = call()
            best[label] = min(best.get(label, np.inf), time.perf_counter() - began)
            del result  # Freeing a model is not timed.
    return best


def load_seconds(case: RealModel) -> dict[str, float]:
    """From the trainer's file to a model that can predict. lignum compiles nothing here."""
    path = str(case.path())
    own = {
        trainers.LIGHTGBM: lambda: lightgbm.Booster(model_file=path),
        trainers.XGBOOST: lambda: xgboost.Booster({"nthread": 1}, model_file=path),
        trainers.CATBOOST: lambda: catboost.CatBoost().load_model(path),
    }
    calls = {
        OURS: lambda: Predictor(path, threads=1),
        TRAINER: own[case.trainer],
        LIGNUM[0]: lambda: lignum.load(path),
    }
    return best_seconds(calls, LOADS)


def loading(contest: RealContest, batches: Sequence[int]) -> Iterator[Row]:
    size = contest.case.path().stat().st_size
    yield {"File, MB": figure(size / 1e6)} | compared(load_seconds(contest.case), "ms")


def commanding(contest: RealContest, batches: Sequence[int]) -> Iterator[Row]:
    """`ort-treeop predict` from CSV to CSV, in this process, so without Python's start-up."""
    table = contest.case.table
    with tempfile.TemporaryDirectory() as folder:
        data, output = Path(folder, "rows.csv"), Path(folder, "scores.csv")
        arguments = ["predict", contest.case.path(), data, "--threads", "1", "-o", output]
        if table.has_categories and contest.case.trainer is trainers.LIGHTGBM:
            arguments += ["--categories", ",".join(table.categories)]
        for batch in batches:
            rows = contest.pool[:batch]
            pd.DataFrame(rows).to_csv(data, index=False, header=table.has_categories, na_rep="NaN")
            seconds = best_seconds({OURS: lambda: command(list(map(str, arguments)))}, 1)
            got = pd.read_csv(output).to_numpy()[:, -1].astype(float)
            contest.check("the command", got, contest.trainer_scores(rows))
            yield {"Rows": f"{batch:,}", f"{OURS}, ms": figure(seconds[OURS] * 1e3)}


def start_up_seconds() -> float:
    started: Any = partial(subprocess.check_output, [sys.executable, "-m", "ort_treeop", "--help"])
    return best_seconds({OURS: started}, LOADS)[OURS]


SECTIONS = {
    "predict": predicting,
    "explain": explaining,
    "apply": applying,
    "load": loading,
    "command": commanding,
}


def summary(tables: Mapping[str, Sequence[Row]], columns: Mapping[str, tuple[str, str]]) -> str:
    """A line for each model. A cell lists a section's figures for the sizes of batch."""
    lines: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for header, (title, source) in columns.items():
        for row in tables[title]:
            lines[row["Model"]][header].append(row[source])
    return page.markdown_table(
        [
            {"Model": model} | {header: " / ".join(figures) for header, figures in cells.items()}
            for model, cells in lines.items()
        ]
    )


SUMMARIES = {
    "real predictions": {
        "Predictor, µs": ("predict", f"{OURS}, µs"),
        "vs trainer": ("predict", "vs trainer"),
        "vs lignum": ("predict", "vs lignum"),
    },
    "real explanations": {
        "`explain`, vs trainer": ("explain", "vs trainer"),
        "`apply`, vs trainer": ("apply", "vs trainer"),
    },
    "real loading": {
        "File, MB": ("load", "File, MB"),
        "Loading, ms": ("load", f"{OURS}, ms"),
        "vs trainer": ("load", "vs trainer"),
        "vs lignum": ("load", "vs lignum"),
        "The command, ms": ("command", f"{OURS}, ms"),
    },
}


def add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--models",
        nargs="+",
        default=[""],
        metavar="PART",
        help=f"only the models whose names hold one of these: {', '.join(MODELS)}",
    )
    parser.add_argument(
        "--held-out", action="store_true", help=f"also run {' and '.join(HELD_OUT)}"
    )


def chosen_models(arguments: argparse.Namespace) -> list[RealModel]:
    return [
        case
        for name, case in MODELS.items()
        if any(part in name for part in arguments.models)
        and (arguments.held_out or not name.startswith(HELD_OUT))
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_model_options(parser)
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--rows", nargs="+", type=int, default=BATCHES)
    arguments = parser.parse_args()
    tables: dict[str, list[Row]] = defaultdict(list)
    for case in chosen_models(arguments):
        print(case.name, end=" ", file=sys.stderr, flush=True)
        contest = RealContest(case)
        for title in arguments.sections:
            rows = SECTIONS[title](contest, arguments.rows)
            tables[title] += [{"Model": case.name} | row for row in rows]
    for title, rows in tables.items():
        print(f"\n## {title}\n\n{page.markdown_table(rows)}")
    if "command" in tables:
        print(f"\nA new process takes {start_up_seconds() * 1e3:.0f} ms more, to start.")
    if sys.argv[1:] == ["--held-out"]:
        page.update_page(page.PAGE, {name: summary(tables, c) for name, c in SUMMARIES.items()})


if __name__ == "__main__":
    main()
