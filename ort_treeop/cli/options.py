"""Options that several commands take."""

import argparse

from ort_treeop.errors import TreeOpError

LONGEST_TIME_LIMIT = 86_400


def add_allow_pickle(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--allow-pickle",
        action="store_true",
        help="open a pickle or joblib file; that runs code from it, so only for files you trust",
    )


def check_timeout(seconds: float) -> None:
    if not 0 < seconds <= LONGEST_TIME_LIMIT:
        raise TreeOpError(f"--timeout must be above 0 and at most {LONGEST_TIME_LIMIT} seconds")
