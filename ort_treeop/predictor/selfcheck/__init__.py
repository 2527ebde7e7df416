"""Hold a converted graph to the live model that it came from, before anyone relies on it."""

import contextlib
import warnings
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx

from ort_treeop.conversion.model import Answers
from ort_treeop.errors import TreeOpError
from ort_treeop.predictor.example import ExampleRows
from ort_treeop.predictor.loaded import LoadedModel
from ort_treeop.predictor.selfcheck.forms import Form, forms_for
from ort_treeop.predictor.selfcheck.kinds import Block, probe_blocks
from ort_treeop.predictor.selfcheck.tables import for_trainer, shown_row
from ort_treeop.predictor.selfcheck.verdict import Mismatch, Verdict
from ort_treeop.probes.rows import Probes

# Each try costs a call of the trainer, which can take 20 ms however few the rows.
_MOST_TRIES = 16
# A relative step that is far above the rounding of float32, and below most gaps between thresholds.
_NUDGE = 1e-4


def check_conversion(
    proto: onnx.ModelProto, loaded: LoadedModel, answers: Answers, example: ExampleRows | None
) -> None:
    """Refuse unless `loaded` gives the trainer's `answers`, on probe rows and on the example."""
    if not answers:  # A file has none to be held to, but must take the rows.
        if example is not None:
            loaded.answer("predict", example.rows)
        return
    assert loaded.metadata is not None
    probes = Probes(proto)
    verdict = Verdict(answers, loaded, probes.trees.forests)
    with _quietly():
        if example is not None:
            _check_example(verdict, for_trainer(example.rows, loaded.metadata))
        forms = forms_for(loaded.metadata, probes.cells.dtype, example)
        objection = _check_probes(verdict, probes, forms)
    if objection is not None and example is None:
        raise TreeOpError(
            f"cannot check the conversion, as the model took none of our made-up rows "
            f"({objection!r:.300}): pass some real ones as example= (in the command, --example)"
        ) from objection


def _check_example(verdict: Verdict, rows: Any) -> None:
    try:
        expected = verdict.ask_trainer(rows)
    except Exception as error:  # Each trainer has errors of its own.
        raise TreeOpError(f"the model itself does not take the example: {error!r:.300}") from error
    mismatch = verdict.compare(rows, expected)
    if mismatch is not None:
        raise _refusal(mismatch, f"row {mismatch.rows[0]} (from 0) of the example", rows)


def _check_probes(verdict: Verdict, probes: Probes, forms: list[Form]) -> Exception | None:
    """Compare every kind of row that both sides take. If there is none, return the objection."""
    queue, objections, compared = deque(probe_blocks(probes)), [], False
    for _ in range(_MOST_TRIES):
        if not queue:
            break
        block = queue.popleft()
        for form in forms:
            try:
                rows = form(block.cells)
                mismatch = verdict.compare(rows, verdict.ask_trainer(rows))
            except Exception as error:  # A refusal of some row, on either side, is no wrong answer.
                objections.append(error)
                continue
            if mismatch is not None and not _is_rounding(verdict, probes, form, block, mismatch):
                raise _refusal(mismatch, "this made-up row", rows)
            forms, compared = [form], True
            break
        else:
            queue.extend(block.parts())
    return None if compared else objections[0]


def _is_rounding(
    verdict: Verdict, probes: Probes, form: Form, block: Block, mismatch: Mismatch
) -> bool:
    """After a step such as PCA, the last digit decides for a row that falls on a threshold.

    Such a row agrees again once it is moved a little. One that a fault affects does not.
    """
    if probes.trees.front is None or probes.trees.front.is_exact:
        return False
    cells = block.cells[mismatch.rows]
    size = np.abs(np.nan_to_num(cells, posinf=0, neginf=0))
    moves = probes.random.uniform(-_NUDGE, _NUDGE, cells.shape) * size * probes.are_numbers
    rows = form(cells + moves.astype(cells.dtype))
    return verdict.compare(rows, verdict.ask_trainer(rows)) is None


def _refusal(mismatch: Mismatch, place: str, rows: Any) -> TreeOpError:
    return TreeOpError(
        f"the converted graph does not answer as the model does, on {len(mismatch.rows):,} of "
        f"{mismatch.n_rows:,} rows, so it is refused. On {place}:\n"
        f"  {shown_row(rows, mismatch.rows[0])}\n"
        f"  {mismatch.method} of the model: {mismatch.expected}\n"
        f"  {mismatch.method} of the graph: {mismatch.found}\n"
        "If the model has a step or class of your own, correct its converter. Otherwise this is a "
        "fault or a limit of ort-treeop: please report it, with the versions of your libraries."
    )


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Trainers warn of made-up rows, and the user did not pass those."""
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        yield
