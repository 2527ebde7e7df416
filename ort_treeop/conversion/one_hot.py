"""One-hot columns that trees read without their matrix being built.

`one_hot_rows` writes the whole matrix, so that any model can read it, and returns a name that also
knows how it was made. A forest moves its splits to the narrow matrix of categories instead. If
nothing else reads the whole matrix, its nodes are left out of the file.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ort_treeop.forest.forest import Forest, Mode, Rounding
from ort_treeop.graphs.builder import Graph
from ort_treeop.graphs.column_names import name_columns


class Hot(NamedTuple):
    """A column that is `on` where a category is one of `members`, and `off` elsewhere."""

    members: tuple[int, ...]
    has_nan: bool = False
    """NaN counts as a member."""
    off: float = 0.0
    on: float = 1.0


class OneHotRows(str):
    """The name of a matrix with one-hot columns."""

    narrow: str
    """The matrix that it is made from, where a category is NaN or a whole number below 2**24."""
    width: int
    """That of `narrow`."""
    columns: NDArray[np.intp]
    """The column of `narrow` behind each of its own."""
    hot: Sequence[Hot | None]
    """None for a column that is a plain copy."""

    def plain_columns(self) -> list[int | None]:
        """For each column of `narrow`, its own column that is a copy of it, if any."""
        copies = {int(self.columns[n]): n for n, test in enumerate(self.hot) if test is None}
        return [copies.get(column) for column in range(self.width)]


def one_hot_rows(
    graph: Graph, narrow: str, width: int, columns: ArrayLike, hot: Sequence[Hot | None]
) -> OneHotRows:
    """Write the matrix. The arguments are the fields of `OneHotRows`."""
    columns = np.array(columns, np.intp)
    rows = OneHotRows(_build(graph, narrow, width, columns, hot))
    rows.narrow, rows.width, rows.columns, rows.hot = narrow, width, columns, hot
    return rows


def take_columns(graph: Graph, rows: str, indices: Sequence[int]) -> str:
    """Like `graph.columns`, but one-hot columns stay unbuilt. So they do in the next three."""
    if not isinstance(rows, OneHotRows):
        return graph.columns(rows, indices)
    hot = [rows.hot[n] for n in indices]
    return one_hot_rows(graph, rows.narrow, rows.width, rows.columns[list(indices)], hot)


def join_columns(graph: Graph, left: str, right: str) -> str:
    if not (isinstance(left, OneHotRows) and isinstance(right, OneHotRows)):
        return graph.concat([left, right])
    narrow, width = graph.concat([left.narrow, right.narrow]), left.width + right.width
    columns = np.append(left.columns, right.columns + left.width)
    return one_hot_rows(graph, narrow, width, columns, [*left.hot, *right.hot])


def cast_rows(graph: Graph, rows: str, dtype: np.dtype) -> str:
    if graph.dtype == dtype:
        return rows
    if not isinstance(rows, OneHotRows):
        return graph.cast(rows, dtype)
    narrow = graph.cast(rows.narrow, dtype)
    return one_hot_rows(graph.of_type(dtype), narrow, rows.width, rows.columns, rows.hot)


def change_values(
    graph: Graph,
    rows: str,
    width: int,
    write: Callable[[str], str],
    compute: Callable[[float], float],
) -> str:
    """Round or mask each value. `write` adds the nodes that do so, and `compute` does it now."""
    if not isinstance(rows, OneHotRows):
        return name_columns(graph, write(rows), rows, range(width))
    narrow, is_plain = rows.narrow, [column is not None for column in rows.plain_columns()]
    if any(is_plain) and (changed := write(narrow)) != narrow:
        narrow = graph.add("Where", graph.constant(is_plain, bool), changed, narrow)
        name_columns(graph, narrow, rows.narrow, range(rows.width))
    hot = [each and each._replace(off=compute(each.off), on=compute(each.on)) for each in rows.hot]
    return one_hot_rows(graph, narrow, rows.width, rows.columns, hot)


def move_splits(forest: Forest, rows: OneHotRows) -> Forest:
    """The same nodes, reading `rows.narrow`."""
    is_hot = np.array([each is not None for each in rows.hot])
    nodes = np.flatnonzero(forest.is_split & is_hot[forest.feature])
    tests = [each for column in forest.feature[nodes].tolist() if (each := rows.hot[column])]
    if_on = _is_true(forest, nodes, np.array([test.on for test in tests]))
    if_off = _is_true(forest, nodes, np.array([test.off for test in tests]))

    # Members take the true branch. Where both values go one way, so does every category.
    sizes = np.array([len(test.members) for test in tests], np.intp)
    is_constant = if_on == if_off
    is_set = (sizes != 1) & ~is_constant
    moved = dataclasses.replace(
        forest.take_nodes(np.arange(len(forest.feature))),
        feature=rows.columns[forest.feature].astype(np.int32),
        n_features=rows.width,
    )
    swapped = nodes[~if_on]
    moved.true_child[swapped] = forest.false_child[swapped]
    moved.false_child[swapped] = forest.true_child[swapped]
    moved.mode[nodes] = np.select([is_constant, is_set], [Mode.LEQ, Mode.MEMBER], Mode.EQ)
    moved.threshold[nodes] = np.where(is_constant, np.inf, [(*t.members, 0)[0] for t in tests])
    moved.missing_true[nodes] = is_constant | np.array([test.has_nan for test in tests], bool)
    kept = ~np.isin(forest.member_node, nodes)
    members = [member for n in np.flatnonzero(is_set) for member in tests[n].members]
    moved.member_node = np.append(forest.member_node[kept], nodes[is_set].repeat(sizes[is_set]))
    moved.member_value = np.append(forest.member_value[kept], members)
    return moved


def _is_true(
    forest: Forest, nodes: NDArray[np.intp], values: NDArray[np.float64]
) -> NDArray[np.bool_]:
    """Whether each node sends its value down the true branch."""
    with np.errstate(over="ignore"):
        values = values.astype(forest.precision).astype(np.float64)
    looked_up = np.full(len(forest.feature), np.nan)
    rounded = {Rounding.FLOOR: np.floor, Rounding.TRUNCATE: np.trunc}.get(forest.rounding, np.array)
    looked_up[nodes] = rounded(values)
    found = forest.member_node[looked_up[forest.member_node] == forest.member_value]
    comparisons = (np.less_equal, np.less, np.greater_equal, np.greater, np.equal, np.not_equal)
    by_mode = [compare(values, forest.threshold[nodes]) for compare in comparisons]
    passes = np.choose(forest.mode[nodes], [*by_mode, np.isin(nodes, found)])
    return np.where(np.isnan(values), forest.missing_true[nodes], passes)


def _build(
    graph: Graph, narrow: str, width: int, columns: NDArray[np.intp], hot: Sequence[Hot | None]
) -> str:
    # A test of several categories gets a column of its own, which is 1 for all of them.
    columns, wanted, parts = columns.copy(), np.ones(len(hot)), [narrow]
    for number, test in enumerate(hot):
        if test and len(test.members) == 1 and not test.has_nan:
            wanted[number] = test.members[0]
        elif test:
            keys = [*test.members, np.nan]
            flags = [*[1.0] * len(test.members), float(test.has_nan)]
            categories = graph.cast(graph.columns(narrow, [columns[number]]), np.float64)
            parts.append(graph.cast(graph.look_up(categories, keys, flags, 0.0), graph.dtype))
            columns[number] = width + len(parts) - 2
    values = graph.columns(graph.concat(parts), columns)
    off, on = np.array([(test.off, test.on) if test else (0, 0) for test in hot]).T
    encoded = graph.add("Where", graph.add("Equal", values, wanted), on, off)
    is_plain = [test is None for test in hot]
    if not any(is_plain):
        return encoded
    return graph.add("Where", graph.constant(is_plain, bool), values, encoded)
