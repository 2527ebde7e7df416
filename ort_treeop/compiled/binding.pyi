"""The headers in `native/python/` describe these names. All arguments are positional."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

PATH: str

class Session:
    def __new__(cls, register: Callable[[], bytes], /) -> Session: ...
    def run(self, outputs: Sequence[str], feed: dict[str, Any], /) -> tuple[Any, ...]: ...

class Codes:
    def __new__(
        cls, encode: Callable[[Any], float], known: dict[Any, float], room: int, hashing: int, /
    ) -> Codes: ...
    def get(self, value: Any, /) -> float: ...

class Reader:
    def __new__(cls, *layout: Any) -> Reader: ...
    def read(self, rows: Any, /) -> NDArray[Any] | None: ...

class Shortcut:
    def __new__(
        cls,
        session: Session,
        reader: Reader,
        inputs: Sequence[str],
        outputs: Sequence[str],
        last_output_refuses: bool,
        finish: Callable[..., Any],
        find_picks: Callable[[Any], Any],
        brief_rows: int,
        /,
    ) -> Shortcut: ...
    def answer(self, rows: Any, /) -> Any: ...

def catboost_hash(data: bytes, /) -> int: ...
def encode_column(
    codes: Codes, values: Any, places: Any, missing: Any, out: NDArray[Any], /
) -> NDArray[Any] | None: ...
def plain_floats(objects: NDArray[Any], /) -> NDArray[np.float64] | None: ...
def has_text(objects: NDArray[Any], /) -> bool: ...
