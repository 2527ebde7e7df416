"""Compute QuantileTransformer and KBinsDiscretizer, which place a value among sorted edges."""

from typing import Any

import numpy as np
from scipy import special

from ort_treeop.columns.curves import own_quantile_shares
from ort_treeop.columns.graph import Columns, OwnValues, Precision, apply, side_by_side, where
from ort_treeop.columns.one_hot import Hot, one_hot
from ort_treeop.columns.types import FLOAT32
from ort_treeop.conversion.readers.sklearn.pipeline.arithmetic import clip
from ort_treeop.conversion.readers.sklearn.pipeline.formula import Formula
from ort_treeop.conversion.readers.sklearn.pipeline.inputs import Inputs
from ort_treeop.conversion.readers.sklearn.pipeline.matrix import Matrix, compared

MARGIN = 1e-7  # scikit-learn's BOUNDS_THRESHOLD.


def discretize(step: Any, matrix: Matrix, inputs: Inputs) -> Matrix:
    inputs.use_as_numbers(matrix.columns, step)
    edges = [each[1:-1] for each in step.bin_edges_]
    given = compared(matrix.columns, edges, step, matrix.typing)
    fixed = None if step.dtype is None else np.dtype(step.dtype).name
    type_of = fixed or matrix.type("floats")

    rows = given.cast("float32") if fixed == FLOAT32 else given
    bins = apply("search_sorted", rows, precision="float64", edges=edges)
    bins = bins.cast("input").named("bin of ")
    if step.encode != "ordinal":
        bins = side_by_side(
            one_hot(
                bins[column], [Hot((n,)) for n in range(count)], [f" = {n}" for n in range(count)]
            )
            for column, count in enumerate(step.n_bins_)
        )
    return Matrix(matrix.typing, bins.held_as(type_of), step.encode == "onehot")


def interpolate(rows: Columns, xs: Any, ys: Any) -> Columns:
    """Follow each column's own curve of points, as `numpy.interp` does."""
    return apply("interpolate", rows, precision="float64", xs=list(xs), ys=list(ys))


def quantile_transformer(step: Any) -> Formula:
    is_normal = step.output_distribution == "normal"
    table = {"quantiles": step.quantiles_.T, "shares": step.references_, "pins_ends": not is_normal}
    low, high = step.quantiles_[[0, -1]]

    def compute(rows: Columns, precision: Precision) -> Columns:
        share = apply("quantile_shares", rows, precision="float64", **table).cast(precision)
        if not is_normal:
            return share
        share = where(apply("greater", rows + MARGIN, high, precision="float64"), 1, share)
        share = where(apply("less", rows - MARGIN, low, precision="float64"), 0, share)
        least = MARGIN - np.spacing(1)
        share = clip(share.cast("float64"), least, 1 - least)
        return apply("normal_quantile", share).cast(precision)

    def compute_sparse(rows: Columns, precision: Precision) -> Columns:
        return where(apply("equal", rows, 0), 0, compute(rows, precision))

    def own_values(rows: Any, columns: Any) -> Any:
        share = own_quantile_shares(rows, columns, **table).astype(rows.dtype)
        columns, least = columns.astype(np.intp), MARGIN - np.spacing(1)
        share[rows + MARGIN > high[columns]] = 1
        share[rows - MARGIN < low[columns]] = 0
        found = special.ndtri(share).astype(np.float64)
        return found.clip(special.ndtri(least), special.ndtri(1 - least)).astype(rows.dtype)

    return Formula(
        compute,
        "quantile of ",
        compute_sparse,
        exact=not is_normal,
        computes_wide=True,
        own_values=[OwnValues(own_values, compares=True)] * is_normal,
    )
