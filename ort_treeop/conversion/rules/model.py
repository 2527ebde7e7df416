"""Build the model of some decision trees that may give no prediction."""

import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ort_treeop.columns.graph import Columns, Precision, apply, input_columns, side_by_side, where
from ort_treeop.columns.links import Link
from ort_treeop.conversion.model import Head, Model
from ort_treeop.conversion.rules.columns import Check, Operand, Operands, inputs_of
from ort_treeop.conversion.rules.decisions import Branch, Decision, End, Tally, ends_of, in_order
from ort_treeop.conversion.rules.forests import as_forest, place_column, split_into_stages
from ort_treeop.conversion.tree_model import argmax, sum_of_trees
from ort_treeop.conversion.tree_sum import Term, TreeSum
from ort_treeop.errors import TreeOpError
from ort_treeop.forest.forest import Forest
from ort_treeop.metadata import REFUSED, CategoryTable, Metadata, Scalar

_BLENDED = (
    "a tree meets a missing value, and its missingValueStrategy would blend several leaves, but "
    "{}: fill in the value, or change the strategy to 'nullPrediction' to give such a row no "
    "prediction"
)
BLEND = object()
"""The answer of a lone tree for a row that the trees of `blends` answer."""


class Vote(NamedTuple):
    """Hold a leaf's answer in a classifier. Classes are known by their numbers."""

    label: int
    probabilities: Mapping[int, float]


@dataclass
class Scores:
    """Describe how the trees' sums become the result.

        margins = sums / divisor * scale + base       [N, width]
        result  = links(margins)

    The leaves' weights make the sums. The result is null if a tree gives `Tally.NULL`, unless that
    is tolerated, or if `Tally.ANSWERED` is kept and no tree gives it.
    """

    trees: Sequence[Decision]
    width: int
    divisor: float | None = 1.0
    """None divides by the weight of the trees that answered."""
    scale: float = 1.0
    base: ArrayLike = 0.0
    links: Sequence[Link] = ()
    tolerance: float | None = None
    """The largest share of the weight that null predictions may have."""
    are_votes: bool = False
    """Each tree that answers adds its weight to one sum."""
    null_can_win: bool = False
    """The result is also null if that has more votes than any class."""
    default: Sequence[float] | None = None
    """What stands in for a null result."""
    why_not_blended: str = "only weightedConfidence in a lone classification tree is supported"


def lone_tree(root: Decision, n_classes: int) -> Scores:
    """Give the scores of a tree whose leaves answer with a number, or with a `Vote`."""
    ends = ends_of(root)
    votes = [end.answer for end in ends if isinstance(end.answer, Vote)]
    needs_labels = any(label != most_probable(probabilities) for label, probabilities in votes)
    for end in ends:
        if isinstance(end.answer, Vote):
            label = [(Tally.LABEL, end.answer.label)] * needs_labels
            end.weights = dict([*end.answer.probabilities.items(), *label])
        elif end.answer is BLEND:
            end.weights = {Tally.LABEL: -1} if needs_labels else {}
        else:
            end.weights = {Tally.NULL: 1} if end.answer is None else {0: end.answer}
    return Scores([root], n_classes or 1)


def most_probable(probabilities: Mapping[int, float]) -> int:
    """Give the most probable class. The first class wins a tie."""
    return max(sorted(probabilities), key=probabilities.__getitem__)


@dataclass
class RuleModel:
    """Describe a model of such trees. A reader fills this in, and `build` makes the `Model`."""

    trainer: str
    names: Sequence[str]
    categories: Mapping[int, Sequence[str]]
    """For each column of text, the categories in the order of their codes."""
    classes: Sequence[Scalar]
    """Empty for a regressor."""
    scores: Scores
    invalid: Sequence[Check] = ()
    """A row for which any of these holds has no prediction, and no default."""
    raw_scores: bool = False
    precision: Precision = "scores"
    """The precision of the trees' sums."""
    computed_names: Mapping[Operand, str] = dataclasses.field(default_factory=dict)
    """What an explanation calls a column that is computed from several."""

    def __post_init__(self) -> None:
        nodes = [node for root in self.scores.trees for node in in_order(root)]
        for node in nodes:
            if isinstance(node, End) and node.is_blend:
                node.weights = {**node.weights, Tally.BLENDED: 1}
        targets = {target for node in nodes if isinstance(node, End) for target in node.weights}
        self._tallies = [tally for tally in Tally if tally in targets]
        self._tested = tested = list(
            dict.fromkeys(n.column for n in nodes if isinstance(n, Branch))
        )
        self._columns = list(dict.fromkeys([*tested, *(check.column for check in self.invalid)]))
        self._inputs = inputs_of(self._columns)
        if self.raw_scores:
            self.classes = ()
            self.scores = dataclasses.replace(self.scores, links=(), default=None)

    @functools.cached_property
    def metadata(self) -> Metadata:
        used = {column for column in self._inputs if isinstance(column, int)}
        may_lack = self.scores.divisor is None or not {Tally.LABEL}.issuperset(self._tallies)
        class_type = np.array(self.classes).dtype
        return Metadata(
            self.trainer,
            "classification" if self.classes else "regression",
            len(self.names),
            "float64",
            feature_names=tuple(self.names),
            categories=tuple(
                CategoryTable(column, tuple(values), "string", "minus_one", by_text=True)
                for column, values in self.categories.items()
                if column in used
            ),
            classes=(tuple(self.classes),) if self.classes else (),
            class_dtype=(class_type.name if class_type.kind != "U" else "object")
            if self.classes
            else None,
            predict_returns="label" if self.classes else "prediction",
            predict_ndim=1 if self.classes or self.scores.width == 1 else 2,
            raw_scores=self.raw_scores,
            refusal=_BLENDED.format(self.scores.why_not_blended)
            if Tally.BLENDED in self._tallies
            else None,
            unused_columns=tuple(sorted(set(range(len(self.names))) - used)) if used else (),
            null_predictions=bool(self.invalid) or (may_lack and self.scores.default is None),
        )

    def build(self) -> Model:
        scores, matrix = self.scores, Operands(input_columns(len(self.names)), self._columns)
        targets: list[int | Tally] = [*range(scores.width), *self._tallies]
        forest, columns = _through_stages(matrix, scores.trees, targets, self.precision)
        totals = sum_of_trees(forest, columns, self.precision)
        sums = totals[: scores.width]
        tallies = {tally: totals[n] for n, tally in enumerate(self._tallies, scores.width)}
        if scores.are_votes and scores.divisor is None:
            tallies[Tally.ANSWERED] = apply("row_sum", sums, width=1)
        result, null = self._result(sums, tallies), self._is_null(sums, tallies)
        if null and scores.default is not None:
            result, null = where(null, scores.default, result), None
        if self.invalid:
            invalid = matrix.any_holds(self.invalid)
            null = np.logical_or(null, invalid) if null else invalid

        head = self._head(result, null, tallies.get(Tally.LABEL))
        if Tally.BLENDED in tallies:
            head[REFUSED] = tallies[Tally.BLENDED] > 0
        labels = [_with_missing_label(self.classes)] if null and self.classes else []
        tree_sum = self._tree_sum(forest, columns, matrix)
        return Model(self.metadata, head, np.dtype(np.float64), tree_sum, labels)

    def _result(self, sums: Any, tallies: Mapping[Tally, Columns]) -> Columns:
        scores = self.scores
        if scores.divisor != 1:
            sums = sums / (scores.divisor or tallies[Tally.ANSWERED])
        if scores.scale != 1:
            sums = sums * scores.scale
        if np.any(scores.base):
            sums = sums + scores.base
        return functools.reduce(lambda value, link: link(value), scores.links, sums)

    def _is_null(self, sums: Columns, tallies: Mapping[Tally, Columns]) -> Any:
        """Give a column of booleans, or None if every row has a prediction."""
        null, answered = tallies.get(Tally.NULL), tallies.get(Tally.ANSWERED)
        tolerance = self.scores.tolerance
        causes = [answered <= 0] if answered else []
        if null and tolerance is None:
            causes.append(null > 0)
        elif null and answered and tolerance is not None and tolerance < 1:
            causes.append(null / (null + answered) > tolerance)
        if null and self.scores.null_can_win:
            causes.append(null > apply("row_max", sums, width=1))
        return functools.reduce(np.logical_or, causes) if causes else None

    def _head(self, result: Columns, null: Columns | None, label: Columns | None) -> Head:
        shown = where(null, math.nan, result) if null else result
        if not self.classes:
            return {"prediction": shown}
        winner = where(label < 0, argmax(result), label) if label else argmax(result)
        winner = where(null, len(self.classes), winner) if null else winner
        return {"winner": winner, "probabilities": shown}

    def _tree_sum(self, forest: Forest, columns: Columns, matrix: Operands) -> TreeSum:
        scores, cause = self.scores, ""
        features, players = self._features(matrix)
        if len(columns) > len(players):
            players += [None] * (len(columns) - len(players))
            cause = "its conditions on several columns are worked out before its last trees"
        elif scores.divisor is None and not scores.are_votes:
            cause = "the trees that it averages differ from row to row"
        kept = forest.weight_target < scores.width
        forest = dataclasses.replace(
            forest,
            n_targets=scores.width,
            weight_node=forest.weight_node[kept],
            weight_target=forest.weight_target[kept],
            weight_value=forest.weight_value[kept],
        )
        scale = scores.scale / (scores.divisor or 1)
        term = Term(forest, columns, features, players, scale, scores.base)
        return TreeSum((term,), unsupported=cause and f"{cause}. Use shap.Explainer on predict")

    def _features(self, matrix: Operands) -> tuple[Columns, list[int | None]]:
        """Give what an explanation credits, and the place in that of each column of the matrix.

        A column that is computed from one input is credited to that input.
        """
        mixed = [column for column in self._tested if len(self._inputs[column]) > 1]
        in_mixtures = {n for column in mixed for n in self._inputs[column]}
        alone = {min(self._inputs[each]) for each in set(self._tested).difference(mixed)}
        inputs = [n for n in range(len(self.names)) if n in alone or n not in in_mixtures]
        place_of = _numbered(inputs)
        places = {each: place_of.get(min(sources)) for each, sources in self._inputs.items()}
        places |= place_of | {column: n for n, column in enumerate(mixed, len(inputs))}
        features = [input_columns(inputs)]
        for column in mixed:
            sources = " and ".join(self.names[n] for n in sorted(self._inputs[column]))
            name = self.computed_names.get(column, sources)
            features.append(matrix.columns[matrix.places[column]].named([(name,)]))
        return side_by_side(features), [places.get(column) for column in matrix.places]


def _through_stages(
    matrix: Operands,
    trees: Sequence[Decision],
    targets: Sequence[int | Tally],
    precision: Precision,
) -> tuple[Forest, Columns]:
    """Run the stages. Return the last forest, and the columns that it reads."""
    stages, n_staged, last = split_into_stages(trees)
    columns, numbers, places = matrix.columns, matrix.places, None
    for stage in stages:
        forest = as_forest(stage, numbers, {staged: staged for staged in range(n_staged)})
        steps = sum_of_trees(forest, columns, precision)
        places = (places + steps if places else steps).named(
            [(f"place {n}",) for n in range(n_staged)]
        )
        columns = side_by_side([matrix.columns, places])
        numbers = _numbered([*matrix.places, *map(place_column, range(n_staged))])
    return as_forest(last, numbers, _numbered(targets)), columns


def _numbered(items: Sequence[Any]) -> dict[Any, int]:
    return {item: number for number, item in enumerate(items)}


def _with_missing_label(classes: Sequence[Any]) -> list[Scalar]:
    if isinstance(classes[0], str):
        if "" in classes:
            raise TreeOpError("a class is empty text, which stands for no prediction: rename it")
        return [*classes, ""]
    if any(float(label) != label for label in classes):
        raise TreeOpError("a class is a whole number beyond 2**53: make the classes text")
    return [*map(float, classes), math.nan]
