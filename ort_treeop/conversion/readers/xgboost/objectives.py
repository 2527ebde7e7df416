"""What each XGBoost objective does to the base score, and to the margins."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ort_treeop.conversion.writer import links
from ort_treeop.conversion.writer.links import Step

Singles = NDArray[np.float32]


def _logit(probability: Singles) -> Singles:
    # In float32 and in this form, as XGBoost does it: near 1 the rounding shows.
    probability = np.clip(probability, np.float32(1e-6), np.float32(1) - np.float32(1e-6))
    return -np.log(1 / probability - 1)


class Objective(NamedTuple):
    link: Step = links.identity
    to_margin: Callable[[Singles], Singles] = np.asarray
    booster_predicts: str = "prediction"
    """What `Booster.predict` gives. All but `prediction` make the model a classifier."""


_PLAIN = Objective()
_LOG = Objective(links.exp, np.log)

OBJECTIVES = {
    "reg:squarederror": _PLAIN,
    "reg:linear": _PLAIN,
    "reg:squaredlogerror": _PLAIN,
    "reg:pseudohubererror": _PLAIN,
    "reg:absoluteerror": _PLAIN,
    "reg:quantileerror": _PLAIN,
    "rank:pairwise": _PLAIN,
    "rank:ndcg": _PLAIN,
    "rank:map": _PLAIN,
    "binary:logitraw": _PLAIN,
    "count:poisson": _LOG,
    "reg:gamma": _LOG,
    "reg:tweedie": _LOG,
    "survival:cox": _LOG,
    "survival:aft": _LOG,
    "reg:logistic": Objective(links.sigmoid, _logit),
    "binary:logistic": Objective(links.sigmoid, _logit, "probabilities"),
    "binary:hinge": Objective(links.step, booster_predicts="label"),
    "multi:softprob": Objective(links.softmax, booster_predicts="probabilities"),
    "multi:softmax": Objective(links.softmax, booster_predicts="label"),
}


def base_margin(base_score: Singles, objective: str, version: tuple[int, ...]) -> Singles:
    """The stored base score as a margin, by the rules of the release that wrote it."""
    if version < (1,):
        return base_score
    if objective == "binary:logitraw" and version < (1, 3):
        return _logit(base_score)
    return OBJECTIVES[objective].to_margin(base_score)
