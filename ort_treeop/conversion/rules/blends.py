"""Write the blend of PMML's `weightedConfidence` as a sum of trees.

A row whose way at a fork is unknown goes to all the children, each with a share of its weight. The
tree itself gives such a row nothing. Each fork gets a tree of its own, which follows the path to
that fork, multiplies the shares on the way, and gives what the fork's leaves add to the blend.
It has a copy of the rest of the path for each set of the path's columns that may be missing.
"""

import collections
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ort_treeop.conversion.rules.columns import Operand
from ort_treeop.conversion.rules.conditions import Condition
from ort_treeop.conversion.rules.decisions import Branch, Decision, End, Tally, choose

MAX_NODES = 200_000
MAX_DEPTH = 200
"""The most forks and branches that may lie on one path."""

Confidences = Mapping[int, float]


class Child(NamedTuple):
    condition: Condition
    n_records: float | None
    outcome: "Fork | Confidences | None"
    """None is a leaf that gives no prediction."""


@dataclass(eq=False)
class Fork:
    children: Sequence[Child]
    otherwise: Confidences | None
    """The answer if every child's condition is false."""


def blending_trees(root: Fork) -> list[Decision] | None:
    """Give the trees that add up to the blend, or None if they would pass the limits."""
    builder, trees = _Builder(), []
    waiting: list[tuple[tuple[Fork, int], ...]] = [((root, -1),)]
    try:
        while waiting:
            *path, (fork, _) = waiting.pop()
            trees.append(builder.tree([*path, (fork, -1)]))
            for number, child in enumerate(fork.children):
                if isinstance(child.outcome, Fork):
                    waiting.append((*path, (fork, number), (child.outcome, -1)))
    except _TooLargeError:
        return None
    return [tree for tree in trees if isinstance(tree, Branch) or tree.weights or tree.is_blend]


class _TooLargeError(Exception):
    pass


_ALL, _NONE, _SOME = End("every child"), End("no child"), End("only some children")


class _Builder:
    def __init__(self) -> None:
        self._n_nodes = 0
        self._choices: dict[Fork, Decision] = {}
        self._totals: dict[Fork, float] = {}
        self._path: Sequence[tuple[Fork, int]] = ()
        # No training row was blended, so the explanation of a complete row stays as it is.
        self._unblended, self._passed_by = End(None, 1), End(None)

    def tree(self, path: Sequence[tuple[Fork, int]]) -> Decision:
        """Build the tree of a path's last fork. With each other fork is the child to go on to."""
        self._path = path
        return self._copy(self._choice(path[0][0]), 0, None, {}, 0)

    def _choice(self, fork: Fork) -> Decision:
        """Give the decision whose leaves say which of a fork's children a row goes to."""
        if fork not in self._choices:
            counts = [child.n_records for child in fork.children]
            unknown: Decision = _SOME
            if None not in counts and any(counts):
                self._totals[fork] = sum(filter(None, counts))
                unknown = _ALL
                for child in reversed(fork.children):
                    unknown = choose([(child.condition, unknown)], _SOME, unknown)
            options = [(child.condition, End(n)) for n, child in enumerate(fork.children)]
            self._choices[fork] = choose(options, _NONE, unknown)
        return self._choices[fork]

    def _copy(
        self,
        node: Decision,
        step: int,
        weight: float | None,
        is_missing: Mapping[Operand, bool],
        depth: int,
    ) -> Decision:
        """Copy the choice at a `step` of the path. `weight` is None until the row is blended."""
        while isinstance(node, Branch) and node.column in is_missing:
            if is_missing[node.column]:
                node = node.yes if node.missing_true else node.no
            elif node.only_finds_missing:
                node = node.yes
            else:
                break
        self._n_nodes += 1
        if self._n_nodes > MAX_NODES or depth > MAX_DEPTH:
            raise _TooLargeError
        if isinstance(node, End):
            fork, wanted = self._path[step]
            if step == len(self._path) - 1:
                return self._leaf(fork, node, weight)
            if node is _ALL:
                weight = self._share(fork, wanted, weight)
            elif node.answer != wanted:
                return self._nothing(weight)
            following = self._choice(self._path[step + 1][0])
            return self._copy(following, step + 1, weight, is_missing, depth + 1)

        present = {**is_missing, node.column: False}
        rest = {**is_missing, node.column: True} if node.only_finds_missing else is_missing
        yes = self._copy(node.yes, step, weight, rest if node.missing_true else present, depth + 1)
        no = self._copy(node.no, step, weight, present if node.missing_true else rest, depth + 1)
        if yes is no:
            return yes
        return Branch(
            node.column, node.mode, node.threshold, node.missing_true, yes, no, node.members
        )

    def _leaf(self, fork: Fork, taken: End, weight: float | None) -> End:
        """Give what the leaves just below a fork add to the blend."""
        if taken is _ALL:
            parts = [(self._share(fork, n, weight), c.outcome) for n, c in enumerate(fork.children)]
        elif taken is _SOME:
            parts = [(1.0, None)]
        elif weight is None:
            return self._unblended
        else:
            parts = [
                (weight, fork.otherwise if taken is _NONE else fork.children[taken.answer].outcome)
            ]
        weights: dict[int | Tally, float] = collections.defaultdict(float)
        for share, outcome in parts:
            if outcome is None and share:
                return End(None, is_blend=True)
            for number, confidence in outcome.items() if isinstance(outcome, Mapping) else ():
                weights[number] += share * confidence
        self._n_nodes += (len(parts) + len(weights)) // 8  # Wide leaves take their room too.
        return End(None, weights=dict(weights)) if weights else self._passed_by

    def _nothing(self, weight: float | None) -> End:
        return self._unblended if weight is None else self._passed_by

    def _share(self, fork: Fork, number: int, weight: float | None) -> float:
        share = (fork.children[number].n_records or 0) / self._totals[fork]
        return share if weight is None else weight * share
