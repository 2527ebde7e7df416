"""Write output files whole or not at all."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ort_treeop.errors import TreeOpError


@contextlib.contextmanager
def atomic_output(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a draft path to write to. It replaces `path` only if the block ends without error."""
    if Path(path).is_dir():
        raise TreeOpError(f"cannot write {path}: it is a folder")
    if Path(path).exists() and not Path(path).is_file():
        yield Path(path)  # A pipe or device, such as /dev/stdout, must not be replaced.
        return
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise TreeOpError(f"cannot write {path}: the folder {target.parent} does not exist")
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".ort-treeop-") as folder:
        draft = Path(folder) / target.name
        yield draft
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
