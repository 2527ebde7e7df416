"""Compute the parts of dates and durations, with arithmetic that is exact in float64."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ort_treeop.categories.times import DAY
from ort_treeop.columns.graph import Columns, apply, where

_SECOND = 10**6


class Time(NamedTuple):
    """A date or a duration is whole days, and the microseconds that are left. Both may be NaN."""

    days: Any
    rest: Any

    @classmethod
    def of(cls, microseconds: Columns | float) -> "Time":
        if not isinstance(microseconds, Columns):
            return cls(*map(float, divmod(int(microseconds), DAY)))
        wide = microseconds.cast("float64")
        days = _quotient(wide, DAY)  # Just before midnight, the division may round up.
        return _carried(days, wide - days * DAY)

    def minus(self, other: "Time") -> "Time":
        return _carried(self.days - other.days, self.rest - other.rest)


def _carried(days: Any, rest: Any) -> Time:
    borrows = rest < 0
    return Time(where(borrows, days - 1, days), where(borrows, rest + DAY, rest))


def _quotient(numbers: Any, divisor: int) -> Any:
    return apply("floor", numbers / divisor)


def _remainder(numbers: Any, divisor: int) -> Any:
    return numbers - _quotient(numbers, divisor) * divisor


def _first_of_march(year: Any) -> Any:
    """Count the days from 1970. A year that starts in March has its leap day at the very end."""
    leap_days = _quotient(year, 4) - _quotient(year, 100) + _quotient(year, 400)
    return year * 365 + leap_days - 719_468


def _civil(time: Time) -> tuple[Any, Any, Any]:
    """Give the year, the month and the day."""
    year = apply("floor", (time.days + 719_470) / 365.2425)  # It is right, or one too large.
    year = where(_first_of_march(year) > time.days, year - 1, year)
    day = time.days - _first_of_march(year)
    month = _quotient(day * 5 + 2, 153)  # From March on, every five months have 153 days.
    day = day - _quotient(month * 153 + 2, 5) + 1
    is_next_year = month > 9
    return where(is_next_year, year + 1, year), where(is_next_year, month - 9, month + 3), day


def _day_of_year(time: Time) -> Any:
    return time.days - _first_of_march(_civil(time)[0] - 1) - 305


def iso_week(time: Time) -> Columns:
    """Number a week within the year that its Thursday is in."""
    thursday = time._replace(days=time.days - _remainder(time.days + 3, 7) + 3)
    return _quotient(_day_of_year(thursday) + 6, 7)


Part = Callable[[Time], Columns]

DATE_PARTS: dict[str, Part] = {
    "year": lambda time: _civil(time)[0],
    "quarter": lambda time: _quotient(_civil(time)[1] + 2, 3),
    "month": lambda time: _civil(time)[1],
    "day": lambda time: _civil(time)[2],
    **dict.fromkeys(["dayofyear", "day_of_year"], _day_of_year),
    **dict.fromkeys(
        ["dayofweek", "day_of_week", "weekday"], lambda time: _remainder(time.days + 3, 7)
    ),
    "hour": lambda time: _quotient(time.rest, 3600 * _SECOND),
    "minute": lambda time: _remainder(_quotient(time.rest, 60 * _SECOND), 60),
    "second": lambda time: _remainder(_quotient(time.rest, _SECOND), 60),
}
"""These have the names that pandas gives them."""
DURATION_PARTS: dict[str, Part] = {
    "days": lambda time: time.days,
    "seconds": lambda time: _quotient(time.rest, _SECOND),
}
DATE_TESTS: dict[str, Part] = {
    "is_month_start": lambda time: _civil(time)[2] < 2,
    "is_month_end": lambda time: _civil(time._replace(days=time.days + 1))[2] < 2,
}
PART_RANGES = {
    **{"quarter": range(1, 5), "month": range(1, 13), "day": range(1, 32), "hour": range(24)},
    **dict.fromkeys(["dayofyear", "day_of_year"], range(1, 367)),
    **dict.fromkeys(["dayofweek", "day_of_week", "weekday"], range(7)),
    **dict.fromkeys(["minute", "second"], range(60)),
}


def is_zero(time: Time) -> Columns:
    return apply("equal", np.abs(time.days) + time.rest, 0)
