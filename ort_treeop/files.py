"""Write output files whole or not at all, and never over an input."""

import contextlib
import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ort_treeop.errors import TreeOpError

NO_ROOM = (errno.EFBIG, errno.ENOSPC, errno.EDQUOT)
_STDOUT, _STDERR = 1, 2


def protect_inputs(output: Path | None, *inputs: Path | None) -> None:
    """Refuse an output that is one of the inputs, under any of its names, or a part of one."""
    if output is None:
        return
    for source in filter(None, inputs):
        if output.is_file() and source.exists() and output.samefile(source):
            raise TreeOpError(f"cannot write {output}: it would replace the input {source}")
        if source.is_dir() and Path(os.path.realpath(output)).is_relative_to(source.resolve()):
            raise TreeOpError(f"cannot write {output}: it would become part of the input {source}")


@contextlib.contextmanager
def atomic_output(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a draft path to write to. It replaces `path` only if the block ends without error."""
    try:
        with _draft_of(Path(path)) as draft:
            yield draft
    except OSError as error:
        if error.errno not in NO_ROOM:
            raise
        raise TreeOpError(f"cannot write {path}: {os.strerror(error.errno)}") from error


@contextlib.contextmanager
def _draft_of(path: Path) -> Iterator[Path]:
    if path.is_dir():
        raise TreeOpError(f"cannot write {path}: it is a folder")
    if path.exists() and not path.is_file():
        yield path  # A pipe or device must not be replaced.
    elif (descriptor := _standard_stream_at(path)) is not None:
        # With `-o /dev/stdout >> log`, replacing or reopening the file would lose what it holds.
        with tempfile.TemporaryDirectory() as folder:
            draft = Path(folder) / path.name
            yield draft
            with draft.open("rb") as content, open(descriptor, "wb", closefd=False) as stream:
                shutil.copyfileobj(content, stream)
    else:
        target = _replaceable_target(path)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".ort-treeop-") as folder:
            draft = Path(folder) / target.name
            yield draft
            if target.exists():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)


def _standard_stream_at(path: Path) -> int | None:
    for descriptor in (_STDOUT, _STDERR):
        with contextlib.suppress(OSError):  # There is no such file yet, or the stream is closed.
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return descriptor
    return None


def _replaceable_target(path: Path) -> Path:
    target = Path(os.path.realpath(path))
    if target.is_symlink():
        raise TreeOpError(f"cannot write {path}: its links form a loop")
    if not target.parent.is_dir():
        raise TreeOpError(f"cannot write {path}: the folder {target.parent} does not exist")
    if not os.access(target.parent, os.W_OK):
        raise TreeOpError(f"cannot write {path}: the folder {target.parent} is read-only")
    # A rename asks only the folder's permission, so it would replace a protected file.
    if target.exists() and not os.access(target, os.W_OK):
        raise TreeOpError(f"cannot write {path}: it is read-only")
    return target
