"""Open a text file, or a pipe, for reading in blocks of lines."""

import contextlib
import gzip
import io
import os
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

from ort_treeop.errors import TreeOpError

BLOCK_CHARACTERS = 2**22
BYTE_ORDER_MARK = "\ufeff"


class TextFile(NamedTuple):
    stream: IO[str]
    raw: IO[bytes]

    def progress(self) -> float | None:
        size = os.fstat(self.raw.fileno()).st_size
        return self.raw.tell() / size if size and self.raw.seekable() else None


@contextlib.contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextFile]:
    with path.open("rb") as raw:
        data: Any = gzip.GzipFile(fileobj=raw) if path.suffix.lower() == ".gz" else raw
        try:
            stream = io.TextIOWrapper(data, encoding)
        except LookupError as error:
            raise TreeOpError(f"--encoding {encoding} is not a text encoding") from error
        try:
            with stream:
                yield TextFile(stream, raw)
        except UnicodeError as error:
            raise TreeOpError(
                f"the file is not {encoding} text: give its encoding, such as --encoding cp1252 "
                "or --encoding utf-16, or its --format"
            ) from error
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise TreeOpError(f"the gzip file is cut off or damaged: {error}") from error
