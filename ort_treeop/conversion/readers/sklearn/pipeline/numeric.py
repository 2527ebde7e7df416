"""Convert a numeric step, by our own recipe or through skl2onnx, and test it on trial rows."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
import scipy.sparse
from numpy.typing import NDArray

from ort_treeop.conversion.readers.sklearn.fitted import known_class, name_of
from ort_treeop.conversion.readers.sklearn.pipeline.arithmetic import RECIPES, repeats_every_digit
from ort_treeop.conversion.readers.sklearn.pipeline.inputs import Inputs
from ort_treeop.conversion.readers.sklearn.pipeline.matrix import PREFIX, Matrix, MatrixColumn
from ort_treeop.errors import TreeOpError, require
from ort_treeop.graphs.builder import IR_VERSION, ML_DOMAIN, ML_OPSET, OPSET, element_type

_OPSETS = {"": OPSET, ML_DOMAIN: ML_OPSET}
# Room for float64 sums in another order, and far below the error of a float32 constant.
_ROUNDING = 1e-11
_ROWS_PER_TRIAL = 16


def transform(step: Any, matrix: Matrix, inputs: Inputs) -> Matrix:
    inputs.use_as_numbers(matrix.columns, step)
    first_node, kind = len(matrix.nodes.node), known_class(step, RECIPES)
    if kind is None:
        name, dtype = _through_skl2onnx(step, matrix), np.dtype(np.float64)
    else:
        name, dtype = RECIPES[kind](step, matrix), matrix.stored
    is_exact = kind is not None and repeats_every_digit(step)

    rows, wanted, sparse = _trials(step, matrix)
    if not is_exact and wanted.dtype != np.float64:
        raise TreeOpError(
            f"the {name_of(step)} computes in {wanted.dtype} here, and ONNX cannot repeat its "
            "rounding: fit it on float64 data, and convert with dtype float64"
        )
    if name != matrix.name:
        got = _run(step, matrix.nodes.node[first_node:], matrix.name, name, rows)
        _require_agreement(step, got, wanted, 0 if is_exact else _ROUNDING)
    inexact_step = next(filter(None, (column.inexact_step for column in matrix.columns)), None)
    column = MatrixColumn(wanted.dtype, inexact_step=inexact_step if is_exact else name_of(step))
    return matrix.followed_by(name, dtype, [column] * wanted.shape[1], sparse=sparse)


def _through_skl2onnx(step: Any, matrix: Matrix) -> str:
    """Append skl2onnx's float64 graph of the step, and return its output."""
    skl2onnx = require("skl2onnx", extra="sklearn")
    try:
        with warnings.catch_warnings(action="ignore"):
            model = skl2onnx.to_onnx(step, np.zeros((1, len(matrix.columns))), target_opset=OPSET)
    except Exception as error:  # Its converters raise many kinds, and users can add their own.
        reason = str(error).partition("\n")[0][:200]
        raise TreeOpError(f"skl2onnx cannot convert the step {name_of(step)}: {reason}") from error
    rows = matrix.value_as(np.float64)
    graph = onnx.compose.add_prefix_graph(model.graph, f"{PREFIX}{len(matrix.nodes.node)}/")
    matrix.nodes.node.append(onnx.helper.make_node("Identity", [rows], [graph.input[0].name]))
    for tensor in graph.initializer:
        matrix.nodes.node.append(onnx.helper.make_node("Constant", [], [tensor.name], value=tensor))
    matrix.nodes.node.extend(graph.node)
    return matrix.graph.cast(graph.output[-1].name, np.float64)


def _trials(step: Any, matrix: Matrix) -> tuple[NDArray[Any], NDArray[Any], bool]:
    """The trial rows that the step accepts, its answers, and whether those were sparse."""
    accepted, answers, failure = [], [], None
    for rows in _trial_rows(step, len(matrix.columns)):
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            rows = rows.astype(matrix.stored)
            given = rows.astype(np.float16) if matrix.dtype == np.float16 else rows.copy()
            try:
                answer = step.transform(scipy.sparse.csr_matrix(given) if matrix.sparse else given)
            except (ValueError, TypeError) as error:
                failure = error
                continue
        sparse = scipy.sparse.issparse(answer)
        accepted.append(rows)
        answers.append(answer.toarray() if sparse else np.asarray(answer))
    if not accepted:
        raise TreeOpError(f"the step {name_of(step)} does not take rows of numbers: {failure}")
    return np.vstack(accepted), np.vstack(answers), sparse


def _trial_rows(step: Any, width: int) -> Iterator[NDArray[Any]]:
    """Batches of many sizes of number. A step may refuse some: the negative, or those with NaN."""
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(_ROWS_PER_TRIAL, width))
    for scale in (1e-3, 1, 30, 1e3, 1e6):
        yield noise * scale
        yield np.abs(noise) * scale
    yield np.round(noise * 2)
    yield np.zeros((1, width))
    yield np.where(rng.random(noise.shape) < 0.3, np.nan, np.abs(noise))
    # Means, centres and quantiles show where the training data lay.
    for value in vars(step).values():
        if (
            isinstance(value, np.ndarray)
            and value.dtype.kind == "f"
            and value.shape[-1:] == (width,)
        ):
            rows = value.reshape(-1, width)
            if len(rows):
                drawn = np.take_along_axis(rows, rng.integers(len(rows), size=noise.shape), axis=0)
                yield drawn
                yield drawn * (1 + noise / 10)


def _run(
    step: Any, nodes: Sequence[onnx.NodeProto], source: str, result: str, rows: NDArray[Any]
) -> NDArray[Any]:
    given = onnx.helper.make_tensor_value_info(
        source, element_type(rows.dtype), ["N", rows.shape[1]]
    )
    model = onnx.helper.make_model(
        onnx.helper.make_graph(nodes, "step", [given], [onnx.ValueInfoProto(name=result)]),
        opset_imports=[onnx.helper.make_opsetid(*entry) for entry in _OPSETS.items()],
        ir_version=IR_VERSION,
    )
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        session = ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        return np.asarray(session.run(None, {source: rows})[0])
    except Exception as error:  # ONNX Runtime's errors share no other base.
        raise TreeOpError(
            f"the step {name_of(step)} does not run in ONNX Runtime in {rows.dtype}: {error}"
        ) from error


def _require_agreement(step: Any, got: NDArray[Any], wanted: NDArray[Any], rounding: float) -> None:
    if got.shape == wanted.shape:
        sizes = np.where(np.isfinite(wanted), np.abs(wanted), 0)
        with np.errstate(invalid="ignore"):
            close = np.abs(got - wanted) <= rounding * (sizes + np.median(sizes, axis=0))
        if (close | (got == wanted) | (np.isnan(got) & np.isnan(wanted))).all():
            return
    raise TreeOpError(
        f"the step {name_of(step)} does not convert exactly: on trial rows its ONNX form differs "
        "from scikit-learn, which would move rows across thresholds"
    )
