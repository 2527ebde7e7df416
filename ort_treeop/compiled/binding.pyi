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

class RowReader:
    def __new__(cls, *layout: Any) -> RowReader: ...
    def read(self, rows: Any, /) -> NDArray[Any] | None: ...

class FrameReader:
    def __new__(cls, columns: tuple[Any, ...], width: int, is_float32: bool, /) -> FrameReader: ...
    def read(self, stored: Any, n_rows: int, /) -> NDArray[Any] | None: ...

class Shortcut:
    def __new__(
        cls,
        session: Session,
        reader: RowReader,
        inputs: Sequence[str],
        outputs: Sequence[str],
        outputs_for_one_row: Sequence[str],
        reuses_outputs: bool,
        last_output_refuses: bool,
        finish: Callable[..., Any],
        find_picks: Callable[[Any], Any],
        brief_rows: int,
        /,
    ) -> Shortcut: ...
    def answer(self, rows: Any, /) -> Any: ...

def catboost_hash(data: bytes, /) -> int: ...
def plain_floats(objects: NDArray[Any], /) -> NDArray[np.float64] | None: ...
def has_text(objects: NDArray[Any], /) -> bool: ...
