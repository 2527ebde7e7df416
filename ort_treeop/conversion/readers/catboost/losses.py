"""List what CatBoostRegressor, CatBoostRanker and CatBoostClassifier predict for each loss."""

import enum
import functools
from typing import Any

import numpy as np

from ort_treeop.columns import links
from ort_treeop.columns.exponentials import CATBOOST_LEAST, catboost_exp
from ort_treeop.columns.graph import Columns, side_by_side, where
from ort_treeop.columns.links import Link
from ort_treeop.conversion.tree_model import Arithmetic


class Kind(enum.Enum):
    REGRESSION = enum.auto()
    BINARY = enum.auto()
    MULTICLASS = enum.auto()
    MULTILABEL = enum.auto()


def _mean_and_variance(margins: Columns, exp: Link = links.exp) -> Columns:
    """Give the mean and the variance. The second margin is the log of a standard deviation."""
    return side_by_side([margins[0], exp(margins[1] * 2)])


def _softmax_exp(gaps: Any) -> Any:
    """CatBoost takes four classes at a time. For those left over, a very low value gives 0."""
    is_left_over = np.arange(len(gaps)) >= len(gaps) // 4 * 4
    return where(gaps <= np.where(is_left_over, CATBOOST_LEAST, np.nan), 0, catboost_exp(gaps))


def arithmetic_of(link: Link) -> Arithmetic:
    own: dict[Link, Link] = {
        links.sigmoid: links.c_sigmoid,
        links.exp: catboost_exp,
        links.softmax: functools.partial(links.c_softmax, exponential=_softmax_exp),
        _mean_and_variance: functools.partial(_mean_and_variance, exp=catboost_exp),
    }
    return Arithmetic(own.get(link, link))


_PLAIN = """
    RMSE MAE MAPE Quantile MultiQuantile GroupQuantile Expectile LogLinQuantile Lq Huber LogCosh
    RMSPE Cox SurvivalAft MultiRMSE MultiRMSEWithMissingValues PairLogit PairLogitPairwise YetiRank
    YetiRankPairwise LambdaMart StochasticFilter StochasticRank QueryRMSE QuerySoftMax
    QueryCrossEntropy
"""
LOSSES: dict[str, tuple[Kind, Link]] = {
    **dict.fromkeys(_PLAIN.split(), (Kind.REGRESSION, links.identity)),
    **dict.fromkeys(["Poisson", "Tweedie"], (Kind.REGRESSION, links.exp)),
    "RMSEWithUncertainty": (Kind.REGRESSION, _mean_and_variance),
    **dict.fromkeys(["Logloss", "CrossEntropy", "Focal"], (Kind.BINARY, links.sigmoid)),
    "MultiClass": (Kind.MULTICLASS, links.softmax),
    "MultiClassOneVsAll": (Kind.MULTICLASS, links.sigmoid),
    **dict.fromkeys(["MultiLogloss", "MultiCrossEntropy"], (Kind.MULTILABEL, links.sigmoid)),
}
