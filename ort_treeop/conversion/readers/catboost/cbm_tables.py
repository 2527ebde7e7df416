"""Read from a `.cbm` file the CTR tables that catboost's JSON export loses.

JSON names a table by its columns and its type alone. A model can have several of one name: one for
each target, or for each way to bin the target.

The file holds "CBM1", the model's size and the model; then the number of tables, and each one after
its size. The model and the tables are FlatBuffers, whose fields are numbered in catboost's
`model.fbs`, `ctr_data.fbs` and `features.fbs`.
"""

import collections
from collections.abc import Iterator
from typing import Any

import numpy as np

from ort_treeop.conversion.readers.catboost.flatbuffers import (
    FlatTable,
    follow,
    model_trees,
    number_at,
)

_SLOT = np.dtype([("key", "<u8"), ("row", "<u4")])
_EMPTY_KEY = 2**64 - 1
_MEAN = np.dtype([("sum", "<f4"), ("count", "<i4")])


def restore_tables(document: dict[str, Any], cbm: bytes) -> None:
    """Give each CTR of the JSON `document` its own table, where several share a name."""
    trees = model_trees(cbm)
    keys = [_key(feature.record(0).record(0)) for feature in trees.records(7)]
    pairs = list(zip(document["features_info"]["ctrs"], keys, strict=True))
    claims = collections.defaultdict(set)
    for ctr, key in pairs:
        claims[ctr["identifier"]].add(key)
    tables = {_key(table.record(0)): table for table in _tables(cbm)}
    for ctr, key in pairs:
        if len(claims[ctr["identifier"]]) > 1:
            name = ctr["identifier"] = f"{ctr['identifier']} {key[-1]!r}"
            if name not in document["ctr_data"]:
                document["ctr_data"][name] = _as_json(tables[key], ctr["ctr_type"])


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


def _as_json(table: FlatTable, kind: str) -> dict[str, Any]:
    slots, cells = table.array(1, "u1").view(_SLOT), table.array(2, "u1")
    slots = slots[slots["key"] != _EMPTY_KEY]
    if kind.endswith("MeanValue"):
        counts = cells.view(_MEAN)
    else:
        width = table.integer(4) if kind in ("Borders", "Buckets") else 1
        counts = cells.view("<i4").reshape(-1, width)
    rows = zip(slots["key"].tolist(), counts[slots["row"]].tolist(), strict=True)
    return {
        "hash_map": [entry for key, row in rows for entry in (key, *row)],
        "hash_stride": 1 + (2 if counts.ndim == 1 else counts.shape[1]),
        "counter_denominator": table.integer(3),
    }
