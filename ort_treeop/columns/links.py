"""Define the link functions, which turn a model's margins into its predictions.

The first ones are for files. Those that start with `c_` take the steps that the trainers take in C.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ort_treeop.columns.exponentials import c_exp, c_log1p
from ort_treeop.columns.graph import OWN_BITS, Columns, apply, choose, inexact, row_total, where

Link = Callable[[Columns], Any]

NUMPY_EXP = "NumPy's exponential"


def identity(margins: Columns) -> Any:
    return margins


def sigmoid(margins: Columns) -> Any:
    return sigmoid_of_negated(-margins)


def sigmoid_of_negated(negated: Columns) -> Any:
    # ONNX Runtime's Sigmoid is an approximation: it can exceed 1, and gives 0 for small values.
    return apply("reciprocal", apply("exp", negated) + 1)


def softmax(margins: Columns) -> Any:
    return apply("softmax", margins)


def exp(margins: Columns) -> Any:
    return apply("exp", margins)


def step(margins: Columns) -> Any:
    return where(margins > 0, 1, 0)


def signed_square(margins: Columns) -> Any:
    return margins * abs(margins)


def softplus(margins: Columns) -> Any:
    # Spelled out because ONNX Runtime's Softplus takes only float32.
    return where(margins < 0, 0, margins) + np.log(np.exp(-abs(margins)) + 1)


def c_sigmoid(margins: Columns) -> Any:
    return apply("reciprocal", c_exp(-margins) + 1)


def c_softmax(margins: Columns, exponential: Link = c_exp) -> Any:
    powers = exponential(margins - apply("largest", margins, width=1))
    return powers / row_total(powers)


def c_softplus(margins: Columns) -> Any:
    return c_log1p(c_exp(margins))


def numpy_exp(margins: Columns) -> Any:
    """Come as near as we can to NumPy's exponential, which depends on the processor."""
    return inexact(c_exp(margins), NUMPY_EXP)


def numpy_softmax(margins: Columns, dtype: str = "float64") -> Any:
    return inexact(c_softmax(margins), NUMPY_EXP, dtype)


def either(usual: Link, own: Link, margins: Columns) -> Columns:
    """Apply the link for files, or the one with the trainer's bits, as the graph is to have."""
    return choose(OWN_BITS, own(margins), usual(margins))
