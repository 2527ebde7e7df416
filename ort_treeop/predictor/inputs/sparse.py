"""SciPy's sparse matrices, made dense a batch at a time."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ort_treeop.errors import TreeOpError
from ort_treeop.predictor.inputs.table import MatrixTable


def is_sparse(rows: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(rows))


class SparseTable(MatrixTable):
    """A CSR matrix, in which `absent` stands for an entry that is left out."""

    def __init__(self, matrix: Any, absent: float) -> None:
        super().__init__(matrix, holder="sparse")
        self.absent = absent
        self._latest: tuple[int, int, NDArray[Any]] | None = None

    def entries(self, start: int, stop: int) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        """The row (from `start`), column and value of each entry of these rows."""
        ends = self.matrix.indptr[start : stop + 1]
        columns = self.matrix.indices[ends[0] : ends[-1]]
        if len(columns) and columns.view(f"u{columns.itemsize}").max() >= self.matrix.shape[1]:
            raise TreeOpError("the sparse matrix is damaged: it has an entry outside its shape")
        rows = np.arange(stop - start).repeat(ends[1:] - ends[:-1])
        return rows, columns, self.matrix.data[ends[0] : ends[-1]]

    def rows(self, start: int, stop: int) -> NDArray[Any]:
        if self._latest is None or self._latest[:2] != (start, stop):
            self._latest = start, stop, self.dense(start, stop, self.matrix.shape[1])
        return self._latest[2]

    def dense(
        self, start: int, stop: int, width: int, places: NDArray[np.intp] | None = None
    ) -> NDArray[Any]:
        """These rows, with each column at its place in `places`, or else where it is."""
        rows, columns, values = self.entries(start, stop)
        dtype = values.dtype if self.absent == 0 else np.result_type(values, np.float32)
        dense = np.full((stop - start, width), self.absent, dtype)
        dense.ravel()[rows * width + (columns if places is None else places.take(columns))] = values
        return dense
