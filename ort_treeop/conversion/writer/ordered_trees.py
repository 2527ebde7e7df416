"""Write a forest whose trees are added one by one, in the trainer's order and precision.

That is our operator OrderedTrees. In a file it is also a function of standard nodes, in which each
tree has a target of its own and CumSum adds them.
"""

import dataclasses

import numpy as np
from numpy.typing import NDArray

from ort_treeop.conversion.writer.layout import Layout
from ort_treeop.conversion.writer.portability import separate_lookalikes
from ort_treeop.conversion.writer.tree_node import (
    TreeNode,
    laid_out,
    leaf_attributes,
    tree_attributes,
    tree_ensemble,
)
from ort_treeop.forest.forest import Forest
from ort_treeop.forest.limits import MAX_TARGETS, check_count
from ort_treeop.graphs.builder import ORDERED_TREES, OWN_DOMAIN, Graph, Value
from ort_treeop.graphs.formulas import plain_head
from ort_treeop.graphs.writing import fused


def add_ordered_trees(
    graph: Graph, forest: Forest, rows: Value, start: NDArray[np.float64] | Value, is_standard: bool
) -> TreeNode:
    """Add the trees to `start`, in the graph's type. It has a value for each target.

    is_standard: also write the standard nodes. They need `rows` of the graph's type or wider.
    """
    rows, layout, category_columns = laid_out(
        Graph(np.dtype(rows.dtype)), forest, rows, graph.dtype
    )
    width, inputs, base = forest.n_targets, [rows], start
    if isinstance(start, Value):
        inputs, base = (
            [rows, graph.cast(graph.cast(start, graph.dtype), np.float64)],
            np.zeros(width),
        )
    is_one_for_one = len(layout.roots) == len(forest.roots)
    own = _by_target(layout) if is_one_for_one else layout
    attributes = tree_attributes(own) | leaf_attributes(own) | plain_head(width, graph.dtype)
    attributes |= {"n_targets": width, "base_values": base}
    if is_standard:
        sums = _running_sums(graph, layout, rows, inputs[1] if inputs[1:] else start, width)
        node = fused(ORDERED_TREES, inputs, sums, **attributes)
    else:
        node = Value(ORDERED_TREES, tuple(inputs), attributes, OWN_DOMAIN, graph.dtype)
    node.width = width
    return TreeNode(node, node, category_columns)


def _leaves_of_roots(layout: Layout) -> NDArray[np.intp]:
    """Count each tree's leaves. They lie together, as its splits do."""
    return np.diff(layout.roots, append=len(layout.mode)) + 1


def _by_target(layout: Layout) -> Layout:
    """Put together the trees of each class, which the kernel then adds in one run."""
    counts = _leaves_of_roots(layout)
    targets = layout.leaf_target[np.cumsum(counts) - 1]
    if not np.array_equal(targets.repeat(counts), layout.leaf_target):
        return layout
    return dataclasses.replace(layout, roots=layout.roots[np.argsort(targets, kind="stable")])


def _running_sums(
    graph: Graph, layout: Layout, rows: Value, start: NDArray[np.float64] | Value, width: int
) -> Value:
    n_roots = len(layout.roots)
    root = np.arange(n_roots).repeat(_leaves_of_roots(layout))
    terms, term = np.unique(layout.leaf_target * np.int64(n_roots) + root, return_inverse=True)
    target = terms // n_roots
    place = np.arange(len(terms)) - np.searchsorted(target, target)
    length = 1 + int(place.max())
    apart = dataclasses.replace(
        layout,
        leaf_target=(place * width + target)[term],
        leaf_weight=layout.leaf_weight.astype(rows.dtype),
    )
    count = check_count("trees' outputs", length * width, MAX_TARGETS)
    values = graph.cast(tree_ensemble(rows, separate_lookalikes(apart), count), graph.dtype)
    first = graph.cast(start, graph.dtype) if isinstance(start, Value) else start
    parts = [graph.add("Add", graph.columns(values, np.arange(width)), first)]
    if length == 1:
        return parts[0]
    parts.append(graph.add("Slice", values, *(graph.integers([n]) for n in (width, count, 1))))
    return graph.interleaved_totals(graph.concat(parts), length, width)
