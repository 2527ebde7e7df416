"""Apply a numeric step's formula, in the precision that its columns' types give it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ort_treeop.columns.graph import Columns, choose, inexact_name
from ort_treeop.columns.one_hot import has_one_hot, hot_test, with_values
from ort_treeop.columns.types import FLOAT32, FLOAT64, LAYOUT, Choice, TypeOf, is_fixed
from ort_treeop.conversion.readers.sklearn.fitted import name_of
from ort_treeop.conversion.readers.sklearn.pipeline import parity
from ort_treeop.conversion.readers.sklearn.pipeline.formula import Formula
from ort_treeop.conversion.readers.sklearn.pipeline.inputs import Inputs
from ort_treeop.conversion.readers.sklearn.pipeline.matrix import (
    Matrix,
    compared,
    inexact_precision,
    step_precision,
)
from ort_treeop.conversion.readers.sklearn.precision import note_fitted_type
from ort_treeop.errors import TreeOpError


def transform(step: Any, formula: Formula, matrix: Matrix, inputs: Inputs) -> Matrix:
    inputs.use_as_numbers(matrix.columns, step)
    if formula.edge is not None:
        edges = [[formula.edge]] * len(matrix.columns)
        matrix = matrix.of(compared(matrix.columns, edges, step, matrix.typing))
    least = [] if formula.operand_type is None else [formula.operand_type.name]
    type_of = matrix.type(formula.reading, *least)
    if formula.gives_floats:
        type_of = matrix.typing.common("floats", [type_of])
    if formula.fitted_type is not None:
        note_fitted_type(matrix.typing, type_of, formula.fitted_type)
    compute = _computing(step, formula, matrix, _choice(step, formula, matrix, type_of))
    if formula.takes_columns and is_fixed(type_of) and has_one_hot(matrix.columns):
        # A scaler gives a one-hot column two other values, which scikit-learn is asked for.
        given = np.array([(hot_test(each) or (0, 0))[-2:] for each in matrix.columns], str(type_of))
        results = parity.ask(step, given.T, bool(matrix.sparse)).T.tolist()
        columns = with_values(
            matrix.columns,
            lambda plain, places: compute(plain, columns=places),
            lambda _, n: results[n],
        )
    else:
        columns = compute(matrix.columns)
    return Matrix(matrix.typing, columns.held_as(type_of), formula.keeps_sparse and matrix.sparse)


def _choice(step: Any, formula: Formula, matrix: Matrix, type_of: TypeOf) -> Choice:
    """Run the parity check, and give the step's choice. If only float32 fails, that is refused."""

    def agrees(dtype: np.dtype) -> bool:
        width = len(matrix.columns)
        return not formula.needs_parity_check or parity.agrees(
            step, formula, width, dtype, matrix.sparse
        )

    name = name_of(step)
    if not agrees(np.dtype(FLOAT64)):
        raise TreeOpError(
            f"the step {name} does not convert exactly: on test rows its ONNX form differs "
            "from scikit-learn, which would move rows across thresholds"
        )
    if type_of != FLOAT64 and not (
        (formula.exact or formula.computes_wide) and agrees(np.dtype(FLOAT32))
    ):
        return Choice(name, type_of, (), ("float16", FLOAT32))
    return Choice(name, type_of, (FLOAT32,) if formula.rounds else ())


def _computing(
    step: Any, formula: Formula, matrix: Matrix, choice: Choice
) -> Callable[..., Columns]:
    """Give the formula for the matrix's precision and layout, as a function of some columns."""
    is_narrow, is_sparse = matrix.typing.expected_as(choice.type) == FLOAT32, matrix.sparse
    own = parity.own_values(step, formula, len(matrix.columns), FLOAT32 if is_narrow else FLOAT64)
    must_move = own is not None and FLOAT32 in choice.refused_for
    precision = (inexact_precision if must_move else step_precision)(matrix.typing, choice)
    layout: bool | int = bool(is_sparse and formula.compute_sparse)
    if is_sparse is None and formula.compute_sparse:
        layout = matrix.typing.decided(Choice(choice.step, LAYOUT, ("sparse",), ()))

    if layout is True:
        own = None
    elif own is not None:
        own = own._replace(precision=precision, layout_choices=() if layout is False else (layout,))

    def compute(given: Columns, **options: Any) -> Columns:
        rows = given.cast(precision)
        result = formula.compute(rows, precision, **options)
        if formula.compute_sparse and layout is not False:
            result = choose(layout, formula.compute_sparse(rows, precision, **options), result)
        name = inexact_name(name_of(step), precision) if must_move else name_of(step)
        inexact_step = None if formula.exact else name
        return result.named(formula.names, given, inexact_step=inexact_step, own_values=own)

    return compute
