"""What a graph takes, and the feeds that give it a user's rows."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ort_treeop.errors import TreeOpError
from ort_treeop.metadata import Metadata
from ort_treeop.predictor.inputs.casts import cast_column, cast_numbers
from ort_treeop.predictor.inputs.categories import Recoder
from ort_treeop.predictor.inputs.columns import Column, Table, as_array, as_table, placing
from ort_treeop.predictor.inputs.names import Spelling, as_identifier, find_columns, listed, loosely

CHUNK_CELLS = 2**22
"""Rows that need a copy are copied this many cells at a time."""

Feed = dict[str, NDArray[Any]]


class GraphInput(NamedTuple):
    name: str
    dtype: np.dtype
    width: int | None
    """None if the graph does not say."""
    is_vector: bool = False
    """Its shape is `[N]`, not `[N, 1]`."""


class Features:
    """The model's columns, which are those of its inputs side by side."""

    def __init__(
        self,
        inputs: Sequence[GraphInput],
        metadata: Metadata | None,
        *,
        takes_category_values: bool,
        absent: float | None,
    ) -> None:
        """
        takes_category_values: a category type's values, not its codes, are known to be meant.
        absent: what an entry that a sparse matrix leaves out stands for, if any value does.
        """
        self.inputs, self._absent = inputs, absent
        self._takes_category_values = takes_category_values
        self._narrows_arrays = metadata is not None and metadata.other_arrays == "float32"
        self._unused = frozenset(metadata.unused_columns if metadata else ())
        widths = [graph_input.width or 0 for graph_input in inputs]
        if len(inputs) > 1 and not all(widths):
            raise TreeOpError("the model has several inputs, and does not say how wide each is")
        self.count = sum(widths) or None
        self.names: Sequence[str] | None = None
        self.spelling: Spelling = loosely
        if metadata and metadata.feature_names and metadata.n_features == self.count:
            self.names = metadata.feature_names
        elif len(inputs) > 1 and self.count == len(inputs):
            self.names, self.spelling = [each.name for each in inputs], as_identifier

        self._recoders = [Recoder(table) for table in (metadata.categories if metadata else ())]
        # Rounding is harmless where the trainer rounds too. A file from elsewhere has only its
        # input type to speak for it.
        self._may_round = not (
            metadata
            and metadata.precision == "float64"
            and any(each.dtype == np.float32 for each in inputs)
        )
        self._is_one_matrix = (
            len(inputs) == 1
            and inputs[0].dtype.kind != "O"
            and not inputs[0].is_vector
            and all(recoder.table.arrays_hold == "codes" for recoder in self._recoders)
        )
        self._row_shape = (self.count,) if self._is_one_matrix else None

    @property
    def is_all_text(self) -> bool:
        text_inputs = sum(each.width or 0 for each in self.inputs if each.dtype.kind == "O")
        text = text_inputs + sum(recoder.holds_text for recoder in self._recoders)
        return text + len(self._unused) == self.count

    def uses(self, feature: int) -> bool:
        """False for a column that a Pipeline drops, which may be absent or hold anything."""
        return feature not in self._unused

    @property
    def absent(self) -> float:
        if self._absent is None:
            raise TreeOpError(
                "the model takes no sparse rows, as no one value stands for an absent entry after "
                "its Pipeline's steps: pass dense rows"
            )
        return self._absent

    def are_float32(self, rows: Any) -> bool:
        """Whether scikit-learn would compute on these rows' numbers in float32."""
        if (table := as_table(rows)) is None:
            return bool(getattr(rows, "dtype", None) == np.float32)
        positions = self.positions_in(table.names, table.index_names).values()
        columns = [table.read(position, 0, 0) for position in positions]
        types = {
            c.values.dtype for c in columns if c.values.dtype.kind in "biuf" and not c.categorical
        }
        return np.dtype(np.float32) in types and np.result_type(*types) == np.float32

    def matrix_feed(self, rows: Any) -> Feed | None:
        """The feed for an array that needs at most one small cast, else None. Kept cheap."""
        if type(rows) is not np.ndarray or rows.shape[1:] != self._row_shape:
            return None
        name, dtype, _, _ = self.inputs[0]
        if rows.size > CHUNK_CELLS:
            return {name: rows} if rows.dtype == dtype and rows.flags.c_contiguous else None
        if rows.dtype is dtype:
            return {name: rows}
        kind = rows.dtype.kind
        if kind == "f" == dtype.kind and self._may_round:
            return {name: rows.astype(dtype)}
        return {name: self._cast_matrix(rows)} if kind in "biuf" else None

    def feeds(self, rows: Any) -> Iterator[Feed]:
        """The feeds for any rows, in order. There is at least one."""
        if (table := as_table(rows)) is not None:
            return self._table_feeds(table)
        sparse = sys.modules.get("scipy.sparse")
        is_sparse = sparse is not None and sparse.issparse(rows)
        matrix: Any = rows if is_sparse else as_array(rows)
        self._check_shape(matrix, type(rows).__name__)
        return self._array_feeds(matrix.tocsr() if is_sparse else matrix)

    def positions_in(self, names: Sequence[str], ignored: Sequence[str] = ()) -> dict[int, int]:
        """Where each used feature is in a table. Without names they are all but the `ignored`."""
        if self.names is not None:
            used = {i: name for i, name in enumerate(self.names) if self.uses(i)}
            found = find_columns(list(used.values()), names, self.spelling)
            return dict(zip(used, found, strict=True))
        positions = [position for position, name in enumerate(names) if name not in ignored]
        if not positions or len(positions) != (self.count or len(positions)):
            given = [names[position] for position in positions]
            raise TreeOpError(
                f"the model takes {self.count or 'its'} columns by position, as it stores no "
                f"names, but the table has {len(given)}: {listed(given)}"
            )
        return {i: position for i, position in enumerate(positions) if self.uses(i)}

    def recoders(self, categorical: Sequence[int]) -> dict[int, Recoder]:
        """Each feature's recoder, given the features that a table declares to be categories."""
        placed = {r.table.column: r for r in self._recoders if r.table.column is not None}
        unplaced = [recoder for recoder in self._recoders if recoder.table.column is None]
        if not unplaced:
            return placed
        candidates = [feature for feature in categorical if feature not in placed]
        if len(candidates) != len(unplaced):
            raise TreeOpError(
                f"the model was trained on {len(unplaced)} category columns and does not say "
                f"which, but the table has {len(candidates)}: give them a category type, as in "
                "training (in the command, name them with --categories)"
            )
        return placed | dict(zip(candidates, unplaced, strict=True))

    def dtypes(self, count: int) -> list[np.dtype]:
        return [each.dtype for each in self.inputs for _ in range(each.width or count)]

    def _check_shape(self, matrix: Any, type_name: str) -> None:
        if matrix.ndim == 0:
            raise TreeOpError(
                f"cannot predict from a {type_name}: pass a NumPy array, a pandas, Polars or Arrow "
                "table, or a SciPy sparse matrix"
            )
        if matrix.ndim != 2:
            raise TreeOpError(
                f"the rows must have 2 dimensions, not shape {matrix.shape}: "
                "one row is X.reshape(1, -1), and one column X.reshape(-1, 1)"
            )
        if self.count not in (None, matrix.shape[1]):
            raise TreeOpError(
                f"the model takes {self.count} columns, but the rows have {matrix.shape[1]}"
            )

    def _array_feeds(self, matrix: Any) -> Iterator[Feed]:
        for start, stop in _chunks(*matrix.shape):
            chunk = matrix[start:stop]
            if not isinstance(chunk, np.ndarray):
                chunk = self._densify(chunk)
            with placing(first_row=start):
                if self._is_one_matrix and chunk.dtype.kind in "biuf":
                    feed = {self.inputs[0].name: self._cast_matrix(chunk)}
                else:
                    columns = {i: Column(v) for i, v in enumerate(chunk.T) if self.uses(i)}
                    labels = {feature: feature for feature in columns}
                    feed = self._feed(columns, labels, self._array_recoders(chunk), len(chunk))
            yield feed

    def _array_recoders(self, chunk: NDArray[Any]) -> dict[int, Recoder]:
        """An array holds codes if the trainer expects them, but text can only be categories."""
        return {
            column: recoder
            for recoder in self._recoders
            if (column := recoder.table.column) is not None
            and (
                recoder.table.arrays_hold == "values"
                or (recoder.holds_text and any(isinstance(v, str) for v in chunk[:, column]))
            )
        }

    def _densify(self, chunk: Any) -> NDArray[Any]:
        if self.absent == 0:
            return chunk.toarray()
        entries = chunk.tocoo()
        dense = np.full(chunk.shape, self.absent, np.result_type(chunk.dtype, np.float32))
        dense[entries.row, entries.col] = entries.data
        return dense

    def _cast_matrix(self, matrix: NDArray[Any]) -> NDArray[Any]:
        if self._narrows_arrays and matrix.dtype.kind in "iu":
            # LightGBM reads an integer array as float32, in training too; a frame stays exact.
            matrix = matrix.astype(np.float32)
        return cast_numbers(matrix, self.inputs[0].dtype, self._may_round)

    def _table_feeds(self, table: Table) -> Iterator[Feed]:
        positions = self.positions_in(table.names, table.index_names)
        labels = {feature: table.names[position] for feature, position in positions.items()}
        for start, stop in _chunks(table.n_rows, self.count or len(positions)):
            columns = {i: table.read(position, start, stop) for i, position in positions.items()}
            recoders = self.recoders([i for i, column in columns.items() if column.categorical])
            with placing(first_row=start):
                feed = self._feed(columns, labels, recoders, stop - start)
            yield feed

    def _feed(
        self,
        columns: Mapping[int, Column],
        labels: Mapping[int, str | int],
        recoders: Mapping[int, Recoder],
        n_rows: int,
    ) -> Feed:
        cells = []
        for feature, dtype in enumerate(self.dtypes(len(columns))):
            if feature not in columns:
                cells.append(np.zeros(n_rows, dtype))
                continue
            column = columns[feature]
            with placing(labels[feature]):
                if feature in recoders:
                    column = Column(recoders[feature].recode(column))
                elif column.categorical and dtype.kind == "f":
                    self._check_needs_no_table(column, labels[feature])
                cells.append(cast_column(column, dtype, self._may_round))
        feed, first = {}, 0
        for name, _, width, is_vector in self.inputs:
            block = cells[first : first + (width or len(cells))]
            # ONNX Runtime makes the transposed view contiguous faster than `np.stack` would.
            feed[name] = block[0] if is_vector else np.array(block).T
            first += len(block)
        return feed

    def _check_needs_no_table(self, column: Column, label: str | int) -> None:
        """The boosters train on a category column's codes, and the others on its values."""
        codes_are_values = column.values.tolist() == list(range(len(column.values)))
        if not self._takes_category_values and not codes_are_values:
            raise TreeOpError(
                f"column {label!r} has a category type, but the model stores no categories for "
                "it: pass the numbers that the model was trained on, such as the column's codes"
            )


def _chunks(n_rows: int, n_columns: int) -> Iterator[tuple[int, int]]:
    step = max(1, CHUNK_CELLS // max(1, n_columns))
    return ((start, min(start + step, n_rows)) for start in range(0, max(1, n_rows), step))
