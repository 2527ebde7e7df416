"""Read the JSON that `Booster.dump_model` gives, in which trees are nested objects."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ort_treeop.conversion.readers.known import check_fields, unknown
from ort_treeop.conversion.readers.lightgbm import schema
from ort_treeop.conversion.readers.lightgbm.booster import (
    CATEGORICAL,
    DEFAULT_LEFT,
    MISSING_TYPES,
    BoostedTrees,
    Booster,
    ColumnRange,
    LinearLeaves,
)
from ort_treeop.conversion.readers.parsing import flatten, floats, integers
from ort_treeop.forest.sets import Sets

_INFINITY = 1e300
_TESTS = {"<=": 0, "==": CATEGORICAL}


def parse_dump(document: dict[str, Any]) -> Booster:
    check_fields(document, schema.DUMP)
    names = document["feature_names"]
    if len(names) != document["max_feature_idx"] + 1:
        raise ValueError("feature_names and max_feature_idx disagree")
    infos = document.get("feature_infos", {})
    return Booster(
        objective=document.get("objective"),
        trees_per_round=int(document["num_tree_per_iteration"]),
        averages=bool(document.get("average_output")),
        feature_names=names,
        trees=_trees([tree["tree_structure"] for tree in document["tree_info"]]),
        pandas_categories=document.get("pandas_categorical") or [],
        columns={
            column: _column_range(infos[name]) for column, name in enumerate(names) if name in infos
        },
    )


def _column_range(info: dict[str, Any]) -> ColumnRange:
    return ColumnRange(bool(info["values"]), float(info["min_value"]), float(info["max_value"]))


def _trees(roots: list[Any]) -> BoostedTrees:
    nodes, left, right, sizes, linear, counts = [], [], [], [], [], list[Any]()
    for root in roots:
        own, own_left, own_right = flatten(root, "left_child", "right_child")
        nodes += own
        left += own_left
        right += own_right
        sizes.append(len(own))
        leaves = [node for node in own if "left_child" not in node]
        is_linear = any("leaf_const" in leaf for leaf in leaves)
        linear.append(_linear_leaves(leaves) if is_linear else None)
        counts += [n.get("internal_count", n.get("leaf_count")) for n in own] if own[1:] else [1]
    sets: dict[int, NDArray[np.int64]] = {}
    rows = [_row(node, number, sets) for number, node in enumerate(nodes)]
    feature, written, decisions, value = ([row[n] for row in rows] for n in range(4))
    thresholds = floats(written, "threshold")
    return BoostedTrees(
        sizes=np.array(sizes, np.int64),
        left=np.array(left, np.int64),
        right=np.array(right, np.int64),
        feature=integers(feature, "split_feature"),
        threshold=np.where(np.abs(thresholds) >= _INFINITY, thresholds * np.inf, thresholds),
        decision=np.array(decisions, np.int64),
        value=floats(value, "leaf_value"),
        sets=Sets.of(sets),
        linear=linear,
        leaf_number=integers([node.get("leaf_index", 0) for node in nodes], "leaf_index"),
        n_rows=None if None in counts else floats(counts, "a count of rows"),
    )


def _row(node: dict[str, Any], number: int, sets: dict[int, NDArray[np.int64]]) -> tuple[Any, ...]:
    """Give a node's feature, threshold, decision type and value. Its set, if any, joins `sets`."""
    if "left_child" not in node:
        return 0, 0, 0, node["leaf_value"]
    for key, known in (("decision_type", _TESTS), ("missing_type", MISSING_TYPES)):
        if node[key] not in known:
            raise unknown(key, node[key])
    decision = _TESTS[node["decision_type"]] | MISSING_TYPES[node["missing_type"]]
    threshold = node["threshold"]
    if decision & CATEGORICAL:
        members = [int(word) for word in str(threshold).split("||") if word]
        sets[number], threshold = integers(members, "a set"), 0
    default = DEFAULT_LEFT if node["default_left"] else 0
    return node["split_feature"], threshold, decision | default, 0


def _linear_leaves(leaves: list[dict[str, Any]]) -> LinearLeaves:
    features = [integers(leaf["leaf_features"], "leaf_features") for leaf in leaves]
    coefficients = [
        floats(leaf["leaf_coeff"], "leaf_coeff", len(used))
        for leaf, used in zip(leaves, features, strict=True)
    ]
    return LinearLeaves(
        constant=floats([leaf["leaf_const"] for leaf in leaves], "leaf_const"),
        n_terms=np.array([len(used) for used in features]),
        feature=np.concatenate(features),
        coefficient=np.concatenate(coefficients),
    )
