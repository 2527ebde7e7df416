"""Read Parquet and npy files."""

from collections.abc import Iterator
from pathlib import Path
from tokenize import TokenError

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ort_treeop.errors import TreeOpError
from ort_treeop.predictor.inputs.features import Features
from ort_treeop.predictor.inputs.frames import arrow_column, pandas_index_names
from ort_treeop.tables.batches import (
    Batch,
    ReadOptions,
    numbered_names,
    rows_per_batch,
    select_columns,
)


def read_parquet(path: Path, features: Features, options: ReadOptions) -> Iterator[Batch]:
    try:
        # An open file, because pyarrow would take a path such as s3://... as an address.
        with pa.OSFile(str(path)) as file:
            parquet = pq.ParquetFile(file, buffer_size=2**16, pre_buffer=False)
            yield from _parquet_batches(parquet, features, options)
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise TreeOpError(f"not a readable Parquet file: {error}") from error


def _parquet_batches(
    parquet: pq.ParquetFile, features: Features, options: ReadOptions
) -> Iterator[Batch]:
    schema = parquet.schema_arrow
    names = schema.names
    chosen = select_columns(names, features, options, index_names=pandas_index_names(schema))
    wanted = sorted({names[position] for position in chosen.wanted})
    if sum(map(set(wanted).__contains__, names)) != len(wanted):
        raise TreeOpError("two of the file's columns have the same name")
    total, done = parquet.metadata.num_rows, 0
    batches = parquet.iter_batches(rows_per_batch(len(wanted)), columns=wanted, use_threads=False)
    for batch in batches if total else [schema.empty_table()]:
        columns = {}
        for feature, position in chosen.features.items():
            column = arrow_column(batch.column(names[position]))
            is_declared = position in chosen.categories
            columns[feature] = column._replace(categorical=True) if is_declared else column
        rows = chosen.table(columns, features, "pandas")
        kept = {names[position]: batch.column(names[position]) for position in chosen.kept}
        first, done = done + 1, done + batch.num_rows
        yield Batch(rows, kept, range(first, done + 1), done / max(1, total))


def read_npy(path: Path, features: Features, options: ReadOptions) -> Iterator[Batch]:
    shape = _map_npy(path).shape
    names = numbered_names(shape[1])
    chosen = select_columns(names, features, options, named=False)
    step = rows_per_batch(shape[1])
    order = [chosen.features.get(i, 0) for i in range(features.count or len(chosen.features))]
    for start in range(0, max(1, shape[0]), step):
        # Mapped anew for each batch, so that the pages already read leave our memory.
        block = np.array(_map_npy(path)[start : start + step], order="C")
        block = block.astype(block.dtype.newbyteorder("="), copy=False)
        kept = {names[position]: pa.array(block[:, position]) for position in chosen.kept}
        rows = block if len(order) == shape[1] else block[:, order]
        done = start + len(block)
        yield Batch(rows, kept, range(start + 1, done + 1), done / max(1, shape[0]))


def _map_npy(path: Path) -> np.memmap:
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError, OverflowError, SyntaxError, TokenError) as error:
        raise TreeOpError(f"not a readable npy file of numbers: {error}") from error
    if array.ndim != 2 or array.dtype.kind not in "biufU":
        raise TreeOpError(
            f"the array must be rows by columns of numbers, not {array.shape} of {array.dtype}"
        )
    return array
