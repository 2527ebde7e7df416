"""OneHotEncoder, OrdinalEncoder and TargetEncoder, on numbers or text.

An encoder is asked what it gives for each category, for a missing value and for an unseen one, and
the graph looks its answers up. So dropped and infrequent categories need no rules of their own.
"""

import copy
import dataclasses
import warnings
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from sklearn.preprocessing import OneHotEncoder

from ort_treeop.conversion.readers.sklearn.categories import is_nan, is_number
from ort_treeop.conversion.readers.sklearn.fitted import name_of, plain
from ort_treeop.conversion.readers.sklearn.pipeline.inputs import Inputs
from ort_treeop.conversion.readers.sklearn.pipeline.matrix import (
    Matrix,
    MatrixColumn,
    require_exact,
    side_by_side,
)
from ort_treeop.errors import TreeOpError
from ort_treeop.graphs.builder import ML_DOMAIN


@dataclasses.dataclass
class _Questions:
    """For one column: the values that `X` may hold, then NaN, then any other."""

    held: list[float]
    asked: list[Any]
    """What the encoder receives for each."""
    refused: NDArray[np.bool_]


def encode(encoder: Any, matrix: Matrix, inputs: Inputs) -> Matrix:
    require_exact(matrix.columns, encoder)
    questions = [
        _questions(encoder, plain(categories), column, inputs)
        for categories, column in zip(encoder.categories_, matrix.columns, strict=True)
    ]
    answers = _ask(encoder, questions)
    is_one_hot = isinstance(encoder, OneHotEncoder)
    widths = [answers.shape[1] // len(questions)] * len(questions)
    if is_one_hot:
        widths = encoder._n_features_outs
    graph, parts = matrix.graph, []
    for number, (asked, end) in enumerate(zip(questions, np.cumsum(widths), strict=True)):
        if widths[number] == 0:
            continue
        block = answers[: len(asked.asked), end - widths[number] : end]
        # Of a one-hot row only the hot position is kept, or the table would grow as a square.
        positions = np.arange(1, widths[number] + 1)
        rows = (block @ positions)[:, None] if is_one_hot else block
        lookup = graph.node(
            "Gather", [graph.constant(rows, np.float64), _row_number(matrix, number, asked)]
        )
        # A refused category is out of range here, and ONNX Runtime's error quotes the node's name.
        described = inputs.describe(matrix.columns[number])
        lookup.name += f": the {name_of(encoder)} has not seen this category of {described}"
        name = lookup.output[0]
        if is_one_hot:
            name = graph.add("Equal", name, graph.constant(positions, np.float64))
        dtype = bool if is_one_hot else np.float64
        parts.append(
            matrix.followed_by(name, dtype, [MatrixColumn(answers.dtype)] * widths[number])
        )
    return side_by_side(matrix, parts, sparse=is_one_hot and encoder.sparse_output)


def _questions(
    encoder: Any, categories: list[Any], column: MatrixColumn, inputs: Inputs
) -> _Questions:
    has_nan = any(map(is_nan, categories))
    if None in categories and (has_nan or None in column.fills):
        raise TreeOpError(
            f"{inputs.describe(column)} spells a missing value both as None and as NaN, which the "
            "graph cannot tell apart: use NaN alone, and fit again"
        )
    known = {None if is_nan(category) else category for category in categories}
    named = [each for each in dict.fromkeys([*categories, *column.fills]) if each is not None]
    named = [each for each in named if not is_nan(each)]
    closed = getattr(encoder, "handle_unknown", None) == "error"
    if all(map(is_number, named)):
        inputs.use_as_numbers([dataclasses.replace(column, fills={})], encoder)
        held = named
    else:
        held = inputs.codes(column, named, closed=closed)
    # A value of the categories' own kind, as the encoder sorts what it does not know.
    strangers: Any = range(len(known) + 1)
    if any(isinstance(each, str) for each in known):
        strangers = map(str, strangers)
    stranger = next(each for each in strangers if each not in known)

    asked = [*(column.fills.get(each, each) for each in [*named, None]), stranger]
    refused = np.array([closed and each not in known for each in asked])
    missing = None if None in categories else np.nan
    asked = [missing if each is None else each for each in asked]
    asked = [categories[0] if no else each for each, no in zip(asked, refused, strict=True)]
    return _Questions(held, asked, refused)


def _ask(encoder: Any, questions: list[_Questions]) -> Any:
    """The encoder's output for all columns' questions at once: sparse if it is one-hot."""
    rows = np.empty((max(len(each.asked) for each in questions), len(questions)), object)
    for column, each in enumerate(questions):
        rows[:, column] = each.asked + each.asked[:1] * (len(rows) - len(each.asked))
    encoder = copy.copy(encoder)
    encoder._sklearn_output_config = {"transform": "default"}
    if isinstance(encoder, OneHotEncoder):
        encoder.sparse_output = True
    with warnings.catch_warnings(action="ignore"):
        try:
            return encoder.transform(rows)
        except (ValueError, TypeError) as error:
            raise TreeOpError(
                f"cannot read the {name_of(encoder)}'s categories: {error}"
            ) from error


def _row_number(matrix: Matrix, column: int, questions: _Questions) -> str:
    numbers = np.arange(len(questions.asked))
    numbers[questions.refused] = len(numbers)
    graph = matrix.graph
    node = graph.node(
        "LabelEncoder",
        [graph.cast(graph.columns(matrix.name, column), np.float64)],
        domain=ML_DOMAIN,
        keys_tensor=onnx.numpy_helper.from_array(np.array([*questions.held, np.nan], np.float64)),
        values_tensor=onnx.numpy_helper.from_array(numbers[:-1].astype(np.int64)),
        default_tensor=onnx.numpy_helper.from_array(numbers[-1:].astype(np.int64)),
    )
    return str(node.output[0])
