"""Read CatBoost's two kinds of tree from its JSON format."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ort_treeop.conversion.readers.catboost.features import FeaturesInfo
from ort_treeop.conversion.readers.parsing import flatten, floats, joined, singles
from ort_treeop.forest.forest import LEAF, Mode, TreeArrays

_Test = tuple[int, Mode, float, bool]
_NO_TEST: _Test = (0, Mode.GT, 0.0, False)


def oblivious_trees(
    trees: list[Any], features: FeaturesInfo, targets: NDArray[np.int64]
) -> Iterator[TreeArrays]:
    """Read symmetric trees, together for as long as they are of one depth."""
    tests: dict[int, _Test] = {}  # The trees of a .cbm file share their splits.

    def test(split: dict[str, Any]) -> _Test:
        return tests.get(id(split)) or tests.setdefault(id(split), features.test(split))

    for (depth, has_weights), run in itertools.groupby(trees, _form):
        alike = list(run)
        # Split `k` gives bit `k` of the leaf's number, so the last is the root.
        own = [(*map(test, reversed(tree.get("splits") or [])), _NO_TEST) for tree in alike]
        yield _of_one_depth(alike, list(itertools.chain(*own)), depth, has_weights, targets)


def _form(tree: dict[str, Any]) -> tuple[int, bool]:
    weights = tree.get("leaf_weights")
    return len(tree.get("splits") or []), isinstance(weights, np.ndarray) or bool(weights)


def _of_one_depth(
    trees: list[Any], tests: list[_Test], depth: int, has_weights: bool, targets: NDArray[np.int64]
) -> TreeArrays:
    count, n_leaves = len(trees), 2 ** min(depth, 64)

    def field(name: str, width: int) -> NDArray[np.float64]:
        return joined(floats, [tree[name] for tree in trees], name, [n_leaves * width] * count)

    leaves = field("leaf_values", len(targets))
    nodes = np.arange(2 * n_leaves - 1)
    level = np.repeat(np.arange(depth + 1), 2 ** np.arange(depth + 1))
    test_of_node = np.add.outer(np.arange(count) * (depth + 1), level).ravel()
    true_child = np.tile(np.where(nodes < n_leaves - 1, 2 * nodes + 2, LEAF), count)
    result = _tree(true_child, true_child - 1, tests, test_of_node, leaves, targets)
    result.sizes = np.full(count, len(nodes))
    result.node_id = np.tile(np.maximum(nodes - (n_leaves - 1), -1), count)
    if has_weights:
        weights = field("leaf_weights", 1)
        levels = [weights.reshape(count, 2**n, -1).sum(axis=2) for n in range(depth + 1)]
        result.cover = np.concatenate(levels, axis=1).ravel()
    return result


def nested_trees(
    trees: list[Any], features: FeaturesInfo, targets: NDArray[np.int64]
) -> Iterator[TreeArrays]:
    return (_nested_tree(root, features, targets) for root in trees)


def _nested_tree(
    root: dict[str, Any], features: FeaturesInfo, targets: NDArray[np.int64]
) -> TreeArrays:
    """Read a tree that was grown with the policy Depthwise or Lossguide."""
    nodes, right, left = flatten(root, "right", "left")
    tests = [features.test(node["split"]) if "right" in node else _NO_TEST for node in nodes]
    values = [node["value"] for node in nodes if "right" not in node]
    leaves = np.concatenate(
        [floats(v if isinstance(v, list) else [v], "a leaf's value", len(targets)) for v in values]
    )
    result = _tree(np.array(right), left, tests, np.arange(len(nodes)), leaves, targets)
    result.node_id = _leaf_numbers(left, right)
    if all("weight" in node for node in nodes if "right" not in node):
        cover = floats([node.get("weight", 0) for node in nodes], "a leaf's weight")
        for node in np.flatnonzero(np.array(right) >= 0)[::-1]:
            cover[node] = cover[left[node]] + cover[right[node]]
        result.cover = cover
    return result


def _leaf_numbers(left: list[int], right: list[int]) -> NDArray[np.int64]:
    """Number the leaves as CatBoost does: depth first from the left, a leaf before a subtree."""
    numbers, count, waiting = np.full(len(left), -1), 0, [0]
    while waiting:
        node = waiting.pop()
        if left[node] < 0:
            numbers[node], count = count, count + 1
        else:
            waiting += sorted((left[node], right[node]), key=lambda child: left[child] >= 0)[::-1]
    return numbers


def _tree(
    true_child: NDArray[np.int64],
    false_child: ArrayLike,
    tests: list[_Test],
    test_of_node: NDArray[np.int64],
    leaves: NDArray[np.float64],
    targets: NDArray[np.int64],
) -> TreeArrays:
    column, mode, threshold, nan_passes = zip(*tests, strict=True)
    value = np.zeros((len(true_child), len(targets)))
    value[true_child == LEAF] = leaves.reshape(-1, len(targets))
    return TreeArrays(
        true_child=true_child,
        false_child=false_child,
        feature=np.array(column)[test_of_node],
        threshold=singles(threshold, "border")[test_of_node],
        value=value,
        target=targets,
        mode=np.array(mode, np.uint8)[test_of_node],
        missing_true=np.array(nan_passes)[test_of_node],
    )
