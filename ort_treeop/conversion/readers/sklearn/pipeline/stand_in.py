"""Keep a stand-in for the user's rows from being taken for values, or for a plain object."""

import functools
import operator
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NoReturn

from numpy.lib.mixins import NDArrayOperatorsMixin

from ort_treeop.columns.calendar import DATE_PARTS, DURATION_PARTS
from ort_treeop.errors import TreeOpError

DECIDE: ContextVar[Callable[[Any], bool] | None] = ContextVar("decide", default=None)
"""While stand-ins act as the cells of one row, this answers each `if`. See `branches.py`."""

_OPERATORS = {
    **{name: name for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")},
    **{name: name for name in ("lt", "le", "gt", "ge", "eq", "ne")},
    **{"div": "truediv", "divide": "truediv", "subtract": "sub", "multiply": "mul"},
}
"""These methods of pandas spell an operator."""


class StandIn(NDArrayOperatorsMixin):
    __pandas_priority__ = 5000  # A Series on the left of an operator leaves the call to us.

    def __getattr__(self, name: str) -> Any:
        if DECIDE.get() and name in DATE_PARTS | DURATION_PARTS | {"total_seconds": None}:
            return getattr(self.dt, name)
        if name in _OPERATORS:
            return functools.partial(getattr(operator, _OPERATORS[name]), self)
        raise AttributeError(f"`{name}` is not among the operations on one row that convert")

    def __bool__(self) -> bool:
        if decide := DECIDE.get():
            return decide(self)
        raise TreeOpError("a column has a value for each row, so `if` cannot test it: use np.where")

    def __len__(self) -> int:
        raise TreeOpError("it counts the rows, or hands them to a function that does not convert")

    def __array_function__(self, function: Any, _: Any, operands: Any, options: Any) -> Any:
        # That module builds every kind of stand-in, so it cannot be imported before them.
        from ort_treeop.conversion.readers.sklearn.pipeline.library_calls import call_numpy

        return call_numpy(function, operands, options)

    def _read_values(self, *_: Any, **__: Any) -> NoReturn:
        raise TreeOpError("it reads the values, or hands them to a function that does not convert")

    def __repr__(self) -> str:
        return self._read_values() if DECIDE.get() else "<a stand-in for the rows>"

    def __int__(self) -> int:
        return int(bool(self)) if vars(self).get("is_truth") else self._read_values()

    __array__ = __iter__ = __contains__ = __float__ = __index__ = _read_values


class Rows(StandIn):
    """This stands for the rows' index or their number, which may only be passed on."""

    def __array_ufunc__(self, *_: Any, **__: Any) -> Any:
        raise TreeOpError("a row's answer would depend on the other rows of its batch")


ROWS = Rows()


def is_all(key: Any) -> bool:
    return isinstance(key, slice) and key == slice(None)
