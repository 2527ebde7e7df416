"""Read IsolationForest."""

import bisect
import dataclasses
import math
from typing import Any

import numpy as np
from sklearn.ensemble._iforest import _average_path_length

from ort_treeop.columns import links
from ort_treeop.columns.graph import Columns, inexact
from ort_treeop.conversion.model import Head, Options
from ort_treeop.conversion.readers.sklearn.answers import public_answers
from ort_treeop.conversion.readers.sklearn.nodes import FittedTree, trees_model
from ort_treeop.conversion.tree_model import Arithmetic, TreeModel, in_order, sum_of_trees

# With `contamination`, the offset can be the very score of some training rows, which are inliers.
# A file, which adds their path lengths in another order, must not make them outliers.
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

    def head(anomaly: Columns) -> Head:
        scores = -estimator.offset_ - anomaly
        return {"winner": scores < -_ROUNDING_NOISE, "scores": scores}

    # The anomaly score is 2 ** -(mean path length / usual length), or 1/2 for one-row trees.
    usual_length = _average_path_length([estimator._max_samples])[0]
    model = trees_model(estimator, trees, 1, task="outlier_detection", predict_returns="label")

    n_trees, slope = len(estimator.estimators_), -math.log(2) / (usual_length or 1.0)

    def mean(lengths: Any) -> Any:
        return lengths / n_trees + float(not usual_length)

    def sums(columns: Columns) -> Any:
        return in_order(sum_of_trees(model.forest, columns, "scores"), "float64")

    def own_head(lengths: Columns) -> Head:
        anomaly = links.numpy_exp(mean(lengths) * slope)
        shortest = _shortest_inlier(estimator.offset_, n_trees * usual_length)
        return {"winner": lengths < shortest, "scores": -estimator.offset_ - anomaly}

    def mean_path_length(rows: Any) -> Any:
        return -np.log2(-estimator.score_samples(rows)) * (usual_length or 1.0)

    return dataclasses.replace(
        model,
        answers={"predict": mean_path_length}
        if options.raw_scores
        else public_answers(estimator, model.metadata),
        arithmetic=Arithmetic(margins=lambda columns: inexact(mean(sums(columns)), "a logarithm"))
        if options.raw_scores
        else Arithmetic(margins=sums, head=own_head),
        scale=1 / n_trees,
        base=0.0 if usual_length else 1.0,
        slope=slope,
        link=links.exp,
        head=head,
        labels=[(1, -1)],
        precision="float64",  # Labels hang on the last digits.
    )


def _shortest_inlier(offset: float, denominator: float) -> float:
    """Find the least sum of path lengths that is no outlier, by asking NumPy for its powers."""

    def is_inlier(bits: int) -> bool:
        lengths = np.array([bits], np.int64).view(np.float64)
        ratio = lengths / denominator if denominator else np.ones(1)
        return not (-(2**-ratio) - offset)[0] < 0

    infinity = int(np.float64(np.inf).view(np.int64))  # Floats from 0 sort as their bits do.
    return float(np.int64(bisect.bisect(range(infinity), False, key=is_inlier)).view(np.float64))
