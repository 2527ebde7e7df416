"""Linear leaves: the tree node finds each tree's leaf, and standard nodes evaluate it."""

import numpy as np
from numpy.typing import NDArray

from ort_treeop.conversion.readers.lightgbm.booster import BoostedTree, LinearLeaves
from ort_treeop.forest.forest import check_range
from ort_treeop.forest.limits import check_count
from ort_treeop.graphs.builder import Graph

_MAX_LEAVES = 2**24  # Leaf numbers pass through float32.
_MAX_TERMS_IN_A_LEAF = 4096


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

        A leaf's terms form a linked list, and all the lists are followed a step at a time, so no
        value is wider than `[N, trees]`. A list ends in a term of 0 times a column of zeros.
        """
        constant, n_terms, feature, coefficient = self._leaves
        n_all, ends = len(feature), np.cumsum(n_terms)
        following = np.append(np.arange(1, n_all + 1), n_all)
        following[ends[n_terms > 0] - 1] = n_all
        first = np.where(n_terms > 0, ends - n_terms, n_all)

        leaf = graph.cast(leaf_numbers, np.int64)
        total = graph.add("Gather", constant, leaf)
        if self._longest:
            padded = graph.add("Pad", self._rows, graph.integers([0, 0, 0, 1]))
            features = graph.integers(np.append(feature, self._n_features))
            coefficients = graph.constant(np.append(coefficient, 0))
            links, table, term = graph.integers(following), graph.integers(first), leaf
            any_nan = None
            for _ in range(self._longest):
                term, table = graph.add("Gather", table, term), links
                x = graph.add("GatherElements", padded, graph.add("Gather", features, term), axis=1)
                product = graph.add("Mul", x, graph.add("Gather", coefficients, term))
                total = graph.add("Add", total, product)
                is_nan = graph.add("IsNaN", x)
                any_nan = is_nan if any_nan is None else graph.add("Or", any_nan, is_nan)
            # A leaf that meets NaN gives its plain value instead.
            fallback = graph.add("Gather", self._fallback, leaf)
            total = graph.add("Where", str(any_nan), fallback, total)
        shape = graph.integers([0, len(self._trees) // self._n_scores, self._n_scores])
        by_round = graph.add("Reshape", total, shape)
        return graph.add("ReduceSum", by_round, graph.integers([1]), keepdims=0)


def _constant(value: NDArray[np.float64]) -> LinearLeaves:
    return LinearLeaves(value, np.zeros(len(value), np.int64), np.empty(0, np.int64), np.empty(0))
