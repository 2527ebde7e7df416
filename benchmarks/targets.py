"""Print the speed targets that are set against lignum or XGBoost, and whether each is met.

python -m benchmarks.targets [--cases row record ids counters load] [--models ames ...] [--held-out]
"""

import argparse
from collections.abc import Iterator

from benchmarks import page, trainers
from benchmarks.real import add_model_options, chosen_models, figure, load_seconds
from benchmarks.real_contest import LIGNUM, OURS, TRAINER, RealContest, best_lignum
from benchmarks.real_models import RealModel

Result = tuple[str, str, float, float, float]
"""The case, the peer, Predictor's seconds, the peer's seconds, and the ratio that is wanted."""

ONE_ROW_TARGETS = {"numbers_lgb": 3, "numbers_xgb": 2, "numbers_lgb100": 1.2, "numbers_cat": 1}


def _has_counters(case: RealModel) -> bool:
    return case.trainer is trainers.CATBOOST and case.table.has_categories


def _against_lignum(name: str, contest: RealContest, batch: int, target: float) -> Result:
    times = contest.predict_times(batch, [OURS, *LIGNUM])
    ours, theirs = times[OURS], best_lignum(times)
    return f"{name} ({ours.form})", f"lignum ({theirs.form})", ours.seconds, theirs.seconds, target


def one_row(case: RealModel) -> Iterator[Result]:
    if case.name in ONE_ROW_TARGETS:
        yield _against_lignum("One row", RealContest(case), 1, ONE_ROW_TARGETS[case.name])


def one_record(case: RealModel) -> Iterator[Result]:
    if _has_counters(case):
        yield _against_lignum("One row", RealContest(case), 1, 1)


def ids(case: RealModel) -> Iterator[Result]:
    if case.trainer is trainers.XGBOOST and case.table.ids:
        times = RealContest(case).predict_times(2_500, [OURS, TRAINER])
        name = f"2,500 rows ({times[OURS].form})"
        yield name, "XGBoost (pandas)", times[OURS].seconds, times[TRAINER].seconds, 6


def counters(case: RealModel) -> Iterator[Result]:
    if _has_counters(case):
        coded = RealContest(case)
        for kind, contest in {
            "categories": coded,
            "text or integers": coded.with_plain_columns(),
        }.items():
            for batch in (100, 2_500):
                yield _against_lignum(f"{batch:,} rows, {kind}", contest, batch, 1.5)


def load(case: RealModel) -> Iterator[Result]:
    if case.trainer is not trainers.CATBOOST:
        seconds = load_seconds(case)
        yield "Loading the file", "lignum", seconds[OURS], seconds[LIGNUM[0]], 0.4


CASES = {"row": one_row, "record": one_record, "ids": ids, "counters": counters, "load": load}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    add_model_options(parser)
    arguments = parser.parse_args()
    rows = [
        {
            "Model": case.name,
            "Case": name,
            "Against": peer,
            "Predictor, µs": figure(ours * 1e6),
            "Peer, µs": figure(theirs * 1e6),
            "Ratio": figure(theirs / ours),
            "Target": f"{target:g}",
            "Met": "yes" if theirs / ours >= target else "no",
        }
        for kind in arguments.cases
        for case in chosen_models(arguments)
        for name, peer, ours, theirs, target in CASES[kind](case)
    ]
    print(page.markdown_table(rows) if rows else "No target concerns these models.")


if __name__ == "__main__":
    main()
