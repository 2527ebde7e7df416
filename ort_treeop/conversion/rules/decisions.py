"""Turn a choice among many children into two-way branches on single columns.

Branches share what lies below them, so their number follows the size of the conditions.
"""

import enum
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ort_treeop.conversion.rules.columns import Operand
from ort_treeop.conversion.rules.conditions import Condition, Cut, Test, Truth, given, tests_of
from ort_treeop.forest.forest import Mode

_TESTS_AT_ONCE = 32
"""Children are taken in runs of about this many tests, as the work on a run is quadratic."""
_WORK_PER_TEST = 128
_LONGEST_CHAIN = 8
_LARGEST_MEMBER = 2**31 - 1


class Tally(enum.Enum):
    """Name what the trees add up besides their scores."""

    NULL = enum.auto()
    """The weight of the trees that give no prediction."""
    ANSWERED = enum.auto()
    """The weight of the trees that give one, where that varies."""
    LABEL = enum.auto()
    """A lone tree's class, where that need not be the most probable one. A blend has -1."""
    BLENDED = enum.auto()
    """The number of trees whose answer would be a blend of leaves that is refused."""


@dataclass(eq=False, slots=True)
class End:
    """Stand for a leaf. The reader gives its `answer`, from which the model finds its `weights`."""

    answer: Any
    """None is the null prediction."""
    cover: float | None = 0.0
    node_id: int = -1
    weights: Mapping[int | Tally, float] = field(default_factory=dict)
    is_blend: bool = False


@dataclass(frozen=True, eq=False, slots=True, repr=False)
class Branch:
    column: Operand
    mode: Mode
    threshold: float
    missing_true: bool
    yes: "Decision"
    no: "Decision"
    members: Sequence[float] = ()

    @property
    def only_finds_missing(self) -> bool:
        return self.threshold == math.inf and self.mode == Mode.LEQ and not self.missing_true


Decision = End | Branch
Option = tuple[Condition, Decision]
_Question = tuple[Option, ...]
"""Options of which the last, and no other, is sure to be taken."""


def choose(
    options: Sequence[Option], otherwise: Decision, if_unknown: Decision | None = None
) -> Decision:
    """Take the first option whose condition is true, or else `otherwise`.

    An unknown condition before that leads to `if_unknown`. Without one, it counts as false.
    """
    runs: list[list[Option]] = [[]]
    n_tests = 0
    for option in options:
        if n_tests >= _TESTS_AT_ONCE:
            runs.append([])
            n_tests = 0
        runs[-1].append(option)
        n_tests += sum(1 for _ in tests_of(option[0]))
    for run in reversed(runs):
        question = (*run, (True, otherwise))
        try:
            otherwise = _Asker(if_unknown, _WORK_PER_TEST * _size(run)).ask(question, {})
        except _TooTangledError:
            otherwise = _Asker(if_unknown, None).ask(question, {})
    return otherwise


def in_order(root: Decision) -> list[Decision]:
    """List each node once, after all that lead to it."""
    n_parents: dict[Decision, int] = {root: 0}
    found = [root]
    for node in found:
        for child in children(node):
            if child not in n_parents:
                found.append(child)
            n_parents[child] = n_parents.get(child, 0) + 1
    ordered = [root]
    for node in ordered:
        for child in children(node):
            n_parents[child] -= 1
            if n_parents[child] == 0:
                ordered.append(child)
    return ordered


def children(node: Decision) -> tuple[Decision, ...]:
    return (node.yes, node.no) if isinstance(node, Branch) else ()


def ends_of(root: Decision) -> list[End]:
    return [node for node in in_order(root) if isinstance(node, End)]


def by_intervals(
    column: Operand, cuts: Sequence[Cut], outcomes: Sequence[Decision], missing: Decision | None
) -> Decision:
    """Build a balanced search over the cuts. There is one more outcome than there are cuts."""
    if not cuts:
        return outcomes[0]
    half = len(outcomes) // 2
    threshold, inclusive = cuts[half - 1]
    return Branch(
        column,
        Mode.LEQ if inclusive else Mode.LT,
        threshold,
        missing in outcomes[:half],
        by_intervals(column, cuts[: half - 1], outcomes[:half], missing),
        by_intervals(column, cuts[half:], outcomes[half:], missing),
    )


class _TooTangledError(Exception):
    pass


class _Asker:
    """Build branches one column at a time, asking what is left for each kind of its values.

    Answering all of a column's tests at once gives the fewest branches for the trees that people
    train, but could take exponential work. Without a `budget`, tests are answered one by one.
    """

    def __init__(self, if_unknown: Decision | None, budget: int | None) -> None:
        self._if_unknown, self._budget = if_unknown, budget
        self._decided: dict[_Question, Decision] = {}

    def ask(self, question: _Question, known: Mapping[Test, Truth]) -> Decision:
        question = self._simplify(question, known)
        if len(question) == 1:
            return question[0][1]
        if question in self._decided:
            return self._decided[question]

        every_test = [test for condition, _ in question for test in tests_of(condition)]
        column, tests = every_test[0].column, every_test[:1]
        if self._budget is not None:
            tests = [test for test in every_test if test.column == column]
        members, cuts = _landmarks(tests)
        values = [*members, *map(_last_within, cuts), math.inf, math.nan]
        if self._budget is not None:
            self._budget -= len(values) * len(every_test)
            if self._budget < 0:
                raise _TooTangledError

        answers = [tuple([test.at(value) for test in tests]) for value in values]
        decided = {}
        for answer in dict.fromkeys(answers):
            decided[answer] = self.ask(question, dict(zip(tests, answer, strict=True)))
        *outcomes, missing = (decided[answer] for answer in answers)
        self._decided[question] = _switch(column, members, cuts, outcomes, missing)
        return self._decided[question]

    def _simplify(self, question: _Question, known: Mapping[Test, Truth]) -> _Question:
        left: list[Option] = []
        for condition, outcome in question:
            condition = given(condition, known)
            if condition is None and self._if_unknown is not None:
                condition, outcome = True, self._if_unknown
            if condition:
                left.append((condition, outcome))
            if condition is True:
                break
        return tuple(left)


def _size(options: Sequence[Option]) -> int:
    tests = (test for condition, _ in options for test in tests_of(condition))
    return sum(1 + len(test.within) for test in tests)


def _landmarks(tests: Sequence[Test]) -> tuple[list[float], list[Cut]]:
    """Find the set members, or else the cuts, that tell apart all the values that the tests do."""
    cuts = {test.within for test in tests if isinstance(test.within, Cut)}
    members = {m for test in tests if isinstance(test.within, frozenset) for m in test.within}
    # The writer would test other members one by one, and copy the subtree below for each.
    fit_a_set = all(0 <= member <= _LARGEST_MEMBER and member % 1 == 0 for member in members)
    if not cuts and (fit_a_set or (len(members) == 1 and math.inf not in members)):
        return sorted(members), []
    return [], sorted(cuts | {Cut(m, inclusive) for m in members for inclusive in (False, True)})


def _last_within(cut: Cut) -> float:
    return cut.threshold if cut.inclusive else math.nextafter(cut.threshold, -math.inf)


def _switch(
    column: Operand,
    members: Sequence[float],
    cuts: Sequence[Cut],
    outcomes: Sequence[Decision],
    missing: Decision,
) -> Decision:
    """Branch on a column. `outcomes` has one for each member or cut, and one for other numbers."""
    if members:
        groups: dict[Decision, list[float]] = {}
        for member, outcome in zip(members, outcomes, strict=False):
            if outcome is not outcomes[-1]:
                groups.setdefault(outcome, []).append(member)
        numbers = _by_sets(column, list(groups.items()), outcomes[-1], missing)
    else:
        changes = [one is not other for one, other in itertools.pairwise(outcomes)]
        distinct = [*itertools.compress(outcomes, changes), outcomes[-1]]
        numbers = by_intervals(column, list(itertools.compress(cuts, changes)), distinct, missing)
    if missing in outcomes:
        return numbers
    return Branch(column, Mode.LEQ, math.inf, False, numbers, missing)


def _by_sets(
    column: Operand,
    groups: Sequence[tuple[Decision, list[float]]],
    other: Decision,
    missing: Decision,
) -> Decision:
    if not groups:
        return other
    taken = groups[: 1 if len(groups) <= _LONGEST_CHAIN else len(groups) // 2]
    members = [member for _, group in taken for member in group]
    takes_missing = any(outcome is missing for outcome, _ in taken)
    yes = _by_sets(column, taken[:-1], taken[-1][0], missing)
    no = _by_sets(column, groups[len(taken) :], other, missing)
    if len(members) == 1:
        return Branch(column, Mode.EQ, members[0], takes_missing, yes, no)
    return Branch(column, Mode.MEMBER, 0, takes_missing, yes, no, members)
