"""Score a data file, from its reader through a `Predictor` to a writer."""

import dataclasses
import sys
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
from tqdm import tqdm

from ort_treeop.errors import TreeOpError
from ort_treeop.files import atomic_output
from ort_treeop.predictor import Predictor
from ort_treeop.predictor.inputs.columns import CellError
from ort_treeop.tables.batches import Batch, ReadOptions, rows_per_batch
from ort_treeop.tables.binary import read_npy, read_parquet
from ort_treeop.tables.delimited import read_delimited
from ort_treeop.tables.libsvm import read_libsvm, shown_first_index, splits_on_first_column
from ort_treeop.tables.writers import write_csv, write_parquet

_READERS = {"csv": read_delimited, "parquet": read_parquet, "npy": read_npy, "libsvm": read_libsvm}
_FORMAT_OF_SUFFIX = {
    ".parquet": "parquet",
    ".pq": "parquet",
    ".npy": "npy",
    ".libsvm": "libsvm",
    ".svm": "libsvm",
    ".svmlight": "libsvm",
}
_OUTPUT_DELIMITERS = {"": ",", ".csv": ",", ".txt": ",", ".tsv": "\t"}
_OTHER_SUFFIXES = (".xlsx", ".xls", ".ods", ".json", ".jsonl", ".npz", ".zip", ".feather")


def score_file(
    predictor: Predictor,
    data: Path,
    data_format: str | None,
    options: ReadOptions,
    output: Path | None,
) -> None:
    """Write the predictions to `output`, or to standard output."""
    # A bar would be torn by rows that go to the same terminal.
    shows_bar = sys.stderr.isatty() and not (output is None and sys.stdout.isatty())
    suffix = output.suffix.lower() if output else ""
    is_parquet = _FORMAT_OF_SUFFIX.get(suffix) == "parquet"
    if not is_parquet and suffix not in _OUTPUT_DELIMITERS:
        raise TreeOpError(f"cannot write {output}: name a .csv, .tsv or .parquet file")
    bar_format = "{percentage:3.0f}%|{bar}| {desc} [{elapsed}<{remaining}]"
    with tqdm(total=1.0, bar_format=bar_format, leave=False, disable=not shows_bar) as bar:
        tables = _scored_tables(predictor, data, data_format, options, bar)
        if output is None:
            write_csv(tables, sys.stdout.buffer, ",")
            return
        with atomic_output(output) as draft, draft.open("wb") as sink:
            if is_parquet:
                write_parquet(tables, sink)
            else:
                write_csv(tables, sink, _OUTPUT_DELIMITERS[suffix])


def _scored_tables(
    predictor: Predictor, data: Path, data_format: str | None, options: ReadOptions, bar: tqdm
) -> Iterator[pa.Table]:
    try:
        data_format = data_format or _format_of(data)
        if data_format == "libsvm" and options.first_index is None:
            first_index = _first_index(predictor, data, options)
            options = dataclasses.replace(options, first_index=first_index)
        unit = "line" if data_format in ("csv", "libsvm") else "row"
        n_rows = step = 0
        for batch in _READERS[data_format](data, predictor.features, options):
            # A narrow file may have a wide output, such as a thousand classes.
            step = step or rows_per_batch(_score(predictor, batch.part(0, 1), unit).num_columns)
            for start in range(0, max(1, len(batch.places)), step):
                yield _score(predictor, batch.part(start, start + step), unit)
            n_rows += len(batch.places)
            bar.set_description_str(f"{n_rows:,} rows", refresh=False)
            bar.update(min(1.0, batch.progress or 0) - bar.n)
    except TreeOpError as error:
        raise TreeOpError(f"{data}: {error}") from error


def _score(predictor: Predictor, batch: Batch, unit: str) -> pa.Table:
    try:
        predicted = predictor.predict_columns(batch.rows)
    except CellError as error:
        raise TreeOpError(error.at(unit, batch.places)) from error
    columns = {}
    for name, cells in batch.kept.items():
        if name in predicted:
            while name in predicted or name in batch.kept:
                name = f"input_{name}"
        columns[name] = cells
    for name, values in predicted.items():
        # A batch with no rows has no values to show their type.
        is_empty_text = values.dtype == object and not len(values)
        columns[name] = pa.array(values, pa.string() if is_empty_text else None)
    return pa.table(columns)


def _format_of(data: Path) -> str:
    suffix = Path(data.name.lower().removesuffix(".gz")).suffix
    if suffix in _OTHER_SUFFIXES:
        raise TreeOpError(f"cannot read {suffix} files: save the table as CSV or Parquet")
    return _FORMAT_OF_SUFFIX.get(suffix, "csv")


def _first_index(predictor: Predictor, data: Path, options: ReadOptions) -> int:
    """libsvm counts columns from 1, but XGBoost and LightGBM take an index as it stands."""
    shown = shown_first_index(data, predictor.features, options)
    if shown is not None:
        return shown
    metadata = predictor.metadata
    # Trained on such a file, they have an empty column 0.
    if (
        metadata
        and metadata.libsvm_first_index == 0
        and not splits_on_first_column(predictor.to_onnx(), metadata)
    ):
        return 0
    raise TreeOpError(
        f"no row has index 0 or {predictor.features.count}, so the model's first column could be "
        "index 0 or 1: pass --first-index 0 or --first-index 1"
    )
