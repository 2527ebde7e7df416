"""The errors that users can act on."""

import importlib
from types import ModuleType


class TreeOpError(ValueError):
    """A model, data or set-up that we refuse. The message names the cause."""


class MissingExtraError(TreeOpError, ImportError):
    """An optional dependency is not installed."""


def require(module: str, *, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"this needs {error.name}, which is not installed: install ort-treeop with its "
            f"'{extra}' extra (in a checkout: pip install '.[{extra}]')"
        ) from error
