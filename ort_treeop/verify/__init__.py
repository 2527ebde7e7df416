"""Check that a converted graph answers as the live model does, before anyone relies on it."""

import contextlib
import functools
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from ort_treeop.conversion.model import Model
from ort_treeop.data.rows import ExampleRows
from ort_treeop.errors import CheckError, TreeOpError
from ort_treeop.runtime.session import SessionError
from ort_treeop.serving.loaded import LoadedModel
from ort_treeop.verify.comparison import Comparison, Mismatch
from ort_treeop.verify.edge_cases import offer_rows
from ort_treeop.verify.forms import Form, forms_for
from ort_treeop.verify.host import Host
from ort_treeop.verify.probes.rows import Probes
from ort_treeop.verify.tables import for_trainer, shown_row
from ort_treeop.verify.tolerance import Tolerance, methods_with_own_bits

# This relative step is far above float32's rounding, and below most thresholds' spacing.
_NUDGE = 1e-4

_ONLY_ROUNDING = (
    "\nThey differ only in their last digits, so this build of the trainer rounds otherwise than "
    "those that we know. If answers within the tolerance will do, use Predictor(convert(model))"
)


def check_conversion(
    proto: onnx.ModelProto,
    loaded: LoadedModel,
    model: Model | None,
    example: ExampleRows | None,
    host: Host | None = None,
) -> None:
    """Refuse unless the graph gives the trainer's answers, on probe rows and on the example.

    `loaded` runs `proto`, which takes a matrix. `host` runs the user's file, if that is another.
    `model` is None for an ONNX file.
    """
    answers = model.answers if model else {}
    is_live = bool(answers)
    if not is_live:  # A trainer's file has no answers, but must take the rows.
        if example is not None:
            loaded.answer("predict", example.rows)
        if host is None:
            return
        names = loaded.outputs.methods.keys() - {"predict_columns"}
        answers = {name: functools.partial(loaded.answer, name) for name in names}
    metadata, probes = loaded.metadata, Probes(proto)
    assert metadata is not None and model is not None
    tolerance = Tolerance(metadata, probes.cells.dtype, probes.trees.forests, model.tree_sum)
    exact = methods_with_own_bits(model) if is_live and loaded.maker.has_own_bits else ()
    comparison = Comparison(answers, loaded, host, tolerance, exact)
    with _quietly(), _on_one_job():
        if example is not None:
            _check_example(
                comparison, for_trainer(example.rows, metadata) if is_live else example.rows
            )
        forms = forms_for(loaded, probes.cells.dtype, example)
        check = _ProbeCheck(comparison, probes, forms, Exception if is_live else TreeOpError)
        offer_rows(model, probes, check.offer)
    if is_live and example is None and not check.has_compared:
        raise TreeOpError(
            "cannot check the conversion, as the model took none of our made-up rows "
            f"({check.first_refusal!r:.300}): pass some real ones as example= (in the command, "
            "--example)"
        ) from check.first_refusal


def _check_example(comparison: Comparison, rows: Any) -> None:
    try:
        expected = comparison.ask_trainer(rows)
    except Exception as error:  # Each trainer has errors of its own.
        raise TreeOpError(f"the model itself does not take the example: {error!r:.300}") from error
    mismatch = comparison.compare(rows, expected)
    if mismatch is not None:
        raise _refusal(mismatch, f"row {mismatch.rows[0]} (from 0) of the example", rows)


class _ProbeCheck:
    """This check compares answers on made-up rows, in the first form that the trainer takes.

    refusal: the type of error by which the trainer refuses rows.
    """

    def __init__(
        self, comparison: Comparison, probes: Probes, forms: list[Form], refusal: type[Exception]
    ) -> None:
        self._comparison, self._probes, self._forms, self._refusal = (
            comparison,
            probes,
            forms,
            refusal,
        )
        self.has_compared = False
        self.first_refusal: Exception | None = None

    def offer(self, cells: NDArray[Any]) -> bool:
        """Return whether the trainer takes these rows. If it does, the graph must answer alike."""
        failure = None
        for form in self._forms:
            rows = form(cells)
            if (expected := self._ask_trainer(rows)) is None:
                continue
            try:
                mismatch = self._comparison.compare(rows, expected)
            except TreeOpError as error:
                if self._comparison.is_declared(error):
                    self.first_refusal = self.first_refusal or error
                    return False
                if isinstance(error, SessionError):
                    raise _failure(error) from error
                failure = failure or error  # A file may be for rows of another form.
                continue
            if mismatch is not None and not self._is_rounding(form, cells[mismatch.rows]):
                raise _refusal(mismatch, "this made-up row", rows)
            self._forms, self.has_compared = [form], True
            return True
        if failure is not None:
            raise _failure(failure) from failure
        return False

    def _ask_trainer(self, rows: Any) -> dict[str, Any] | None:
        try:
            return self._comparison.ask_trainer(rows)
        except SessionError:
            raise
        except self._refusal as error:
            self.first_refusal = self.first_refusal or error
            return None

    def _is_rounding(self, form: Form, cells: NDArray[Any]) -> bool:
        """Say whether these mismatched rows agree once they are moved a little.

        After a step such as PCA, the last digit decides for a row that falls on a threshold. Such a
        row agrees once it is moved, and one that a fault affects does not.
        """
        probes = self._probes
        if probes.trees.preprocessing is None or probes.trees.preprocessing.is_exact:
            return False
        size = np.abs(np.nan_to_num(cells, posinf=0, neginf=0))
        moves = probes.random.uniform(-_NUDGE, _NUDGE, cells.shape) * size * probes.are_numbers
        rows = form(np.where(moves == 0, cells, cells + moves.astype(cells.dtype)))  # Keeps -0.
        expected = self._ask_trainer(rows)
        return expected is not None and self._comparison.compare(rows, expected) is None


def _failure(error: TreeOpError) -> CheckError:
    return CheckError(
        "the converted graph fails on made-up rows that the model takes, so it is refused:\n"
        f"  {error}"
    )


def _refusal(mismatch: Mismatch, place: str, rows: Any) -> CheckError:
    return CheckError(
        f"the converted graph does not answer as the model does, on {len(mismatch.rows):,} of "
        f"{mismatch.n_rows:,} rows, so it is refused. On {place}:\n"
        f"  {shown_row(rows, mismatch.rows[0])}\n"
        f"  {mismatch.method} of the model: {mismatch.expected}\n"
        f"  {mismatch.method} of the graph: {mismatch.found}"
        + _ONLY_ROUNDING
        * mismatch.is_rounding
    )


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Silence the trainers' warnings about made-up rows, which the user never passed."""
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        yield


def _on_one_job() -> contextlib.AbstractContextManager[Any]:
    """Make scikit-learn add its members in order. With several jobs, the first to finish leads."""
    joblib = sys.modules.get("joblib")
    if joblib is None:
        return contextlib.nullcontext()
    # scikit-learn 1.7 still takes joblib 1.2, which has only the older name.
    return (getattr(joblib, "parallel_config", None) or joblib.parallel_backend)("sequential")
