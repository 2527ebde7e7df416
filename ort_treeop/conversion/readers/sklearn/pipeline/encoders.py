"""Read the encoders that are look-up tables, on numbers or text.

An encoder is asked what it gives for each category, for a missing value and for an unseen one, and
the graph looks its answers up. So dropped and infrequent categories need no rules of their own.
"""

import dataclasses
import itertools
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, TargetEncoder

from ort_treeop.categories.intervals import is_interval
from ort_treeop.columns.graph import Column, Columns, look_up, side_by_side
from ort_treeop.columns.one_hot import Hot, one_hot
from ort_treeop.columns.types import TypeOf
from ort_treeop.conversion.readers.sklearn.categories import (
    NAN,
    OTHER_MISSING,
    as_keys,
    is_missing,
    is_number,
)
from ort_treeop.conversion.readers.sklearn.fitted import name_of, plain_output
from ort_treeop.conversion.readers.sklearn.pipeline.dates import with_times_as_numbers
from ort_treeop.conversion.readers.sklearn.pipeline.inputs import REFUSED, REST, Inputs
from ort_treeop.conversion.readers.sklearn.pipeline.matrix import Matrix, place_of, require_exact
from ort_treeop.conversion.readers.sklearn.precision import note_fitted_type
from ort_treeop.errors import TreeOpError

_OWN = (OneHotEncoder, OrdinalEncoder, TargetEncoder)
_OTHER_MISSING_REMEDY = (
    ". For scikit-learn, None and null differ from NaN: if the cell is missing, write it as in "
    "training, or give Predictor the rows as records"
)


@dataclasses.dataclass
class ColumnProbes:
    """List one column's values to ask an encoder about: those `held`, NaN, and an unseen one."""

    encoder: Any
    column: Column
    held: list[float]
    """What `X` holds for each category."""
    is_coded: bool
    """`X` holds positions in a category table."""
    asked: list[Any]
    """What the encoder is given for each probe."""
    refused: NDArray[np.bool_]

    @classmethod
    def about(
        cls, encoder: Any, column: Column, categories: Any, closed: bool, inputs: Inputs
    ) -> "ColumnProbes":
        """Choose a column's probes. A `closed` encoder refuses all but its `categories`."""
        require_exact(Columns.of([column]), encoder)
        fills = dict(column.fills)
        known = dict.fromkeys(as_keys(categories))
        # Where a step has relabelled all other values, only those that it lists are told apart.
        rest = fills.pop(REST, None)
        keys = known | fills if rest is None else fills
        named = [each for each in keys if not is_missing(each)]
        missing: list[float | None] = [NAN]
        # Only among objects is None another value than NaN.
        has_objects = None in keys or (NAN in known and categories.dtype == object)
        is_coded = (has_objects and column.source is not None) or not all(map(is_number, named))
        # scikit-learn's encoders know NaN alone, where those of other packages ask pandas.
        tells_none_from_nan = isinstance(encoder, _OWN)
        # The unseen value must be of the categories' own kind, since the encoder sorts them.
        candidates: Any = itertools.count()
        # Among intervals it is text too, as pandas would find the interval that holds a number.
        if any(isinstance(each, str) or is_interval(each) for each in known):
            candidates = map(str, candidates)
        unseen = next(each for each in candidates if each not in known)
        if is_coded:
            if not tells_none_from_nan or None in fills:
                inputs.note_pandas_na(column, "missing")
            elif NAN in known:
                inputs.note_pandas_na(column, "unseen")
            held = [
                *inputs.codes(column, named, closed=closed and rest not in known.keys() - {None}),
                OTHER_MISSING,
            ]
            # None survives an imputer of NaN, so a known None was the missing value in training.
            trained = known if None in known else keys
            missing = [NAN, None] if inputs.usual_missing(column, trained) is None else [None, NAN]
        else:
            rule = {"none_is": unseen} if tells_none_from_nan and NAN in known else {}
            inputs.use_as_numbers([column._replace(fills=())], encoder, **rule)
            held = named
        asked = [fills.get(each, each) for each in [*named, *missing]]
        asked.append(unseen if rest is None else rest)
        refused = np.array([each is REFUSED or (closed and each not in known) for each in asked])
        harmless = next(iter(known), None)
        asked = [harmless if no else each for each, no in zip(asked, refused, strict=True)]
        return cls(encoder, column, list(held), is_coded, asked, refused)

    def looked_up(self, answers: NDArray[Any], type_of: TypeOf) -> Columns:
        """Give the columns that hold a row of `answers` for each probe."""
        width = answers.shape[1]
        names = [("encoded ", 0, f" {n}") for n in range(width)] if width > 1 else "encoded "
        return self._looked_up(answers).named(names).held_as(type_of)

    def one_hot(self, answers: Any, type_of: TypeOf) -> Columns:
        """Give one-hot columns, from a sparse matrix of zeros and ones with a row per probe."""
        categories, codes = self._categories()
        answers, n_held, tests, suffixes = answers.tocsc(), len(self.held), [], []
        for start, stop in itertools.pairwise(answers.indptr.tolist()):
            hot = [n for n in answers.indices[start:stop].tolist() if not self.refused[n]]
            label = self.asked[min(hot)] if hot else None
            is_inverted = n_held + 1 in hot  # It is on for all unseen values, so list the rest.
            if is_inverted:
                hot = sorted({*range(n_held + 1)}.difference(hot))
            members = tuple(codes[n] for n in hot if n < n_held)
            tests.append(Hot(members, n_held in hot, float(is_inverted), float(not is_inverted)))
            is_rest = is_inverted or len({self.asked[n] for n in hot}) > 1
            suffixes.append(" is infrequent" if is_rest else f" = {label}")
        return one_hot(categories, tests, suffixes).held_as(type_of)

    def _categories(self) -> tuple[Columns, list[int]]:
        """Give a column of small whole numbers that tell the categories apart, and the numbers."""
        if self.is_coded and not self.refused.any():
            return Columns.of([self.column]), list(map(int, self.held))
        are_codes = all(float(each).is_integer() and abs(each) < 2**24 - 1 for each in self.held)
        codes = list(map(int, self.held) if are_codes else range(len(self.held)))
        found = self._looked_up([*codes, np.nan, min([0, *codes]) - 1])
        return found if are_codes else found.named("category of "), codes

    def _looked_up(self, answers: Any) -> Columns:
        place = place_of(self.column)
        refusal = f"the {name_of(self.encoder)} has not seen this category of {place}"
        if self.is_coded and self.refused[-3] and not self.refused[-2]:  # The two missing values.
            refusal += _OTHER_MISSING_REMEDY
        return look_up(
            Columns.of([self.column]), [*self.held, np.nan], answers, self.refused, refusal
        )


def encode(encoder: Any, matrix: Matrix, inputs: Inputs) -> Matrix:
    """Apply a OneHotEncoder, an OrdinalEncoder or a TargetEncoder."""
    closed = getattr(encoder, "handle_unknown", None) == "error"
    encoder, matrix, probes = *with_times_as_numbers(encoder, matrix, inputs), []
    for categories, column in zip(encoder.categories_, matrix.columns, strict=True):
        note_fitted_type(matrix.typing, column.type, categories.dtype)
        probes.append(ColumnProbes.about(encoder, column, categories, closed, inputs))
    answers = _ask(encoder, probes)
    is_one_hot = isinstance(encoder, OneHotEncoder)
    widths = [answers.shape[1] // len(probes)] * len(probes)
    if is_one_hot:
        widths = encoder._n_features_outs
    columns = []
    for each, width, end in zip(probes, widths, np.cumsum(widths), strict=True):
        own = answers[: len(each.asked), end - width : end]
        columns.append((each.one_hot if is_one_hot else each.looked_up)(own, answers.dtype.name))
    return Matrix(matrix.typing, side_by_side(columns), is_one_hot and encoder.sparse_output)


def probe_rows(probes: Sequence[ColumnProbes]) -> NDArray[Any]:
    """Put all columns' probes side by side, padding a short list with its first value."""
    rows = np.empty((max(len(each.asked) for each in probes), len(probes)), object)
    for column, each in enumerate(probes):
        rows[:, column] = each.asked + each.asked[:1] * (len(rows) - len(each.asked))
    return rows


def _ask(encoder: Any, probes: list[ColumnProbes]) -> Any:
    """Give the encoder's output for all the probes, as a sparse matrix if it is one-hot."""
    encoder = plain_output(encoder)
    if isinstance(encoder, OneHotEncoder):
        encoder.sparse_output = True
    with warnings.catch_warnings(action="ignore"):
        try:
            return encoder.transform(probe_rows(probes))
        except (ValueError, TypeError) as error:
            raise TreeOpError(
                f"cannot read the {name_of(encoder)}'s categories: {error}"
            ) from error
