"""Take symmetric trees straight from a `.cbm` file, as their JSON is slow to write and to read.

catboost then exports a copy of the model that has only its first tree, for all that is not a tree.
"""

import itertools
from typing import Any

from ort_treeop.conversion.readers.catboost.flatbuffers import model_trees

_WIDTH, _SPLITS, _DEPTHS, _STARTS, _ONE_HOTS, _VALUES, _WEIGHTS, _STEPS = 0, 1, 2, 3, 6, 8, 9, 10


def with_first_tree(cbm: bytes) -> bytes | None:
    """Cut off the other trees. Give None unless there are some, and they are symmetric."""
    trees, cut = model_trees(cbm), bytearray(cbm)
    depths = trees.array(_DEPTHS, "<i4")
    if len(depths) < 2 or trees.extent(_STEPS)[0] or not 0 <= depths.min() <= depths.max() < 32:
        return None
    n_leaves = 2 ** int(depths[0])
    lengths = {_SPLITS: int(depths[0]), _DEPTHS: 1, _STARTS: 1, _WEIGHTS: n_leaves}
    for field, length in (lengths | {_VALUES: n_leaves * trees.integer(_WIDTH)}).items():
        count, first = trees.extent(field)
        if count > length:  # A list follows its length.
            cut[first - 4 : first] = length.to_bytes(4, "little")
    return bytes(cut)


def restore_trees(document: dict[str, Any], cbm: bytes) -> None:
    """Give the JSON `document` of the first tree all the trees, with arrays for their leaves."""
    trees, known = model_trees(cbm), _all_splits(document["features_info"], cbm)
    numbers, depths = trees.array(_SPLITS, "<u4").tolist(), trees.array(_DEPTHS, "<i4").tolist()
    values = trees.array(_VALUES, "<f8").reshape(-1, trees.integer(_WIDTH))
    weights, starts = trees.array(_WEIGHTS, "<f8"), trees.array(_STARTS, "<u4").tolist()
    leaves = itertools.pairwise([0, *itertools.accumulate(2**depth for depth in depths)])
    document["oblivious_trees"] = [
        {
            "splits": [known[number] for number in numbers[start : start + depth]],
            "leaf_values": values[first:last].ravel(),
            "leaf_weights": weights[first:last] if len(weights) else [],
        }
        for start, depth, (first, last) in zip(starts, depths, leaves, strict=True)
    ]


def _all_splits(info: dict[str, Any], cbm: bytes) -> list[dict[str, Any]]:
    """List the splits as catboost numbers them: those of numbers, of categories, and of CTRs."""
    splits = [
        {"split_type": "FloatFeature", "float_feature_index": each["feature_index"], "border": x}
        for each in info.get("float_features") or []
        for x in each.get("borders") or []
    ]
    splits += [
        {"split_type": "OneHotFeature", "cat_feature_index": each.integer(0), "value": value}
        for each in model_trees(cbm).records(_ONE_HOTS)
        for value in each.array(1, "<i4").tolist()
    ]
    borders = [border for ctr in info.get("ctrs") or [] for border in ctr["borders"]]
    return splits + [
        {"split_type": "OnlineCtr", "split_index": index, "border": border}
        for index, border in enumerate(borders, len(splits))
    ]
