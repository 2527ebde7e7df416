"""Which of the user's columns each of the trainer's features speaks for."""

import functools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ort_treeop.conversion.margin import Derived, Margin, Summand
from ort_treeop.metadata import Metadata


class Explained(NamedTuple):
    """A column of an explanation."""

    sources: tuple[int, ...]
    """The user's column, or those that a step has mixed."""
    mixture: str = ""
    """What the step calls a mixture."""


class ExplainedColumns:
    """The user's columns, less those that are only met in mixtures, and then the mixtures."""

    def __init__(self, margin: Margin, metadata: Metadata) -> None:
        met = dict.fromkeys(
            _followed(feature, summand.steps)
            for summand in margin.summands
            for feature in range(len(summand.steps[0]) if summand.steps else metadata.n_features)
        )
        mixtures = [column for column in met if column.mixture]
        mixed = {source for column in mixtures for source in column.sources}
        own = (Explained((n,)) for n in range(metadata.n_features))
        self.all = [c for c in own if c in met or c.sources[0] not in mixed] + mixtures
        self._positions = {column: position for position, column in enumerate(self.all)}
        names = metadata.feature_names
        self.names = _distinct(
            c.mixture or (names[c.sources[0]] if names else f"x{c.sources[0]}") for c in self.all
        )

    def position(self, summand: Summand, feature: int) -> int:
        return self._positions[_followed(feature, summand.steps)]


def _followed(feature: int, steps: Sequence[Sequence[Derived]]) -> Explained:
    return functools.reduce(_through, steps, Explained((feature,)))


def _through(column: Explained, step: Sequence[Derived]) -> Explained:
    sources = tuple(sorted({source for n in column.sources for source in step[n].sources}))
    if len(sources) == 1:
        return Explained(sources)
    return Explained(sources, column.mixture or step[column.sources[0]].name or "mixture")


def _distinct(names: Iterable[str]) -> list[str]:
    """Names become the headers of tables, where a repeated one would hide a column."""
    taken: dict[str, int] = {}
    for name in names:
        free = name
        while free in taken:
            taken[name] += 1
            free = f"{name} ({taken[name]})"
        taken[free] = 1
    return list(taken)
