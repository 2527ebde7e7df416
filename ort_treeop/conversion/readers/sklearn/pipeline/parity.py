"""Check a step's formula against scikit-learn on test rows, more strictly than trees would."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from ort_treeop.columns.graph import Columns, OwnValues, input_columns
from ort_treeop.conversion.model import Model
from ort_treeop.conversion.readers.sklearn.fitted import name_of, plain_output
from ort_treeop.conversion.readers.sklearn.pipeline.formula import Formula
from ort_treeop.conversion.writer.lower import lower
from ort_treeop.errors import TreeOpError
from ort_treeop.metadata import Metadata
from ort_treeop.runtime.session import Session

# Room for float64 sums in another order, and far below the error of a float32 constant.
_ROUNDING = 1e-11
_CELLS_PER_BATCH = 4096


def ask(step: Any, rows: NDArray[Any], sparse: bool) -> NDArray[Any]:
    """Give the step's own answer, as an array."""
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        given = scipy.sparse.csr_matrix(rows) if sparse else rows.copy()
        answer = plain_output(step).transform(given)
    return answer.toarray() if scipy.sparse.issparse(answer) else np.asarray(answer)


def own_values(step: Any, formula: Formula, width: int, dtype: str) -> OwnValues | None:
    """Find which of the formula's `own_values` gives the step's very bits, if any does."""
    if not formula.own_values:
        return None
    rows, wanted = _answered_rows(step, width, np.dtype(dtype), False)
    for own in formula.own_values:
        with np.errstate(all="ignore"):
            got = own.compute(rows.T.copy(), np.arange(width)[:, None]).T
        if np.array_equal(got, wanted, equal_nan=True):
            return own
    return None


def _answered_rows(
    step: Any, width: int, dtype: np.dtype, sparse: bool | None
) -> tuple[NDArray[Any], NDArray[Any]]:
    accepted, answers, failure = [], [], None
    for rows in _test_rows(step, width, dtype):
        try:
            answers.append(ask(step, rows, bool(sparse)))
            accepted.append(rows)
        except (ValueError, TypeError) as error:
            failure = error
    if not accepted:
        raise TreeOpError(f"the step {name_of(step)} does not take rows of numbers: {failure}")
    return np.vstack(accepted), np.vstack(answers)


def agrees(step: Any, formula: Formula, width: int, dtype: np.dtype, sparse: bool | None) -> bool:
    rows, wanted = _answered_rows(step, width, dtype, sparse)
    got = _run(step, (sparse and formula.compute_sparse) or formula.compute, rows)
    if got.shape != wanted.shape:
        return False
    rounding = 0 if formula.exact or dtype != np.float64 else _ROUNDING
    sizes = np.where(np.isfinite(wanted), np.abs(wanted), 0)
    with np.errstate(invalid="ignore"):
        close = np.abs(got - wanted) <= rounding * (sizes + np.median(sizes, axis=0))
    return bool((close | (got == wanted) | (np.isnan(got) & np.isnan(wanted))).all())


def _test_rows(step: Any, width: int, dtype: np.dtype) -> Iterator[NDArray[Any]]:
    """Yield batches of numbers of many sizes. A step may refuse those with negatives or NaN."""
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(np.clip(_CELLS_PER_BATCH // width, 1, 16), width))
    parts = [noise * scale for scale in (1e-3, 1, 30, 1e3, 1e6)]
    parts += [np.round(noise * 2), np.zeros((1, width))]
    # Means, centres and quantiles show where the training data lay.
    for value in vars(step).values():
        is_numbers = isinstance(value, np.ndarray) and value.dtype.kind == "f" and value.size
        if is_numbers and value.shape[-1:] == (width,):
            rows = value.reshape(-1, width)
            drawn = np.take_along_axis(rows, rng.integers(len(rows), size=noise.shape), axis=0)
            parts += [drawn, drawn * (1 + noise / 10)]
    rows = np.nan_to_num(np.vstack(parts)).astype(dtype)
    yield rows
    yield np.where(rows == 0, 1, np.abs(rows))
    yield np.where(rng.random(noise.shape) < 0.3, np.nan, np.abs(noise)).astype(dtype)


def _run(step: Any, compute: Callable[..., Columns], rows: NDArray[Any]) -> NDArray[Any]:
    result = compute(input_columns(rows.shape[1]), rows.dtype.name)
    metadata = Metadata("step", "regression", rows.shape[1], "float64")
    model = lower(Model(metadata, {"prediction": result}, rows.dtype))
    try:
        return np.asarray(Session(model, plugin=False, threads=1).run({"X": rows})[0])
    except TreeOpError as error:
        raise TreeOpError(
            f"the step {name_of(step)} does not run in {rows.dtype}: {error}"
        ) from error
