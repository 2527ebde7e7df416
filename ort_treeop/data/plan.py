"""Work out, once for each schema, how the columns of a table become a graph's inputs."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ort_treeop.categories import Codec
from ort_treeop.columns.types import ColumnType
from ort_treeop.compiled import binding
from ort_treeop.conversion.writer.inputs import BASE_MARGIN
from ort_treeop.data.casts import (
    cast_block,
    cast_column,
    cast_numbers,
    encode_cells,
    exact_float,
    map_cells,
    number_or,
)
from ort_treeop.data.category_columns import check_type, refuse_missing, rounds_beside_missing
from ort_treeop.data.cells import CellError, Cells, as_array, placing
from ort_treeop.data.features import Features, GraphInput
from ort_treeop.data.layouts import ReadFrame, Target, frame_reader, row_reader
from ort_treeop.data.table import BlockReader, MatrixTable, Table, as_index
from ort_treeop.errors import TreeOpError
from ort_treeop.metadata import NumberRule

Feed = dict[str, NDArray[Any]]
Prepare = Callable[[NDArray[np.float64]], NDArray[np.float64]]

_PREFETCH_ROWS, _MOST_PREFETCHED = 1024, 16
"""A wide table's batches are short, so several are read at once, up to about this many rows."""
_TILE_COLUMNS = 512
_COLUMNS_A_CATEGORY = 32
"""The binding is far quicker than Python on categories, but slower than a library's own copy on
numbers. It reads a frame that has at most so many columns for each one of categories."""


class Match(NamedTuple):
    """A match says where a model's features are in one schema, and how each is read."""

    width: int
    positions: Mapping[int, int]
    """Each feature that is read lies at this position in the table."""
    codecs: Mapping[int, Codec]
    types: list[ColumnType | None]
    rounds: bool = False
    """The trainer rounds such rows to float32 before anything else."""


def match(features: Features, table: Table) -> Match:
    """Find the model's features in a table, with their types and codecs, or refuse the table."""
    if isinstance(table, MatrixTable):
        count, dtype = table.matrix.shape[1], table.matrix.dtype
        positions = {n: n for n in range(count) if dtype.kind in "biuf" or features.uses(n)}
        types: list[ColumnType | None] = [ColumnType(dtype, container=table.container(0))] * count
        rounds = not table.text and features.rounds_array(dtype)
        return Match(count, positions, features.array_codecs(table.text), types, rounds)
    present = features.all_positions_in(table.names, table.index_names)
    positions = features.used(present)
    count = features.count or len(positions)
    types = [table.column_type(present[n]) if n in present else None for n in range(count)]
    declared = [
        n
        for n, position in positions.items()
        if ((each := types[n]) and each.categories is not None)
        or features.shows_categories(table, position)
    ]
    codecs = features.codecs(declared)
    for n, codec in codecs.items():
        if n in positions and (kind := types[n]) is not None:
            check_type(codec, kind, table.label(positions[n]))
    return Match(count, positions, codecs, types)


def _may_be_rounded(matrix: NDArray[Any], columns: Sequence[int]) -> bool:
    """Say whether these columns hold a number so large that it may stand for several integers."""
    return bool(np.fmax.reduce(np.abs(matrix.take(columns, axis=1)), None, initial=0) >= 2**53)


class _BlockCopy(NamedTuple):
    """These columns have one type and go to one input, in one copy."""

    read: BlockReader
    places: slice | NDArray[np.intp]
    labels: list[str | int]


class _ColumnCopy(NamedTuple):
    position: int
    place: int
    codec: Codec | None


class _InputPlan(NamedTuple):
    """This plan lists the copies that fill one input of the graph."""

    name: str
    dtype: np.dtype
    width: int
    is_vector: bool
    first: int
    """Its first column is this feature."""
    blocks: list[_BlockCopy]
    singles: list[_ColumnCopy]


class _FramePlan(NamedTuple):
    """The binding reads a frame, but for the columns in `rest`."""

    read: ReadFrame
    rest: list[_ColumnCopy]


class FeedPlan:
    """A plan feeds any table of one schema. `prepare` is a last step on the float64 matrix."""

    def __init__(
        self, features: Features, table: Table, found: Match, prepare: Prepare | None = None
    ) -> None:
        self._features, self._found, self._prepare = features, found, prepare
        self._take_no_missing = {
            found.positions.get(n)
            for n, codec in found.codecs.items()
            if (kind := found.types[n]) and rounds_beside_missing(codec, kind)
        }
        # A schema does not list a column's categories, so their order is checked in every call.
        self._ordered = {
            found.positions[n]: codec
            for n, codec in found.codecs.items()
            if codec.table.order_matters and n in found.positions
            if (kind := found.types[n]) and kind.categories is not None
        }
        widths = [each.width or found.width for each in features.inputs]
        firsts = itertools.accumulate(widths, initial=0)
        self._targets = [
            _InputPlan(
                name, dtype, width, is_vector, first, *self._sources(table, dtype, first, width)
            )
            for (name, dtype, _, is_vector), width, first in zip(
                features.inputs, widths, firsts, strict=False
            )
        ]
        self._frame = self._plan_frame(table)

    def feed(self, table: Table, start: int, stop: int) -> Feed:
        """Make the inputs for these rows. A `CellError` counts its row from `start`."""
        for position, codec in self._ordered.items():
            check_type(codec, table.column_type(position), table.label(position))
        feed = {}
        for target, cells in zip(self._targets, self._batch(table, start, stop), strict=True):
            if self._prepare is None:
                matrix = _by_row(cells, target.dtype)
            else:
                matrix = self._prepare(_by_row(cells, np.dtype(float)))
                matrix = cast_numbers(matrix, target.dtype, self._features.may_round)
            exact = self._features.exact_columns
            if exact and _may_be_rounded(matrix, exact):
                self._require_exact(table, start, stop)
            feed[target.name] = matrix[:, 0] if target.is_vector else matrix
        return feed

    def row_reader(self, table: Table, most_rows: int) -> binding.RowReader | None:
        """Make a reader of arrays, lists or records, if it can do all that `feed` does."""
        targets = self._compiled_targets()
        if self._prepare is not None or not targets or len(targets) < len(self._found.positions):
            return None
        return row_reader(self._features, table, targets, self._found.width, most_rows)

    def _compiled_targets(self) -> dict[int, Target]:
        """Describe, by position, each column whose cells the binding could take one by one."""
        target, *others = self._targets
        dtype, rounds = self._filled_type(target), self._found.rounds
        if others or target.is_vector or dtype not in ("f4", "f8"):
            return {}
        is_single = dtype == np.float32
        is_exact = is_single and not self._features.may_round
        targets = {
            position: Target(place, None, True, rounds or is_single, is_exact and not rounds)
            for place, position in self._found.positions.items()
        }
        for position, place, codec in target.singles:
            codes = codec.codes if codec else None
            targets[position] = Target(place, codes, False, is_single, is_exact)
            if codec and (codec.needs_whole_column or position in self._take_no_missing):
                del targets[position]
        return targets

    def _plan_frame(self, table: Table) -> _FramePlan | None:
        """Leave to the binding all the blocks of numbers, and those categories that it can read."""
        target = self._targets[0]
        coded = sum(each.codec is not None for each in target.singles)
        if not table.is_by_column or len(self._found.positions) > _COLUMNS_A_CATEGORY * coded:
            return None
        uncoded = {each.position for each in target.singles if each.codec is None}
        targets = {
            position: each
            for position, each in self._compiled_targets().items()
            if position not in uncoded and table.lends(position)
        }
        rest = [each for each in target.singles if each.position not in targets]
        if not targets or len(targets) + len(rest) < len(self._found.positions):
            return None
        return _FramePlan(
            frame_reader(table, targets, target.width, self._filled_type(target)), rest
        )

    def _filled_type(self, target: _InputPlan) -> np.dtype:
        return target.dtype if self._prepare is None else np.dtype(float)

    def _require_exact(self, table: Table, start: int, stop: int) -> None:
        for position in map(self._found.positions.__getitem__, self._features.exact_columns):
            with placing(table.label(position)):
                map_cells(table.read(position, start, stop), exact_float, np.float64)

    def _batch(self, table: Table, start: int, stop: int) -> list[NDArray[Any]]:
        """Return each input's matrix for these rows, which may have been read ahead."""
        size = stop - start
        if not table.is_by_column or size == table.n_rows:
            return self._read(table, start, stop)
        plan, first, end, matrices = table.prefetched or (None, 0, 0, [])
        if plan is not self or start < first or stop > end:
            table.prefetched = matrices = None  # Makes room for the next.
            batches = min(_MOST_PREFETCHED, max(1, _PREFETCH_ROWS // max(1, size)))
            first, end = start, min(start + batches * size, table.n_rows)
            matrices = self._read(table, first, end)
        table.prefetched = (self, first, end, matrices) if stop < end else None
        return [matrix[start - first : stop - first] for matrix in matrices]

    def _read(self, table: Table, start: int, stop: int) -> list[NDArray[Any]]:
        return [self._fill(target, table, start, stop) for target in self._targets]

    def _sources(
        self, table: Table, dtype: np.dtype, first: int, width: int
    ) -> tuple[list[_BlockCopy], list[_ColumnCopy]]:
        """Sort one input's columns into blocks that are copied together, and single columns."""
        groups: dict[tuple[np.dtype, object], dict[int, int]] = defaultdict(dict)
        singles = []
        for place in range(width):
            if (position := self._found.positions.get(first + place)) is None:
                continue
            codec, kind = self._found.codecs.get(first + place), table.block_type(position)
            rule = self._features.rules.get(first + place)
            if rule and rule.only_gaps_count and kind is not None and kind.kind != "O":
                codec = None
            is_plain = not _minds_none(rule, table, position)
            if codec is None and is_plain and kind is not None and dtype.kind == "f":
                groups[kind, table.storage(position)][place] = position
            elif codec is not None and table.tells_none_from_nan:
                singles.append(_ColumnCopy(position, place, codec.for_objects))
            else:
                singles.append(_ColumnCopy(position, place, codec))
        blocks = []
        for group in groups.values():
            positions = list(group.values())
            labels = list(map(table.label, positions))
            blocks.append(_BlockCopy(table.block_reader(positions), as_index(list(group)), labels))
        return blocks, singles

    def _fill(self, target: _InputPlan, table: Table, start: int, stop: int) -> NDArray[Any]:
        if self._frame and (matrix := self._frame.read(table, start, stop)) is not None:
            if self._frame.rest:
                self._fill_singles(self._frame.rest, 0, table, start, stop, matrix.T)
            return matrix
        dtype = self._filled_type(target)
        if target.blocks and len(target.blocks[0].labels) == target.width:
            return self._block(target.blocks[0], dtype, table, start, stop)
        # One transposed copy at the end is quicker than filling the rows a column at a time.
        columns = np.empty((target.width, stop - start), dtype)
        if len(self._found.positions) < self._found.width:
            columns.fill("" if dtype == "O" else 0)
        for block in target.blocks:
            columns[block.places] = self._block(block, dtype, table, start, stop).T
        self._fill_singles(target.singles, target.first, table, start, stop, columns)
        return columns.T

    def _fill_singles(
        self,
        copies: list[_ColumnCopy],
        first: int,
        table: Table,
        start: int,
        stop: int,
        columns: NDArray[Any],
    ) -> None:
        singles = table.read_each([each.position for each in copies], start, stop)
        for position, place, codec in copies:
            try:
                cells = next(singles)
                if position in self._take_no_missing:
                    refuse_missing(cells)
                if codec is not None:
                    columns[place] = encode_cells(cells, codec)
                else:
                    columns[place] = self._numbers(cells, first + place, table, columns.dtype)
            except CellError as error:
                raise CellError(error.row, error.reason, table.label(position)) from None

    def _block(
        self, block: _BlockCopy, dtype: np.dtype, table: Table, start: int, stop: int
    ) -> NDArray[Any]:
        """Read a block. A cast that can refuse nothing is left to the next copy."""
        try:
            cells = block.read(table, start, stop)
            if self._found.rounds:
                cells = cast_block(cells, np.dtype(np.float32), may_round=True)
            if self._features.may_round and cells.dtype.kind != "O":
                return cells
            return cast_block(cells, dtype, self._features.may_round)
        except CellError as error:
            raise CellError(error.row, error.reason, block.labels[int(error.column or 0)]) from None

    def _numbers(self, column: Cells, feature: int, table: Table, dtype: np.dtype) -> NDArray[Any]:
        # The boosters train on a category column's codes, and the others on its values.
        is_unclear = column.categorical and self._features.takes_codes(feature)
        if is_unclear and dtype.kind == "f" and not _codes_are_values(column):
            raise CellError(
                0,
                "it has a category type, but the model stores no categories for it: pass the "
                "numbers that the model was trained on, such as the column's codes or its values",
            )
        rule = self._features.rules.get(feature)
        if rule and _minds_none(rule, table, self._found.positions[feature]):
            column = Cells(map_cells(column, functools.partial(number_or, rule.none_is), float))
        return cast_column(column, dtype, self._features.may_round)


class SparseFeedPlan(NamedTuple):
    """This plan feeds a sparse table to a graph that takes only some columns, at `places`."""

    target: GraphInput
    places: NDArray[np.intp]
    rounds: bool

    def feed(self, table: Any, start: int, stop: int) -> Feed:
        cells = table.dense(start, stop, self.target.width, self.places)
        cells = cells.astype(np.float32) if self.rounds else cells
        return {self.target.name: cells.astype(self.target.dtype, copy=False)}


def read_offsets(given: Any, n_rows: int, target: GraphInput | None) -> NDArray[Any]:
    """Read `base_margin` as `[N, K]`. It may be `[N]` if K is 1, or `[K]` for one row."""
    if target is None:
        raise TreeOpError(
            "this model takes no base_margin: only XGBoost, LightGBM and CatBoost do, alone or at "
            "the end of a Pipeline, and an ONNX file only if it was converted with "
            "base_margin=True (--base-margin)"
        )
    values, width = as_array(given), target.width or 1
    if values.ndim < 2 and values.size == n_rows * width and 1 in (n_rows, width):
        values = values.reshape(n_rows, width)
    if values.shape != (n_rows, width) or values.dtype.kind not in "iufO":
        wanted = f"({n_rows},)" if width == 1 else f"({n_rows}, {width})"
        raise TreeOpError(
            f"base_margin must be numbers of shape {wanted}, one for each row and margin, not "
            f"{values.dtype} of shape {values.shape}"
        )
    try:
        offsets = cast_block(values, target.dtype, may_round=True)
    except CellError as error:
        raise CellError(error.row, error.reason, BASE_MARGIN) from None
    if (missing := np.isnan(offsets).any(axis=1)).any():
        raise CellError(int(missing.argmax()), "the offset is missing", BASE_MARGIN)
    return offsets


def _by_row(cells: NDArray[Any], dtype: np.dtype) -> NDArray[Any]:
    """Return the cells in this type and in C order, by at most one copy."""
    if cells.shape[1] <= _TILE_COLUMNS or abs(cells.strides[1]) <= abs(cells.strides[0]):
        return np.ascontiguousarray(cells, dtype)
    # A row touches a cache line in each column, and only so many stay there for the next row.
    rows = np.empty(cells.shape, dtype)
    for first in range(0, cells.shape[1], _TILE_COLUMNS):
        rows[:, first : first + _TILE_COLUMNS] = cells[:, first : first + _TILE_COLUMNS]
    return rows


def _minds_none(rule: NumberRule | None, table: Table, position: int) -> bool:
    """Say whether the trainer would see any None in this column, and not take it as NaN."""
    if rule is None or rule.none_is == "missing":
        return False
    return table.tells_none_from_nan and table.block_type(position) == np.dtype(object)


def _codes_are_values(column: Cells) -> bool:
    return column.values.tolist() == list(range(len(column.values)))
