"""IsolationForest."""

import math
from typing import Any

import numpy as np
import onnx
from sklearn.ensemble._iforest import _average_path_length

from ort_treeop.conversion.model import Options, TreeModel
from ort_treeop.conversion.readers.sklearn.fitted import describe
from ort_treeop.conversion.readers.sklearn.joining import put_in_front
from ort_treeop.conversion.readers.sklearn.trees import as_forest, as_tree
from ort_treeop.conversion.writer import links
from ort_treeop.conversion.writer.file import write_model
from ort_treeop.graphs.builder import Graph

# With `contamination`, the offset can be the very score of some training rows, which are inliers.
# Summing their path lengths in another order must not make them outliers.
_ROUNDING_NOISE = 1e-14


def read(estimator: Any, options: Options) -> onnx.ModelProto:
    """The trees add in float64 even in a float32 graph, as labels hang on the last digits."""
    options.refuse("rounds", source="IsolationForest, which is not boosted")
    model = _tree_model(estimator)
    proto = write_model(model, Options(np.dtype(np.float64), raw_scores=options.raw_scores))
    if options.dtype != np.float64:
        front = Graph(np.float32, prefix="widen/")
        put_in_front(proto, front, front.cast("X", np.float64), model.metadata.n_features)
    return proto


def _tree_model(estimator: Any) -> TreeModel:
    sees_all_columns = estimator._max_features == estimator.n_features_in_
    trees = (
        as_tree(tree, depths + remaining - 1.0, columns=None if sees_all_columns else columns)
        for tree, columns, depths, remaining in zip(
            estimator.estimators_,
            estimator.estimators_features_,
            estimator._decision_path_lengths,
            estimator._average_path_length_per_tree,
            strict=True,
        )
    )

    def outputs(graph: Graph, anomaly: str) -> None:
        scores = graph.add("Sub", -estimator.offset_, anomaly)
        is_outlier = graph.add("Less", graph.columns(scores, 0), -_ROUNDING_NOISE)
        label = graph.add("Where", is_outlier, graph.integers(-1), graph.integers(1))
        graph.output("label", label, [], np.int64)
        graph.output("scores", scores, [1])

    # The anomaly score is 2 ** -(mean path length / usual length), or 1/2 for one-row trees.
    usual_length = _average_path_length([estimator._max_samples])[0]
    return TreeModel(
        as_forest(estimator, trees, 1),
        describe(estimator, task="outlier_detection", predict_returns="label"),
        scale=1 / len(estimator.estimators_),
        base=0.0 if usual_length else 1.0,
        slope=-math.log(2) / (usual_length or 1.0),
        link=links.exp,
        outputs=outputs,
    )
