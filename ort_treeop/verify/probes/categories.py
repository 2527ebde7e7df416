"""Find which columns of a model's input are categories, and which values each one takes."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from ort_treeop.categories import codec_for
from ort_treeop.errors import TreeOpError
from ort_treeop.metadata import read_metadata
from ort_treeop.verify.probes.flat_inputs import FlatInputs
from ort_treeop.verify.probes.preprocessing import Preprocessing

_KEY_PREFIXES = ("keys_", "cats_", "classes_strings")
# Columns are numbered from 2 in the test row, because any comparison gives 0 or 1.
_FIRST_NUMBER = 2

Categories = dict[int, NDArray[np.float64]]


def known_categories(model: onnx.ModelProto, cells: FlatInputs) -> Categories:
    """Collect each column's categories from the graph's encoders and the file's category tables."""
    known = _encoded(model, cells)
    metadata = read_metadata(model)
    for table in metadata.categories if metadata and metadata.inputs == "matrix" else ():
        if table.column is not None and table.column < cells.width:
            codes = codec_for(table).sample_codes()
            known[table.column] = np.array(codes or [0], np.float64)
    for column in np.flatnonzero(cells.are_of_kind("O")).tolist():
        known.setdefault(column, np.arange(len(cells.words), dtype=np.float64))
    return known | {n: np.arange(2.0) for n in np.flatnonzero(cells.are_of_kind("b")).tolist()}


def unseen_categories(
    known: Categories, cells: FlatInputs, preprocessing: Preprocessing | None
) -> dict[int, float]:
    """Make an unseen category for each column in which the graph takes one."""
    is_text = cells.are_of_kind("O")
    unseen = {n: 0 if is_text[n] else min(values.min(), 0) - 1 for n, values in known.items()}

    def takes(chosen: dict[int, float]) -> bool:
        row = np.ones((1, cells.width), cells.dtype)
        row[0, list(known)] = [chosen.get(column, values[0]) for column, values in known.items()]
        try:
            return preprocessing is not None and bool(preprocessing.run(cells.feeds(row)))
        except TreeOpError:
            return False

    if not known or takes(unseen):
        return unseen
    return {column: value for column, value in unseen.items() if takes({column: value})}


def _encoded(model: onnx.ModelProto, cells: FlatInputs) -> Categories:
    """Find the keys of each encoder node that reads a column of the input unchanged."""
    encoders = []
    encoded: set[str] = set()
    for node in model.graph.node:
        keys = _keys(node, cells)
        # A table of infinities only refuses them, in a column of numbers.
        if keys is not None and not np.isinf(keys).all() and encoded.isdisjoint(node.input):
            encoders.append((node.input[0], keys))
        if keys is not None or not encoded.isdisjoint(node.input):
            encoded.update(node.output)
    if not encoders:
        return {}
    # A row that holds each column's own number shows which columns arrive unchanged.
    numbers = np.arange(_FIRST_NUMBER, _FIRST_NUMBER + cells.width)
    row = cells.feeds(numbers[None], map(str, range(_FIRST_NUMBER + cells.width)))
    try:
        arrivals = Preprocessing(model, [name for name, _ in encoders]).run(row)
    except TreeOpError:
        return {}
    columns = {key: n - _FIRST_NUMBER for n in numbers.tolist() for key in (n, str(n))}
    return {
        columns[value]: keys
        for values, (_, keys) in zip(arrivals, encoders, strict=True)
        for value in np.ravel(values).tolist()
        if value in columns
    }


def _keys(node: onnx.NodeProto, cells: FlatInputs) -> NDArray[np.float64] | None:
    for attribute in node.attribute:
        if node.input and attribute.name.startswith(_KEY_PREFIXES):
            listed: Any = onnx.helper.get_attribute_value(attribute)
            if attribute.HasField("t"):
                listed = onnx.numpy_helper.to_array(listed)
            if attribute.strings:
                listed = np.array([word.decode(errors="replace") for word in listed], object)
            if np.size(listed):
                keys = cells.numbers(np.ravel(listed)).ravel()
                return keys[~np.isnan(keys)] if not np.isnan(keys).all() else keys
    return None
