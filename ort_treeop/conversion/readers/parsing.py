"""Take typed values from a model file, refusing whatever has the wrong shape."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ort_treeop.conversion.readers.known import RAW_SCORES, unknown
from ort_treeop.errors import TreeOpError
from ort_treeop.forest.limits import MAX_TARGETS, check_count

# An output that no tree adds to costs time and memory for each row, but no bytes in the file.
_MAX_IDLE_OUTPUTS = 4096


@contextlib.contextmanager
def reading(trainer: str) -> Iterator[None]:
    """Turn a missing field, or one of the wrong kind, into a refusal."""
    try:
        with np.errstate(all="ignore"):
            yield
    except TreeOpError:
        raise
    except KeyError as error:
        raise TreeOpError(
            f"the {trainer} model is damaged: {error} is a missing field or an unknown value"
        ) from error
    except (
        ArithmeticError,
        AttributeError,
        IndexError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        raise TreeOpError(f"the {trainer} model is damaged: {error}") from error


def integers(values: Any, name: str, count: int | None = None) -> NDArray[np.int64]:
    return _numbers(values, name, count, "biu", "whole numbers").astype(np.int64)


def integer_list(values: Any, name: str) -> NDArray[Any]:
    """Check a list as `integers` does, but leave it in its own type, as it may be very long."""
    return _numbers(values, name, None, "biu", "whole numbers")


def floats(values: Any, name: str, count: int | None = None) -> NDArray[np.float64]:
    return _numbers(values, name, count, "iuf", "numbers").astype(np.float64)


def singles(values: Any, name: str, count: int | None = None) -> NDArray[np.float64]:
    """Read float32 values that were written in decimal, as the doubles that equal them."""
    return floats(values, name, count).astype(np.float32).astype(np.float64)


def joined(
    read: Callable[[Any, str], NDArray[Any]], lists: Sequence[Any], name: str, counts: ArrayLike
) -> NDArray[Any]:
    """Read lists of so many entries as one array. `read` is `integers`, `floats` or `singles`."""
    for values, count in zip(lists, np.asarray(counts).tolist(), strict=True):
        if len(values) != count:
            raise ValueError(f"{name} has {len(values)} entries, not {count}")
    forms = {(each.dtype, each.ndim) if isinstance(each, np.ndarray) else None for each in lists}
    if forms == {None}:
        return read(list(itertools.chain.from_iterable(lists)), name)
    if len(forms) == 1:
        return read(np.concatenate(lists), name)
    return np.concatenate([read(each, name) for each in [(), *lists]])


def _numbers(values: Any, name: str, count: int | None, kinds: str, wanted: str) -> NDArray[Any]:
    plain = isinstance(values, np.ndarray) or set(map(type, values)) <= {bool, int, float}
    array = np.asarray(values) if plain else None
    if array is None or array.ndim != 1 or (len(array) and array.dtype.kind not in kinds):
        raise ValueError(f"{name} is not a list of {wanted}")
    if count is not None and len(array) != count:
        raise ValueError(f"{name} has {len(array)} entries, not {count}")
    return array


def given_names(names: Any, made_up: str) -> tuple[str, ...] | None:
    """Give the feature names, or None if they all follow the trainer's `made_up` pattern."""
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise ValueError("the feature names are not a list of strings")
    if all(name == made_up.format(column) for column, name in enumerate(names)):
        return None
    return tuple(names)


def unknown_objective(trainer: str, name: object) -> TreeOpError:
    if name:
        return unknown("objective", name, RAW_SCORES)
    return TreeOpError(
        f"the {trainer} model names no objective, so its link function is not known: {RAW_SCORES}"
    )


def check_outputs(count: int, served: int) -> int:
    """Refuse a count of outputs that is too large, or far above those that the trees serve."""
    check_count("outputs", count, MAX_TARGETS)
    if count - served > _MAX_IDLE_OUTPUTS:
        raise TreeOpError(
            f"the model has {count - served:,} outputs that no tree serves, and the limit is "
            f"{_MAX_IDLE_OUTPUTS:,}: train it for at least one round, or save it again if the file "
            "is damaged"
        )
    return count


def unfitted(model: object) -> TreeOpError:
    return TreeOpError(f"the {type(model).__name__} is not fitted: call fit first")


def flatten(root: Any, first: str, second: str) -> tuple[list[Any], list[int], list[int]]:
    """List a nested tree's nodes, root first, with the positions of their two children or -1."""
    nodes, first_child, second_child = [root], [], []
    seen = set()
    for node in nodes:
        is_split = first in node
        first_child.append(len(nodes) if is_split else -1)
        second_child.append(len(nodes) + 1 if is_split else -1)
        if is_split:
            if id(node) in seen:
                raise ValueError("a node appears twice in one tree")
            seen.add(id(node))
            nodes += (node[first], node[second])
    return nodes, first_child, second_child
