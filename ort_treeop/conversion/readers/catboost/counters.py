"""Compute CatBoost's CTRs, the statistics of the training rows that share some categories.

A combination's key is a hash of its parts, and is linear in them modulo 2**64.
"""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ort_treeop.columns.counters import ABOVE, ABOVE_OR_NAN, EQUAL, WHOLE, CounterTable
from ort_treeop.columns.graph import Name, apply
from ort_treeop.conversion.model import Options
from ort_treeop.conversion.readers.known import unknown
from ort_treeop.conversion.readers.parsing import floats
from ort_treeop.conversion.tree_model import TreeModel
from ort_treeop.errors import TreeOpError

_MULTIPLIER, _MODULUS = 0x4906BA494954CB65, 2**64
_EMPTY_SLOT = _MODULUS - 1
_MOST_GUESSES = 2**22


class Part(NamedTuple):
    """Describe one part of a combination.

    A category's hash; or 1 if a number is above `value`, or a category's code equals it.
    """

    kind: Literal["hash", "above", "equal"]
    column: int
    value: float = 0.0
    nan_passes: bool = False


@dataclass
class Combination:
    parts: tuple[Part, ...]
    statistics: list[tuple[NDArray[np.uint64], NDArray[np.float32]]] = field(default_factory=list)
    """For each CTR, the keys that training saw; their values, and then that of any other key."""

    @property
    def factors(self) -> list[int]:
        count = len(self.parts)
        return [pow(_MULTIPLIER, count + 1 - place, _MODULUS) for place in range(count)]

    @functools.cached_property
    def keys(self) -> NDArray[np.uint64]:
        """Give the keys of all its CTRs. The result is cached, so fill `statistics` first."""
        # A stable sort merges the ascending runs, which is many times as fast as `np.unique`.
        keys = np.sort(np.concatenate([keys for keys, _ in self.statistics]), kind="stable")
        return np.delete(keys, np.flatnonzero(keys[1:] == keys[:-1]))


@dataclass(frozen=True)
class Counts:
    """A `hash_map` that came straight from a `.cbm` file."""

    keys: NDArray[np.uint64]
    counts: NDArray[np.float64]


def read_counts(table: dict[str, Any]) -> tuple[NDArray[np.uint64], NDArray[np.float64]]:
    """Give a table's keys in order, and their counts with a last row of zeros for any other key."""
    read = table["hash_map"] if isinstance(table["hash_map"], Counts) else _from_json(table)
    order = np.argsort(read.keys)
    order = order[read.keys[order] != _EMPTY_SLOT]
    return read.keys[order], np.vstack([read.counts[order], np.zeros(read.counts.shape[1])])


def _from_json(table: dict[str, Any]) -> Counts:
    entries, stride = list(table["hash_map"]), int(table["hash_stride"])
    if stride < 2 or len(entries) % stride:
        raise ValueError("a CTR table's hash_stride does not fit its hash_map")
    keys = np.array(list(map(int, entries[::stride])), np.uint64)
    del entries[::stride]
    return Counts(keys, floats(entries, "a CTR table's counts").reshape(len(keys), stride - 1))


def statistic(ctr: dict[str, Any], counts: NDArray[Any], denominator: float) -> NDArray[np.float32]:
    """Compute a CTR's value for each row of counts.

    In float32 and in CatBoost's order, since the borders lie just below whole numbers.
    """
    kind, border = ctr["ctr_type"], int(ctr["target_border_idx"])
    total = counts.sum(axis=1)
    if kind == "Borders":
        good = counts[:, 1 + border * (counts.shape[1] > 2) :].sum(axis=1)
    elif kind == "Buckets":
        good = counts[:, border]
    elif kind in ("BinarizedTargetMeanValue", "FloatTargetMeanValue"):
        good, total = counts.T
    elif kind in ("Counter", "FeatureFreq"):
        good, total = counts[:, 0], np.full(len(counts), denominator)
    else:
        raise unknown("CTR type", kind)
    settings = [ctr[name] for name in ("prior_numerator", "prior_denomerator", "shift", "scale")]
    above, below, shift, scale = floats(settings, "a CTR's prior").astype(np.float32)
    return ((good.astype(np.float32) + above) / (total.astype(np.float32) + below) + shift) * scale


def known_hashes(combinations: Sequence[Combination]) -> dict[int, list[int]]:
    """Recover the hashes of each column's training categories, where the keys give them away.

    A key gives its one unknown part, for the right guess at the others: no other fits 32 bits.
    """
    known: dict[int, list[int]] = {}
    for combination in sorted(combinations, key=lambda each: len(each.parts)) * 2:
        pairs = list(zip(combination.parts, combination.factors, strict=True))
        sought = [pair for pair in pairs if pair[0].kind == "hash" and pair[0].column not in known]
        if len(sought) != 1:
            continue
        pairs.remove(sought[0])
        guesses = [known[part.column] if part.kind == "hash" else [0, 1] for part, _ in pairs]
        rests = combination.keys
        if guesses and len(rests) * math.prod(map(len, guesses)) > _MOST_GUESSES:
            continue
        for values, (_, factor) in zip(guesses, pairs, strict=True):
            terms = np.array(values, np.int64).view(np.uint64) * np.uint64(factor)
            rests = np.subtract.outer(rests, terms).ravel()
        part, factor = sought[0]
        hashes = (rests * np.uint64(pow(factor, -1, _MODULUS))).view(np.int64)
        known[part.column] = np.unique(hashes[hashes == hashes.astype(np.int32)]).tolist()
    return known


def read_through_counters(
    model: TreeModel,
    recoded: Mapping[int, Mapping[int, int]],
    combinations: Sequence[Combination],
    stride: int,
    options: Options,
) -> None:
    """Give a model the columns that its trees read: see `FeaturesInfo`. It drops unread CTRs."""
    if options.dtype == np.float32:
        raise TreeOpError(
            "CatBoost's CTRs need each category's 32-bit hash, which float32 cannot hold: "
            "use the default dtype"
        )
    forest, count = model.forest, model.metadata.n_features
    first = count + len(recoded)
    is_read = np.arange(first + stride * len(combinations)) <= first  # One CTR always stays.
    forest.validate()
    is_read[forest.feature[forest.is_split]] = True
    forest.feature = (is_read.cumsum() - 1).astype(np.int32)[forest.feature]
    forest.n_features = int(is_read.sum())

    tables = [
        CounterTable(
            [(WHOLE, column, 0, 1)],
            np.array([*codes]),
            np.array([[-1, *codes.values()]], np.float32).T,
        )
        for column, codes in recoded.items()
    ]
    players: list[Any] = [*range(count), *recoded]
    names: list[Name] = [(column,) for column in players]
    for combination, slots in zip(combinations, is_read[first:].reshape(-1, stride), strict=True):
        if not slots.any():
            continue
        tables.append(_table(combination, np.flatnonzero(slots).tolist()))
        columns = sorted({part.column for part in combination.parts})
        joined = [piece for column in columns for piece in (" and ", column)][1:]
        names += [(f"CTR {slot} of ", *joined) for slot in np.flatnonzero(slots)]
        # CatBoost's SHAP values credit only the categories that are hashed.
        hashed = tuple(part.column for part in combination.parts if part.kind == "hash")
        players += [hashed] * int(slots.sum())

    counted = apply("counters", model.input, width=len(names), precision="float64", tables=tables)
    model.columns, model.players = counted.named(names, after=model.input), players
    is_wide = options.dtype == np.float64 or options.accuracy != "usual"
    model.dtype, model.precision = np.dtype(np.float64), "float64" if is_wide else "float32"


def _table(combination: Combination, slots: Sequence[int]) -> CounterTable:
    def described(part: Part, factor: int) -> tuple[int, int, float, int]:
        above = ABOVE_OR_NAN if part.nan_passes else ABOVE
        kind = {"hash": WHOLE, "equal": EQUAL, "above": above}[part.kind]
        return kind, part.column, float(part.value), np.uint64(factor).view(np.int64).item()

    keys = combination.keys
    table = np.empty((1 + len(keys), len(slots)), np.float32)
    for column, slot in enumerate(slots):
        seen, values = combination.statistics[slot]
        table[:, column] = values[-1]
        table[1 + np.searchsorted(keys, seen), column] = values[:-1]
    parts = list(map(described, combination.parts, combination.factors))
    return CounterTable(parts, keys.view(np.int64), table)
