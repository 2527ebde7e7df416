"""A CVBooster, as the mean of its folds' predictions."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ort_treeop.conversion.margin import weighted_sum
from ort_treeop.conversion.model import Answers, Emitted
from ort_treeop.conversion.tree_model import TreeModel
from ort_treeop.conversion.writer import links
from ort_treeop.conversion.writer.labels import WINNER, classifier_outputs
from ort_treeop.errors import TreeOpError
from ort_treeop.graphs.builder import Graph
from ort_treeop.metadata import Metadata


@dataclass
class MeanOfFolds:
    folds: Sequence[TreeModel]
    answers: Answers = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.folds:
            raise TreeOpError("the CVBooster is empty: get one from cv(return_cvbooster=True)")
        if any(fold.metadata != self.metadata for fold in self.folds):
            raise TreeOpError("the CVBooster's boosters differ in their columns or their outputs")

    @property
    def metadata(self) -> Metadata:
        return self.folds[0].metadata

    @property
    def dtype(self) -> np.dtype:
        return self.folds[0].dtype

    def emit(self, graph: Graph, rows: str) -> Emitted:
        parts = [fold.emit(graph, rows) for fold in self.folds]
        outputs = {}
        for name, first in parts[0].outputs.items():
            if name not in ("label", WINNER):
                total = graph.add("Sum", *(part.outputs[name].value for part in parts))
                outputs[name] = first._replace(value=graph.add("Div", total, len(parts)))
        if "probabilities" in outputs:
            mean = outputs["probabilities"].value
            winner = graph.add("ArgMax", mean, axis=1, keepdims=0)
            outputs = classifier_outputs(graph, self.metadata.classes, winner, mean) | outputs
        margin = weighted_sum([part.margin for part in parts], [1 / len(parts)] * len(parts))
        if any(fold.link is not links.identity for fold in self.folds):
            margin = margin.inside("CVBooster")
        return Emitted(outputs, margin=margin)
