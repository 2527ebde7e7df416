"""Refuse any part of a model file that its reader does not list as known."""

import contextlib
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from ort_treeop.errors import TreeOpError

Fields = dict[str, Any]
"""For each known field of an object, the `Fields` within it, or None if it is not looked into."""

_UPGRADE = "upgrade ort-treeop, or train the model with an earlier release"
RAW_SCORES = "ask for raw scores (--raw-scores, or raw_scores=True) and apply the link yourself"


class UnknownPartError(TreeOpError):
    """A file has a part that its reader does not know. `written_by` completes the message."""


def fields(read: str, harmless: str = "", **nested: Fields) -> Fields:
    """List an object's known fields: those that are `read`, and those that change no prediction."""
    return dict.fromkeys([*read.split(), *harmless.split()]) | nested


def unknown(kind: str, name: object, remedy: str = _UPGRADE) -> UnknownPartError:
    return UnknownPartError(
        f"has the unknown {kind} {name!r:.200}, which could change its predictions: {remedy}"
    )


@contextlib.contextmanager
def written_by(writer: str) -> Iterator[None]:
    """Say in a refusal of an unknown part which trainer, and which version, wrote the model."""
    try:
        yield
    except UnknownPartError as error:
        raise TreeOpError(f"the model, written by {writer}, {error}") from None


def check_fields(document: Any, known: Fields) -> None:
    """Refuse an unknown field at any depth. A list's `Fields` are those of each of its items."""
    waiting, seen = [(document, known, "")], set()
    while waiting:
        value, wanted, parent = waiting.pop()
        if id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, list):
            waiting += [(item, wanted, parent) for item in value]
        elif isinstance(value, dict):
            if not value.keys() <= wanted.keys():
                name = next(name for name in value if name not in wanted)
                raise unknown("field", f"{parent}.{name}" if parent else name)
            for name in filter(wanted.get, value):
                waiting.append((value[name], wanted[name], name))


def check_notes(names: Iterable[str], known: Collection[str], *, is_newer: bool) -> None:
    """Check the names in a place where users keep notes beside the trainer's own.

    If we know the release, an unknown name is a user's. From a newer one, it may be the trainer's.
    """
    for name in names if is_newer else ():
        if name not in known:
            raise unknown("attribute", name, f"remove it if it is your own note; else {_UPGRADE}")
