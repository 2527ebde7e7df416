"""Say what each XGBoost objective does to the base score and to the margins, in each release."""

import ctypes
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ort_treeop.columns import links
from ort_treeop.columns.exponentials import c_exp
from ort_treeop.columns.graph import Columns, apply, row_total, side_by_side, where
from ort_treeop.columns.links import Link
from ort_treeop.conversion.readers.known import unknown
from ort_treeop.conversion.tree_model import Arithmetic
from ort_treeop.runtime.library import native_functions

Singles = NDArray[np.float32]
Version = tuple[int, ...]

_EPSILON = np.float32(1e-6)


def _in_c(name: str, values: Singles) -> Singles:
    """Apply a float32 function of the C library, as XGBoost does. NumPy's own round otherwise."""
    function = ctypes.CFUNCTYPE(ctypes.c_float, ctypes.c_float)((name, native_functions()))
    return np.array([function(value) for value in values.tolist()], np.float32)


def _log(values: Any) -> Singles:
    return _in_c("logf", values)


def _logit(probability: Singles) -> Singles:
    # In float32 and in this form, as XGBoost does it: near 1 the rounding shows.
    return -_log(1 / probability - 1)


def _clipped_logit(probability: Singles) -> Singles:
    return _logit(np.clip(probability, _EPSILON, 1 - _EPSILON))


def _sorted_quantiles(margins: Columns) -> Columns:
    return apply("sort", margins)


def _expectiles(margins: Columns) -> Columns:
    """Add up the expectiles. The first margin is one, and each other gives the step to the next."""
    if len(margins) == 1:
        return margins
    return apply("cumsum", side_by_side([margins[0], links.softplus(margins[1:]) + _EPSILON]))


def _expectile_margins(expectiles: Singles) -> Singles:
    steps = np.maximum(np.diff(expectiles) - _EPSILON, _EPSILON)
    return np.append(expectiles[:1], steps + _log(-_in_c("expm1f", -steps)))


class Objective(NamedTuple):
    link: Link = links.identity
    to_margin: Callable[[Singles], Singles] = np.asarray
    booster_predicts: str = "prediction"
    """What `Booster.predict` gives. All but `prediction` make the model a classifier."""


_PLAIN = Objective()
_LOG = Objective(links.exp, _log)

OBJECTIVES = {
    "reg:squarederror": _PLAIN,
    "reg:linear": _PLAIN,
    "reg:squaredlogerror": _PLAIN,
    "reg:pseudohubererror": _PLAIN,
    "reg:absoluteerror": _PLAIN,
    "reg:quantileerror": Objective(_sorted_quantiles),
    "reg:expectileerror": Objective(_expectiles, _expectile_margins),
    "rank:pairwise": _PLAIN,
    "rank:ndcg": _PLAIN,
    "rank:map": _PLAIN,
    "binary:logitraw": _PLAIN,
    "count:poisson": _LOG,
    "reg:gamma": _LOG,
    "reg:tweedie": _LOG,
    "survival:cox": _LOG,
    "survival:aft": _LOG,
    "reg:logistic": Objective(links.sigmoid, _clipped_logit),
    "binary:logistic": Objective(links.sigmoid, _clipped_logit, "probabilities"),
    "binary:hinge": Objective(links.step, booster_predicts="label"),
    "multi:softprob": Objective(links.softmax, booster_predicts="probabilities"),
    "multi:softmax": Objective(links.softmax, booster_predicts="label"),
}


def objective_of(name: str, version: Version, n_scores: int) -> Objective:
    """Give an objective as the release that wrote the model defines it."""
    if name not in OBJECTIVES:
        raise unknown("objective", name)
    objective = OBJECTIVES[name]
    is_unsorted = name == "reg:quantileerror" and version < (3, 4)
    if is_unsorted or (n_scores == 1 and objective.link in (_sorted_quantiles, _expectiles)):
        return _PLAIN
    if version < (1,):
        return objective._replace(to_margin=np.asarray)
    if name == "binary:logitraw" and version < (1, 3):
        return objective._replace(to_margin=_logit)
    if objective.to_margin is _clipped_logit and version < (3, 2):
        return objective._replace(to_margin=_logit)
    return objective


def arithmetic_of(name: str, link: Link) -> Arithmetic:
    own = _aft_exp if name == "survival:aft" else _OWN_LINKS.get(link, link)
    return Arithmetic(own, "float32", starts_at_base=True, ranks_margins=name == "multi:softmax")


def _sigmoid(margins: Columns) -> Any:
    return links.c_sigmoid(where(margins < -88.7, -88.7, margins))


def _softmax(margins: Columns) -> Any:
    powers = c_exp(margins - apply("largest", margins, width=1))
    return powers / row_total(powers.cast("float64")).cast("float32")


def _aft_exp(margins: Columns) -> Any:
    return c_exp(margins.cast("float64")).cast("float32")


def _own_expectiles(margins: Columns) -> Any:
    others = margins[1:]
    steps = where(others > 0, others, 0) + links.c_softplus(-abs(others)) + _EPSILON
    terms = [margins[0], *(steps[n] for n in range(len(steps)))]
    return side_by_side(itertools.accumulate(terms))


_OWN_LINKS: dict[Link, Link] = {
    links.sigmoid: _sigmoid,
    links.softmax: _softmax,
    links.exp: c_exp,
    _expectiles: _own_expectiles,
}
