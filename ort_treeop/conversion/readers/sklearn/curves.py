"""Functions that are given by a table of points, for each column of a float64 matrix."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ort_treeop.graphs.builder import Graph


def search(graph: Graph, rows: str, edges: Sequence[NDArray[Any]]) -> tuple[str, int]:
    """A binary search. Gives `column * stride + count`, where the value is at least `count` of
    its column's sorted edges; and the stride."""
    n_steps = max(1, *map(len, edges)).bit_length()
    table = np.full((len(edges), 2**n_steps), np.nan)
    for column, each in enumerate(edges):
        table[column, 1 : len(each) + 1] = each
    flat, place = graph.constant(table.ravel()), graph.integers(np.arange(len(edges)) * 2**n_steps)
    for step in reversed(range(n_steps)):
        further = graph.add("Add", place, graph.integers(2**step))
        is_passed = graph.add("GreaterOrEqual", rows, graph.add("Gather", flat, further))
        place = graph.add("Where", is_passed, further, place)
    return place, 2**n_steps


def interpolate(
    graph: Graph, rows: str, xs: Sequence[NDArray[Any]], ys: Sequence[NDArray[Any]]
) -> str:
    """`numpy.interp`, to the last bit."""
    place, stride = search(graph, rows, xs)
    tables = np.zeros((3, len(xs), stride))
    for column, (x, y) in enumerate(zip(xs, ys, strict=True)):
        x, y = x.astype(np.float64), y.astype(np.float64)
        with np.errstate(all="ignore"):  # The search passes over points that share an x.
            slopes = np.diff(y) / np.diff(x)
        tables[:, column, : len(x) + 1] = [x[0], *x], [y[0], *y], [0, *slopes, 0]
    start, height, slope = (graph.add("Gather", table.ravel(), place) for table in tables)
    return graph.add("Add", graph.add("Mul", slope, graph.add("Sub", rows, start)), height)
