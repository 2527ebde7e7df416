"""Respell the arithmetic that ONNX Runtime would compute otherwise than it is written.

| Written | ONNX Runtime | Respelled |
|---|---|---|
| `(x @ W) * c`, `(x / c) @ W` | Moves `c`, in 1.26 to 1.31 as a float32 | Gemm |
| `1 / x * y` | Computes `y / x` | `-1 / -x * y` |
| `x * c`, `x + c` | Drops the step if `c` is 1, or 0, as a float32 | `-x * -c`, `c - -x` |
| A cast, then one to bool | In 1.25, skips the first | Abs between them |
| `Where` | Gives 0.0 for -0.0 | The sign is put back |

Each new spelling gives the same bits as the old one should, on any runtime. None depends on the
nodes around it, since ONNX Runtime removes some of those before it looks for a pattern.
"""

from collections.abc import Iterable

import numpy as np

from ort_treeop.graphs.builder import ORDERED_TREES, OWN_STEP, Graph, Value
from ort_treeop.graphs.writing import values_behind

_GRAPH = Graph(np.float64)
# The input whose -0.0 gives -inf where 0.0 gives inf.
_DIVISOR = {"Div": 1, "Reciprocal": 0, "Pow": 0}
# These give the same for both zeros, or are long sums, whose zero has no fixed sign.
_IGNORE_SIGN = frozenset(
    {"Abs", "Exp", "Log", "Sign", "Softmax", "LabelEncoder", "TreeEnsemble", "ArgMax", "ArgMin"}
    | {
        "Equal",
        "Greater",
        "GreaterOrEqual",
        "Less",
        "LessOrEqual",
        "IsNaN",
        "IsInf",
        ORDERED_TREES,
        OWN_STEP,
    }
    | {"Gemm", "MatMul", "ReduceL2", "ReduceSum", "ReduceSumSquare"}
)


def protect_arithmetic(outputs: Iterable[Value]) -> None:
    """Change the values behind these outputs."""
    values = values_behind(outputs)
    signed: set[Value] = set()  # Those in which the sign of a zero can reach a divisor.
    for value in reversed(values):
        if value.operator in _DIVISOR:
            signed.add(value.inputs[_DIVISOR[value.operator]])
        if value in signed and _passes_sign(value):
            signed.update(value.inputs)
    for value, spelling in [(each, _respelled(each, each in signed)) for each in values]:
        if spelling is not None:
            value.become(spelling)


def _respelled(value: Value, is_signed: bool) -> Value | None:
    """Give None if the value is safe as it is."""
    match value.operator, value.inputs:
        case "MatMul", [left, right] if _is_float(value) and value.width:
            return _GRAPH.add("Gemm", left, right)
        case "Div", [left, right] if _single(left) == 1:
            return _negating("Div", left, right)
        case "Mul" | "Div" as operator, [left, right]:
            if any(_is_nearly(_single(each), 1) for each in (left, right)):
                return _negating(operator, left, right)
        case "Add" | "Sub", _:
            return _respelled_sum(value, is_signed)
        case "Cast", [given] if value.dtype == bool and _is_cast_to_numbers(given):
            return _GRAPH.cast(_GRAPH.add("Abs", given), bool)
        case "Where", [test, first, second] if is_signed and _is_float(value):
            return _signed_where(test, first, second)
    return None


def _respelled_sum(total: Value, is_signed: bool) -> Value | None:
    value, term = total.inputs
    if total.operator == "Add" and _single(value) is not None:
        value, term = term, value
    number = _single(term)
    # Even a true zero does something: -0.0 + 0.0 is 0.0.
    if not (_is_nearly(number, 0) or (number == 0 and is_signed)):
        return None
    added = term if total.operator == "Add" else _GRAPH.add("Neg", term)
    return _GRAPH.add("Sub", added, _GRAPH.add("Neg", value))


def _passes_sign(value: Value) -> bool:
    if value.operator in ("Add", "Sub"):
        return not any(each.array is not None and each.array.all() for each in value.inputs)
    return value.operator not in _IGNORE_SIGN


def _is_cast_to_numbers(value: Value) -> bool:
    if value.operator == "Identity":
        return _is_cast_to_numbers(value.inputs[0])
    return value.operator == "Cast" and value.dtype is not None and value.dtype.kind in "iuf"


def _is_float(value: Value) -> bool:
    return value.dtype is not None and value.dtype in (np.float32, np.float64)


def _single(value: Value) -> float | None:
    is_single = value.array is not None and value.array.size == 1 and _is_float(value)
    return float(value.attributes["value"].item()) if is_single else None


def _is_nearly(number: float | None, whole: int) -> bool:
    """Tell whether the number differs from `whole`, but not as a float32."""
    if number is None or not 0 < abs(number - whole) < 1:
        return False
    return bool(np.float32(number) == whole)


def _negating(operator: str, left: Value, right: Value) -> Value:
    return _GRAPH.add(operator, _GRAPH.add("Neg", left), _GRAPH.add("Neg", right))


def _signed_where(test: Value, first: Value, second: Value) -> Value:
    # A zero's reciprocal is an infinity, whose sign survives. So `x + 1 / x` has the sign of any x.
    add = _GRAPH.add
    chosen = add("Where", test, first, second)
    inverse = add("Where", test, add("Reciprocal", first), add("Reciprocal", second))
    return add("Mul", add("Abs", chosen), add("Sign", add("Add", chosen, inverse)))
