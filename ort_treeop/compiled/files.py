"""Find the plugin and the binding, which installing the package builds."""

import importlib.metadata
from collections.abc import Iterator, Sequence
from pathlib import Path

from ort_treeop.errors import TreeOpError


def find_built(names: Sequence[str]) -> str:
    """Return the path of the first file that has one of these names."""
    for folder in _folders():
        for name in names:
            if (folder / name).is_file():
                return str((folder / name).resolve())
    raise TreeOpError(f"{names[0]} is not built: run 'pip install .' in the checkout")


def _folders() -> Iterator[Path]:
    yield Path(__file__).parents[1]
    # In a checkout the source folder shadows the installed package, which holds the built files.
    for installed in importlib.metadata.distributions(name="ort-treeop"):
        yield Path(str(installed.locate_file("ort_treeop")))
