"""CatBoost's CTRs: statistics of the training rows that share a combination of categories.

A combination's key is a hash of its parts, and is linear in them modulo 2**64. So the graph works
out all keys with a few products and sums, and looks them up in one table.
"""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ort_treeop.conversion.readers.known import unknown
from ort_treeop.conversion.readers.parsing import floats
from ort_treeop.graphs.builder import Graph
from ort_treeop.graphs.counter_nodes import ABOVE, ABOVE_OR_NAN, EQUAL, WHOLE, Counter

_MULTIPLIER, _MODULUS = 0x4906BA494954CB65, 2**64
_EMPTY_SLOT = _MODULUS - 1
_MOST_TRIALS = 2**22


class Part(NamedTuple):
    """A category's hash; or 1 if a number is above `value`, or a category's code equals it."""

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
        """Those of any CTR. Ask only once `statistics` is complete."""
        return np.unique(np.concatenate([keys for keys, _ in self.statistics]))


def read_counts(table: dict[str, Any]) -> tuple[NDArray[np.uint64], NDArray[np.float64]]:
    """A table's keys and their counts, with a last row of zeros for any other key."""
    entries, stride = list(table["hash_map"]), int(table["hash_stride"])
    if stride < 2 or len(entries) % stride:
        raise ValueError("a CTR table's hash_stride does not fit its hash_map")
    keys = np.array(list(map(int, entries[::stride])), np.uint64)
    del entries[::stride]
    counts = floats(entries, "a CTR table's counts").reshape(len(keys), stride - 1)
    is_used = keys != _EMPTY_SLOT
    return keys[is_used], np.vstack([counts[is_used], np.zeros(stride - 1)])


def statistic(ctr: dict[str, Any], counts: NDArray[Any], denominator: float) -> NDArray[np.float32]:
    """In float32 and in CatBoost's order, since the borders lie just below whole numbers."""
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
    """The hashes of each column's training categories, where the keys give them away.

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
        if guesses and len(rests) * math.prod(map(len, guesses)) > _MOST_TRIALS:
            continue
        for values, (_, factor) in zip(guesses, pairs, strict=True):
            terms = np.array(values, np.int64).view(np.uint64) * np.uint64(factor)
            rests = np.subtract.outer(rests, terms).ravel()
        part, factor = sought[0]
        hashes = (rests * np.uint64(pow(factor, -1, _MODULUS))).view(np.int64)
        known[part.column] = np.unique(hashes[hashes == hashes.astype(np.int32)]).tolist()
    return known


def look_up(graph: Graph, rows: str, combinations: Sequence[Combination], stride: int) -> str:
    """From float64 rows, a float32 matrix with `stride` columns for each combination."""
    count = len(combinations)
    terms = _terms(count)
    keys = [each.keys for each in combinations]
    table = np.zeros((count + sum(map(len, keys)), stride), np.float32)
    first = count
    for number, (combination, own) in enumerate(zip(combinations, keys, strict=True)):
        for column, (seen, values) in enumerate(combination.statistics):
            table[number, column] = table[first : first + len(own), column] = values[-1]
            table[first + np.searchsorted(own, seen), column] = values[:-1]
        first += len(own)
    every_key = np.concatenate([own + term for own, term in zip(keys, terms, strict=True)])

    places, parts = _parts(graph, rows, combinations)
    total = graph.integers(terms.view(np.int64)[:, None])
    for level in range(max(len(each.parts) for each in combinations)):
        chosen, factors = np.zeros(count, int), np.zeros((count, 1), np.uint64)
        for number, each in enumerate(combinations):
            if level < len(each.parts):
                chosen[number], factors[number] = places[each.parts[level]], each.factors[level]
        cells = graph.add("Gather", parts, graph.integers(chosen))
        total = graph.add("Add", graph.add("Mul", cells, graph.integers(factors.view(int))), total)
    found = graph.look_up(total, every_key.view(int), range(count, len(table)), 0, np.int64)
    found = graph.add("Transpose", graph.add("Max", found, graph.integers(np.c_[:count])))
    cells = graph.add("Gather", graph.constant(table, np.float32), found)
    return graph.add("Reshape", cells, graph.integers([0, count * stride]))


def recipe(combinations: Sequence[Combination]) -> list[Counter]:
    """What the nodes of `look_up` do, less their tables."""

    def described(part: Part, factor: int) -> tuple[int, int, float, int]:
        above = ABOVE_OR_NAN if part.nan_passes else ABOVE
        kind = {"hash": WHOLE, "equal": EQUAL, "above": above}[part.kind]
        return kind, part.column, float(part.value), np.uint64(factor).view(np.int64).item()

    terms = _terms(len(combinations)).view(np.int64).tolist()
    return [
        Counter(list(map(described, each.parts, each.factors)), len(each.keys), term)
        for each, term in zip(combinations, terms, strict=True)
    ]


def _terms(count: int) -> NDArray[np.uint64]:
    """A random term for each combination keeps their keys apart, as the hash does its own."""
    return np.random.default_rng(0).integers(0, _MODULUS, count, np.uint64)


def _parts(
    graph: Graph, rows: str, combinations: Sequence[Combination]
) -> tuple[Mapping[Part, int], str]:
    """An int64 matrix with a row for each part: ONNX Runtime gathers rows faster than columns."""
    parts = sorted({part for each in combinations for part in each.parts})
    columns, blocks = graph.add("Transpose", rows), []
    for kind in dict.fromkeys(part.kind for part in parts):
        own = [part for part in parts if part.kind == kind]
        values = graph.add("Gather", columns, graph.integers([part.column for part in own]))
        bounds = [[part.value] for part in own]
        if kind == "equal":
            values = graph.add("Equal", values, bounds)
        elif kind == "above":
            values = graph.cast(values, np.float32)
            is_above = graph.of_type(np.float32).add("Greater", values, bounds)
            if any(part.nan_passes for part in own):
                passes = graph.constant([[part.nan_passes] for part in own], bool)
                is_gap = graph.add("And", graph.add("IsNaN", values), passes)
                is_above = graph.add("Or", is_above, is_gap)
            values = is_above
        blocks.append(graph.cast(values, np.int64))
    return {part: place for place, part in enumerate(parts)}, graph.add("Concat", *blocks, axis=0)
