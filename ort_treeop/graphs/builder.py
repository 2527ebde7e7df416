"""Build ONNX values, each of which knows its type and the node that makes it.

Nothing is written until `writing.py` is given the values that are wanted.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike, NDArray

OWN_DOMAIN = "ort_treeop"
ML_DOMAIN = "ai.onnx.ml"
ORDERED_TREES = "OrderedTrees"
OWN_STEP = "Step"
"""This is no operator: `formulas.py` turns it into steps."""
ML_OPSET = 5
OPSET = 21
IR_VERSION = 10

TESTS = frozenset(
    {"Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal", "IsNaN", "Not", "And", "Or"}
)
_ELEMENTWISE = TESTS | {
    *("Identity", "Cast", "Where", "Add", "Sub", "Mul", "Div", "Mod", "Pow", "Sum", "Max", "Clip"),
    *("Abs", "Neg", "Sign", "Floor", "Ceil", "Round", "Reciprocal", "Sqrt", "Exp", "Log", "Relu"),
    *("BitwiseAnd", "BitwiseOr", "LabelEncoder", "Softmax", "CumSum"),
}
_KEEP_TYPE = _ELEMENTWISE | {
    *("Gather", "GatherElements", "Concat", "Slice", "Pad", "Expand", "Transpose", "TopK"),
    *("Reshape", "Squeeze", "Unsqueeze", "Flatten", "Gemm", "MatMul", "TreeEnsemble"),
    *("ReduceSum", "ReduceMax", "ReduceL2", "ReduceSumSquare"),
}


class IntList(NamedTuple):
    """An attribute that is a list of integers. A bare array is written as a tensor."""

    values: ArrayLike


@dataclass(eq=False)
class Value:
    """The first output of a node. Any other is an `Output` value, with its `index`."""

    operator: str
    inputs: tuple["Value", ...] = ()
    attributes: Mapping[str, Any] = field(default_factory=dict)
    domain: str = ""
    dtype: np.dtype | None = None
    width: int | None = None
    """The number of columns, if it is known to be a matrix with a row for each of the input's."""
    name: str = ""
    """The name that it must keep, if any."""
    n_outputs: int = 1
    note: str = ""
    """It joins the node's name, which ONNX Runtime quotes in an error."""
    properties: Mapping[str, str] = field(default_factory=dict)
    """The node's `metadata_props`."""
    body: onnx.FunctionProto | None = None
    """For an operator of ours, the standard nodes that do the same."""
    original: onnx.NodeProto | None = None
    """The node of a file that it was read from."""

    @property
    def array(self) -> NDArray[Any] | None:
        """The value itself, if it is a constant."""
        return self.attributes.get("value") if self.operator == "Constant" else None

    def become(self, other: "Value") -> None:
        """Compute the same value in another way, for all that read it."""
        kept = {"name": self.name, "dtype": self.dtype, "width": self.width}
        vars(self).update(vars(dataclasses.replace(other, **kept)))  # type: ignore[arg-type]

    def infer(self) -> "Value":
        """Fill in the type and the width, as far as the operator's rules are known here."""
        self.dtype = _dtype_of(self) if self.dtype is None else self.dtype
        self.width = _width_of(self) if self.width is None else self.width
        return self


def element_type(dtype: DTypeLike) -> int:
    """Give ONNX's number for a NumPy type."""
    return onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Graph:
    """This makes values. A number or an array among the inputs becomes a `dtype` constant."""

    def __init__(self, dtype: DTypeLike) -> None:
        self.dtype = np.dtype(dtype)

    def input(self, name: str, width: int | None = None) -> Value:
        """Make an input of shape `[N, width]`, or `[N]`."""
        info = tensor_info(name, self.dtype, [] if width is None else [width])
        return Value("Input", (), {"info": info}, "", self.dtype, width, name)

    def add(self, operator: str, *inputs: Value | ArrayLike, **attributes: Any) -> Value:
        values = tuple(each if isinstance(each, Value) else self.constant(each) for each in inputs)
        domain = ML_DOMAIN if operator in ("LabelEncoder", "TreeEnsemble") else ""
        return Value(operator, values, attributes, domain).infer()

    def constant(self, value: ArrayLike, dtype: DTypeLike | None = None) -> Value:
        """Make a constant of `dtype`, by default the graph's. Strings take `object`."""
        with np.errstate(over="ignore"):
            array = np.asarray(value, self.dtype if dtype is None else dtype)
        return Value("Constant", (), {"value": array}, "", array.dtype)

    def integers(self, value: ArrayLike) -> Value:
        """Make an int64 constant: indices, axes or a shape."""
        return self.constant(value, np.int64)

    def cast(self, value: Value, dtype: DTypeLike) -> Value:
        is_same = value.dtype is not None and value.dtype == np.dtype(dtype)
        return value if is_same else self.add("Cast", value, to=element_type(dtype))

    def columns(self, matrix: Value, indices: ArrayLike) -> Value:
        wanted = np.asarray(indices, np.int64)
        if wanted.shape == (matrix.width,) and (wanted == np.arange(len(wanted))).all():
            return matrix
        return self.add("Gather", matrix, self.integers(wanted), axis=1)

    def concat(self, matrices: Sequence[Value]) -> Value:
        """Join matrices side by side."""
        return matrices[0] if len(matrices) == 1 else self.add("Concat", *matrices, axis=1)

    def as_column(self, vector: Value) -> Value:
        column = self.add("Unsqueeze", vector, self.integers([1]))
        column.width = 1
        return column

    def as_vector(self, column: Value) -> Value:
        """Turn `[N, 1]` into `[N]`, with no node if it was made of a vector."""
        if column.operator == "Unsqueeze":
            return column.inputs[0]
        return self.add("Squeeze", column, self.integers([1]))

    def sorted(self, matrix: Value, count: int) -> tuple[Value, Value]:
        """Give each row in ascending order, and where each of its entries was."""
        # One more row, since TopK in ONNX Runtime 1.25 divides by the number of rows.
        padded = self.add("Pad", matrix, self.integers([0, 0, 1, 0]))
        values = self.add("TopK", padded, self.integers([count]), largest=0)
        values.n_outputs = 2
        places = Value("Output", (values,), {"index": 1}, "", np.dtype(np.int64))
        first, second = (
            self.add("Slice", each, self.integers([0]), self.integers([-1]))
            for each in (values, places)
        )
        return first, second

    def interleaved_totals(self, matrix: Value, rounds: int, count: int) -> Value:
        """Add up every `count`-th column from left to right, from each of the first `count`."""
        # With the rows last, CumSum adds whole vectors.
        by_row = self.add("Unsqueeze", self.add("Transpose", matrix), self.integers([0]))
        by_round = self.add("Reshape", by_row, self.integers([rounds, count, 0]))
        running = self.add("CumSum", by_round, self.integers(0))
        totals = self.add("Transpose", self.add("Gather", running, self.integers(rounds - 1)))
        totals.width = count
        return totals

    def take(self, table: ArrayLike, rows: Value, refusal: str) -> Value:
        """Give rows of a constant table. One that is out of range fails the run.

        The error quotes `refusal`. Telemetry may too, so it must hold none of the user's names.
        """
        taken = self.add("Gather", table, rows)
        taken.note = refusal
        return taken

    def look_up(
        self,
        value: Value,
        keys: ArrayLike,
        results: ArrayLike,
        default: float,
        key_type: DTypeLike = np.float64,
    ) -> Value:
        """Map keys, NaN too, to int64 or float64 results: whichever `default` is."""
        return self.add(
            "LabelEncoder",
            value,
            keys_tensor=np.asarray(keys, key_type),
            values_tensor=np.asarray(results, np.asarray(default).dtype),
            default_tensor=np.array([default]),
        )


def tensor_info(name: str, dtype: Any, shape: Sequence[int]) -> onnx.ValueInfoProto:
    """Declare a tensor of shape `[N, *shape]`."""
    return onnx.helper.make_tensor_value_info(name, element_type(dtype), ["N", *shape])


def _dtype_of(value: Value) -> np.dtype | None:
    operator, attributes = value.operator, value.attributes
    if operator == "Cast":
        return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(attributes["to"]))
    if operator == "LabelEncoder":
        return getattr(attributes.get("values_tensor"), "dtype", None)
    if operator in ("ArgMax", "ArgMin", "Shape"):
        return np.dtype(np.int64)
    if operator in TESTS:
        return np.dtype(bool)
    return value.inputs[operator == "Where"].dtype if operator in _KEEP_TYPE else None


def _width_of(value: Value) -> int | None:
    operator, inputs = value.operator, value.inputs
    is_by_column = value.attributes.get("axis") in (1, -1)
    if operator == "TreeEnsemble":
        return value.attributes.get("n_targets")
    if operator in ("Gather", "Gemm", "MatMul"):
        table = inputs[1].array
        rank = 2 if operator != "Gather" else 1 if is_by_column else None
        is_plain = inputs[0].width and not value.attributes.keys() & {"transA", "transB"}
        return table.shape[-1] if is_plain and table is not None and table.ndim == rank else None
    widths = [each.width for each in inputs if each.array is None]
    if not widths or None in widths:
        return None
    if operator == "Concat":
        return sum(filter(None, widths)) if is_by_column and len(widths) == len(inputs) else None
    shapes = [each.array.shape for each in inputs if each.array is not None]
    if operator not in _ELEMENTWISE or any(shape[:-1] not in ((), (1,)) for shape in shapes):
        return None
    return max([*filter(None, widths), *(shape[-1] for shape in shapes if shape)])
