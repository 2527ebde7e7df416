"""Build the model of one forest, with the arithmetic around it."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from ort_treeop.columns.graph import (
    OFFSETS,
    OWN_BITS,
    Columns,
    Node,
    Precision,
    apply,
    choose,
    input_columns,
)
from ort_treeop.columns.links import Link, identity, sigmoid, sigmoid_of_negated, softmax
from ort_treeop.conversion.model import Answers, Head, Model, Options
from ort_treeop.conversion.tree_sum import Term, TreeSum
from ort_treeop.errors import TreeOpError
from ort_treeop.forest.forest import Forest
from ort_treeop.forest.limits import MAX_FEATURES, MAX_TARGETS, check_count
from ort_treeop.metadata import Metadata, Scalar


@dataclass(frozen=True)
class Arithmetic:
    """Say how a trainer gets from the leaves to its answers, to the last bit."""

    link: Link = identity
    """From the margins, in place of the model's `slope` and `link`."""
    precision: Literal["float32", "float64"] = "float64"
    starts_at_base: bool = False
    """Each tree is scaled and added to the base. If not, the scale and the base follow the sum."""
    ranks_margins: bool = True
    """The label goes by the margins, and not by the probabilities."""
    after: Link | None = None
    """In place of the model's own."""
    margins: Callable[[Columns], Columns] | None = None
    """Gives the margins from what the trees read, if they are no plain sum of the model's trees."""
    head: Callable[[Columns], Head] | None = None
    """Makes the whole head of the margins."""


@dataclass
class TreeModel:
    """Describe a model of one forest. A reader fills this in, and `build` makes the `Model`.

        margins = after(forest(columns)) / divisor * scale + base       [N, n_scores]
        result  = link(margins * slope)

    The input `base_margin` replaces `base` or adds to it, if `metadata.base_margin` says so.

    `metadata.task` picks the head:
    - regression: `prediction` is the result.
    - classification, with K outputs in `metadata.classes` and C classes in the largest:
      `n_scores` is `K * C`. With two classes it may be K instead: the result is then the second
      class's probability. The class with the largest margin or probability wins, and of several
      the first.
    - anything else: `head` makes it.
    """

    forest: Forest
    metadata: Metadata
    columns: Columns | None = None
    """What the trees read, if not the input itself."""
    players: Sequence[int | tuple[int, ...] | None] | None = None
    """As in `Term`. By default, the input that each column is a copy of."""
    after: Link = identity
    n_scores: int | None = None
    """The width of what `after` gives, if that is not `forest.n_targets`."""
    divisor: int = 1
    """For a mean. Dividing as the trainer does, rather than scaling, keeps its ties."""
    scale: ArrayLike = 1.0
    base: ArrayLike = 0.0
    slope: float = 1.0
    link: Link = identity
    second_wins_tie: bool = False
    """With one margin for two classes, a margin of 0 gives the second class."""
    cutoff: float = 0.0
    """With one margin and a sigmoid, the margin above which the second class wins."""
    head: Callable[[Columns], Head] | None = None
    """Makes the head of the result, in place of the usual one."""
    labels: Sequence[Sequence[Scalar]] = ()
    has_margins: bool = False
    """A classifier also gives `margins`, which are its trainer's decision function."""
    dtype: np.dtype | None = None
    """The type of the rows, if not the one in which the trainer compares."""
    precision: Precision = "scores"
    """The precision of the trees' sums."""
    arithmetic: Arithmetic | None = None
    """The trainer's own, if we can repeat it."""
    leaf_shape: tuple[int, ...] | None = None
    """The shape of the trainer's leaf numbers for one row, if it is not `[trees]`."""
    after_unsupported: str = TreeSum.unsupported
    """Why `after` rules out exact SHAP values, and what to do."""
    answers: Answers = field(default_factory=dict)

    @property
    def width(self) -> int:
        """Count the margins."""
        return self.n_scores or self.forest.n_targets

    @property
    def input(self) -> Columns:
        return input_columns(check_count("features", self.metadata.n_features, MAX_FEATURES))

    def as_raw_scores(self) -> "TreeModel":
        """Give the model that ends at the margins."""
        metadata = dataclasses.replace(
            self.metadata,
            task="regression",
            raw_scores=True,
            classes=(),
            class_dtype=None,
            predict_returns="prediction",
            predict_ndim=1 if self.width == 1 else 2,
            proba_layout="matrix",
        )
        own = self.arithmetic and dataclasses.replace(self.arithmetic, link=identity, head=None)
        return dataclasses.replace(
            self, metadata=metadata, slope=1.0, link=identity, head=None, arithmetic=own
        )

    def build(self) -> Model:
        columns, scale = self.columns or self.input, np.divide(self.scale, self.divisor)
        params: dict[str, Any] = {}
        if self.metadata.answer_dtype == "float64" and self.after is identity:
            params["wide_sum"] = scale, self.base
        trees = sum_of_trees(self.forest, columns, self.precision, **params)
        sums = self.after(trees)
        if self.divisor != 1:
            sums = sums / self.divisor
        if self.metadata.base_margin == "adds":
            sums = choose(OFFSETS, sums + self._offsets() / self.scale, sums)
        head = self._head(sums)
        if (own := self.arithmetic) is not None:
            margins = self._own_margins(own, trees) if own.margins is None else own.margins(columns)
            exact = self._own_head(own, margins) if own.head is None else own.head(margins)
            head = {name: choose(OWN_BITS, exact[name], usual) for name, usual in head.items()}

        players = copied_players(columns) if self.players is None else self.players
        tree_sum = TreeSum(
            (Term(self.forest, columns, self.input, players, scale, self.base),),
            self.leaf_shape,
            unsupported="" if self.after is identity else self.after_unsupported,
            is_prediction=self.link is identity and self.slope == 1 and self.head is None,
        )
        default = np.full(
            self.width, self.base if self.metadata.base_margin == "replaces" else 0, float
        )
        dtype = np.dtype(self.metadata.precision) if self.dtype is None else self.dtype
        return Model(self.metadata, head, dtype, tree_sum, self.labels, default, self.answers)

    def _offsets(self) -> Columns:
        return Node(OFFSETS, width=self.width).columns

    def _own_margins(self, own: Arithmetic, trees: Columns) -> Any:
        margins: Any
        if own.starts_at_base:
            margins = in_order(trees, own.precision, self.base, self.scale)
            if self.metadata.base_margin == "replaces":
                margins = choose(OFFSETS, in_order(trees, own.precision, self._offsets()), margins)
        else:
            margins = (own.after or self.after)(in_order(trees, own.precision))
            margins = margins / self.divisor if self.divisor != 1 else margins
            margins = margins * self.scale if np.any(np.not_equal(self.scale, 1)) else margins
            margins = margins + self.base if np.any(self.base) else margins
        if self.metadata.base_margin == "adds":
            margins = choose(OFFSETS, margins + self._offsets(), margins)
        return margins

    def _own_head(self, own: Arithmetic, margins: Columns) -> Head:
        result, n_outputs = own.link(margins), len(self.metadata.classes)
        if self.head is not None:
            return self.head(result) | {"margins": margins}
        if self.metadata.task != "classification":
            return {"prediction": result}
        ranked, tie = (margins, self.cutoff) if own.ranks_margins else (result, 0.5)
        if (self.width, max(map(len, self.metadata.classes))) == (n_outputs, 2):
            winner = ranked >= tie if self.second_wins_tie else ranked > tie
            return {"winner": winner, "probabilities": both_classes(result), "margins": margins}
        return {"winner": argmax(ranked, n_outputs), "probabilities": result, "margins": margins}

    def _head(self, sums: Columns) -> Head:
        is_classifier = self.metadata.task == "classification"
        if is_classifier and self.head is None:
            head = self._classify(sums)
        else:
            result = self.link(self._margins(sums, self.slope))
            head = {"prediction": result} if self.head is None else self.head(result)
        if is_classifier and self.has_margins:
            head["margins"] = self._margins(sums, 1)
        return head

    def _margins(self, sums: Columns, factor: ArrayLike) -> Columns:
        """Give the margins times `factor`. Several factors of one margin give a column each."""
        scale, base = (np.multiply(term, factor) for term in (self.scale, self.base))
        plain = _scaled(sums, scale, base if np.any(base != 0) else None)
        if self.metadata.base_margin != "replaces":
            return plain
        # Not as a difference from `base`, which would round a small offset beside a large base.
        start = self._offsets() * factor if np.any(np.not_equal(factor, 1)) else self._offsets()
        return choose(OFFSETS, _scaled(sums, scale, start), plain)

    def _classify(self, sums: Columns) -> Head:
        n_outputs, n_classes = len(self.metadata.classes), max(map(len, self.metadata.classes))
        if (self.width, n_classes) == (n_outputs, 2):
            return self._two_classes(sums)
        if self.width != n_outputs * n_classes:
            raise TreeOpError(f"the model has {self.width} scores for {n_classes} classes")
        margins = self._margins(sums, self.slope)
        probabilities = self.link(margins)
        # This link keeps the order, and margins still differ where probabilities round alike.
        ranked = margins if self.link is softmax else probabilities
        return {"winner": argmax(ranked, n_outputs), "probabilities": probabilities}

    def _two_classes(self, sums: Columns) -> Head:
        """Make the head of a classifier that has one margin for each output's two classes."""
        if self.link is sigmoid and self.width == 1 and self.cutoff == 0:
            # The usual case, in the fewest nodes: each costs half a microsecond a call.
            negated = self._margins(sums, [self.slope, -self.slope])
            winner = apply("argmin", negated, width=1, last_wins=self.second_wins_tie)
            return {"winner": winner, "probabilities": sigmoid_of_negated(negated)}

        margins, twice = self._margins(sums, self.slope), np.arange(self.width).repeat(2)
        if self.link is sigmoid:
            ranked, tie = margins, self.cutoff
            probabilities = sigmoid_of_negated(margins[twice] * np.tile([1, -1], self.width))
        else:
            ranked, tie = self.link(margins), 0.5
            probabilities = both_classes(ranked)
        winner = ranked >= tie if self.second_wins_tie else ranked > tie
        return {"winner": winner, "probabilities": probabilities}


def built(model: TreeModel | Model, options: Options) -> Model:
    if isinstance(model, Model):
        return model
    return (model.as_raw_scores() if options.raw_scores else model).build()


def sum_of_trees(forest: Forest, columns: Columns, precision: Precision, **params: Any) -> Columns:
    """Give each target's sum. `params` are those of `Lowering._trees`."""
    width = check_count("targets", forest.n_targets, MAX_TARGETS)
    return apply("trees", columns, width=width, precision=precision, forest=forest, **params)


def in_order(trees: Columns, precision: Precision, start: Any = 0.0, factor: Any = 1.0) -> Any:
    """Give a `sum_of_trees` as a trainer adds it: from `start`, each tree times `factor`."""
    given, start = ([start], 0.0) if isinstance(start, Columns) else ([], start)
    return apply("in_order", trees, *given, precision=precision, start=start, factor=factor)


def copied_players(columns: Columns) -> Any:
    copies = columns.copied_inputs()
    return copies if copies.min(initial=0) >= 0 else [None if n < 0 else n for n in copies.tolist()]


def argmax(scores: Columns, groups: int = 1, last_wins: bool = False) -> Columns:
    """Give the position of the largest score in each of so many groups of columns."""
    return apply("argmax", scores, width=groups, groups=groups, last_wins=last_wins)


def both_classes(second: Columns) -> Any:
    """Give two probabilities for each column, which holds the second."""
    count = len(second)
    return second[np.arange(count).repeat(2)] * np.tile([-1, 1], count) + np.tile([1, 0], count)


def _scaled(sums: Columns, scale: Any, start: Any) -> Any:
    is_scaled, starts = np.any(scale != 1), [] if start is None else [start]
    if len(sums) == 1 and (is_scaled or starts):
        # Broadcasting over a single column costs ONNX Runtime 11 ns a row; this costs 2 to 4.
        return apply(
            "matrix_product", sums, *starts, width=scale.size, weights=scale.reshape(1, -1)
        )
    sums = sums * scale if is_scaled else sums
    return sums + start if starts else sums
