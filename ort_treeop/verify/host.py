"""Run the file that `convert` returns as another host would, with its own inputs and outputs."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from ort_treeop.categories import Codec, codec_for
from ort_treeop.categories.times import TIME_TYPES
from ort_treeop.categories.values import is_missing
from ort_treeop.conversion.model import Model
from ort_treeop.conversion.state import model_state
from ort_treeop.conversion.writer.explaining import CONTRIBUTIONS
from ort_treeop.conversion.writer.inputs import MISSING_TEXT
from ort_treeop.data.cells import as_objects
from ort_treeop.data.plan import Feed, match
from ort_treeop.data.rows import view
from ort_treeop.errors import TreeOpError
from ort_treeop.graphs.opsets import without_functions
from ort_treeop.graphs.walking import drop_outputs
from ort_treeop.metadata import REFUSED, read_metadata
from ort_treeop.runtime.session import Session
from ort_treeop.serving.loaded import LoadedModel
from ort_treeop.serving.makers import EXPLAINING
from ort_treeop.serving.makers.model import ModelMaker
from ort_treeop.serving.signature import read_inputs
from ort_treeop.verify.sums import Sums

Array = NDArray[Any]

# Explaining a row visits every node, so a large model explains only a few.
_EXPLAINED_NODES, _LEAST_EXPLAINED, _MOST_EXPLAINED = 2**22, 4, 256


class Host:
    """A host runs `file` in a plain session.

    loaded: the same model with the one input `X`, and without the explaining nodes.
    """

    def __init__(self, file: onnx.ModelProto, loaded: LoadedModel, model: Model) -> None:
        metadata = read_metadata(file)
        assert metadata is not None
        self._loaded, self._metadata, self._inputs = loaded, metadata, read_inputs(file.graph)
        listed = (each for each in metadata.categories if each.value_type not in TIME_TYPES)
        self._codecs = {each.column: codec_for(each) for each in listed}
        self._sums: Sums | None = None
        # Without the plugin, a runtime runs the standard nodes of the file's functions.
        plain = without_functions(file)
        if metadata.contributions is not None:
            self._whole = Session(file, threads=1)
            self._sums = Sums(LoadedModel(ModelMaker(model_state(model)), 1), model.tree_sum)
            n_nodes = 1 + sum(len(each.forest.mode) for each in model.tree_sum.terms)
            self._explained = np.clip(
                _EXPLAINED_NODES // n_nodes, _LEAST_EXPLAINED, _MOST_EXPLAINED
            )
            # ONNX Runtime runs every node, so the other rows go through a copy without these.
            plain = copy.deepcopy(plain)
            drop_outputs(plain.graph, EXPLAINING)
        self._session = Session(plain, threads=1)

    def answers(self, rows: Any) -> Iterator[tuple[Array, dict[str, Any]]]:
        """Yield the positions of some rows, and the file's answers for them by method.

        Rows that its inputs cannot hold are left out. SHAP values that do not add up are refused.
        """
        for number, (positions, feed) in enumerate(self._feeds(rows)):
            yield positions, self._by_method(_run(self._session, feed))
            if self._sums is not None and number == 0:
                count = min(len(positions), self._explained)
                few = np.linspace(0, len(positions) - 1, count).astype(np.intp)
                outputs = _run(self._whole, {name: cells[few] for name, cells in feed.items()})
                yield positions[few], self._by_method(outputs)
                values, margins = outputs[CONTRIBUTIONS], self._sums.margins(rows)
                self._sums.check(values[:, :-1], values[:, -1], margins[positions[few]])

    def _by_method(self, outputs: Mapping[str, Array]) -> dict[str, Any]:
        if self._metadata.refusal is not None and outputs[REFUSED].any():
            raise TreeOpError(self._metadata.refusal)
        return {
            name: method.finish(*(outputs[each] for each in method.outputs))
            for name, method in self._loaded.outputs.methods.items()
            if all(each in outputs for each in method.outputs)
        }

    def _feeds(self, rows: Any) -> Iterator[tuple[Array, Feed]]:
        start = 0
        for feed in self._loaded.feeds(rows):
            matrix = feed["X"]
            fits = np.ones(len(matrix), bool)
            if self._metadata.inputs == "columns":
                feed, fits = self._columns(rows, matrix, start)
            if fits.any():
                yield start + np.flatnonzero(fits), {name: x[fits] for name, x in feed.items()}
            start += len(matrix)

    def _columns(self, rows: Any, matrix: Array, start: int) -> tuple[Feed, NDArray[np.bool_]]:
        """Make the feed of a file with an input per column, and mark the rows that it can hold.

        Numbers come from the matrix, and categories from the rows themselves.
        """
        table = view(rows, self._loaded.features)
        found = match(self._loaded.features, table)
        used = filter(self._loaded.features.uses, range(self._metadata.n_features))
        feed, fits = {}, np.ones(len(matrix), bool)
        for column, (name, dtype, *_) in zip(used, self._inputs, strict=True):
            held = matrix[:, column]
            if (codec := self._codecs.get(column)) is None:
                feed[name] = held.astype(dtype)
                fits &= (feed[name] == held) | (np.isnan(held) & (dtype.kind == "f"))
                continue
            cells = table.read(found.positions[column], start, start + len(matrix)).tolist()
            if column not in found.codecs:
                cells = [None if is_missing(code) else codec.decode(code) for code in cells]
            values = [_as_input(cell, dtype, codec) for cell in cells]
            # An input has one mark for a missing value, where an encoder tells None from NaN.
            fits &= ~np.fromiter(map(is_missing, cells), bool) | np.isnan(held)
            fits &= np.array([value is not None for value in values], bool)
            feed[name] = as_objects([0 if v is None else v for v in values]).astype(dtype)
        return feed, fits


def _run(session: Session, feed: Feed) -> dict[str, Array]:
    names = [output.name for output in session.session.get_outputs()]
    return dict(zip(names, session.run(feed), strict=True))


def _as_input(cell: Any, dtype: np.dtype, codec: Codec) -> Any:
    """Write a category as a host passes it, or give None if the input cannot hold it."""
    if is_missing(cell):
        return {"O": MISSING_TEXT, "f": np.nan}.get(dtype.kind)
    if dtype.kind == "O":
        return codec.input_text(cell)
    try:
        return cell if dtype.type(cell).item() == cell else None
    except (OverflowError, ValueError):
        return None
