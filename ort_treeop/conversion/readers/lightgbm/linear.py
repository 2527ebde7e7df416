"""Linear leaves: the tree node finds each tree's leaf, and standard nodes evaluate it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ort_treeop.conversion.readers.lightgbm.booster import BoostedTree, LinearLeaves
from ort_treeop.forest.forest import check_range
from ort_treeop.forest.limits import check_count
from ort_treeop.graphs.builder import Graph
from ort_treeop.graphs.linear_nodes import note_linear_leaves

_MAX_LEAVES = 2**24  # Leaf numbers pass through float32.
_MAX_TERMS_IN_A_LEAF = 4096
_LONGEST_BLOCK = 16


class LinearModel:
    """The leaves of all the trees, numbered from 0 in order."""

    def __init__(self, trees: list[BoostedTree], n_features: int, n_scores: int) -> None:
        self._trees, self._n_features, self._n_scores = trees, n_features, n_scores
        values = [tree.value[tree.left < 0] for tree in trees]
        parts = [tree.linear or _constant(value) for tree, value in zip(trees, values, strict=True)]
        self._leaves = LinearLeaves(*map(np.concatenate, zip(*parts, strict=True)))
        self._fallback = np.concatenate(values)
        check_range("a linear leaf's feature", self._leaves.feature, n_features)
        check_count("linear leaves", len(self._fallback), _MAX_LEAVES)
        self._longest = int(self._leaves.n_terms.max())
        check_count("terms in one linear leaf", self._longest, _MAX_TERMS_IN_A_LEAF, least=0)

    def leaf_numbers(self) -> list[NDArray[np.int64]]:
        """For each tree, the value that each node must give if it is a leaf."""
        numbers, last = [], -1
        for tree in self._trees:
            numbers.append(last + np.cumsum(tree.left < 0))
            last = numbers[-1][-1]
        return numbers

    def note_input(self, rows: str) -> str:
        """Name the matrix that `evaluate` takes the features from, and return it."""
        self._rows = rows
        return rows

    def evaluate(self, graph: Graph, leaf_numbers: str) -> str:
        """The margins, from `[N, trees]` leaf numbers.

        A leaf's terms form a linked list of blocks, and all the lists are followed a step at a
        time, so no value is wider than `[N, trees, block]`.
        """
        n_trees, leaf = len(self._trees), graph.cast(leaf_numbers, np.int64)
        constants = graph.constant(self._leaves.constant)
        total = graph.add("Gather", constants, leaf)
        if self._longest:
            n_steps = -(-self._longest // _LONGEST_BLOCK)
            size = -(-self._longest // n_steps)
            blocks = _in_blocks(self._leaves, size, self._n_features)
            padded = graph.add("Pad", self._rows, graph.integers([0, 0, 0, 1]))
            features = graph.constant(blocks.features, np.int32)
            coefficients = graph.constant(blocks.coefficients)
            links = graph.integers(blocks.following) if n_steps > 1 else ""
            flat, by_tree = graph.integers([0, n_trees * size]), graph.integers([0, n_trees, size])
            first = graph.integers(blocks.first)
            table, block, extents = first, leaf, []
            for _ in range(n_steps):
                block, table = graph.add("Gather", table, block), links
                wanted = graph.add("Reshape", graph.add("Gather", features, block), flat)
                x = graph.add("GatherElements", padded, wanted, axis=1)
                x = graph.add("Reshape", x, by_tree)
                products = graph.add("Mul", x, graph.add("Gather", coefficients, block))
                # Terms may all but cancel, so they are added in LightGBM's order.
                products = graph.add("Transpose", products, perm=[2, 0, 1])
                for term in range(size):
                    product = graph.add("Gather", products, graph.constant(term, np.int64))
                    total = graph.add("Add", total, product)
                extent = graph.add(
                    "ReduceSum", graph.add("Abs", x), graph.integers([2]), keepdims=0
                )
                extents.append(extent)
            # A leaf that meets NaN gives its plain value instead. Infinities do not cancel here.
            has_nan = graph.add("IsNaN", graph.add("Sum", *extents))
            total = graph.add("Where", has_nan, graph.add("Gather", self._fallback, leaf), total)
            tables = features, coefficients
            note_linear_leaves(graph, self._n_features, padded, constants, first, tables)
        shape = graph.integers([0, n_trees // self._n_scores, self._n_scores])
        by_round = graph.add("Reshape", total, shape)
        return graph.add("ReduceSum", by_round, graph.integers([1]), keepdims=0)


class _Blocks(NamedTuple):
    """The last block holds no term, and follows itself and the end of each list."""

    features: NDArray[np.int64]
    coefficients: NDArray[np.float64]
    first: NDArray[np.int64]
    """For each leaf."""
    following: NDArray[np.int64]


def _in_blocks(leaves: LinearLeaves, size: int, zeros: int) -> _Blocks:
    """Blocks of `size` terms, filled up with 0 times the column `zeros`."""
    _, n_terms, feature, coefficient = leaves
    n_blocks = -(-n_terms // size)
    last, ends = int(n_blocks.sum()), np.cumsum(n_blocks)
    following = np.append(np.arange(1, last + 1), last)
    following[ends[n_blocks > 0] - 1] = last
    shifts = (ends - n_blocks) * size - (np.cumsum(n_terms) - n_terms)
    places = np.arange(len(feature)) + shifts.repeat(n_terms)
    features, coefficients = np.full((last + 1, size), zeros), np.zeros((last + 1, size))
    features.ravel()[places], coefficients.ravel()[places] = feature, coefficient
    return _Blocks(features, coefficients, np.where(n_blocks > 0, ends - n_blocks, last), following)


def _constant(value: NDArray[np.float64]) -> LinearLeaves:
    return LinearLeaves(value, np.zeros(len(value), np.int64), np.empty(0, np.int64), np.empty(0))
