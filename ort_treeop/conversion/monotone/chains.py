"""Find the monotone steps behind a column, and compute them as the trainer does."""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ort_treeop.columns.curves import own_quantile_shares
from ort_treeop.columns.functions import FUNCTIONS
from ort_treeop.columns.graph import Column, Columns, Precision
from ort_treeop.columns.types import FLOAT32, NULLABLE_BOOL, Typing
from ort_treeop.conversion.monotone.formulas import (
    constant,
    copied,
    formulas_behind,
    is_named,
    operand,
)
from ort_treeop.conversion.monotone.proofs import PARTIAL, UNARY, UNPROVED, verdict_on
from ort_treeop.conversion.monotone.ranks import Array

_BINARY = ("add", "subtract", "multiply", "divide", "minimum", "maximum")
_ZERO_IN_FLOAT32 = 2.0**-150
_NARROW_TYPES = {NULLABLE_BOOL, *(np.dtype(code).name for code in "?bhiqBHIQef")}


class Stage(NamedTuple):
    compute: Callable[[Array, Any], Array]
    """Takes values and the `argument` for each, in one type."""
    argument: float = 0.0
    is_partial: bool = False
    may_wobble: bool = False
    """Its last digit may fall where the true value rises."""
    narrows: bool = False
    """It computes some of its own values in float32."""


class Chain(NamedTuple):
    """Describe a column as monotone stages of an exact `base` column."""

    base: Column
    stages: list[Stage]
    assumed: set[int]
    """The choices that must take the form that is expected."""
    missing_within: float | None
    """At the end, the model takes a value this close to zero as missing."""
    compares: bool = False
    """A stage compares inexact values, as QuantileTransformer does with a repeated quantile."""

    @property
    def is_narrow(self) -> bool:
        return any(stage.compute is _narrow or stage.narrows for stage in self.stages)


class Chains:
    """Compute many chains at once, which have the same functions but their own arguments."""

    def __init__(self, chains: Sequence[Chain]) -> None:
        self._functions = [stage.compute for stage in chains[0].stages]
        self.is_narrow = chains[0].is_narrow
        self.may_wobble = any(stage.may_wobble for stage in chains[0].stages)
        self._arguments = np.array([[stage.argument for stage in c.stages] for c in chains]).T

    def __call__(self, values: Array, chain: Array, fills: bool = False) -> Array:
        """Put each row of `values` through its `chain`. Imputers act only with `fills`."""
        with np.errstate(all="ignore"):
            for compute, arguments in zip(self._functions, self._arguments, strict=True):
                if fills or compute is not _fill:
                    values = compute(values, arguments[chain, None].astype(values.dtype))
        return values.astype(np.float64, copy=False)


def alike(chains: Iterable[tuple[int, Chain | None]]) -> list[dict[int, Chain]]:
    """Group the chains of some columns, by number, so that each group can be computed at once."""
    groups: dict[tuple[object, ...], dict[int, Chain]] = {}
    for number, chain in chains:
        if chain is not None:
            groups.setdefault(tuple(stage.compute for stage in chain.stages), {})[number] = chain
    return list(groups.values())


def chain_behind(
    column: Column, typing: Typing, obstacles: list[str] | None = None
) -> Chain | None:
    """Walk back to before the first inexact step, or give None if anything else is in the way.

    If that is a function of one column, `obstacles` gets the reason.
    """
    if not column.inexact_step:
        return None
    path, assumed, limit = list[Stage | Precision](), set[int](), None
    if column.node.function == "missing_if_within":
        limit, column = column.node.params["limit"], operand(column, 0)
    # With XGBoost's `missing=0`, the last digit decides whether a scaler's centre is missing.
    compares = column.node.function == "missing_if_equal" and column.node.params["marker"] == 0
    if compares:
        limit, column = max(limit or 0, _ZERO_IN_FLOAT32), operand(column, 0)
    in_inexact_step, met, guards = False, set[int](), list[Column]()
    while in_inexact_step or column.inexact_step:
        node, own = column.node, column.node.own_values
        if node.function == "add" and not node.constants and _is_guard(operand(column, 0)):
            guards, column = [*guards, operand(column, 0)], operand(column, 1)
            continue
        if own is not None:
            path += [Stage(own.compute, column.position, own.is_partial, True), own.precision]
            met.update(own.layout_choices)
            in_inexact_step, column = False, operand(column, 1)
            compares |= bool(own.compares and column.inexact_step)
            continue
        in_inexact_step |= bool(node.inexact_step)
        stage, before = _step_back(column, typing.expects_other_form)
        if node.precision in ("input", "scores"):
            return None
        if before is None:
            found = _proved_formula(column, typing, in_inexact_step, obstacles)
            if found is None:
                return None
            own_path, column, choices = found
            path, in_inexact_step = path + own_path, False
            met.update(choices)
            assumed.update(n for n in choices if typing.choices[n].other_for)
            continue
        path += [stage, node.precision] if stage else [node.precision]
        met.update([node.params["choice"]] if "choice" in node.params else [])
        compares |= node.function == "quantile_shares"
        if not FUNCTIONS[node.function].is_exact:  # The node before it gives its precision.
            path.append(before.node.precision)
            in_inexact_step = False
        column = before
    for guard in guards:
        column = (Columns.of([guard]) + Columns.of([column])).at(0)
    stages = _in_order(path, typing.expects_other_form)
    chain = Chain(column, stages, assumed, limit, compares)
    # What follows a step in float64 is in float64 too, whatever the types of the rows.
    first = next((each for each in reversed(path) if each != "operands"), None)
    for number in met | {each for each in path if isinstance(each, int)}:
        other_for = typing.choices[number].other_for
        if typing.expects_other_form(number) and other_for != (FLOAT32,):
            return None
        is_implied = not chain.is_narrow and number != first and {*other_for} <= _NARROW_TYPES
        assumed.update([] if is_implied or not other_for else [number])
    return chain if _keeps_one_nan(chain) else None


def _proved_formula(
    column: Column, typing: Typing, in_inexact_step: bool, obstacles: list[str] | None
) -> tuple[list[Stage | Precision], Column, set[int]] | None:
    """Give the path back over the shortest monotone formula, its base, and its choices."""
    obstacle = UNPROVED if obstacles is not None and len(column.sources) == 1 else None
    for formula, base, choices in formulas_behind(
        column, typing.expects_other_form, in_inexact_step
    ):
        obstacle, is_partial, fill = verdict_on(formula)
        if obstacle is None:
            types = [each.dtype for each in formula.values(np.zeros(1))]
            stage = Stage(formula, 0, is_partial, True, FLOAT32 in types)
            fills = [] if np.isnan(fill) else [Stage(_fill, fill)]
            result: Precision = "float32" if types[-1] == FLOAT32 else "float64"
            return [result, *fills, stage, "float64"], base, choices
        if base.inexact_step:  # It may be monotone on the values that this step gives.
            obstacle = UNPROVED
    if obstacle and obstacles is not None:
        obstacles.append(obstacle)
    return None


def exact_chain_behind(column: Column, forms: Sequence[bool], dtype: np.dtype) -> Chain | None:
    """Walk back over the exact monotone steps, in a graph of these forms and this input type.

    It ends at an input or at a column with a name of its own, in whose units a user can read
    thresholds, and stops at one that the user has named.
    """
    path, base, length = list[Stage | Precision](), column, 0
    is_new = False  # There is a stage beyond `base`.
    is_typed = False  # It is known in which type the earliest stage computes.
    while not column.alias and column.node.precision != "scores" and not column.node.inexact_step:
        stage, before = _step_back(column, forms.__getitem__)
        if before is None or (stage and stage.is_partial):
            break
        if not FUNCTIONS[column.node.function].is_exact:
            break
        precision: Any = dtype.name if column.node.precision == "input" else column.node.precision
        path += [stage, precision] if stage else [precision]
        column, is_typed = before, precision != "operands" or (is_typed and not stage)
        is_new |= stage is not None
        if is_new and is_typed and is_named(column):
            base, length, is_new = column, len(path), False
    stages = _in_order(path[:length], forms.__getitem__)
    return Chain(base, stages, set(), None) if length else None


def _is_guard(column: Column) -> bool:
    """Say whether a column is always zero, and serves only to refuse some rows."""
    node = operand(column, 0).node if column.node.function == "identity" else column.node
    return node.function == "look_up" and not node.params["table"].any()


def _step_back(
    column: Column, takes_other_form: Callable[[int], bool]
) -> tuple[Stage | None, Column | None]:
    """Give a column's own stage, if it has one, and the column before it, if it is monotone."""
    if (same := copied(column, takes_other_form)) is not None:
        return None, same
    stage = _stage(column)
    return stage, operand(column, -1) if stage else None


def _in_order(path: list[Stage | Precision], is_float32: Callable[[int], bool]) -> list[Stage]:
    """Reverse the stages and precisions that a walk has met, with a cast at each change."""
    stages, is_narrow = [], False
    for each in reversed(path):
        if isinstance(each, Stage):
            stages.append(each)
        elif each != "operands":
            wanted = is_float32(each) if isinstance(each, int) else each == FLOAT32
            stages += [Stage(_narrow if wanted else _widen)] * (wanted != is_narrow)
            is_narrow = wanted
    return stages


def _keeps_one_nan(chain: Chain) -> bool:
    """The trees get one kind of NaN, so a value that an imputer fills cannot go missing again."""
    fills = [number for number, stage in enumerate(chain.stages) if stage.compute is _fill]
    later = chain.stages[fills[0] :] if fills else []
    return not fills or (chain.missing_within is None and not any(s.is_partial for s in later))


def _stage(column: Column) -> Stage | None:
    node, name = column.node, column.node.function
    if name in UNARY:
        return Stage(_UNARY_STAGES[name], 0, name in PARTIAL, not FUNCTIONS[name].is_exact)
    if name == "quantile_shares":
        compute = node.facts.setdefault(name, functools.partial(own_quantile_shares, **node.params))
        return Stage(compute, column.position, may_wobble=True)
    if name == "where":
        return _replacement(column)
    if name not in _BINARY or len(node.constants) != 1:
        return None
    (place,) = node.constants
    value = constant(column, place)
    if place == 0 and name in ("subtract", "divide"):
        return Stage(_subtract_from, value) if name == "subtract" else None
    is_scale = name in ("multiply", "divide")
    if math.isnan(value) or (is_scale and (value == 0 or math.isinf(value))):
        return None
    return Stage(getattr(np, name), value)


def _replacement(column: Column) -> Stage | None:
    """Recognize a `where` that fills missing values, or that clips."""
    if list(column.node.constants) != [1]:
        return None
    test, value = operand(column, 0), constant(column, 1)
    if len(test.node.inputs) != 1 or operand(test, 0)[:2] != operand(column, 1)[:2]:
        return None
    if test.node.function == "isnan":
        return Stage(_fill, value)
    clips = {"less": np.maximum, "greater": np.minimum}.get(test.node.function)
    is_bound = clips and 1 in test.node.constants and constant(test, 1) == value
    return Stage(clips, value) if clips and is_bound else None


def _fill(values: Array, fill: Array) -> Array:
    return np.where(np.isnan(values), fill, values)


def _narrow(values: Array, _: Array) -> Array:
    return values.astype(np.float32)


def _widen(values: Array, _: Array) -> Array:
    return values.astype(np.float64)


def _subtract_from(values: Array, first: Array) -> Array:
    return np.asarray(first - values)


def _unary(ufunc: np.ufunc) -> Callable[[Array, Any], Array]:
    return lambda values, _: ufunc(values)


_UNARY_STAGES = {name: _unary(getattr(np, name)) for name in UNARY}
