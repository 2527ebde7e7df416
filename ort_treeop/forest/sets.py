"""Hold and scan the members of many sets, of which a model may have tens of millions."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

_BLOCK = 2**16


class Sets(NamedTuple):
    """The sets of some nodes lie end to end in `members`."""

    nodes: NDArray[np.integer[Any]]
    sizes: NDArray[np.integer[Any]]
    members: NDArray[Any]

    @classmethod
    def of(cls, sets: "Sets | Mapping[int, ArrayLike]") -> "Sets":
        if isinstance(sets, Sets):
            return sets
        lists = [np.asarray(members, np.float64) for members in sets.values()]
        sizes = np.array([len(members) for members in lists], np.int64)
        return cls(np.array(list(sets), np.int64), sizes, np.concatenate([np.empty(0), *lists]))

    def only(self, is_kept: NDArray[np.bool_]) -> "Sets":
        if is_kept.all():
            return self
        members = self.members[is_kept.repeat(self.sizes)]
        return Sets(self.nodes[is_kept], self.sizes[is_kept], members)


def runs(owners: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.integer[Any]]]:
    """Give the value and the length of each run of equal entries."""
    starts = [np.zeros(min(1, len(owners)), np.intp)]
    for number, (own, before) in enumerate(
        zip(blocks(owners[1:]), blocks(owners[:-1]), strict=True)
    ):
        starts.append(np.flatnonzero(own != before) + (number * _BLOCK + 1))
    firsts = np.concatenate(starts)
    return owners[firsts], np.diff(firsts, append=len(owners))


def blocks(values: NDArray[Any]) -> Iterator[NDArray[Any]]:
    """Cut an array into pieces, so that what is computed from each stays in the cache."""
    return (values[start : start + _BLOCK] for start in range(0, len(values), _BLOCK))
