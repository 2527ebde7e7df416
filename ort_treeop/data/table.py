"""A `Table` gives one view of a user's rows, whatever their container."""

import contextlib
import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ort_treeop.columns.types import ColumnType, Container
from ort_treeop.data.cells import CellError, Cells, as_objects, placing

BlockReader = Callable[[Any, int, int], NDArray[Any]]
"""Given a table, a first row and an end row, it returns some of the columns as a matrix."""
Lender = Callable[[Any, int, int], Any]
"""It takes the same, and gives columns as they lie in memory. That is a table with Arrow's stream
interface, or a list of sources. A source is a matrix with a row for each column, or the `values`,
`codes` and `missing` of `Cells`, where the values may be Arrow's, and the codes may be a mask."""


class Table:
    """The columns have one length. A subclass gives `names` and `read`; the rest is for speed."""

    n_rows: int
    schema: Any
    """Two tables of one class have equal schemas if their columns' names and types are equal."""
    tells_none_from_nan = True
    """If true, None and NaN stay distinct, as for a trainer. In files and records they are one."""
    is_by_column = True
    """If true, a read costs some time for each column, however few rows it takes."""
    prefetched: Any = None
    """A `FeedPlan` keeps here the rows that it has read before their turn."""

    @functools.cached_property
    def names(self) -> Sequence[str]:
        raise NotImplementedError

    @functools.cached_property
    def index_names(self) -> Sequence[str]:
        """These columns hold a pandas index, and are features only if the model names them."""
        return ()

    def read(self, position: int, start: int, stop: int) -> Cells:
        raise NotImplementedError

    def read_each(self, positions: Sequence[int], start: int, stop: int) -> Iterator[Cells]:
        """Read several columns, which some tables do more quickly than one at a time."""
        return (self.read(position, start, stop) for position in positions)

    def lends(self, position: int) -> bool:
        """Say whether the binding can read this column where it lies."""
        return False

    def lender(self, positions: Sequence[int]) -> tuple[Lender, list[tuple[int, int]]]:
        """Make a lender of these columns in this schema, and give each one's source and row."""
        raise NotImplementedError

    def label(self, position: int) -> str | int:
        """Return what a message calls the column."""
        return self.names[position]

    def container(self, position: int) -> Container:
        return "untyped"

    def block_type(self, position: int) -> np.dtype | None:
        """Return the column's type, if it can be read in one block with the others of that type."""
        return None

    def storage(self, position: int) -> object:
        """Tell apart columns of one `block_type` that cannot share a block."""
        return None

    def block_reader(self, positions: Sequence[int]) -> BlockReader:
        """Make a reader for these columns, of one `block_type` and `storage`, in this schema."""
        return lambda table, a, b: np.array([table.read(n, a, b).values for n in positions]).T

    def column_type(self, position: int, n_rows: int = 0) -> ColumnType:
        """Describe a column. If its type lists no categories, look in the first `n_rows`."""
        if (dtype := self.block_type(position)) is not None:
            return ColumnType(dtype, None, self.container(position))
        column = self.read(position, 0, n_rows)
        dtype = column.values.dtype if column.values.dtype.kind in "biuf" else np.dtype(object)
        listed = dict.fromkeys(column.values.tolist()) if column.categorical else None
        categories = None if listed is None else tuple(v for v in listed if v is not None)
        return ColumnType(dtype, categories, self.container(position))


class ColumnBlock(NamedTuple):
    """A block is one column, or several of one type, whose `values` are then a matrix."""

    positions: list[int]
    cells: Cells
    integers: np.dtype | None = None
    """The matrix holds integers of this type, but as floats, because some are missing."""

    def part(self, start: int, stop: int) -> "ColumnBlock":
        return ColumnBlock(self.positions, self.cells.part(start, stop), self.integers)


class ColumnTable(Table):
    """These columns are already read, from a dict or a file.

    Each of `cells` is one column, unless there is a `layout`, which gives each the `positions` and
    `integers` of a `ColumnBlock`. A wide file's batch then takes no step of Python for each column.
    """

    tells_none_from_nan = False

    def __init__(
        self,
        names: Sequence[str],
        cells: Sequence[Cells],
        container: Container,
        layout: Sequence[tuple[list[int], np.dtype | None]] = (),
    ) -> None:
        self.names, self._cells, self._container, self._layout = names, cells, container, layout
        self.n_rows, self.is_by_column = cells[0].n_rows, not layout
        types = [(c.values.dtype, c.values.ndim, c.codes is None, c.categorical) for c in cells]
        self.schema = names, types, container, layout

    @staticmethod
    def of_blocks(
        names: Sequence[str], blocks: Sequence[ColumnBlock], container: Container
    ) -> "ColumnTable":
        """Make a table of blocks. A column that no block holds reads as the very first one."""
        layout = [(block.positions, block.integers) for block in blocks]
        return ColumnTable(names, [block.cells for block in blocks], container, layout)

    @staticmethod
    def joined(parts: Sequence["ColumnTable"]) -> "ColumnTable":
        """Join the rows of tables that have the same columns."""

        def join(position: int) -> Cells:
            columns = [part.read(position, 0, part.n_rows) for part in parts]
            if len(columns) == 1:
                return columns[0]
            if all(column.codes is None for column in columns):
                return columns[0]._replace(values=np.concatenate([c.values for c in columns]))
            cells = as_objects([cell for column in columns for cell in column.tolist()])
            return Cells(cells, None, columns[0].categorical)

        names = parts[0].names
        return ColumnTable(names, list(map(join, range(len(names)))), parts[0]._container)

    def part(self, start: int, stop: int) -> "ColumnTable":
        cells = [each.part(start, stop) for each in self._cells]
        return ColumnTable(self.names, cells, self._container, self._layout)

    def read(self, position: int, start: int, stop: int) -> Cells:
        cells = self._cells[self._block_of(position)]
        if cells.values.ndim == 1:
            return cells if stop - start == self.n_rows else cells.part(start, stop)
        numbers = cells.values[start:stop, self._places[1][position]]
        integers = self._integers(position)
        if integers is None:
            return Cells(numbers)
        values, codes = np.unique(numbers, return_inverse=True)
        codes[np.isnan(numbers)] = -1
        return Cells(values[~np.isnan(values)].astype(integers), codes)

    def container(self, position: int) -> Container:
        is_plain = self.block_type(position) is not None and self._integers(position) is None
        return "extension" if self._container == "pandas" and not is_plain else self._container

    def column_type(self, position: int, n_rows: int = 0) -> ColumnType:
        if (integers := self._integers(position)) is None:
            return super().column_type(position, n_rows)
        return ColumnType(integers, None, self.container(position))

    def block_type(self, position: int) -> np.dtype | None:
        values, codes, categorical, _ = self._cells[self._block_of(position)]
        is_plain = codes is None and not categorical and values.dtype.kind in "biuf"
        return values.dtype if is_plain or values.ndim == 2 else None

    def block_reader(self, positions: Sequence[int]) -> BlockReader:
        own = [self._block_of(position) for position in positions]
        if all(self._cells[n].values.ndim == 1 for n in own):
            return lambda table, a, b: np.array([table._cells[n].values[a:b] for n in own]).T
        used, order = np.unique(own, return_inverse=True)
        firsts = np.cumsum([0, *(len(self._layout[n][0]) for n in used)])
        index = as_index(firsts[order] + self._places[1][list(positions)])

        def read(table: ColumnTable, start: int, stop: int) -> NDArray[Any]:
            parts = [np.atleast_2d(table._cells[n].values[start:stop].T) for n in used]
            return (parts[0] if len(parts) == 1 else np.concatenate(parts))[index].T

        return read

    def _block_of(self, position: int) -> int:
        return self._places[0][position] if self._layout else position

    def _integers(self, position: int) -> np.dtype | None:
        return self._layout[self._block_of(position)][1] if self._layout else None

    @functools.cached_property
    def _places(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Find each column's block, and its place there."""
        block_of, place_in = np.zeros((2, len(self.names)), np.intp)
        positions = np.concatenate([own for own, _ in self._layout])
        sizes = np.array([len(own) for own, _ in self._layout])
        block_of[positions] = np.arange(len(sizes)).repeat(sizes)
        place_in[positions] = np.arange(len(positions)) - (sizes.cumsum() - sizes).repeat(sizes)
        return block_of, place_in


class RecordTable(Table):
    """Each row is a mapping, and the first one names the columns."""

    tells_none_from_nan = is_by_column = False

    def __init__(self, records: Sequence[Mapping[Any, Any]]) -> None:
        self._records, self.n_rows = records, len(records)
        self.schema = self.keys = tuple(records[0])

    @functools.cached_property
    def names(self) -> Sequence[str]:
        return list(map(str, self.keys))

    def read(self, position: int, start: int, stop: int) -> Cells:
        key, cells = self.keys[position], []
        if self._are_dicts:
            with contextlib.suppress(KeyError):
                return Cells(as_objects([record[key] for record in self._records[start:stop]]))
        for row, record in enumerate(self._records[start:stop]):
            if not isinstance(record, Mapping):
                raise CellError(row, f"the row is a {type(record).__name__}, but the first a dict")
            if key not in record:
                raise CellError(row, "the record lacks this key: for a missing value, give None")
            cells.append(record[key])
        return Cells(as_objects(cells))

    def block_type(self, position: int) -> np.dtype | None:
        return np.dtype(object)

    def block_reader(self, positions: Sequence[int]) -> BlockReader:
        take, width = operator.itemgetter(*(self.keys[n] for n in positions)), len(positions)

        def read(table: RecordTable, start: int, stop: int) -> NDArray[Any]:
            if width > 1 and table._are_dicts:
                with contextlib.suppress(KeyError):
                    cells = itertools.chain.from_iterable(map(take, table._records[start:stop]))
                    return np.fromiter(cells, object, (stop - start) * width).reshape(-1, width)
            columns = np.empty((width, stop - start), object)
            for place, position in enumerate(positions):
                with placing(place):
                    columns[place] = table.read(position, start, stop).values
            return columns.T

        return read

    @functools.cached_property
    def _are_dicts(self) -> bool:
        """Say whether all are plain dicts. A defaultdict, for one, makes up a key that it lacks."""
        return set(map(type, self._records)) == {dict}


class MatrixTable(Table):
    """The rows are an array, whose columns go by position.

    text: those of its category columns that hold text, which can only be categories and not codes.
    """

    is_by_column = False

    def __init__(
        self, matrix: Any, text: Sequence[int] = (), container: Container = "array"
    ) -> None:
        self.matrix, self.text, self._container, self.n_rows = (
            matrix,
            text,
            container,
            matrix.shape[0],
        )
        self.schema = matrix.dtype, matrix.shape[1], text, container
        self.tells_none_from_nan = container == "array"

    @functools.cached_property
    def names(self) -> Sequence[str]:
        return list(map(str, range(self.matrix.shape[1])))

    def rows(self, start: int, stop: int) -> NDArray[Any]:
        return self.matrix[start:stop]

    def read(self, position: int, start: int, stop: int) -> Cells:
        return Cells(self.rows(start, stop)[:, position])

    def label(self, position: int) -> int:
        return position

    def container(self, position: int) -> Container:
        return self._container

    def block_type(self, position: int) -> np.dtype | None:
        return self.matrix.dtype if self.matrix.dtype.kind in "biufO" else None

    def block_reader(self, positions: Sequence[int]) -> BlockReader:
        index = as_index(positions)
        return lambda table, start, stop: table.rows(start, stop)[:, index]


def as_index(positions: Sequence[int]) -> slice | NDArray[np.intp]:
    """Return a slice where that will do, as NumPy then copies nothing."""
    index = np.array(positions, np.intp)
    return slice(index[0], index[-1] + 1) if (np.diff(index) == 1).all() else index
