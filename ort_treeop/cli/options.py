"""Options that several commands take."""

import argparse
import dataclasses
from pathlib import Path
from typing import Any

import onnx

from ort_treeop.conversion.model import Model, Options
from ort_treeop.conversion.sources import Source, naming, open_source, read_source
from ort_treeop.conversion.state import model_state
from ort_treeop.converter import load_model
from ort_treeop.data.files.batches import ReadOptions
from ort_treeop.data.rows import ExampleRows
from ort_treeop.errors import TreeOpError, require
from ort_treeop.serving.loaded import LoadedModel
from ort_treeop.serving.makers.model import ModelMaker

LONGEST_TIME_LIMIT = 86_400


def add_allow_pickle(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--allow-pickle",
        action="store_true",
        help="open a pickle or joblib file; that runs code from it, so only for files you trust",
    )


def add_example(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--example",
        type=Path,
        metavar="FILE",
        help="real rows, which give the columns' types and join the check of the conversion",
    )


def add_absent(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--absent",
        choices=["zero", "missing"],
        help="for another exporter's file, what an entry that libsvm leaves out means",
    )


def add_table_options(parser: argparse.ArgumentParser, *, missing: str = "--missing") -> None:
    """They fill `ReadOptions`."""
    add = parser.add_argument_group("reading tables").add_argument
    add(
        "--format",
        choices=["csv", "jsonl", "parquet", "npy", "libsvm"],
        help="csv covers TSV (default: from the suffix)",
    )
    for option, summary in {
        "--drop": "leave these columns out, where features go by position",
        "--categories": "the category columns, for a LightGBM model that does not name them",
    }.items():
        add(option, type=names, action="extend", default=[], metavar="A,B", help=summary)
    add("--decimal", choices=[".", ","], default=".", metavar="MARK", help="'.' (default) or ','")
    add("--delimiter", type=_delimiter, metavar="MARK", help="default: found from the first lines")
    add("--encoding", default="utf-8", help="default: utf-8")
    add(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="whether the table has a header (default: found from the first lines)",
    )
    add(
        missing,
        dest="missing",
        action="append",
        default=[],
        metavar="TEXT",
        help="one more mark for a missing value, beside an empty cell, NA, NaN and null",
    )
    add("--empty-rows", choices=["skip", "score"], help="what to do with rows of empty cells")
    add(
        "--lookalikes",
        choices=["match", "unseen"],
        help="take a category that only looks like a known one for that one, or as it is written",
    )
    add("--first-index", type=int, choices=[0, 1], help="the libsvm index of the first column")


def read_options(arguments: argparse.Namespace) -> ReadOptions:
    fields = {field.name for field in dataclasses.fields(ReadOptions)}
    return ReadOptions(**{name: value for name, value in vars(arguments).items() if name in fields})


def read_table(path: Path, model: LoadedModel, options: ReadOptions) -> Any:
    require("pyarrow", extra="tables")
    from ort_treeop.data.files.reading import read_rows

    return read_rows(path, model, options)


def read_example(arguments: argparse.Namespace, source: Source, options: Options) -> Any:
    """Only the model can say how to read a cell, so it is first converted without the example."""
    if arguments.example is None:
        return None
    with naming(source.path):
        if source.reader is None:
            raise TreeOpError("the option example does not apply to an ONNX model or a Predictor")
    reading = dataclasses.replace(read_options(arguments), keep=())
    model = _first_conversion(source, options, arguments.example, reading)
    return read_table(arguments.example, LoadedModel(ModelMaker(model_state(model)), 1), reading)


def _first_conversion(source: Source, options: Options, path: Path, reading: ReadOptions) -> Model:
    """Convert without the example, or if a Pipeline needs one, with a rough reading of it."""
    require("pyarrow", extra="tables")
    from ort_treeop.data.files.reading import format_of, read_draft

    is_pipeline = source.reader is not None and source.reader.package == "sklearn"
    # Only Parquet keeps the types of dates and floats, which decide what a Pipeline computes.
    if not (is_pipeline and (reading.format or format_of(path)) == "parquet"):
        try:
            return read_source(source, options)
        except TreeOpError:
            if not is_pipeline:
                raise
    draft = read_draft(path, reading)
    example = None if draft is None else ExampleRows(draft)
    return read_source(source, dataclasses.replace(options, example=example))


def load_graph(arguments: argparse.Namespace) -> onnx.ModelProto:
    """Open the model of a command that looks at its graph."""
    source = open_source(arguments.model, arguments.allow_pickle)
    return load_model(source, example=read_example(arguments, source, Options()))


def check_timeout(seconds: float) -> None:
    if not 0 < seconds <= LONGEST_TIME_LIMIT:
        raise TreeOpError(f"--timeout must be above 0 and at most {LONGEST_TIME_LIMIT} seconds")


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _delimiter(text: str) -> str:
    mark = "\t" if text in ("tab", "\\t") else text
    if len(mark) != 1 or mark in '"\r\n':
        raise argparse.ArgumentTypeError("must be one character, or 'tab'")
    return mark
