"""What CatBoostRegressor, CatBoostRanker and CatBoostClassifier predict for each loss."""

import enum

from ort_treeop.conversion.writer import links
from ort_treeop.conversion.writer.links import Step
from ort_treeop.graphs.builder import Graph


class Kind(enum.Enum):
    REGRESSION = enum.auto()
    BINARY = enum.auto()
    MULTICLASS = enum.auto()
    MULTILABEL = enum.auto()


def _mean_and_variance(graph: Graph, margins: str) -> str:
    """The second margin is the logarithm of a standard deviation."""
    variance = graph.add("Exp", graph.add("Mul", graph.columns(margins, [1]), 2))
    return graph.add("Concat", graph.columns(margins, [0]), variance, axis=1)


_PLAIN = """
    RMSE MAE MAPE Quantile MultiQuantile GroupQuantile Expectile LogLinQuantile Lq Huber LogCosh
    RMSPE Cox SurvivalAft MultiRMSE MultiRMSEWithMissingValues PairLogit PairLogitPairwise YetiRank
    YetiRankPairwise LambdaMart StochasticFilter StochasticRank QueryRMSE QuerySoftMax
    QueryCrossEntropy
"""
LOSSES: dict[str, tuple[Kind, Step]] = {
    **dict.fromkeys(_PLAIN.split(), (Kind.REGRESSION, links.identity)),
    **dict.fromkeys(["Poisson", "Tweedie"], (Kind.REGRESSION, links.exp)),
    "RMSEWithUncertainty": (Kind.REGRESSION, _mean_and_variance),
    **dict.fromkeys(["Logloss", "CrossEntropy", "Focal"], (Kind.BINARY, links.sigmoid)),
    "MultiClass": (Kind.MULTICLASS, links.softmax),
    "MultiClassOneVsAll": (Kind.MULTICLASS, links.sigmoid),
    **dict.fromkeys(["MultiLogloss", "MultiCrossEntropy"], (Kind.MULTILABEL, links.sigmoid)),
}
