"""Read a `.cbm` file's CTR tables, which catboost's JSON export writes slowly, and may lose.

JSON names a table by its columns and its type alone. A model can have several of one name: one for
each target, or for each way to bin the target.

The file holds "CBM1", the model's size and the model; then the number of tables, and each one after
its size. The model and the tables are FlatBuffers, whose fields are numbered in catboost's
`model.fbs`, `ctr_data.fbs` and `features.fbs`.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ort_treeop.conversion.readers.catboost.counters import Counts
from ort_treeop.conversion.readers.catboost.flatbuffers import (
    FlatTable,
    follow,
    model_trees,
    number_at,
)

_SLOT = np.dtype([("key", "<u8"), ("row", "<u4")])
_CTRS = 7
_EMPTY_KEY = 2**64 - 1
_MEAN = np.dtype([("sum", "<f4"), ("count", "<i4")])


def with_short_tables(cbm: bytes) -> bytes:
    """Cut each table down to one slot, so that the export of all else is quick."""
    if not model_trees(cbm).extent(_CTRS)[0]:
        return cbm
    cut = bytearray(cbm)
    for table in _tables(cbm):
        length, first = table.extent(1)
        if length > _SLOT.itemsize:  # A list follows its length.
            cut[first - 4 : first] = _SLOT.itemsize.to_bytes(4, "little")
    return bytes(cut)


def restore_tables(document: dict[str, Any], cbm: bytes) -> None:
    """Give each CTR of the JSON `document` its whole table, under a name that is its own."""
    keys = [_key(feature.record(0).record(0)) for feature in model_trees(cbm).records(_CTRS)]
    tables = {_key(table.record(0)): table for table in _tables(cbm)}
    restored = {}
    for ctr, key in zip(document["features_info"]["ctrs"], keys, strict=True):
        name = ctr["identifier"] = repr(key)
        if name not in restored:
            restored[name] = _read_table(tables[key], ctr["ctr_type"])
    document["ctr_data"] |= restored  # The short ones stay, for the check of unknown fields.


def _tables(cbm: bytes) -> Iterator[FlatTable]:
    place = 8 + number_at(cbm, 4, "<u4")
    count, place = number_at(cbm, place, "<u4"), place + 4
    for _ in range(count):
        yield FlatTable(cbm, follow(cbm, place + 4))
        place += 4 + number_at(cbm, place, "<u4")


def _key(base: FlatTable) -> tuple[bytes | int, ...]:
    """Identify a table by its categories, numeric splits, one-hot splits, type and number."""
    parts = (base.record(0).array(*field).tobytes() for field in enumerate(("V4", "V8", "V8")))
    return (*parts, base.integer(1, "i1"), base.integer(2))


def _read_table(table: FlatTable, kind: str) -> dict[str, Any]:
    slots, cells = table.array(1, "u1").view(_SLOT), table.array(2, "u1")
    slots = slots[slots["key"] != _EMPTY_KEY]
    if kind.endswith("MeanValue"):
        counts = np.column_stack([cells.view(_MEAN)[name] for name in ("sum", "count")])
    else:
        width = table.integer(4) if kind in ("Borders", "Buckets") else 1
        counts = cells.view("<i4").reshape(-1, width)
    return {
        "hash_map": Counts(slots["key"], counts[slots["row"]].astype(np.float64)),
        "counter_denominator": table.integer(3),
    }
