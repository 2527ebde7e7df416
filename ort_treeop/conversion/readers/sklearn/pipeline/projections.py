"""Steps that mix all their columns: PCA, TruncatedSVD and KMeans."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import cluster, decomposition

from ort_treeop.conversion.readers.sklearn.fitted import name_of
from ort_treeop.conversion.readers.sklearn.pipeline.formula import Formula, Output
from ort_treeop.graphs.builder import Graph


def _mixing(write: Callable[[Graph, str], str], word: str, table: Any, **traits: Any) -> Formula:
    every = range(table.shape[1])
    outputs = [Output((f"{word} {number}",), every) for number in range(len(table))]
    return Formula(
        write, outputs, operand_type=table.dtype, exact=False, keeps_sparse=False, **traits
    )


def _pca(step: Any) -> Formula:
    def write(graph: Graph, rows: str) -> str:
        shift = step.mean_.reshape(1, -1) @ step.components_.T
        rows = graph.add("Sub", graph.add("MatMul", rows, step.components_.T), shift)
        scale = np.sqrt(step.explained_variance_)
        scale = np.maximum(scale, np.finfo(scale.dtype).eps)
        return graph.add("Div", rows, scale) if step.whiten else rows

    return _mixing(write, "PCA component", step.components_)


def _truncated_svd(step: Any) -> Formula:
    def write(graph: Graph, rows: str) -> str:
        return graph.add("MatMul", rows, step.components_.T)

    return _mixing(write, "SVD component", step.components_, reading="numbers")


def _k_means(step: Any) -> Formula:
    centres = step.cluster_centers_.astype(np.float64)

    def write(graph: Graph, rows: str) -> str:
        own = graph.add("ReduceSumSquare", rows, graph.integers([1]))
        squares = graph.add("Add", graph.add("MatMul", rows, -2 * centres.T), own)
        squares = graph.add("Add", squares, np.square(centres).sum(axis=1))
        return graph.add("Sqrt", graph.add("Max", squares, 0))

    # Trial rows lie on the centres, where only rounding is left of a distance.
    word = f"distance to {name_of(step)} centre"
    return _mixing(write, word, step.cluster_centers_, is_tried=False)


FORMULAS: dict[type, Callable[[Any], Formula]] = {
    decomposition.PCA: _pca,
    decomposition.TruncatedSVD: _truncated_svd,
    cluster.KMeans: _k_means,
    cluster.MiniBatchKMeans: _k_means,
}
