"""Read a Parquet file, or a folder of them as Spark, Dask and Arrow write it."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ort_treeop.conversion.sources import naming
from ort_treeop.errors import TreeOpError
from ort_treeop.predictor.inputs.features import Features
from ort_treeop.predictor.inputs.frames import arrow_column, pandas_index_names
from ort_treeop.tables.batches import Batch, ReadOptions, rows_per_batch, select_columns

_BATCH_BYTES = 2**25
_SMALL_CHUNK_BYTES = 2**22
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_TEXT_TYPES = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def read_parquet(path: Path, features: Features, options: ReadOptions) -> Iterator[Batch]:
    if not path.is_dir():
        yield from _read_file(path, {}, features, options)
        return
    parts = _parts(path)
    for number, part in enumerate(parts):
        pairs = (name.split("=", 1) for name in part.parts[:-1] if "=" in name)
        partition = {unquote(k): None if v == _NULL_PARTITION else unquote(v) for k, v in pairs}
        with naming(part):
            for batch in _read_file(path / part, partition, features, options):
                progress = (number + (batch.progress or 0)) / len(parts)
                yield batch._replace(progress=progress, unit=f"{part}, row")


def _parts(folder: Path) -> list[Path]:
    """In the order of their numbers, without markers such as `_SUCCESS`."""
    files = (path.relative_to(folder) for path in folder.rglob("*") if not path.is_dir())
    parts = [path for path in files if not any(name[0] in "._" for name in path.parts)]
    if not parts:
        raise TreeOpError("the folder holds no Parquet file")
    return sorted(parts, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), str(path)))


def _read_file(
    path: Path, partition: dict[str, str | None], features: Features, options: ReadOptions
) -> Iterator[Batch]:
    try:
        # An open file, because pyarrow would take a path such as s3://... as an address.
        with pa.OSFile(str(path)) as file:
            yield from _batches(file, partition, features, options)
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise TreeOpError(f"not a readable Parquet file: {error}") from error


def _batches(
    file: pa.NativeFile, partition: dict[str, str | None], features: Features, options: ReadOptions
) -> Iterator[Batch]:
    outline = pq.ParquetFile(file)
    schema, total = outline.schema_arrow, outline.metadata.num_rows
    partition = {name: value for name, value in partition.items() if name not in schema.names}
    names = [*schema.names, *partition]
    chosen = select_columns(names, features, options, index_names=pandas_index_names(schema))
    wanted = sorted({names[position] for position in chosen.wanted}.difference(partition))
    if sum(map(set(wanted).__contains__, names)) != len(wanted):
        raise TreeOpError("two of the file's columns have the same name")
    texts = [name for name in wanted if schema.field(name).type in _TEXT_TYPES]
    coded, step = _plan_text(outline.metadata, texts, rows_per_batch(len(wanted)))
    parquet = pq.ParquetFile(file, read_dictionary=coded, buffer_size=2**16, pre_buffer=False)
    batches = parquet.iter_batches(step, columns=wanted, use_threads=False)

    done, kept_names = 0, [names[position] for position in chosen.kept]
    for whole in batches if total else [parquet.schema_arrow.empty_table()]:
        for batch in _short_enough(whole, [name for name in coded if name in kept_names]):
            cells = dict(zip(batch.schema.names, batch.columns, strict=True))
            for name, value in partition.items():
                cells[name] = pa.repeat(pa.scalar(value, pa.string()), batch.num_rows)
            columns = {}
            for feature, position in chosen.features.items():
                column = arrow_column(cells[names[position]])
                is_typed = column.categorical and names[position] not in coded
                columns[feature] = column._replace(
                    categorical=is_typed or position in chosen.categories
                )
            kept = {
                name: cells[name].cast(schema.field(name).type) if name in coded else cells[name]
                for name in kept_names
            }
            first, done = done + 1, done + batch.num_rows
            rows = chosen.table(columns, features, "pandas")
            yield Batch(rows, kept, range(first, done + 1), done / max(1, total), "row")


def _plan_text(metadata: pq.FileMetaData, texts: list[str], step: int) -> tuple[list[str], int]:
    """The text columns to read as codes, since a small chunk may stand for any amount of text; and
    how many rows of the others make a batch."""
    large = set()
    for group in map(metadata.row_group, range(metadata.num_row_groups if texts else 0)):
        chunks = map(group.column, range(group.num_columns))
        sizes = {c.path_in_schema: c.total_uncompressed_size for c in chunks}
        own = [name for name in texts if sizes.get(name, 0) > _SMALL_CHUNK_BYTES]
        large.update(own)
        if own:
            step = min(step, max(1, _BATCH_BYTES * group.num_rows // sum(sizes[n] for n in own)))
    return [name for name in texts if name not in large], step


def _short_enough(batch: pa.RecordBatch, coded: list[str]) -> Iterator[pa.RecordBatch]:
    """Parts in which these columns, once spelled out, fit in a batch."""
    sizes = np.zeros(batch.num_rows, np.int64)
    for cells in map(batch.column, coded if batch.num_rows else ()):
        sizes += pc.binary_length(cells.dictionary).take(cells.indices).fill_null(0).to_numpy()
    cuts = np.flatnonzero(np.diff(sizes.cumsum() // _BATCH_BYTES)) + 1
    for start, stop in itertools.pairwise([0, *cuts.tolist(), batch.num_rows]):
        yield batch.slice(start, stop - start)
