"""IsolationForest."""

import dataclasses
import math
from typing import Any

import numpy as np
from sklearn.ensemble._iforest import _average_path_length

from ort_treeop.conversion.model import Options, Output
from ort_treeop.conversion.readers.sklearn.answers import public_answers
from ort_treeop.conversion.readers.sklearn.nodes import FittedTree, trees_model
from ort_treeop.conversion.tree_model import TreeModel
from ort_treeop.conversion.writer import links
from ort_treeop.graphs.builder import Graph

# With `contamination`, the offset can be the very score of some training rows, which are inliers.
# Summing their path lengths in another order must not make them outliers.
_ROUNDING_NOISE = 1e-14


def read(estimator: Any, options: Options) -> TreeModel:
    options.refuse("rounds", source="IsolationForest, which is not boosted")
    sees_all_columns = estimator._max_features == estimator.n_features_in_
    trees = (
        FittedTree(tree, depths + remaining - 1.0, columns=None if sees_all_columns else columns)
        for tree, columns, depths, remaining in zip(
            estimator.estimators_,
            estimator.estimators_features_,
            estimator._decision_path_lengths,
            estimator._average_path_length_per_tree,
            strict=True,
        )
    )

    def outputs(graph: Graph, anomaly: str) -> dict[str, Output]:
        scores = graph.add("Sub", -estimator.offset_, anomaly)
        is_outlier = graph.add("Less", graph.columns(scores, 0), -_ROUNDING_NOISE)
        label = graph.add("Where", is_outlier, graph.integers(-1), graph.integers(1))
        return {
            "label": Output(label, [], np.dtype(np.int64)),
            "scores": Output(scores, [1], graph.dtype),
        }

    # The anomaly score is 2 ** -(mean path length / usual length), or 1/2 for one-row trees.
    usual_length = _average_path_length([estimator._max_samples])[0]
    model = trees_model(estimator, trees, 1, task="outlier_detection", predict_returns="label")

    def mean_path_length(rows: Any) -> Any:
        return -np.log2(-estimator.score_samples(rows)) * (usual_length or 1.0)

    return dataclasses.replace(
        model,
        answers={"predict": mean_path_length}
        if options.raw_scores
        else public_answers(estimator, model.metadata),
        scale=1 / len(estimator.estimators_),
        base=0.0 if usual_length else 1.0,
        slope=-math.log(2) / (usual_length or 1.0),
        link=links.exp,
        outputs=outputs,
        needs_float64=True,  # Labels hang on the last digits.
    )
