"""Read XGBoost's old binary format (`.model`, `.bin`) into the layout of its JSON format.

The file is a dump of little-endian C structures, each padded with reserved words.
"""

import re
from typing import Any

import numpy as np

from ort_treeop.conversion.readers.xgboost.cursor import Cursor


def _structure(size: int, **fields: str) -> np.dtype:
    return np.dtype({"names": list(fields), "formats": list(fields.values()), "itemsize": size})


_LEARNER = _structure(
    136,
    base_score="<f4",
    num_feature="<u4",
    num_class="<i4",
    has_attributes="<i4",
    has_metrics="<i4",
    major="<u4",
    minor="<u4",
    num_target="<u4",
)
_SIZES = ("base_score", "num_feature", "num_class", "num_target")
_BOOSTER = _structure(160, num_trees="<i4", num_parallel_tree="<i4")
_TREE = _structure(
    148,
    num_roots="<i4",
    num_nodes="<i4",
    num_deleted="<i4",
    max_depth="<i4",
    num_feature="<u4",
    size_leaf_vector="<i4",
)
_NODE = _structure(20, parent="<i4", left="<i4", right="<i4", split="<u4", value="<f4")
_STATISTICS = _structure(16, loss_change="<f4", sum_hessian="<f4")


def recognises(data: bytes) -> bool:
    # Most releases write no magic word, so look for the two names that follow the header.
    names = rb"(?s).{136}.\0{7}[\w:-]+.\0{7}(gbtree|dart|gblinear)"
    return data.startswith(b"binf") or re.match(names, data[:256]) is not None


def decode(data: bytes) -> dict[str, Any]:
    cursor = Cursor(data)
    cursor.skip(b"binf")
    header = _record(cursor, _LEARNER)
    objective, name = _string(cursor), _string(cursor)
    booster: dict[str, Any] = {"name": name}
    attributes = {}
    if name in ("gbtree", "dart"):
        sizes = _record(cursor, _BOOSTER)
        booster["model"] = {
            "gbtree_model_param": sizes,
            "trees": [_tree(cursor, header["major"]) for _ in range(sizes["num_trees"])],
            "tree_info": cursor.array(np.dtype("<i4"), sizes["num_trees"]),
        }
        if name == "dart":
            count = cursor.number("<u8") if sizes["num_trees"] else 0
            weights = cursor.array(np.dtype("<f4"), count)
            booster = {"name": name, "gbtree": booster, "weight_drop": weights}
        if header["has_attributes"]:
            attributes = {_string(cursor): _string(cursor) for _ in range(cursor.number("<u8"))}
    return {
        "version": [header["major"], header["minor"], 0],
        "learner": {
            "attributes": attributes,
            "gradient_booster": booster,
            "learner_model_param": {name: header[name] for name in _SIZES},
            "objective": {"name": objective},
        },
    }


def _record(cursor: Cursor, structure: np.dtype) -> dict[str, Any]:
    return dict(zip(structure.names or (), cursor.array(structure, 1).item(), strict=True))


def _string(cursor: Cursor) -> str:
    return cursor.take(cursor.number("<u8")).decode()


def _tree(cursor: Cursor, major_version: int) -> dict[str, Any]:
    header = _record(cursor, _TREE)
    # From 2.0 on, a plain leaf counts as a vector of one.
    if header["num_roots"] != 1 or header["size_leaf_vector"] > (major_version >= 2):
        raise ValueError("a tree has several roots or vector leaves, which this format cannot hold")
    nodes = cursor.array(_NODE, header["num_nodes"])
    statistics = cursor.array(_STATISTICS, len(nodes))
    return {
        "tree_param": {"num_nodes": len(nodes)},
        "left_children": nodes["left"],
        "right_children": nodes["right"],
        "split_indices": nodes["split"] & 0x7FFFFFFF,
        "default_left": nodes["split"] >> 31,
        "split_conditions": nodes["value"],
        "sum_hessian": statistics["sum_hessian"],
    }
