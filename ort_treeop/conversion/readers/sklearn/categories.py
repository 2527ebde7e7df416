"""Tell apart the kinds of value that scikit-learn's encoders take as categories."""

from typing import Any


def is_nan(value: Any) -> bool:
    return isinstance(value, float) and value != value


def is_number(value: Any) -> bool:
    """Whether a float64 `X` can hold the category as it is."""
    return isinstance(value, float) or (isinstance(value, int) and abs(value) <= 2**53)
