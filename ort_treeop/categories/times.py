"""Read dates and durations as microseconds, which is how the matrix `X` holds them.

A date counts from the start of 1970 on the clock, with no time zone.
"""

import datetime
import re
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ort_treeop.categories.values import is_missing
from ort_treeop.errors import TreeOpError

DAY = 86_400 * 10**6
TIME_TYPES = {"date": np.dtype("datetime64[us]"), "duration": np.dtype("timedelta64[us]")}

_CLASSES = {"date": datetime.date | np.datetime64, "duration": datetime.timedelta | np.timedelta64}
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6}0*)?)?(Z|[+-][\d:]+)?)?", re.ASCII)
_EPOCH, _MICROSECOND = datetime.datetime(1970, 1, 1), datetime.timedelta(microseconds=1)
_TOO_FINE = "has more digits than the model's input holds: round it to whole seconds"


def microseconds(value: Any, kind: str) -> float:
    """Read one value of a `kind` in `TIME_TYPES`. A missing one gives NaN."""
    if is_missing(value) or value is getattr(sys.modules.get("pandas"), "NaT", None):
        return np.nan
    if isinstance(value, str) and kind == "date":
        value = _parsed(value)
    if not isinstance(value, _CLASSES[kind]):
        raise TreeOpError(
            f"{value!r:.80} is a {type(value).__name__}, and the model takes a {kind}"
        )
    if getattr(value, "tzinfo", None) is not None:
        raise TreeOpError(
            f"{value} has a time zone, which could change its day and hour: give it as the clock "
            "time that the model was trained on, as in dt.tz_convert(zone).dt.tz_localize(None)"
        )
    # pandas' own classes may hold more than Python's, which are quicker to read.
    if (exact := getattr(value, "asm8", None)) is not None:
        plain = exact.item()  # It is an integer if Python's classes cannot hold the value.
        value = exact if isinstance(plain, int) else plain
    if isinstance(value, np.generic):
        return all_microseconds(np.array([value]), kind).item()
    if isinstance(value, datetime.date):
        has_time = isinstance(value, datetime.datetime)
        value = (value if has_time else datetime.datetime.combine(value, datetime.time())) - _EPOCH
    count = value // _MICROSECOND
    if float(count) != count:
        raise TreeOpError(f"the {kind} {_TOO_FINE}")
    return float(count)


def all_microseconds(values: NDArray[Any], kind: str) -> NDArray[np.float64]:
    """Read an array of NumPy's own type for the `kind`."""
    if values.dtype.kind != TIME_TYPES[kind].kind or values.dtype.name[-3:] in ("[Y]", "[M]"):
        raise TreeOpError(f"its type is {values.dtype}, and the model takes a {kind}")
    is_given, counts = ~np.isnat(values), values.astype(TIME_TYPES[kind])
    numbers = counts.view(np.int64).astype(np.float64)
    is_changed = is_given & (as_times(numbers, kind).astype(values.dtype) != values)
    if is_changed.any():
        raise TreeOpError(f"{values[is_changed][0]} {_TOO_FINE}")
    return np.where(is_given, numbers, np.nan)


def as_times(numbers: NDArray[np.float64], kind: str) -> NDArray[Any]:
    """Undo `all_microseconds`."""
    counts = np.where(np.abs(numbers) < 2.0**63, numbers, -(2.0**63))  # The least one is NaT.
    return counts.astype(np.int64).view(TIME_TYPES[kind])


def _parsed(text: str) -> datetime.datetime:
    if not _ISO.fullmatch(text.strip()):
        raise TreeOpError(
            f"{text!r:.80} is not a date in ISO form, and other forms can be read in two ways: "
            "write it as 2024-01-31 or 2024-01-31 14:30:00"
        )
    try:
        return datetime.datetime.fromisoformat(text.strip())
    except ValueError as error:
        raise TreeOpError(f"{text!r} is not a date: {error}") from None
