"""Read a data file of any format, as batches of rows for one model."""

import csv
import dataclasses
import importlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import onnx
import pyarrow.parquet

from ort_treeop.conversion.sources import naming
from ort_treeop.data.features import Features
from ort_treeop.data.files.batches import Batch, ReadOptions
from ort_treeop.data.files.delimited import read_delimited
from ort_treeop.data.files.json_lines import read_json_lines
from ort_treeop.data.files.libsvm import read_libsvm, shown_first_index, splits_on_first_column
from ort_treeop.data.files.npy import read_npy
from ort_treeop.data.files.parquet import read_parquet
from ort_treeop.data.sparse import SparseTable
from ort_treeop.data.table import ColumnTable
from ort_treeop.errors import TreeOpError

_READERS = {
    "csv": read_delimited,
    "jsonl": read_json_lines,
    "parquet": read_parquet,
    "npy": read_npy,
    "libsvm": read_libsvm,
}
FORMAT_OF_SUFFIX = {
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
    **dict.fromkeys([".libsvm", ".svm", ".svmlight"], "libsvm"),
    ".npy": "npy",
}
_OTHER_SUFFIXES = (".xlsx", ".xls", ".ods", ".npz", ".zip", ".feather")


class TargetModel(Protocol):
    """A reader needs this much of the model that the rows are for."""

    features: Features

    def feeds(self, rows: Any) -> Iterator[Any]: ...

    def to_onnx(self) -> onnx.ModelProto: ...


def read_batches(data: Path, model: TargetModel, options: ReadOptions) -> Iterator[Batch]:
    """Yield the file's rows, in at least one batch."""
    if not data.exists():
        raise TreeOpError("there is no such file")
    data_format = options.format or format_of(data)
    if data.is_dir() and data_format != "parquet":
        raise TreeOpError("only Parquet is read from a folder: name one file in it")
    if data_format == "libsvm" and options.first_index is None:
        options = dataclasses.replace(options, first_index=_first_index(model, data, options))
    return _READERS[data_format](data, model.features, options)


def read_rows(data: Path, model: TargetModel, options: ReadOptions) -> Any:
    """Return all the file's rows, after checking that the model takes each of them."""
    parts = []
    with naming(data):
        for batch in read_batches(data, model, options):
            with batch.placing_errors():
                parts.append(batch.rows)
                for _ in model.feeds(batch.rows):
                    pass
    if isinstance(parts[0], ColumnTable):
        return ColumnTable.joined(parts)
    return np.vstack([p.as_array() if isinstance(p, SparseTable) else p for p in parts])


def read_draft(data: Path, options: ReadOptions) -> Any:
    """Read a table with the types that its cells suggest, or give None if that fails."""
    data_format = options.format or format_of(data)
    try:
        if data_format == "parquet":
            return pyarrow.parquet.read_table(data)
        pandas = importlib.import_module("pandas")
        if data_format == "jsonl":
            return pandas.read_json(data, lines=True, convert_dates=False)
        marks = {"decimal": options.decimal, "na_values": list(options.missing)}
        return pandas.read_csv(
            data, sep=options.delimiter, engine="python", encoding=options.encoding, **marks
        )
    except (ImportError, OSError, ValueError, LookupError, csv.Error, pyarrow.ArrowException):
        return None


def format_of(data: Path) -> str:
    suffix = Path(data.name.lower().removesuffix(".gz")).suffix
    if data.is_dir():
        return "parquet"
    if suffix in _OTHER_SUFFIXES:
        raise TreeOpError(f"cannot read {suffix} files: save the table as CSV or Parquet")
    return FORMAT_OF_SUFFIX.get(suffix, "csv")


def _first_index(model: TargetModel, data: Path, options: ReadOptions) -> int:
    """Decide whether a libsvm file's indexes start at 0 or 1, or refuse to guess.

    libsvm itself counts from 1, but XGBoost and LightGBM take an index as it stands.
    """
    shown, metadata = shown_first_index(data, model.features, options), model.features.metadata
    if shown is not None:
        return shown
    # A booster that was trained on a file that counts from 1 never splits on column 0.
    reads_as_is = metadata is not None and metadata.libsvm_first_index == 0
    if reads_as_is and not splits_on_first_column(model.to_onnx()):
        return 0
    raise TreeOpError(
        f"no row has index 0 or {model.features.count}, so the model's first column could be "
        "index 0 or 1: pass --first-index 0 or --first-index 1"
    )
