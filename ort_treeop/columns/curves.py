"""Write the functions that are given by tables of points or by series, for float64 columns."""

import functools
import itertools
import statistics
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, chebyshev
from numpy.typing import NDArray

from ort_treeop.graphs.builder import Graph, Value

_FARTHEST = 5.3
"""Beyond this many standard deviations, the normal distribution's tail is below 1e-7."""
_TERMS = 70


def search_sorted(graph: Graph, rows: Value, edges: Sequence[NDArray[Any]]) -> Value:
    """Count the edges of its column that each value reaches."""
    place, stride = _search(graph, rows, edges)
    return graph.add("Mod", place, graph.integers(stride))


def _search(graph: Graph, rows: Value, edges: Sequence[NDArray[Any]]) -> tuple[Value, int]:
    """Search by halves, for `column * stride + count` and the stride.

    A value is at least `count` of its column's sorted edges.
    """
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
    graph: Graph, rows: Value, xs: Sequence[NDArray[Any]], ys: Sequence[NDArray[Any]]
) -> Value:
    """Interpolate each column as `numpy.interp` does, to the last bit."""
    place, stride = _search(graph, rows, xs)
    tables = np.zeros((3, len(xs), stride))
    for column, (x, y) in enumerate(zip(xs, ys, strict=True)):
        x, y = x.astype(np.float64), y.astype(np.float64)
        with np.errstate(all="ignore"):  # The search passes over points that share an x.
            slopes = np.diff(y) / np.diff(x)
        tables[:, column, : len(x) + 1] = [x[0], *x], [y[0], *y], [0, *slopes, 0]
    start, height, slope = (graph.add("Gather", table.ravel(), place) for table in tables)
    return graph.add("Add", graph.add("Mul", slope, graph.add("Sub", rows, start)), height)


def quantile_shares(
    graph: Graph, rows: Value, quantiles: NDArray[Any], shares: NDArray[Any], pins_ends: bool
) -> Value:
    """Give each value's share among its column's quantiles, as QuantileTransformer does."""
    # Searching from both sides gives a repeated quantile the middle of its shares.
    rising = interpolate(graph, rows, [*quantiles], [shares] * len(quantiles))
    mirrored = [*-quantiles[:, ::-1]], [-shares[::-1]] * len(quantiles)
    falling = interpolate(graph, graph.add("Neg", rows), *mirrored)
    share = graph.add("Mul", graph.add("Sub", rising, falling), 0.5)
    for place, limit in ((-1, 1), (0, 0)) if pins_ends else ():
        share = graph.add("Where", graph.add("Equal", rows, quantiles[:, place]), limit, share)
    return share


def own_quantile_shares(
    rows: NDArray[Any], columns: NDArray[Any], quantiles: Any, shares: Any, pins_ends: bool
) -> NDArray[np.float64]:
    """Compute `quantile_shares` with NumPy, for rows that each belong to one of the `columns`."""
    columns, share = columns[:, 0].astype(np.intp), np.empty(rows.shape)
    starts = np.flatnonzero(np.diff(columns, prepend=-1)).tolist()
    for start, stop in itertools.pairwise([*starts, len(columns)]):
        part, own = rows[start:stop], quantiles[columns[start]]
        falling = np.interp(-part, -own[::-1], -shares[::-1])
        share[start:stop] = 0.5 * (np.interp(part, own, shares) - falling)
    for place, limit in ((-1, 1), (0, 0)) if pins_ends else ():
        share[rows == quantiles[columns, place, None]] = limit
    return np.where(np.isnan(rows), np.nan, share)


def normal_quantile(graph: Graph, share: Value) -> Value:
    """Invert the normal distribution from 1e-7 to 1 - 1e-7, to about 14 digits."""
    product = graph.add("Mul", graph.add("Mul", share, 4), graph.add("Sub", 1, share))
    x = graph.add("Log", graph.add("Sub", 2, graph.add("Log", product)))
    curve = _normal_curve()
    offset, scale = curve.mapparms()
    x = graph.add("Add", graph.add("Mul", x, scale), offset)
    ratio = polynomial(graph, x, chebyshev.cheb2poly(curve.coef)[::-1])
    return graph.add("Mul", ratio, graph.add("Sub", share, 0.5))


def normal_cdf(graph: Graph, x: Value) -> Value:
    """Sum 1/2 + density(x) * (x + x**3/3 + x**5/(3*5) + ...), as ONNX Runtime's Erf is float32."""
    x = graph.add("Clip", x, -_FARTHEST, _FARTHEST)
    square = graph.add("Mul", x, x)
    series = polynomial(graph, square, np.cumprod(1 / np.arange(1, 2 * _TERMS, 2))[::-1])
    density = graph.add("Div", graph.add("Exp", graph.add("Mul", square, -0.5)), np.sqrt(2 * np.pi))
    return graph.add("Add", graph.add("Mul", graph.add("Mul", series, x), density), 0.5)


def polynomial(graph: Graph, x: Value, coefficients: Any) -> Value:
    """Evaluate a polynomial by Horner's rule. The highest power's coefficient comes first."""
    total = graph.constant(coefficients[0])
    for coefficient in coefficients[1:]:
        total = graph.add("Add", graph.add("Mul", total, x), coefficient)
    return total


@functools.cache
def _normal_curve() -> Chebyshev:
    """Fit `quantile(p) / (p - 1/2)`, which is smooth in `log(2 - log(4 p (1 - p)))`."""

    def ratio(x: Any) -> Any:
        product = np.exp(2 - np.exp(x))
        share = product / (2 + 2 * np.sqrt(1 - product))
        return np.vectorize(statistics.NormalDist().inv_cdf)(share) / (share - 0.5)

    return Chebyshev.interpolate(ratio, 30, np.log([2, 17]))
