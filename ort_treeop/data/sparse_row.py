"""Take the quickest way from one sparse row to a graph's matrix.

It takes only what is plainly right. For anything else it returns None, and the `SparseFeedPlan` for
the same schema then gives the answer or the refusal.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ort_treeop.data.features import Features
from ort_treeop.data.plan import SparseFeedPlan
from ort_treeop.data.sparse import SparseTable

ReadRows = Callable[[Any], NDArray[Any] | None]


def sparse_reader(plan: SparseFeedPlan, table: SparseTable, features: Features) -> ReadRows | None:
    """Make a reader of one CSR row of the table's type and width."""
    takes_zeros = features.metadata is None or features.metadata.stored_zeros == "zero"
    if plan.rounds or table.matrix.dtype.kind != "f" or not takes_zeros:
        return None
    blank = np.full(plan.target.width or 0, table.absent, plan.target.dtype)
    place, dtype, shape = plan.places.take, table.matrix.dtype, (1, table.matrix.shape[1])

    def matrix(row: Any) -> NDArray[Any] | None:
        if type(row).__name__ not in ("csr_matrix", "csr_array"):
            return None
        if row.shape != shape or row.data.dtype != dtype:
            return None
        if len(row.indptr) != 2 or row.indices.itemsize != 4:
            return None
        first, last = row.indptr.tolist()
        columns, cells = row.indices[first:last], blank.copy()
        if len(set(columns.tolist())) < last - first:
            return None
        # Viewed as unsigned, a negative column is out of range too.
        try:
            cells[place(columns.view(np.uint32))] = row.data[first:last]
        except (LookupError, TypeError, ValueError):
            return None
        return cells[None]

    return matrix
