"""The column graph holds, as plain data, what a model computes from its input.

A `Node` applies one function of `functions.py` to whole blocks of columns. `Columns` are any
columns of any nodes side by side, and take NumPy's arithmetic:

    X = input_columns(3)
    scaled = ((X[[0, 2]] - means) / scales).named("scaled ")
    scaled.at(1).name       # ("scaled ", 2), where 2 stands for that input's name

Selecting and joining columns makes no node. `conversion/writer/lower.py` writes the rest as ONNX.
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

from ort_treeop.columns.functions import FUNCTIONS
from ort_treeop.columns.types import TypeOf
from ort_treeop.graphs.walking import upstream

Name = tuple[str | int, ...]
"""Pieces of text, among which a number stands for the name of a column."""

Precision = Literal["operands", "scores", "input", "float32", "float64"] | int
"""The type in which a node computes: the widest of its `operands`; that of the graph's `input`;
the wider of those two (`scores`); a fixed one; or float32 if the `Choice` of this number says so,
and else float64."""

OFFSETS = "offsets"
"""The choice of whether the graph takes the input `base_margin`, and the node of that input."""

OWN_BITS = "own_bits"
"""The choice of whether the graph repeats the trainer's arithmetic to the last bit. Predictor's
graphs do. A file takes the quicker standard nodes, which are within the tolerance."""

IN_FLOAT32 = " in float32"
"""Ends the name of an inexact step whose error is too large for rounding to float32 to hide."""

_UNSPOKEN = ("imputed ", "category of ", "index of ")
"""A later step's name leaves these out: `scaled age` reads better than both verbs."""
_LONGEST_QUOTE = 16


class OwnValues(NamedTuple):
    """Compute a step that is monotone in each column, in its rows' type, as the trainer does."""

    compute: Callable[[NDArray[Any], NDArray[Any]], NDArray[Any]]
    """Takes a matrix, and a column that says which of the step's columns each row belongs to."""
    is_partial: bool = False
    """It gives NaN for some numbers."""
    compares: bool = False
    """It jumps at some numbers."""
    precision: Precision = "float64"
    layout_choices: tuple[int, ...] = ()
    """The choice under which the step would compute otherwise, on sparse rows."""


@dataclass(frozen=True, eq=False)
class Node:
    function: str
    inputs: tuple["Columns", ...] = ()
    width: int = 1
    constants: Mapping[int, Any] = field(default_factory=dict)
    """The operands that are numbers or arrays, by position. `inputs` fill the other places."""
    params: Mapping[str, Any] = field(default_factory=dict)
    precision: Precision = "operands"
    names: str | Sequence[Name] | None = None
    """A word to put before its last input's names, or a name for each column, in which a number
    is one of its inputs' columns. With None, its columns keep their last input's names."""
    reads: Sequence[Sequence[int]] | None = None
    """The inputs' columns behind each of its own, if its function does not tell."""
    inexact_step: str | None = None
    """The name of its step, if its last digits may differ from the trainer's."""
    own_values: OwnValues | None = None
    """Gives its values from those of its last input. It serves conversion, and is not stored."""

    def __post_init__(self) -> None:
        inherits = any(each.may_be_inexact for each in self.inputs)
        vars(self)["may_be_inexact"] = bool(self.inexact_step) or inherits

    @functools.cached_property
    def operands(self) -> "Columns":
        return side_by_side(self.inputs)

    @functools.cached_property
    def facts(self) -> dict[Any, Any]:
        """Cache the names, sources and exactness that have been worked out so far."""
        return {}

    @property
    def columns(self) -> "Columns":
        return Columns([(Column(self, 0), np.arange(self.width))])

    @property
    def parents(self) -> list["Node"]:
        return [node for each in self.inputs for node in each.nodes]

    @property
    def keeps_names(self) -> bool:
        return FUNCTIONS[self.function].is_by_column


class Column(NamedTuple):
    """Refer to one column of a node."""

    node: Node
    position: int
    held_as: TypeOf | None = None
    alias: str | None = None
    """The name that a user's step gave it."""
    fills: tuple[tuple[Any, Any], ...] = ()
    """The label that each of some values stands for. The encoder that follows applies it."""

    @property
    def type(self) -> TypeOf:
        """Give its type in the trainer's own steps, which decides the precision of the next."""
        if self.held_as is not None:
            return self.held_as
        return self.position if self.node is INPUT else "float64"

    @property
    def source(self) -> int | None:
        """Give its position in the input, or None if it is a computed column."""
        return self.position if self.node is INPUT else None

    @property
    def name(self) -> Name:
        """Give its name, in which a number stands for an input column. It may be empty."""
        return _worked_out(self, _named_after, _name)

    @property
    def sources(self) -> tuple[int, ...]:
        """Give the columns of the input that it depends on."""
        return _worked_out(self, _read_by, _sources)

    @property
    def inexact_step(self) -> str | None:
        """Name an earlier step whose last digits may differ from the trainer's, if any."""
        return _worked_out(self, _inexact_inputs, _inexact_step)


Run = tuple[Column, NDArray[np.intp]]
"""A column, and the positions in its node of the columns that are otherwise the same."""


class Columns(NDArrayOperatorsMixin):
    """Stand for a matrix of columns. An operation on it makes a `Node`, and gives its columns."""

    def __init__(self, runs: Iterable[Run] = ()) -> None:
        self.runs: list[Run] = []
        alike = itertools.groupby((run for run in runs if len(run[1])), lambda run: _kind(run[0]))
        for _, group in alike:
            firsts, parts = zip(*group, strict=True)
            self.runs.append((firsts[0], parts[0] if len(parts) == 1 else np.concatenate(parts)))
        self._width = sum(len(positions) for _, positions in self.runs)

    @classmethod
    def of(cls, columns: Iterable[Column]) -> "Columns":
        groups = (list(group) for _, group in itertools.groupby(columns, _kind))
        return cls((each[0], np.array([c.position for c in each], np.intp)) for each in groups)

    def __len__(self) -> int:
        return self._width

    def __iter__(self) -> Iterator[Column]:
        for (node, _, held_as, alias, fills), positions in self.runs:
            yield from (
                Column(node, position, held_as, alias, fills) for position in positions.tolist()
            )

    def __getitem__(self, wanted: Any) -> "Columns":
        """Select columns as NumPy does. One number gives a matrix of one column."""
        runs, positions = (np.atleast_1d(each[wanted]) for each in self._places)
        edges = [0, *(np.flatnonzero(np.diff(runs)) + 1).tolist(), len(runs)] if len(runs) else []
        pairs = itertools.pairwise(edges)
        return Columns((self.runs[runs[start]][0], positions[start:stop]) for start, stop in pairs)

    def at(self, number: int) -> Column:
        runs, positions = self._places
        node, _, held_as, alias, fills = self.runs[runs[number]][0]
        return Column(node, positions.item(number), held_as, alias, fills)

    @functools.cached_property
    def nodes(self) -> list[Node]:
        return list(dict.fromkeys(first.node for first, _ in self.runs))

    @property
    def may_be_inexact(self) -> bool:
        return any(vars(node)["may_be_inexact"] for node in self.nodes)

    def copied_inputs(self) -> NDArray[np.intp]:
        """Give the input whose name and categories each column has, or -1 if it has its own."""
        parts = [np.empty(0, np.intp)]
        for (node, *_), positions in self.runs:
            if node is INPUT:
                parts.append(positions)
            elif node.names is None and node.keeps_names:
                parts.append(node.inputs[-1].copied_inputs().take(positions, mode="clip"))
            elif node.names is None or isinstance(node.names, str):
                parts.append(np.full(len(positions), -1))
            else:
                names = [node.names[position] for position in positions.tolist()]
                own = [n[0] if len(n) == 1 and isinstance(n[0], int) else -1 for n in names]
                copies: Any = node.operands.copied_inputs() if max(own) >= 0 else []
                parts.append(np.array([-1 if n < 0 else copies[n] for n in own]))
        return np.concatenate(parts)

    def held_as(self, type_of: TypeOf) -> "Columns":
        return Columns((first._replace(held_as=type_of), rest) for first, rest in self.runs)

    def cast(self, precision: Precision) -> "Columns":
        return apply("identity", self, precision=precision)

    def named(
        self, names: str | Sequence[Name] | None, after: "Columns | None" = None, **facts: Any
    ) -> "Columns":
        """Give the same values new names, which refer to the columns `after` if those are given.

        `facts` are the `reads`, `inexact_step` and `own_values` of a `Node`.
        """
        if after is None:
            return Node("identity", (self,), len(self), names=names, **facts).columns
        shift = len(self)
        if "reads" in facts:
            facts["reads"] = [[n + shift for n in each] for each in facts["reads"]]
        if names is not None and not isinstance(names, str):
            names = [tuple(p + shift if isinstance(p, int) else p for p in n) for n in names]
        return Node("first", (self, after), len(self), names=names, **facts).columns

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        is_plain = method == "__call__" and ufunc.__name__ in FUNCTIONS and not options
        return apply(ufunc.__name__, *operands) if is_plain else NotImplemented

    @functools.cached_property
    def _places(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Give each column's run, and its position in its node."""
        parts = [positions for _, positions in self.runs]
        runs = np.arange(len(parts)).repeat(list(map(len, parts)))
        return runs, parts[0] if len(parts) == 1 else np.concatenate([runs[:0], *parts])


INPUT = Node("input")
"""The matrix `X`, of whatever width."""


def input_columns(wanted: int | Iterable[int]) -> Columns:
    """Give the input's first so many columns, or those that are listed."""
    positions = np.arange(wanted) if isinstance(wanted, int) else np.fromiter(wanted, np.intp)
    return Columns([(Column(INPUT, 0), positions)])


def side_by_side(parts: Iterable[Columns]) -> Columns:
    return Columns(run for part in parts for run in part.runs)


def apply(
    function: str,
    *operands: Any,
    width: int | None = None,
    precision: Precision = "operands",
    **params: Any,
) -> Columns:
    """Apply a function of `FUNCTIONS` to columns and constants. By default they are broadcast."""
    inputs = tuple(each for each in operands if isinstance(each, Columns))
    constants = {n: each for n, each in enumerate(operands) if not isinstance(each, Columns)}
    if width is None:
        width = max([*map(len, inputs), *map(np.size, constants.values())])
    return Node(function, inputs, width, constants, params, precision).columns


def where(test: Any, if_true: Any, if_false: Any) -> Columns:
    return apply("where", test, if_true, if_false)


def times(columns: Columns, weights: Any) -> Columns:
    """Multiply the columns by a constant matrix."""
    return apply("matrix_product", columns, width=np.shape(weights)[1], weights=weights)


def any_of(tests: Columns) -> Any:
    """Give one column of booleans, which is true where any of these is."""
    return tests if len(tests) == 1 else apply("row_max", tests, width=1, precision="float32") > 0


def choose(choice: bool | int | str, other: Columns, usual: Columns) -> Columns:
    """Take the `other` columns if a choice that is known, numbered or named says so."""
    if isinstance(choice, bool):
        return other if choice else usual
    return Node("choose", (other, usual), len(usual), params={"choice": choice}).columns


def row_total(columns: Columns, count: int = 1) -> Any:
    """Add the columns from left to right. With a `count`, add up so many interleaved sets."""
    if len(columns) == count:
        return columns
    return apply("interleaved_totals", columns, width=count, count=count)


def inexact_name(step: str, dtype: Any) -> str:
    return step + IN_FLOAT32 * (dtype == "float32")


def inexact(columns: Columns, step: str, dtype: Any = "float64") -> Any:
    """Note that the last digits of these values may differ from the trainer's, in its `dtype`."""
    return columns.named(None, inexact_step=inexact_name(step, dtype))


def same_in_each_row(values: Any, like: Columns) -> Columns:
    """Give constant columns, with as many rows as `like`."""
    width = np.size(values)
    return Node("each_row", (like[0],), width, params={"row": values}, reads=[()] * width).columns


def look_up(
    column: Columns, keys: Sequence[float], table: Any, refused: Any = (), refusal: str = ""
) -> Columns:
    """Give a row of `table` for each key, NaN too, and its last row for any other value.

    A row that is marked as `refused` fails the run, whose error quotes `refusal`.
    """
    table = np.reshape(table, (len(keys) + 1, -1)).astype(np.float64)
    params = {"keys": np.array(keys, np.float64), "table": table, "refused": refused}
    found = apply("look_up", column, width=table.shape[1], refusal=refusal, **params)
    with np.errstate(over="ignore"):
        fits_float32 = np.array_equal(table, table.astype(np.float32), equal_nan=True)
    return found.cast("input") if fits_float32 else found


def precision_of(choice: bool | int) -> Precision:
    """Give the precision that a choice between float32 and float64 leads to."""
    if isinstance(choice, bool):
        return "float32" if choice else "float64"
    return choice


def substitution(
    roots: Iterable[Columns], given: Columns, change: Callable[[Node], Columns]
) -> Callable[[Columns], Columns]:
    """Make the graph behind `roots` anew, with `given` as its input.

    `change` gives the columns for each new node. The result maps old columns to new ones.
    """
    new = {INPUT: given}

    def mapped(columns: Columns) -> Columns:
        return Columns(
            (own._replace(alias=first.alias or own.alias), rest)
            for first, positions in columns.runs
            for own, rest in new[first.node][positions].runs
        )

    for node in nodes_behind(roots):
        if node is not INPUT:
            new[node] = change(dataclasses.replace(node, inputs=tuple(map(mapped, node.inputs))))
    return mapped


def nodes_behind(roots: Iterable[Columns]) -> list[Node]:
    return upstream((node for each in roots for node in each.nodes), lambda node: node.parents)


def columns_behind(roots: Iterable[Columns], stops: Sequence[str]) -> list[Column]:
    """List the inexact columns behind these, among others. The search ends at `stops`."""

    def parents(column: Column) -> Iterable[Column]:
        is_open = vars(column.node)["may_be_inexact"] and column.node.function not in stops
        return _read_by(column) if is_open else ()

    return upstream(itertools.chain.from_iterable(roots), parents)


def _kind(column: Column) -> tuple[Any, ...]:
    return column.node, *column[2:]


def _worked_out(
    column: Column,
    needs: Callable[[Column], Iterable[Column]],
    combine: Callable[[Column, list[Any]], Any],
) -> Any:
    """Find a fact about a column from the same fact about those that it `needs`."""

    def known(each: Column) -> Any:
        is_input = each.node is INPUT  # It is shared by all models, so it remembers nothing.
        return combine(each, []) if is_input else each.node.facts[combine, each[1:]]

    def pending(columns: Iterable[Column]) -> Iterator[Column]:
        return (c for c in columns if c.node is not INPUT and (combine, c[1:]) not in c.node.facts)

    for each in upstream(pending([column]), lambda c: pending(needs(c))):
        each.node.facts[combine, each[1:]] = combine(each, list(map(known, needs(each))))
    return known(column)


def _read_by(column: Column) -> Iterable[Column]:
    node = column.node
    if node.reads is not None:
        return node.operands[list(node.reads[column.position])]
    if FUNCTIONS[node.function].is_by_column:
        inputs = node.inputs[:1] if node.function == "first" else node.inputs
        return [each.at(min(column.position, len(each) - 1)) for each in inputs]
    # Every column reads all the operands, so work that out for the first, and let the rest copy it.
    return [Column(node, 0)] if column != Column(node, 0) else node.operands


def _sources(column: Column, others: list[tuple[int, ...]]) -> tuple[int, ...]:
    if column.node is INPUT:
        return (column.position,)
    return others[0] if len(others) == 1 else tuple(sorted(set().union(*others)))


def _inexact_inputs(column: Column) -> Iterable[Column]:
    is_settled = FUNCTIONS[column.node.function].settles and "choice" not in column.node.params
    return _read_by(column) if vars(column.node)["may_be_inexact"] and not is_settled else ()


def _inexact_step(column: Column, others: list[str | None]) -> str | None:
    return column.node.inexact_step or next(filter(None, others), None)


def _named_after(column: Column) -> list[Column]:
    node, names = column.node, column.node.names
    if column.alias or (names is None and not node.keeps_names):
        return []
    if names is None or isinstance(names, str):
        return [node.inputs[-1].at(min(column.position, len(node.inputs[-1]) - 1))]
    return [node.operands.at(piece) for piece in names[column.position] if isinstance(piece, int)]


def _name(column: Column, others: list[Name]) -> Name:
    names = column.node.names
    if column.alias or column.node is INPUT:
        return (column.alias or column.position,)
    if names is None:
        return others[0] if others else ()
    own = (names, 0) if isinstance(names, str) else names[column.position]
    if len(own) == 1 and others:
        return others[0]
    subjects = (name[1:] if name and name[0] in _UNSPOKEN else name for name in others)
    quoted = (next(subjects)[:_LONGEST_QUOTE] if isinstance(p, int) else [p] for p in own)
    return tuple(itertools.chain.from_iterable(quoted))
