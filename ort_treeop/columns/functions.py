"""List the functions that a node of the column graph may apply, and write each as ONNX.

Elementwise functions have NumPy's names. Pickles store these names, so none may change its meaning.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ort_treeop.columns import curves
from ort_treeop.columns.counters import write_counters
from ort_treeop.columns.linear_leaves import write_linear_leaves
from ort_treeop.errors import TreeOpError
from ort_treeop.graphs.builder import Graph, Value


class Function(NamedTuple):
    write: Callable[..., Value] | None
    """Takes a `Graph` of the node's precision, its operands and its `params`. None for the few
    that `lower` writes itself."""
    is_by_column: bool = True
    """Each column of the result reads only the same column of each operand."""
    operand_types: Mapping[int, Any] = {}
    """The types of the operands, by position, that are not of the node's precision."""
    is_exact: bool = True
    """Every library gives the same last digits."""
    settles: bool = False
    """Its result does not depend on its operand's last digits, but for a rare value."""
    compute: Callable[..., float] | None = None
    """Gives the result for one number, which lets one-hot columns pass without being built."""
    step: str | None = None
    """The step of `graphs/formulas.py` that Predictor takes in place of the standard nodes."""


def _node(operator: str, **traits: Any) -> Function:
    return Function(lambda graph, *values: graph.add(operator, *values), **traits)


def _logic(operator: str) -> Function:
    return _node(operator, operand_types={0: bool, 1: bool})


def _bitwise(operator: str) -> Function:
    return _node(operator, operand_types={0: np.int64, 1: np.int64})


def _reduction(operator: str) -> Function:
    return Function(lambda graph, x: graph.add(operator, x, graph.integers([1])), False)


def _extreme(comparison: str) -> Function:
    def write(graph: Graph, left: Value, right: Value) -> Value:
        wins = graph.add("Or", graph.add(comparison, right, left), graph.add("IsNaN", right))
        return graph.add("Where", wins, right, left)

    return Function(write)


def _logarithm(base: float) -> Function:
    return Function(lambda g, x: g.add("Div", g.add("Log", x), math.log(base)), is_exact=False)


def _log1p(graph: Graph, x: Value) -> Value:
    # With u = 1 + x, log(u) * x / (u - 1) makes up for the digits that the sum loses.
    u = graph.add("Add", x, 1)
    corrected = graph.add("Mul", graph.add("Log", u), graph.add("Div", x, graph.add("Sub", u, 1)))
    # The quotient is undefined at 0 and at infinity, where the result is x itself.
    is_own = graph.add("Or", graph.add("Equal", u, 1), graph.add("Equal", u, np.inf))
    return graph.add("Where", is_own, x, corrected)


def _expm1(graph: Graph, x: Value) -> Value:
    series = graph.add("Add", graph.add("Mul", graph.add("Add", graph.add("Div", x, 6), 0.5), x), 1)
    is_small = graph.add("Less", graph.add("Abs", x), 1e-4)
    plain = graph.add("Sub", graph.add("Exp", x), 1)
    return graph.add("Where", is_small, graph.add("Mul", x, series), plain)


def _to_float32(graph: Graph, x: Value, choice: bool = True) -> Value:
    return graph.cast(x, np.float32) if choice else x


def _float32_of(value: float, choice: Any = True) -> float:
    # A choice that is still open concerns large integers, which one-hot columns never hold.
    return float(np.float32(value)) if choice is True else value


def _missing_if_equal(graph: Graph, x: Value, marker: float) -> Value:
    """Replace the marker by NaN, comparing in float32 as XGBoost does."""
    is_missing = Graph(np.float32).add("Equal", graph.cast(x, np.float32), marker)
    return graph.add("Where", is_missing, np.nan, x)


def _missing_if_within(graph: Graph, x: Value, limit: float) -> Value:
    return graph.add("Where", graph.add("LessOrEqual", graph.add("Abs", x), limit), np.nan, x)


def _is_marked(graph: Graph, found: Value, x: Value, flags: NDArray[Any], other: float) -> Value:
    """Mark the missing values of columns that may hold None and NaN as different codes.

    Two flags for each column say whether `found` counts, and whether the code `other` does.
    """
    counts, other_counts = flags.T
    if counts.all() and not other_counts.any():
        return found
    is_other = graph.add("Equal", x, np.where(other_counts, other, np.nan))
    return graph.add("Or", graph.add("And", found, graph.constant(counts, bool)), is_other)


def _look_up(
    graph: Graph, x: Value, keys: Any, table: NDArray[Any], refused: Any = (), refusal: str = ""
) -> Value:
    """Give a row of `table` for each key, and its last for any other. The `refused` rows fail."""
    x, wide = graph.cast(x, np.float64), Graph(np.float64)
    if table.shape[1] == 1 and not np.any(refused):
        return wide.look_up(x, keys, table[:-1, 0], float(table[-1, 0]))
    rows = np.arange(len(table))
    rows[np.flatnonzero(refused)] = len(table)
    return wide.take(table, wide.look_up(wide.as_vector(x), keys, rows[:-1], rows[-1]), refusal)


def _position(operator: str) -> Function:
    def write(graph: Graph, x: Value, groups: int = 1, last_wins: bool = False) -> Value:
        if groups > 1:
            x = graph.add("Reshape", x, graph.integers([0, groups, (x.width or 0) // groups]))
        axis, last = 1 + (groups > 1), int(last_wins)
        found = graph.add(operator, x, axis=axis, keepdims=0, select_last_index=last)
        return found if groups > 1 else graph.as_column(found)

    return Function(write, False)


def _normalize(graph: Graph, x: Value, norm: str, is_sparse: bool) -> Value:
    """Divide each row by its norm. As in scikit-learn, a row whose norm is about zero stays."""
    reduction = {"l1": "ReduceSum", "l2": "ReduceL2", "max": "ReduceMax"}[norm]
    norms = graph.add(reduction, graph.add("Abs", x), graph.integers([1]))
    limits: Any = np.finfo(graph.dtype.name)
    is_zero = graph.add("Less", norms, limits.tiny if is_sparse else 10 * limits.eps)
    return graph.add("Div", x, graph.add("Where", is_zero, 1, norms))


def _weighted_median(graph: Graph, x: Value, weights: NDArray[np.float64]) -> Value:
    (ascending, order), wide = graph.sorted(x, len(weights)), Graph(np.float64)
    running = wide.add("CumSum", wide.add("Gather", weights, order), graph.integers(1))
    half = wide.add("Mul", graph.columns(running, [-1]), 0.5)
    reached = graph.cast(graph.add("GreaterOrEqual", running, half), np.int32)
    return graph.add("GatherElements", ascending, graph.add("ArgMax", reached, axis=1), axis=1)


def _ordered_sums(graph: Graph, x: Value, columns: Any, weights: Any) -> Value:
    """Give the weighted sum of each list of `columns`, added in one order on every machine."""
    terms = graph.add("Mul", graph.columns(x, columns), weights)
    running = graph.add("CumSum", terms, graph.integers(2))
    return graph.add("Gather", running, graph.integers(-1), axis=2)


def _interleaved_sums(graph: Graph, x: Value, count: int) -> Value:
    """Add up every `count`-th column, from each of the first `count`."""
    by_round = graph.add("Reshape", x, graph.integers([0, (x.width or 0) // count, count]))
    return graph.add("ReduceSum", by_round, graph.integers([1]), keepdims=0)


def _interleaved_totals(graph: Graph, x: Value, count: int) -> Value:
    return graph.interleaved_totals(x, (x.width or 0) // count, count)


def _only_for_predictor(step: str, place: str) -> Function:
    def refuse(*_: Any) -> Value:
        raise TreeOpError(
            f"ONNX cannot repeat the last digit of the logarithm in {place}, "
            "and a later part of the model compares it: give the model itself to Predictor"
        )

    return Function(refuse, step=step)


def _each_row(graph: Graph, x: Value, row: Any) -> Value:
    shape = graph.add("Concat", graph.add("Shape", x, end=1), graph.integers([1]), axis=0)
    return graph.add("Expand", np.reshape(row, (1, -1)), shape)


FUNCTIONS: dict[str, Function] = {
    # `lower` writes these.
    "input": Function(None, False),
    "offsets": Function(None, False),
    "terms": Function(None, False),
    "trees": Function(None, False, settles=True),
    "in_order": Function(None, False),
    "c_exp": Function(None, step="Exp"),
    "catboost_exp": Function(None, step="CatBoostExp"),
    "onnx": Function(None, False, is_exact=False),
    "choose": Function(None),
    "first": Function(None),
    "one_hot": Function(None),
    # Arithmetic.
    "identity": Function(lambda _, x: x),
    "add": _node("Add"),
    "subtract": _node("Sub"),
    "multiply": _node("Mul"),
    "divide": _node("Div"),
    "fmod": Function(lambda graph, x, divisor: graph.add("Mod", x, divisor, fmod=1)),
    "total": _node("Sum"),
    "negative": _node("Neg"),
    "reciprocal": _node("Reciprocal"),
    "square": Function(lambda graph, x: graph.add("Mul", x, x)),
    "sqrt": _node("Sqrt"),
    "absolute": _node("Abs"),
    "sign": _node("Sign"),
    "floor": _node("Floor"),
    "ceil": _node("Ceil"),
    "rint": _node("Round"),
    "minimum": _extreme("Less"),
    "maximum": _extreme("Greater"),
    "clip": _node("Clip"),
    "power": _node("Pow", is_exact=False),
    "exp": _node("Exp", is_exact=False),
    "expm1": Function(_expm1, is_exact=False),
    "log": _node("Log", is_exact=False),
    "log1p": Function(_log1p, is_exact=False),
    "c_log1p": _only_for_predictor("Log1p", "this objective's link function"),
    "c_logit": _only_for_predictor("Logit", "sigmoid calibration"),
    "logit": Function(
        lambda g, x: g.add("Log", g.add("Div", x, g.add("Sub", 1, x))), is_exact=False, step="Logit"
    ),
    "log2": _logarithm(2),
    "log10": _logarithm(10),
    "tanh": _node("Tanh", is_exact=False),
    "normal_quantile": Function(curves.normal_quantile, is_exact=False),
    "normal_cdf": Function(curves.normal_cdf, is_exact=False),
    "to_float32": Function(_to_float32, settles=True, compute=_float32_of),
    "to_float16": Function(lambda graph, x: graph.cast(graph.cast(x, np.float16), graph.dtype)),
    # Tests and logic.
    "less": _node("Less"),
    "less_equal": _node("LessOrEqual"),
    "greater": _node("Greater"),
    "greater_equal": _node("GreaterOrEqual"),
    "equal": _node("Equal"),
    "not_equal": Function(lambda graph, *values: graph.add("Not", graph.add("Equal", *values))),
    "isnan": _node("IsNaN", settles=True),
    "logical_and": _logic("And"),
    "logical_or": _logic("Or"),
    "logical_not": _logic("Not"),
    "bitwise_and": _bitwise("BitwiseAnd"),
    "bitwise_or": _bitwise("BitwiseOr"),
    "where": _node("Where", operand_types={0: bool}),
    "missing_if_equal": Function(
        _missing_if_equal,
        compute=lambda value, marker: np.nan if np.float32(value) == np.float32(marker) else value,
    ),
    "missing_if_within": Function(
        _missing_if_within, compute=lambda value, limit: np.nan if abs(value) <= limit else value
    ),
    "is_marked": Function(_is_marked, operand_types={0: bool}, settles=True),
    # Tables.
    "look_up": Function(_look_up),
    "rows_of": Function(
        lambda graph, x, table: graph.add("Gather", table, graph.as_vector(x)),
        operand_types={0: np.int64},
    ),
    "take": Function(
        lambda graph, x, table: graph.add("Gather", table, x), operand_types={0: np.int64}
    ),
    "search_sorted": Function(curves.search_sorted),
    "interpolate": Function(curves.interpolate),
    "quantile_shares": Function(curves.quantile_shares),
    "counters": Function(write_counters, False),
    "linear_leaves": Function(write_linear_leaves, False),
    "each_row": Function(_each_row, False),
    # Functions of whole rows.
    "matrix_product": Function(
        lambda graph, x, *start, weights: graph.add("Gemm", x, weights, *start),
        False,
        is_exact=False,
    ),
    "ordered_sums": Function(_ordered_sums, False),
    "interleaved_sums": Function(_interleaved_sums, False),
    "interleaved_totals": Function(_interleaved_totals, False, step="Total"),
    "largest": _reduction("ReduceMax")._replace(step="Largest"),
    "row_sum": _reduction("ReduceSum"),
    "row_max": _reduction("ReduceMax"),
    "row_squares": _reduction("ReduceSumSquare"),
    "normalize": Function(_normalize, False),
    "softmax": Function(lambda graph, x: graph.add("Softmax", x, axis=-1), False, is_exact=False),
    "cumsum": Function(lambda graph, x: graph.add("CumSum", x, graph.integers(1)), False),
    "sort": Function(lambda graph, x: graph.sorted(x, x.width)[0], False),
    "argmax": _position("ArgMax"),
    "argmin": _position("ArgMin"),
    "weighted_median": Function(_weighted_median, False),
}
