"""Every engine and instruction set against the oracle, on random forests."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from ort_treeop.conformance.builders import classifier, regressor, v5
from ort_treeop.conformance.nodes import AGGREGATES, MODES, TRANSFORMS
from tests.kernel.forests import (
    FLOAT_TYPES,
    LEGACY_MODES,
    THRESHOLD_MODES,
    Grower,
    as_probabilities,
    reweighted,
)
from tests.kernel.harness import assert_every_path_is_right

pytestmark = pytest.mark.kernel

LEGACY_TYPES = [np.float32, np.float64, np.int32, np.int64]
seeds = st.integers(0, 2**32)
tree_counts = st.sampled_from([1, 2, 3, 7, 17, 40])
target_counts = st.sampled_from([1, 1, 2, 3, 5, 8, 17, 70])
row_counts = st.sampled_from([1, 3, 70, 300, 600])


def examples(count):
    # A seed does not shrink to anything simpler.
    return settings(max_examples=count, phases=[Phase.generate])


def v5_grower(seed, dtype, **settings):
    # Half of the forests have thresholds only, so that every engine takes them.
    return Grower(seed, dtype, modes=[MODES, THRESHOLD_MODES][seed % 2], **settings)


def legacy_grower(seed, dtype, **settings):
    precision = np.float64 if dtype == np.float64 else np.float32
    return Grower(seed, precision, modes=[LEGACY_MODES, THRESHOLD_MODES][seed % 2], **settings)


@pytest.mark.parametrize("dtype", FLOAT_TYPES)
@pytest.mark.parametrize("mode", MODES)
def test_forests_of_one_mode(dtype, mode):
    grower = Grower(MODES.index(mode), dtype, modes=[mode], edges=0.4)
    ensemble = v5([grower.tree(size) for size in (2, 2, 2, 3, 5, 9, 17, 33)], dtype)
    assert_every_path_is_right(ensemble, grower.rows(ensemble, 600))


@pytest.mark.parametrize("dtype", FLOAT_TYPES)
@pytest.mark.parametrize("aggregate", AGGREGATES)
@examples(12)
@given(seeds, tree_counts, target_counts, row_counts, st.sampled_from(TRANSFORMS), st.booleans())
def test_version_5(dtype, aggregate, seed, count, targets, rows, transform, shuffle):
    grower = v5_grower(seed, dtype, targets=targets)
    trees = grower.mixed(count)
    ensemble = v5(
        as_probabilities(trees) if transform == "PROBIT" else trees,
        dtype,
        order=grower.shuffled if shuffle else list,
        n_targets=targets,
        aggregate_function=AGGREGATES.index(aggregate),
        post_transform=TRANSFORMS.index(transform),
    )
    assert_every_path_is_right(ensemble, grower.rows(ensemble, rows))


@pytest.mark.parametrize("aggregate", AGGREGATES)
@examples(8)
@given(seeds, st.sampled_from(FLOAT_TYPES), st.sampled_from([2, 3, 4, 9, 20]), st.booleans())
def test_copies_of_a_tree_for_each_target(aggregate, seed, dtype, targets, interleave):
    grower = v5_grower(seed, dtype, targets=targets)
    trees = [copy for tree in grower.mixed(4) for copy in grower.copies(tree)]
    trees += [grower.pick(trees), grower.tree(6)]
    ensemble = v5(
        grower.shuffled(trees) if interleave else trees,
        dtype,
        aggregate_function=AGGREGATES.index(aggregate),
    )
    assert_every_path_is_right(ensemble, grower.rows(ensemble, 530))


@pytest.mark.parametrize("aggregate", AGGREGATES)
@examples(6)
@given(seeds, st.sampled_from(FLOAT_TYPES), target_counts, st.sampled_from(TRANSFORMS))
def test_infinite_and_nan_weights(aggregate, seed, dtype, targets, transform):
    grower = v5_grower(seed, dtype, targets=targets)
    trees = reweighted(
        grower.mixed(6), lambda weight: grower.pick([np.nan, np.inf, -np.inf, -0.0, *[weight] * 30])
    )
    ensemble = v5(
        trees,
        dtype,
        aggregate_function=AGGREGATES.index(aggregate),
        post_transform=TRANSFORMS.index(transform),
    )
    assert_every_path_is_right(ensemble, grower.rows(ensemble, 200))


@pytest.mark.parametrize("targets", [1, 3])
def test_double_weights_that_float32_cannot_hold(targets):
    grower = Grower(targets, np.float64, targets=targets)
    trees = [grower.reachable_tree(size) for size in (2, 8, 16, 17, 33, 64, 65, 200, 300)]
    ensemble = v5(reweighted(trees, lambda weight: weight * (1 + 2**-30)), np.float64)
    assert_every_path_is_right(ensemble, grower.rows(ensemble, 700))


@pytest.mark.parametrize("dtype", LEGACY_TYPES)
@pytest.mark.parametrize("leaves", ["single", "vector", "ragged"])
@examples(8)
@given(
    seeds,
    st.sampled_from([1, 3, 12]),
    st.sampled_from([1, 2, 3, 9]),
    row_counts,
    st.sampled_from(AGGREGATES),
    st.sampled_from(TRANSFORMS),
    st.booleans(),
)
def test_regressor(dtype, leaves, seed, count, targets, rows, aggregate, transform, tensors):
    grower = legacy_grower(seed, dtype, targets=targets)
    trees = with_leaf_kind(grower, grower.mixed(count), leaves)
    ensemble = regressor(
        as_probabilities(trees) if transform == "PROBIT" else trees,
        dtype,
        order=grower.pick([list, grower.shuffled]),
        tensors=tensors,
        n_targets=targets,
        aggregate_function=aggregate,
        post_transform=transform,
        base_values=grower.pick([None, [grower.weight() / 16 for _ in range(targets)]]),
    )
    assert_every_path_is_right(ensemble, grower.rows(ensemble, rows))


@pytest.mark.parametrize("dtype", LEGACY_TYPES)
@pytest.mark.parametrize("leaves", ["single", "vector", "ragged"])
@examples(6)
@given(seeds, st.sampled_from([2, 3, 10]), row_counts, st.sampled_from(TRANSFORMS), st.booleans())
def test_classifier(dtype, leaves, seed, classes, rows, transform, strings):
    grower = legacy_grower(seed, dtype, targets=classes)
    trees = with_leaf_kind(grower, grower.mixed(8), leaves)
    trees = grower.pick([trees, reweighted(trees, round)])  # Whole votes tie often.
    labels = grower.shuffled([f"class {i}" if strings else 7 * i - 3 for i in range(classes)])
    ensemble = classifier(
        as_probabilities(trees) if transform == "PROBIT" else trees,
        labels,
        dtype,
        tensors=grower.pick([False, True]),
        post_transform=transform,
        base_values=grower.pick([None, [grower.weight() / 16 for _ in labels]]),
    )
    assert_every_path_is_right(ensemble, grower.rows(ensemble, rows))


@pytest.mark.parametrize("transform", TRANSFORMS)
@examples(6)
@given(seeds, st.sampled_from(LEGACY_TYPES), st.booleans(), st.sampled_from([None, [0.125]]))
def test_classifier_with_one_score_for_two_labels(transform, seed, dtype, positive, base):
    grower = legacy_grower(seed, dtype)
    trees = grower.mixed(6)
    ensemble = classifier(
        as_probabilities(trees) if positive else trees,
        grower.pick([[0, 1], [7, 3], ["no", "yes"]]),
        dtype,
        post_transform=transform,
        base_values=base,
    )
    assert_every_path_is_right(ensemble, grower.rows(ensemble, 300))


def with_leaf_kind(grower, trees, kind):
    if kind == "single":
        return trees
    change = grower.vector_leaves if kind == "vector" else grower.ragged_leaves
    return [trees[0], *map(change, trees)]
