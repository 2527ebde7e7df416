"""Make trees read only those of a text's terms that they test, as a vocabulary may be huge."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ort_treeop.columns.graph import Columns
from ort_treeop.columns.terms import computed_alone, reads_terms
from ort_treeop.conversion.model import ChangedForest, Model
from ort_treeop.forest.forest import Forest
from ort_treeop.forest.tested_columns import TestedColumns


def reading_tested_terms(model: Model, n_inputs: int) -> Model:
    """Give a model with the same answers. Its input has so many columns."""
    cut: dict[int, tuple[Forest, NDArray[Any]]] = {}  # A node and its term share one forest.

    def tested(forest: Forest, columns: Columns) -> ChangedForest:
        if not reads_terms(columns):
            return forest, columns, None
        if id(forest) not in cut:
            cut[id(forest)] = _on_tested_columns(forest)
        forest, kept = cut[id(forest)]
        return forest, computed_alone(columns[kept]), kept.tolist()

    return model.with_forests(n_inputs, tested)


def _on_tested_columns(forest: Forest) -> tuple[Forest, NDArray[Any]]:
    tested = TestedColumns(np.union1d(forest.feature[forest.is_split], [0]))  # Never empty.
    feature = np.where(forest.is_split, tested.places(forest.feature), 0).astype(np.int32)
    return dataclasses.replace(forest, feature=feature, n_features=len(tested)), tested.kept
