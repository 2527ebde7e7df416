"""Describe the terms of a text column, of which a graph is given only those that it reads.

ONNX cannot split text as scikit-learn does. So Predictor counts the terms, and feeds them as one
more input, whose `metadata_props` hold the `Vectorizer`.
"""

import dataclasses
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray

from ort_treeop.columns.functions import FUNCTIONS
from ort_treeop.columns.graph import Column, Columns, Node, nodes_behind, side_by_side
from ort_treeop.graphs.builder import Graph, Value, tensor_info

TERMS = "terms"
_KEY = "ort_treeop.terms"


class Vectorizer(NamedTuple):
    """These are the settings of scikit-learn's vectorizers. Pickles store them by name."""

    vocabulary: Sequence[str]
    analyzer: str
    ngram_range: Sequence[int]
    token_pattern: str
    stop_words: Sequence[str]
    lowercase: bool
    strip_accents: str | None
    binary: bool
    dtype: str
    fill: str | None = None
    """This stands for a missing text. With None, a missing text is refused."""
    sublinear_tf: bool = False
    idf: Sequence[float] | None = None
    norm: str | None = None


class TermsInput(NamedTuple):
    """A graph's input holds the `wanted` terms of the text in this `column` of the rows."""

    column: int
    wanted: Sequence[int]
    vectorizer: Vectorizer


def terms(text: Columns, vectorizer: Vectorizer) -> Columns:
    """Give a column for each term of the vocabulary."""
    width = len(vectorizer.vocabulary)
    return Node(TERMS, (text,), width, params=vectorizer._asdict(), names="terms of ").columns


def reads_terms(columns: Columns) -> bool:
    return any(node.function == TERMS for node in nodes_behind([columns]))


def computed_alone(columns: Columns) -> Columns:
    """Give the same values from nodes that, where they can, compute no other terms' columns."""
    return side_by_side(
        _alone(first.node, places)
        if reads_terms(first.node.columns)
        else Columns([(first, places)])
        for first, places in columns.runs
    )


def _alone(node: Node, positions: NDArray[np.intp]) -> Columns:
    if node.function == "first":
        return computed_alone(node.inputs[0][positions])
    is_plain = FUNCTIONS[node.function].is_by_column and all(map(np.isscalar, node.params.values()))
    if not is_plain or node.width == 1 or not reads_terms(node.columns):
        return Columns([(Column(node, 0), positions)])  # The input's node has no true width.
    inputs = tuple(
        computed_alone(each[positions]) if len(each) > 1 else each for each in node.inputs
    )
    constants = {
        place: each if np.size(each) == 1 else np.asarray(each)[..., positions]
        for place, each in node.constants.items()
    }
    changes: dict[str, Any] = {
        "inputs": inputs,
        "constants": constants,
        "names": None,
        "reads": None,
    }
    return dataclasses.replace(node, width=len(positions), **changes).columns


class TermsValue:
    """This is the input for one node of terms. It grows by each term that is asked for."""

    def __init__(self, node: Node, name: str) -> None:
        self._node, self._places = node, dict[int, int]()
        self.value = Graph(np.float64).input(name, node.width)

    def places(self, positions: NDArray[np.intp]) -> list[int]:
        return [self._places.setdefault(n, len(self._places)) for n in positions.tolist()]

    def finished(self) -> Value:
        value, (column,) = self.value, self._node.inputs[0].at(0).sources
        value.width = len(self._places)
        info = tensor_info(value.name, value.dtype, [value.width])
        text = json.dumps([column, list(self._places), dict(self._node.params)])
        info.metadata_props.add(key=_KEY, value=text)
        value.attributes = {"info": info}
        return value


def is_terms_input(info: onnx.ValueInfoProto) -> bool:
    return any(entry.key == _KEY for entry in info.metadata_props)


def read_terms_input(info: onnx.ValueInfoProto) -> TermsInput:
    column, wanted, settings = json.loads(info.metadata_props[0].value)
    return TermsInput(column, wanted, Vectorizer(**settings))
