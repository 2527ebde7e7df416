"""Copy a user's function so that its names for pandas and NumPy lead to versions for stand-ins.

Only the copy sees them. No module and no object of the user's is changed, so no other thread is
affected. Code that is not copied meets the real functions, in which a stand-in raises an error.
"""

import builtins
import copy
import dis
import functools
import inspect
import itertools
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ort_treeop.conversion.readers.sklearn.pipeline import library_calls
from ort_treeop.conversion.readers.sklearn.pipeline.frames import TracedArray, TracedFrame
from ort_treeop.conversion.readers.sklearn.pipeline.stand_in import DECIDE, StandIn
from ort_treeop.errors import TreeOpError

_LIBRARIES = {"numpy", "pandas", "polars", "scipy", "sklearn", "ort_treeop"}
_LIBRARIES |= {"category_encoders", "feature_engine", "imblearn", *sys.stdlib_module_names}
_CHANGING = ("now", "utcnow", "today", "time_ns", "random", "default_rng")
_DATE_MAKERS = ("Timestamp", "to_datetime", "datetime64", None)
"""What may come right before the text "now". None is a call's set-up, since Python 3.13."""


class UntraceableError(TreeOpError):
    """A line was refused before it ran."""

    def __init__(self, reason: str, filename: str, line: int) -> None:
        super().__init__(reason)
        self.place = filename, line


def is_users_module(name: Any) -> bool:
    return str(name).partition(".")[0] not in _LIBRARIES


def rebound(value: Any) -> Any:
    """Give what the user's code gets in place of this value. Most values stay as they are."""
    if isinstance(value, types.ModuleType):
        is_followed = value.__name__ in library_calls.UNDISPATCHED
        return _Module(value) if is_followed or is_users_module(value.__name__) else value
    if value is np.c_:
        return _ColumnStacker()
    for library, functions in library_calls.UNDISPATCHED.items():
        for name, own in functions.items() if library in sys.modules else ():
            if value is getattr(sys.modules[library], name):
                return _Replaced(value, own)
    if type(value) is dict and any(map(_is_users_function, value.values())):
        return {key: rebound(each) for key, each in value.items()}
    if type(value) in (list, tuple) and any(map(_is_users_function, value)):
        return type(value)(map(rebound, value))
    if isinstance(value, functools.partial):
        return functools.partial(rebound(value.func), *value.args, **value.keywords)
    if isinstance(value, types.MethodType) and _is_users_function(value.__func__):
        return types.MethodType(rebound(value.__func__), value.__self__)
    if _is_users_function(value):  # It is copied only if it is called, as functions may recur.
        return functools.wraps(value)(lambda *a, **k: _copied(value)(*a, **k))
    return value


def rebound_method(owner: Any, name: str) -> Callable[..., Any]:
    """Give a method of a copy of the object, whose other methods are rebound as well."""
    twin = copy.copy(owner)
    for each in dir(type(owner)) if hasattr(twin, "__dict__") else ():
        found = inspect.getattr_static(owner, each)
        if isinstance(found, staticmethod):
            vars(twin)[each] = rebound(found.__func__)
        elif isinstance(found, types.FunctionType) and each not in vars(owner):
            # scikit-learn wraps `transform` for `set_output`.
            own = inspect.unwrap(found, stop=_is_users_function)
            if _is_users_function(own) and not each.startswith("__"):
                vars(twin)[each] = types.MethodType(rebound(own), twin)
    return getattr(twin, name)


def _is_users_function(value: Any) -> bool:
    is_function = isinstance(value, types.FunctionType)
    return is_function and is_users_module(value.__globals__.get("__name__"))


def _copied(function: Any) -> Any:
    codes, names = list(_codes(function.__code__)), dict(function.__globals__)
    for code in codes:
        _require_straight(code)
        names |= {n: rebound(function.__globals__[n]) for n in code.co_names if n in names}
    names["__builtins__"] = vars(builtins) | {
        "isinstance": _isinstance,
        **({"type": _real_class} if DECIDE.get() else {}),
        "hasattr": lambda value, name: hasattr(value, name) or hasattr(_real_class(value), name),
        "__import__": lambda *a, **k: rebound(builtins.__import__(*a, **k)),
    }
    cells = tuple(map(_rebound_cell, function.__closure__ or ()))
    twin = types.FunctionType(codes[0], names, function.__name__, function.__defaults__, cells)
    twin.__kwdefaults__ = function.__kwdefaults__
    return twin


def _rebound_cell(cell: types.CellType) -> types.CellType:
    try:
        return types.CellType(rebound(cell.cell_contents))
    except ValueError:  # The variable has no value yet.
        return types.CellType()


def _codes(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for each in code.co_consts:
        if isinstance(each, types.CodeType):
            yield from _codes(each)


def _require_straight(code: types.CodeType) -> None:
    """Refuse what one run on stand-ins cannot show: a caught error, the clock, and chance."""
    line = code.co_firstlineno
    for first, second in itertools.pairwise(dis.get_instructions(code)):
        line = (second.positions and second.positions.lineno) or line
        is_attribute = second.opname in ("LOAD_ATTR", "LOAD_METHOD")
        is_now = second.opname == "LOAD_CONST" and second.argval in ("now", "today")
        if first.opname == "PUSH_EXC_INFO" and second.opname != "WITH_EXCEPT_START":
            reason = "`try` branches on whether some value fails"
        elif DECIDE.get() and (second.opname == "IS_OP" or second.opname.endswith("_NONE")):
            reason = "`is` asks how a missing value is held: use pd.isna"
        elif (
            (is_attribute and second.argval in _CHANGING)
            or (
                is_attribute
                and first.argval in ("time", "random")
                and first.opname == "LOAD_GLOBAL"
            )
            or (is_now and first.argval in _DATE_MAKERS)
        ):
            reason = f"`{second.argval}` changes from call to call, so it must be a column"
        else:
            continue
        raise UntraceableError(reason, code.co_filename, line)


def _real_class(value: Any) -> type:
    if not isinstance(value, StandIn):
        return type(value)
    if DECIDE.get():
        raise TreeOpError("it asks for the type of a value")
    if isinstance(value, TracedArray) or vars(value).get("is_in_array"):
        return np.ndarray
    import pandas as pd

    return pd.DataFrame if isinstance(value, TracedFrame) else pd.Series


def _isinstance(value: Any, kinds: Any) -> bool:
    if isinstance(kinds, tuple):
        return any(_isinstance(value, each) for each in kinds)
    kind = kinds.real if isinstance(kinds, _Replaced) else kinds
    is_stand_in = isinstance(value, StandIn)
    return issubclass(_real_class(value), kind) if is_stand_in else isinstance(value, kind)


class _Module:
    def __init__(self, module: types.ModuleType) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return rebound(getattr(self._module, name))


class _Replaced:
    """This acts as a library's function or class, unless it is called with a stand-in."""

    def __init__(self, real: Any, own: Callable[..., Any]) -> None:
        self.real, self._own = real, own

    def __call__(self, *operands: Any, **options: Any) -> Any:
        is_empty = not operands and not options  # An empty frame is about to be given columns.
        is_ours = is_empty or library_calls.holds_stand_in((operands, options))
        return (self._own if is_ours else self.real)(*operands, **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.real, name)


class _ColumnStacker:
    def __getitem__(self, key: Any) -> Any:
        if not library_calls.holds_stand_in(key):
            return np.c_[key]
        return library_calls.column_stack(key if isinstance(key, tuple) else [key])
