"""What XGBoost takes as missing, besides NaN."""

import numpy as np

from ort_treeop.conversion.one_hot import change_values
from ort_treeop.conversion.tree_model import TreeModel
from ort_treeop.forest.forest import Mode
from ort_treeop.graphs.builder import Graph
from ort_treeop.graphs.column_names import name_columns


def mark_value(model: TreeModel, missing: float) -> None:
    """The `missing` of a wrapper or a DMatrix."""

    def before(graph: Graph, rows: str) -> str:
        def write(values: str) -> str:
            is_missing = graph.of_type(np.float32).add("Equal", _narrowed(graph, values), missing)
            return graph.add("Where", is_missing, np.nan, values)

        def compute(value: float) -> float:
            return np.nan if np.float32(value) == np.float32(missing) else value

        return change_values(graph, rows, model.metadata.n_features, write, compute)

    model.before = before


def mark_odd_codes(model: TreeModel) -> None:
    """From 1.6 to 1.7.2, a code outside a split's bitset of whole words goes the default way.

    So each split reads a copy of its column, in which such codes are NaN.
    """
    forest, width, earlier = model.forest, model.metadata.n_features, model.before
    is_set = (forest.mode == Mode.MEMBER) & forest.is_split
    if not is_set.any():
        return
    bits = np.zeros(len(is_set), np.int64)
    np.maximum.at(bits, forest.member_node, (forest.member_value.astype(np.int64) // 32 + 1) * 32)
    pairs = np.stack([forest.feature[is_set], bits[is_set]])
    (columns, ends), copy = np.unique(pairs, axis=1, return_inverse=True)
    forest.validate()
    forest.feature[is_set], forest.n_features = width + copy.ravel(), width + len(columns)

    def before(graph: Graph, rows: str) -> str:
        rows = earlier(graph, rows)
        codes = graph.columns(rows, columns)
        single, narrowed = graph.of_type(np.float32), _narrowed(graph, codes)
        for test, bound in (("Less", 0), ("GreaterOrEqual", ends)):
            codes = graph.add("Where", single.add(test, narrowed, bound), np.nan, codes)
        return graph.add("Concat", rows, name_columns(graph, codes, rows, columns), axis=1)

    model.before, model.tree_columns = before, (*range(width), *columns.tolist())


def _narrowed(graph: Graph, values: str) -> str:
    return values if graph.dtype == np.float32 else graph.cast(values, np.float32)
