"""Record the arithmetic that a user's function does, by giving it stand-ins for columns."""

import copy
import functools
import itertools
import numbers
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ort_treeop.columns.graph import (
    Column,
    Columns,
    Name,
    Precision,
    apply,
    choose,
    inexact_name,
    input_columns,
    look_up,
    same_in_each_row,
    where,
)
from ort_treeop.columns.result_types import (
    OWN_ARITHMETIC,
    OWN_REMAINDERS,
    RECIPROCALS,
    spell_constant,
)
from ort_treeop.columns.types import (
    FLOAT32,
    FLOAT64,
    NULLABLE_BOOL,
    Choice,
    Reading,
    TypeOf,
    Typing,
)
from ort_treeop.conversion.readers.sklearn.categories import NAN, OTHER_MISSING, is_nan
from ort_treeop.conversion.readers.sklearn.fitted import feature_names, name_of
from ort_treeop.conversion.readers.sklearn.pipeline import branches, dates, few_values, labels
from ort_treeop.conversion.readers.sklearn.pipeline.inputs import Inputs, relabelled
from ort_treeop.conversion.readers.sklearn.pipeline.matrix import (
    Matrix,
    compared,
    inexact_precision,
    require_exact,
    step_precision,
)
from ort_treeop.conversion.readers.sklearn.pipeline.numpy_calls import (
    CALLS,
    CASTS,
    FILL,
    NO_FLOATS,
    WHERE,
    Call,
    by_column,
    rounding,
)
from ort_treeop.conversion.readers.sklearn.pipeline.stand_in import DECIDE, ROWS, StandIn, is_all
from ort_treeop.conversion.user_converters import UserConverter
from ort_treeop.errors import TreeOpError
from ort_treeop.metadata import NO_EXACT_ANSWER

_LOGICAL = {"logical_and": "bitwise_and", "logical_or": "bitwise_or", "logical_not": "invert"}
_REMAINDERS = ("remainder", "floor_divide")


class Trace(NamedTuple):
    owner: Any
    """The step or model whose arithmetic this is."""
    typing: Typing
    inputs: Inputs
    library: Reading | None = None
    """`pandas` or `polars`, if the owner takes only such frames. Any rows then count as one."""
    changes_in_place: bool = False
    """`+=` changes its left side. In a converter it makes a new column instead."""


class Traced(StandIn):
    """Stand in for one column. A result's type is found by asking the user's own library."""

    ndim, index, shape = 1, ROWS, (ROWS,)
    name: Any = None
    is_in_array = False

    def __init__(
        self, trace: Trace, column: Column, is_truth: bool = False, is_in_array: bool = False
    ) -> None:
        self.trace, self.column = trace, column
        self.is_truth, self.is_in_array = is_truth, is_in_array

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        (target,) = options.pop("out", [None])
        if method != "__call__" or options:
            raise unknown_function(ufunc.__name__)
        result = self._called(ufunc.__name__, operands)
        if target is None or not self.trace.changes_in_place:
            return result
        target.take_over(result)
        return target

    def _called(self, name: str, operands: Any) -> Any:
        if any(map(dates.is_time, operands)):
            return dates.call_on_times(self, name, operands)
        # NumPy passes on a constant as it is, or as an array without axes.
        texts = [str(v) for v in operands if isinstance(v, str) or _is_text_array(v)]
        if texts and name in ("equal", "not_equal"):
            return labels.equals(self, texts[0], name == "equal")
        if name == "add" and all(map(labels.is_text, texts[:1] or operands)):
            return labels.joined(*(str(v) if _is_text_array(v) else v for v in operands))
        if name == "subtract" and all(map(_is_input, operands)):
            return _Difference(*map(copy.copy, operands))
        if name == "power" and isinstance(operands[1], int) and operands[1] == 2:
            name, operands = "square", operands[:1]
        if name in _LOGICAL:
            name, operands = _LOGICAL[name], tuple(map(_as_truth, operands))
        if name in ("sin", "cos"):
            table = few_values.tabulating(getattr(np, name), self.column, self.trace.inputs)
            return self.record(name, Call(table, "float", False, refused_for=(FLOAT32,)), operands)
        if name not in CALLS:
            raise unknown_function(name)
        if name in _REMAINDERS and isinstance(operands[1], Traced):
            require_numpys_arithmetic(operands)
            return self.record(name, by_column(CALLS[name]), operands)
        if name in _REMAINDERS and not operands[1]:
            raise TreeOpError(f"{name} by zero does not convert")
        return self.record(name, CALLS[name], operands)

    def __getitem__(self, key: Any) -> Any:
        if not (isinstance(key, tuple) and len(key) == 2 and is_all(key[0]) and key[1] is None):
            raise TreeOpError("it selects rows, where only columns can be selected: use where")
        return self.reshape(-1, 1)

    def __deepcopy__(self, _: Any) -> "Traced":
        return self.copy()

    def take_over(self, result: "Traced") -> None:
        """Hold these values from now on. A column of an array keeps the array's type."""
        column = result.column
        if self.is_in_array:
            owner, typing, inputs = self.trace[:3]
            inputs.use_as_numbers([column], owner)
            choice = Choice(name_of(owner), self.column.type, (FLOAT32,), NO_FLOATS)
            values = Columns.of([column]).cast(step_precision(typing, choice))
            column = values.held_as(self.column.type).at(0)
        self.column, self.is_truth = column, result.is_truth and not self.is_in_array

    def copy(self) -> "Traced":
        return copy.copy(self)

    def rename(self, name: Any) -> "Traced":
        if callable(name) or isinstance(name, Mapping):
            raise TreeOpError("renaming the rows would move values between them")
        result = self.copy()
        result.name, result.is_in_array = name, False
        return result

    def to_frame(self, name: Any = None) -> Any:
        from ort_treeop.conversion.readers.sklearn.pipeline.frames import TracedFrame

        return TracedFrame([(name or self.name or 0, self)])

    def reshape(self, *shape: Any) -> Any:
        from ort_treeop.conversion.readers.sklearn.pipeline.frames import TracedArray

        if shape not in ((-1, 1), ((-1, 1),)):
            raise TreeOpError("a column can be reshaped only to (-1, 1)")
        return TracedArray.of([self])

    def to_numpy(self, dtype: Any = None) -> "Traced":
        return (self if dtype is None else self.astype(dtype)).reshape(-1, 1).ravel()

    @property
    def values(self) -> "Traced":
        return self.to_numpy()

    def constant(self, value: Any) -> "Traced":
        _require_held(value)
        same = same_in_each_row(float(value), input_columns(1).cast("float64"))
        named = same.named([(str(value),)]).held_as(np.asarray(value).dtype.name)
        return self.with_column(named.at(0), isinstance(value, bool | np.bool_))

    def abs(self) -> "Traced":
        return abs(self)

    def between(self, left: Any, right: Any, inclusive: str = "both") -> "Traced":
        is_above = self >= left if inclusive in ("both", "left") else self > left
        return is_above & (self <= right if inclusive in ("both", "right") else self < right)

    def isin(self, values: Any) -> "Traced":
        return labels.is_among(self, values)

    def round(self, decimals: int = 0) -> "Traced":
        if DECIDE.get() and decimals:
            raise TreeOpError("Python rounds a number otherwise than NumPy: round the whole column")
        require_numpys_arithmetic([self])
        return self.record("round", rounding(decimals), [self])

    __round__ = round

    def map(self, arg: Any) -> "Traced":
        if not callable(arg):
            return labels.mapped(self, arg)
        if not self.column.fills:
            try:
                return branches.on_each_cell(arg, self, self)
            except Exception:  # What cannot be followed on text can still be tabulated.
                if self.trace.inputs.example and not labels.is_text(self):
                    raise
        return labels.tabulated(self, lambda column: column.map(arg), " mapped")

    def apply(self, func: Any, args: Sequence[Any] = (), **options: Any) -> "Traced":
        if isinstance(func, np.ufunc):
            return func(self, *args, **options)
        return self.map(branches.with_operands(func, args, options))

    def replace(self, to_replace: Any, value: Any = None) -> "Traced":
        if value is None and not isinstance(to_replace, Mapping):
            raise TreeOpError("replace converts with a value, or with a dict")
        changes = to_replace
        if not isinstance(changes, Mapping):
            old = list(to_replace) if np.ndim(to_replace) else [to_replace]
            changes = dict(zip(old, value if np.ndim(value) else [value] * len(old), strict=True))
        if isinstance(labels.first_given(self.trace.inputs.shown(self.column)), numbers.Real):
            changes = {old: new for old, new in changes.items() if not isinstance(old, str)}
        texts = {old: new for old, new in changes.items() if isinstance(old, str)}
        if texts and all(isinstance(new, str) for new in changes.values()) and texts == changes:
            return self.with_column(relabelled(self.column, texts))
        if texts or self.column.fills:
            return labels.tabulated(self, lambda c: c.astype(object).replace(changes), "")
        result = self
        for old, new in () if labels.is_text(self) else changes.items():
            result = result.replaced_where(self.isna() if is_nan(old) else self == old, new)
        return result

    def to_numeric(self, **options: Any) -> "Traced":
        if options.keys() - {"errors"}:
            raise TreeOpError("pd.to_numeric converts with no option but errors")
        if not labels.is_text(self):
            return self.copy()
        return labels.tabulated(self, lambda c: sys.modules["pandas"].to_numeric(c, **options), "")

    def isna(self) -> "Traced":
        if dates.is_time(self):
            return self.as_time(dates.kind_of(self)).isna()
        if self.column.fills:
            return labels.answered(self, [], lambda column: column.isna(), " is missing")
        columns, inputs = Columns.of([self.column]), self.trace.inputs
        missing: Any = np.isnan(columns)
        if self.column.source is not None:  # It may hold numbers, dates or categories.
            inputs.use_missingness(columns, none_is_missing=True)
            inputs.asked_if_missing.add(self.column.source)
            flags = inputs.marker_flags(columns, [NAN, None])
            missing = apply("is_marked", missing, columns, flags=flags, other=OTHER_MISSING)
        named = missing.named([(0, " is missing")], columns)
        return self.with_column(named.held_as("bool").at(0), is_truth=True)

    def notna(self) -> "Traced":
        return ~self.isna()

    isnull, notnull = isna, notna

    def astype(self, dtype: Any) -> "Traced":
        if dtype in (object, "object") or (isinstance(dtype, str) and dtype == "category"):
            return self.copy()
        if dates.is_time(self):
            return self.as_time(dates.kind_of(self)).astype(dtype)
        if labels.is_text(self):
            if dtype not in (str, "str"):
                return labels.tabulated(self, lambda column: column.astype(dtype), "")
            return labels.as_text(self)
        is_numpys = isinstance(dtype, type | np.dtype) or dtype in (*CASTS, "int", "float")
        name = np.dtype(dtype).name if is_numpys else ""
        if name not in CASTS or (
            name.startswith(("int", "uint")) and name != "int64" and not self.is_truth
        ):
            raise TreeOpError(f"astype converts to float64, float32, int64 and bool, not {dtype!r}")
        if name == "bool":
            return self != 0
        result = self.record(f"as_{name}", CASTS[name], [self])
        if name != "int64" or self.is_truth:
            return result
        require_exact(Columns.of([self.column]), self.trace.owner)
        values = Columns.of([result.column])
        with np.errstate(invalid="ignore"):  # What NumPy makes of these depends on the processor.
            low, high, missing = np.array([-1e30, 1e30, np.nan]).astype(np.int64).astype(float)
        held = where(values >= 2.0**63, high, where(values < -(2.0**63), low, values))
        if self.is_in_array:
            held = where(np.isnan(values), missing, held)
        else:  # pandas refuses what is not finite.
            is_finite = (abs(values) < np.inf).cast("float64")
            refusal = f"{NO_EXACT_ANSWER}: astype(int) got a missing or infinite value"
            held = held + look_up(is_finite, [1], [0, 0], [False, True], refusal)
        held = held.named([(0,)], values)
        return self.with_column(held.held_as(result.column.type).at(0))

    def chosen(self, test: Any, if_true: Any, if_false: Any, typed_as: str = "") -> "Traced":
        """Record `numpy.where`."""
        if isinstance(test, Traced) and (labels.is_text(if_true) or labels.is_text(if_false)):
            return labels.either(_as_truth(test), if_true, if_false)
        return self.record("where", WHERE, [_as_truth(test), if_true, if_false], typed_as)

    def where(self, cond: Any, other: Any = np.nan) -> "Traced":
        return self.chosen(cond, self, other, "keep_where")

    def replaced_where(self, test: Any, other: Any) -> "Traced":
        return self.chosen(test, other, self, "replace_where")

    def mask(self, cond: Any, other: Any = np.nan) -> "Traced":
        # pandas' versions differ on a condition that is itself missing.
        refusal = Choice(name_of(self.trace.owner), cond.column.type, (), (NULLABLE_BOOL,))
        self.trace.typing.decided(refusal)
        return self.replaced_where(cond, other)

    def clip(self, lower: Any = None, upper: Any = None) -> "Traced":
        result = self.copy()
        for bound, name, method in (
            (lower, "maximum", "clip_below"),
            (upper, "minimum", "clip_above"),
        ):
            if self.trace.changes_in_place and (isinstance(bound, Traced) or is_nan(bound)):
                raise TreeOpError(
                    "pandas and NumPy differ on a missing bound, so clip takes numbers: use "
                    "np.minimum or np.maximum"
                )
            if bound is not None:
                result = self.record(name, CALLS[name], [result, bound], method)
        return result

    @property
    def dt(self) -> dates.TimeParts:
        return dates.TimeParts(self)

    def as_time(self, kind: str) -> dates.TracedTime:
        return dates.time_input(self, self.column, kind)

    def with_column(self, column: Column, is_truth: bool = False) -> "Traced":
        return Traced(self.trace, column, is_truth)

    def fillna(self, value: Any) -> "Traced":
        # The encoder or vectorizer that follows puts in a text.
        if isinstance(value, str) and (_is_input(self) or self.column.fills):
            return self.with_column(relabelled(self.column, {NAN: value, None: value}))
        return self.record("fillna", FILL, [self, value])

    def record(
        self, name: str, call: Call, operands: Sequence[Any], typed_as: str = ""
    ) -> "Traced":
        """Record a call. `typed_as` names a function with its result type, if `name` has not."""
        owner, inputs = self.trace.owner, self.trace.inputs
        # NumPy passes on its own scalars as arrays without axes.
        operands = [v[()] if isinstance(v, np.ndarray) and not v.ndim else v for v in operands]
        for each in operands:
            if not isinstance(each, Traced | numbers.Real | np.bool_):
                raise TreeOpError(
                    f"{name} takes columns of numbers and plain numbers, not {each!r:.80}"
                )
            _require_held(each)
        traced = [each for each in operands if isinstance(each, Traced)]
        columns = Columns.of(each.column for each in traced)
        inputs.use_as_numbers(columns, owner)
        if call.gives == "truth" and len(traced) == 1:
            edges = [each for each in operands if each is not traced[0]]
            exact = compared(columns, [edges], owner, self.trace.typing).at(0)
            operands = [self.with_column(exact) if v is traced[0] else v for v in operands]
        elif call.gives == "truth":
            require_exact(columns, owner)
        if call.gives != "float" and not any(isinstance(v, float | np.floating) for v in operands):
            inputs.use_exactly(columns)

        result, type_of, precision = self._computed(typed_as or name, call, operands)
        places = itertools.count()
        shown = [next(places) if isinstance(each, Traced) else str(each) for each in operands]
        label: Name = (f"{name}(", *[piece for each in shown for piece in (", ", each)][1:], ")")
        inexact_step = None if call.is_exact else inexact_name(name, precision)
        result = result.named([label], columns, inexact_step=inexact_step)
        are_truths = call.gives == "logic" and all(each.is_truth for each in traced)
        return Traced(
            self.trace, result.held_as(type_of).at(0), call.gives == "truth" or are_truths
        )

    def _computed(
        self, name: str, call: Call, operands: Sequence[Any]
    ) -> tuple[Columns, TypeOf, Precision]:
        """Give the result for any types of the user's columns, its type and precision."""
        owner, typing, _, library, _ = self.trace

        def type_of(operand: Any) -> TypeOf:
            if not isinstance(operand, Traced):
                return spell_constant(operand)
            own = operand.column.type
            return typing.common(library, [own]) if library and isinstance(own, int) else own

        step, types = name_of(owner), list(map(type_of, operands))
        constants = [each for each in operands if not isinstance(each, Traced)]
        result_type = typing.asked("call", name, types)
        choice = call.choice(step, result_type)
        if call.gives == "truth":
            compared_in = typing.asked("way", "compares", types) if constants else FLOAT64
            rounds = any(np.float32(each).item() != each for each in constants)
            choice = Choice(step, compared_in, (FLOAT32,) * rounds)
        precision = (step_precision if call.is_exact else inexact_precision)(typing, choice)
        values = [
            Columns.of([each.column]).cast(precision) if isinstance(each, Traced) else float(each)
            for each in operands
        ]
        result = call.compute(*values)
        others = [(Choice(step, result_type, names, ()), compute) for names, compute in call.others]
        if name == "divide" and not isinstance(operands[1], Traced):
            way = Choice(step, typing.asked("way", "divides", types), (RECIPROCALS,), ())
            others.append((way, functools.partial(_by_reciprocal, precision)))
        if name in _REMAINDERS and not isinstance(operands[1], Traced):
            asked = typing.asked("way", "takes remainders", types)
            typing.decided(Choice(step, asked, (), (OWN_REMAINDERS,)))
        for other, compute in others:
            result = choose(typing.decided(other), compute(*values), result)
        return result, result_type, precision

    # This comes last, as it hides the type from the annotations after it.
    @property
    def str(self) -> labels.TextMethods:
        return labels.TextMethods(self)


def unknown_function(name: str) -> TreeOpError:
    known = ", ".join(
        sorted(
            {"where", "select", "clip", "column_stack", "sin", "cos", "round", *CALLS, *_LOGICAL}
        )
    )
    return TreeOpError(f"NumPy's {name} does not convert. These do: {known}")


def require_numpys_arithmetic(operands: Sequence[Any]) -> None:
    """Refuse the floats of Polars and of pandas' extension types, which have their own routines."""
    for each in (each for each in operands if isinstance(each, Traced)):
        owner, typing, _, library, _ = each.trace
        own = typing.common(library, [each.column.type]) if library else each.column.type
        asked = typing.asked("way", "computes", [own])
        typing.decided(Choice(name_of(owner), asked, (), (OWN_ARITHMETIC,)))


def _require_held(value: Any) -> None:
    if isinstance(value, numbers.Integral) and float(value) != int(value):
        raise TreeOpError(f"float64 cannot hold the integer {value}: use a coarser unit")


def _is_text_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) and not value.ndim and value.dtype.kind == "U"


class _Difference(Traced):
    """Only its use shows whether two columns of the rows hold numbers or dates."""

    def __init__(self, left: Traced, right: Traced) -> None:
        self.trace, self.is_truth, self._operands = left.trace, False, (left, right)

    @functools.cached_property
    def column(self) -> Column:  # type: ignore[override]
        return self.record("subtract", CALLS["subtract"], self._operands).column

    def as_time(self, kind: str) -> dates.TracedTime:
        if "column" in vars(self):
            raise TreeOpError(f"a difference is used both as a number and as a {kind}")
        return dates.call_on_times(self, "subtract", self._operands).as_time(kind)


def _is_input(operand: Any) -> bool:
    return type(operand) is Traced and operand.column.source is not None


def _by_reciprocal(precision: Precision, x: Columns, divisor: float) -> Columns:
    is_float32 = precision if isinstance(precision, int) else precision == FLOAT32
    with np.errstate(all="ignore"):
        return choose(is_float32, x * (1 / np.float32(divisor)), x * (1 / np.float64(divisor)))


def _as_truth(value: Any) -> Any:
    return value if isinstance(value, Traced) and value.is_truth else value != 0


class TracedColumns(Mapping[Any, Traced]):
    """Serve as a converter's `X`. A position always works as a key, and so does a known name."""

    def __init__(self, owner: Any, matrix: Matrix, inputs: Inputs) -> None:
        names = feature_names(owner) or [key_of(column, inputs) for column in matrix.columns]
        self.trace = Trace(owner, matrix.typing, inputs, only_library(owner, names))
        self._columns = [Traced(self.trace, column) for column in matrix.columns]
        self._places = {n if name is None else name: n for n, name in enumerate(names)}
        if len(self._places) < len(self._columns):
            self._places = {n: n for n in range(len(self._columns))}

    def __getitem__(self, key: Any) -> Traced:
        return self._columns[key if isinstance(key, int) else self._places[key]]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._columns)

    def run(self, converter: UserConverter) -> list[Column]:
        """Call the converter, and give the columns that it returns."""
        place = f"the converter for {name_of(self.trace.owner)}"
        try:
            result = converter(self.trace.owner, self)
        except KeyError as error:
            raise TreeOpError(f"{place} asks for {error}, but X has {list(self)[:40]}") from error
        except (TypeError, AttributeError, IndexError, TreeOpError) as error:
            raise TreeOpError(f"{place} fails: {error}") from error
        if not isinstance(result, Mapping):
            result = dict(enumerate(result if isinstance(result, list | tuple) else [result]))
        if not result or not all(isinstance(each, Traced) for each in result.values()):
            raise TreeOpError(f"{place} must return columns of X, or what it computes from them")
        return [
            each.column._replace(alias=name)
            if isinstance(name, str) and key_of(each.column, self.trace.inputs) != name
            else each.column
            for name, each in result.items()
        ]


def apply_converter(step: Any, converter: UserConverter, matrix: Matrix, inputs: Inputs) -> Matrix:
    return Matrix(
        matrix.typing, Columns.of(TracedColumns(step, matrix, inputs).run(converter)), False
    )


def only_library(owner: Any, names: Sequence[str | None]) -> Reading | None:
    """Find the one library whose frames the owner takes. Give None for both, or without names."""
    if None in names:
        return None
    method, taken = "transform" if hasattr(owner, "transform") else "predict", set()
    for library, cell in itertools.product(("pandas", "polars"), (1.0, 1, True)):
        if library in sys.modules and library not in taken:
            frame = sys.modules[library].DataFrame({name: [cell] for name in names})
            try:
                with warnings.catch_warnings(action="ignore"):
                    getattr(owner, method)(frame)
            except Exception as error:  # The library's own errors are about the made-up cells.
                if type(error).__module__.partition(".")[0] != library:
                    continue
            taken.add(library)
    return None if len(taken) == 2 else "polars" if taken == {"polars"} else "pandas"


def key_of(column: Column, inputs: Inputs) -> str | None:
    name, *more = column.name or (None,)
    if isinstance(name, int):
        return inputs.names[name] if inputs.names and not more else None
    return None if more else name
