"""Read a column as a formula of one earlier column, which it may read several times."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ort_treeop.columns.functions import FUNCTIONS
from ort_treeop.columns.graph import Column, OwnValues
from ort_treeop.conversion.monotone.proofs import OPERATIONS, Formula, Operation
from ort_treeop.graphs.walking import upstream

STAIRCASE = OwnValues(lambda values, _: values)
"""Marks a staircase, whose comparisons have the results of those of its last input."""

_EQUALITIES = ("equal", "not_equal")
_FALSE_FOR_NAN = ("less", "less_equal", "greater", "greater_equal", "equal")


class Reading(NamedTuple):
    formula: Formula
    base: Column
    choices: set[int]
    """The choices on whose forms the formula depends."""


def formulas_behind(
    column: Column, takes_other_form: Callable[[int], bool], in_inexact_step: bool
) -> Iterator[Reading]:
    """Give a formula for each step's result through which every path leads, the nearest first."""

    def operands(each: Column) -> list[Column]:
        return [Column(*found[:2]) for found in _operands(each, takes_other_form)]

    column = Column(*column[:2])
    waiting, read = {column}, list[Column]()
    unfinished = {column} if in_inexact_step else set()  # These lie inside an inexact step.
    for each in reversed(upstream([column], operands)):
        # Between steps, a column's values are all that matters, and not the type that holds them.
        if read and waiting == {each} and is_named(each) and each not in unfinished:
            yield _reading(each, read[::-1], takes_other_form)
        if not (before := operands(each)):
            return
        if (each.node.inexact_step or each in unfinished) and FUNCTIONS[
            each.node.function
        ].is_exact:
            unfinished.update(before)
        waiting = (waiting - {each}) | {*before}
        read.append(each)


def is_named(column: Column) -> bool:
    return column.source is not None or column.node.names is not None


def operand(column: Column, number: int) -> Column:
    columns = column.node.inputs[number]
    return columns.at(min(column.position, len(columns) - 1))


def constant(column: Column, place: int) -> float:
    constants = column.node.facts.get((constant, place))
    if constants is None:
        constants = column.node.facts[constant, place] = np.ravel(column.node.constants[place])
    return float(constants[min(column.position, len(constants) - 1)])


def copied(column: Column, takes_other_form: Callable[[int], bool]) -> Column | None:
    """Give the operand that a column only passes on, in its own precision, if there is one."""
    name, choice = column.node.function, column.node.params.get("choice")
    if name == "choose" and isinstance(choice, int):
        return operand(column, 0 if takes_other_form(choice) else 1)
    is_idle = name == "to_float32" and choice is not None and not takes_other_form(choice)
    return operand(column, 0) if is_idle or name in ("identity", "first") else None


def _operands(column: Column, takes_other_form: Callable[[int], bool]) -> list[Column]:
    """List the columns that a column is computed from, or none if a formula cannot hold it."""
    node = column.node
    if node.own_values is not None or node.precision in ("input", "scores"):
        return [operand(column, 1)] if node.own_values is STAIRCASE else []
    if (same := copied(column, takes_other_form)) is not None:
        return [same]
    is_known = node.function in OPERATIONS or node.function in _EQUALITIES
    return [operand(column, n) for n in range(len(node.inputs))] if is_known else []


def _reading(
    base: Column, columns: list[Column], takes_other_form: Callable[[int], bool]
) -> Reading:
    """Write the formula of these columns, each of which comes after its operands."""
    operations, numbers, choices = list[Operation](), {base[:2]: 0}, set[int]()

    def add(function: str, *operands: int | str, dtype: str | None = None) -> int:
        if dtype and function != "identity":
            cast = (add("identity", n, dtype=dtype) if isinstance(n, int) else n for n in operands)
            return add(function, *cast)
        operations.append(Operation(function, operands, dtype))
        return len(operations)

    for column in columns:
        node, dtype = column.node, column.node.precision
        choices.update(n for n in (dtype, node.params.get("choice")) if isinstance(n, int))
        if isinstance(dtype, int):
            dtype = "float32" if takes_other_form(dtype) else "float64"
        fixed = None if dtype == "operands" else dtype
        given: list[int | str] = [numbers[c[:2]] for c in _operands(column, takes_other_form)]
        for place in sorted(node.constants):
            given.insert(place, constant(column, place).hex())
        if node.function in _EQUALITIES:  # Each half is monotone.
            halves = [add(half, *given, dtype=fixed) for half in ("less_equal", "greater_equal")]
            number = add("logical_and", *halves)
            number = number if node.function == "equal" else add("logical_not", number)
        elif node.function in OPERATIONS and node.function != "identity":
            number = add(node.function, *given, dtype=fixed)
        else:
            is_needed = fixed or column is columns[-1]
            number = add("identity", *given, dtype=fixed) if is_needed else int(given[0])
        numbers[column[:2]] = number
    for column in columns:
        # On nullable columns a test of NaN is missing, which `where` takes as false all the same.
        usual = operand(column, 1).node.function if column.node.function == "choose" else None
        if usual in _FALSE_FOR_NAN and _is_only_condition(numbers[column[:2]], operations):
            choices.discard(column.node.params["choice"])
    return Reading(Formula(tuple(operations)), base, choices)


def _is_only_condition(number: int, operations: list[Operation]) -> bool:
    """Say whether all that is asked of a value is whether it is above zero."""
    users = [(n, each) for n, each in enumerate(operations, 1) if number in each.operands]
    return bool(users) and all(
        each[:2] == ("greater", (number, (0.0).hex()))
        or (each.function == "identity" and _is_only_condition(n, operations))
        for n, each in users
    )
