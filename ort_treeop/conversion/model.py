"""What a reader is asked for, and what it hands to the writer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ort_treeop.conversion.writer.links import identity
from ort_treeop.errors import TreeOpError
from ort_treeop.forest.forest import Forest
from ort_treeop.graphs.builder import Graph
from ort_treeop.metadata import Metadata

Step = Callable[[Graph, str], str]
"""Adds nodes that take one value to another, both of the graph's type."""


class UnknownFormatError(TreeOpError):
    """The source is not of this reader's kind at all, rather than a faulty one of that kind."""


@dataclass(frozen=True)
class Options:
    """The caller's choices: see `convert`."""

    dtype: np.dtype | None = None
    rounds: int | None = None
    raw_scores: bool = False
    feature_order: Sequence[str] | None = None
    missing: float | None = None

    def kept_rounds(self, available: int, default: int | None = None) -> int:
        """How many boosting rounds to convert. `default` is early stopping's choice."""
        if self.rounds is None:
            return available if default is None else min(default, available)
        if self.rounds > available:
            raise TreeOpError(f"{self.rounds} rounds were asked for; the model has {available}")
        return self.rounds

    def refuse(self, *names: str, source: str) -> None:
        """Refuse the named options, if they were given, as meaning nothing for `source`."""
        for name in names:
            if getattr(self, name) is not None and getattr(self, name) is not False:
                raise TreeOpError(f"the option {name} does not apply to {source}")


@dataclass
class TreeModel:
    """A forest and the arithmetic around it.

        margins = after(forest(before(X))) * scale + base       [N, n_scores]
        result  = link(margins * slope)

    With raw scores the graph ends at the margins. Otherwise `metadata.task` picks the outputs:

    - regression: `prediction` is the result.
    - classification, with K outputs in `metadata.classes` and C classes in the largest:
      `n_scores` is `K * C`, and the link sees `[N, C]`, or `[N, K, C]` if K > 1. With two classes
      it may be K instead: the result is then the second class's probability. The label is the
      class with the largest margin or probability; the first wins a tie.
    - anything else: `outputs` declares them, with `Graph.output`.
    """

    forest: Forest
    metadata: Metadata
    before: Step = identity
    """From `X` to the `[N, forest.n_features]` matrix that the trees read."""
    after: Step = identity
    n_scores: int | None = None
    """The width of what `after` gives, if that is not `forest.n_targets`."""
    scale: ArrayLike = 1.0
    base: ArrayLike = 0.0
    slope: float = 1.0
    link: Step = identity
    second_wins_tie: bool = False
    """With one margin for two classes, a margin of 0 gives the second class."""
    cutoff: float = 0.0
    """With one margin and a sigmoid, the margin above which the second class wins."""
    outputs: Callable[[Graph, str], None] | None = None
    """Takes the result and declares the graph's outputs, in place of the usual ones."""

    @property
    def width(self) -> int:
        """The number of margins."""
        return self.n_scores or self.forest.n_targets
