"""Read npy files."""

from collections.abc import Iterator
from pathlib import Path
from tokenize import TokenError

import numpy as np
import pyarrow as pa

from ort_treeop.errors import TreeOpError
from ort_treeop.predictor.inputs.features import Features
from ort_treeop.tables.batches import (
    Batch,
    ReadOptions,
    numbered_names,
    rows_per_batch,
    select_columns,
)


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
        yield Batch(rows, kept, range(start + 1, done + 1), done / max(1, shape[0]), "row")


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
