"""Size the pieces of a long job, since Python handles Ctrl-C only between calls of ONNX Runtime.

The size comes from the graph and not from a clock, so the same rows are always cut alike.
"""

import math
import sys
from typing import Any

import numpy as np
import onnx

from ort_treeop.graphs.walking import all_nodes, graph_inputs
from ort_treeop.runtime.outline import Held

PIECE_STEPS = 2**28
"""The work of one piece. A step takes a nanosecond or less."""
_SHAP_STEPS = 16
"""SHAP values visit every split and every weight for each row, at about this cost."""
_BACKGROUND_STEPS = 1
"""The same, against a background."""
_SLOPES_A_STEP, _PATTERNS_A_STEP = 4, 64
"""At a leaf, a row also meets so many background rows in a step, or so many of their patterns."""
_TABLED_DEPTH = 8
"""On the scale of margins, a leaf no deeper than this costs the same against any background."""
_FEWEST_ROWS = 8
"""Fewer rows would not fill a vector, and would take as long."""


def piece_rows(model: onnx.ModelProto, held: Held | None = None) -> int:
    """Say how many rows the trees may take at once. A power of two fills the kernel's blocks."""
    inputs = graph_inputs(model.graph)
    if any(dim.dim_value > 0 for each in inputs for dim in each.type.tensor_type.shape.dim[:1]):
        return sys.maxsize  # The graph takes only its own number of rows.
    steps = sum(_steps_a_row(node, held or {}) for node in all_nodes(model))
    return 1 << (max(_FEWEST_ROWS, PIECE_STEPS // max(1, steps)).bit_length() - 1)


def _steps_a_row(node: onnx.NodeProto, held: Held) -> int:
    """Estimate a tree node's work. That of other nodes is bounded by the bytes of a batch."""
    lists: dict[str, Any] = {
        each.name: held[each.ref_attr_name].data if each.ref_attr_name in held else each.ints
        for each in node.attribute
    }
    if not (nodes := len(lists.get("nodes_featureids", ()))):
        return 0
    weights = max(
        len(lists.get(name, ())) for name in ("weights_leafids", "target_ids", "class_ids")
    )
    if node.op_type == "TreeShap":
        return _SHAP_STEPS * max(nodes, weights)
    if node.op_type == "BackgroundShap":
        return _BACKGROUND_STEPS * max(nodes, weights) + _pairing_steps(node, lists)
    ids = lists.get("nodes_treeids", ())
    span = abs(int(ids[-1]) - int(ids[0])) if len(ids) else 0
    trees = len(lists.get("tree_roots", ())) or min(span + 1, nodes)
    # The root of a tree's size stands for its depth, which allows for lopsided trees.
    return math.isqrt(trees * max(trees, nodes)) + trees * weights // nodes


def _pairing_steps(node: onnx.NodeProto, lists: dict[str, Any]) -> int:
    """Estimate the part of a row's work that grows with the background."""
    size = next((each.i for each in node.attribute if each.name == "n_background"), 0)
    if "background_margins" in lists:
        return size * len(lists["nodes_featureids"]) // _SLOPES_A_STEP
    children, is_leaf = (
        np.array([lists[f"nodes_{side}{name}"] for side in ("true", "false")])
        for name in ("nodeids", "leafs")
    )
    level, depth, pairs = np.array(lists["tree_roots"]), 0, 0
    while len(level) and depth < children.shape[1]:
        depth, ends = depth + 1, is_leaf[:, level] == 1
        pairs += int(ends.sum()) * min(size, 2 ** min(depth, 32)) * (depth > _TABLED_DEPTH)
        level = np.unique(children[:, level][~ends])
    return pairs // _PATTERNS_A_STEP
