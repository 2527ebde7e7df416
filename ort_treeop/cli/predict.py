"""`ort-treeop predict MODEL DATA`: score a data file."""

import argparse
import dataclasses
from pathlib import Path

from ort_treeop.errors import TreeOpError, require
from ort_treeop.files import protect_inputs
from ort_treeop.predictor import Predictor
from ort_treeop.tables.batches import ReadOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="an ONNX file or a trainer's file")
    add("data", type=Path, metavar="DATA", help="a CSV, TSV, Parquet, npy or libsvm file")
    add(
        "-o",
        "--output",
        type=Path,
        metavar="OUT",
        help="a .csv, .tsv or .parquet file (default: CSV on standard output)",
    )
    for option, summary in {
        "--keep": "copy these columns, such as ids, to the output",
        "--drop": "leave these columns out, where features go by position",
        "--categories": "the category columns, for a LightGBM model that does not name them",
    }.items():
        add(option, type=_names, action="extend", default=[], metavar="A,B", help=summary)
    add(
        "--format",
        choices=["csv", "parquet", "npy", "libsvm"],
        help="the format of DATA; csv covers TSV (default: from its suffix)",
    )
    add("--threads", type=int, metavar="N", help="default: one for each core")
    add("--allow-pickle", action="store_true", help="open a pickled MODEL, which runs its code")

    add = parser.add_argument_group("text files").add_argument
    add("--decimal", choices=[".", ","], default=".", metavar="MARK", help="'.' (default) or ','")
    add("--delimiter", type=_delimiter, metavar="MARK", help="default: found from the first lines")
    add("--encoding", default="utf-8", help="default: utf-8")
    add(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="whether the table has a header (default: found from the first lines)",
    )
    add(
        "--missing",
        action="append",
        default=[],
        metavar="TEXT",
        help="one more mark for a missing value, beside an empty cell, NA, NaN and null",
    )
    add("--empty-rows", choices=["skip", "score"], help="what to do with rows of empty cells")
    add(
        "--lookalikes",
        choices=["match", "unseen"],
        help="what to do with a category that differs from a known one in case or a final period",
    )
    add("--first-index", type=int, choices=[0, 1], help="the libsvm index of the first column")


def run(arguments: argparse.Namespace) -> int:
    for module in ("pyarrow", "tqdm"):
        require(module, extra="tables")
    from ort_treeop.tables.scoring import score_file

    _check_paths(arguments.model, arguments.data, arguments.output)
    predictor = Predictor(
        arguments.model, threads=arguments.threads, allow_pickle=arguments.allow_pickle
    )
    options = ReadOptions(
        **{field.name: getattr(arguments, field.name) for field in dataclasses.fields(ReadOptions)}
    )
    score_file(predictor, arguments.data, arguments.format, options, arguments.output)
    return 0


def _check_paths(model: Path, data: Path, output: Path | None) -> None:
    if not data.exists():
        raise TreeOpError(f"cannot read {data}: there is no such file")
    if data.is_dir():
        raise TreeOpError(f"cannot read {data}: it is a folder, so name one file in it")
    protect_inputs(output, model, data)


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _delimiter(text: str) -> str:
    mark = "\t" if text in ("tab", "\\t") else text
    if len(mark) != 1 or mark in '"\r\n':
        raise argparse.ArgumentTypeError("must be one character, or 'tab'")
    return mark
