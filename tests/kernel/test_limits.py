"""Sizes at and past the stated limits, and too little memory. They run in subprocesses."""

import json
import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest

from ort_treeop.conformance.builders import Branch, classifier, leaf, regressor, v5
from ort_treeop.conformance.cases.structure import staircase
from tests.kernel.harness import in_subprocess, plugin, run_plugin

pytestmark = [
    pytest.mark.kernel,
    pytest.mark.skipif(sys.platform != "linux", reason="caps the address space as Linux does"),
]

NODES, TREES, TARGETS, FEATURES, TOTAL_DEPTH = 2**26, 2**22, 2**20, 2**24, 2**26
STUMP = Branch(0, "LEQ", 0.5, leaf(1), leaf(2))
HALF = v5([STUMP], np.float16)
SET = v5([Branch(0, "MEMBER", [1], leaf(1), leaf(2))], np.float16)

# name: (a model past a limit, the attribute that its refusal names, the limit).
PAST_A_LIMIT = {
    "nodes": (
        lambda: HALF.changed(nodes_modes=np.zeros(NODES + 1, np.uint8)),
        "nodes_modes",
        NODES,
    ),
    "leaves": (
        lambda: HALF.changed(leaf_weights=np.zeros(NODES + 1, np.float16)),
        "leaf_weights",
        NODES,
    ),
    "set members": (
        lambda: SET.changed(membership_values=np.zeros(NODES + 1, np.float16)),
        "membership_values",
        NODES,
    ),
    "trees": (lambda: HALF.changed(tree_roots=[0] * (TREES + 1)), "tree_roots", TREES),
    "total depth": (
        lambda: v5([staircase(2**13)], tree_roots=[0] * (2**13 + 1)),
        "tree_roots",
        TOTAL_DEPTH,
    ),
    "targets": (lambda: HALF.changed(n_targets=TARGETS + 1), "n_targets", TARGETS),
    "targets past 32 bits": (lambda: HALF.changed(n_targets=2**62 + 1), "n_targets", TARGETS),
    "implied targets": (
        lambda: HALF.changed(n_targets=None, leaf_targetids=[0, 2**63 - 1]),
        "leaf_targetids",
        TARGETS,
    ),
    "features": (lambda: HALF.changed(nodes_featureids=[FEATURES]), "nodes_featureids", FEATURES),
    "legacy targets": (lambda: regressor([STUMP], n_targets=TARGETS + 1), "n_targets", TARGETS),
    "legacy features": (
        lambda: regressor([STUMP], nodes_featureids=[FEATURES, 0, 0]),
        "nodes_featureids",
        FEATURES,
    ),
    "legacy weights": (
        lambda: regressor([STUMP], tensors=True).changed(
            target_weights_as_tensor=np.zeros(NODES + 1, np.float32)
        ),
        "target_weights",
        NODES,
    ),
    "legacy trees": (
        lambda: regressor(
            [leaf(1)], nodes_treeids=list(range(TREES + 1)), nodes_nodeids=[0] * (TREES + 1)
        ),
        "nodes_treeids",
        TREES,
    ),
    "classes": (lambda: classifier([STUMP], range(TARGETS + 1)), "classlabels_int64s", TARGETS),
    "string classes": (
        lambda: classifier([STUMP], ["a"] * (TARGETS + 1)),
        "classlabels_strings",
        TARGETS,
    ),
}


def cap_address_space(size):
    import resource

    resource.setrlimit(resource.RLIMIT_AS, (size, resource.getrlimit(resource.RLIMIT_AS)[1]))


def address_space():
    return int(Path("/proc/self/statm").read_text().split()[0]) * os.sysconf("SC_PAGE_SIZE")


def print_refusals():
    cap_address_space(4 * 2**30)
    messages = {}
    for name, (build, _, _) in PAST_A_LIMIT.items():
        try:
            plugin(build().model().SerializeToString())
        except Exception as error:
            messages[name] = str(error)
    print(json.dumps(messages))


@pytest.fixture(scope="module")
def refusals():
    return json.loads(in_subprocess(print_refusals))


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_a_model_past_a_limit_is_refused_within_4_gb(refusals, name):
    _, attribute, limit = PAST_A_LIMIT[name]
    assert re.search(f"{attribute}.*limit of {limit}", refusals.get(name, "it loaded"))


def run_models_at_the_limits():
    cap_address_space(4 * 2**30)
    X = np.array([[0], [1]], np.float32)
    (Y,) = run_plugin(v5([STUMP, leaf(3, TARGETS - 1)]).model(), {"X": X})
    assert (Y[:, [0, -1]].tolist(), Y.sum()) == ([[1, 3], [2, 3]], 9)
    (Y,) = run_plugin(v5([STUMP], tree_roots=[0] * TREES).model(), {"X": X})
    assert Y.tolist() == [[TREES], [2 * TREES]]
    (Y,) = run_plugin(v5([staircase(2**13)], tree_roots=[0] * 2**13).model(), {"X": X})
    assert Y.tolist() == [[0], [2**13]]
    wide = np.zeros((2, FEATURES), np.float32)
    wide[1, -1] = 1
    (Y,) = run_plugin(v5([STUMP], nodes_featureids=[FEATURES - 1]).model(), {"X": wide})
    assert Y.tolist() == [[1], [2]]


def test_models_at_the_limits_run_within_4_gb():
    in_subprocess(run_models_at_the_limits)


def load_with_ever_more_memory():
    # A root costs ONNX Runtime a few bytes and us many, so that our allocations are the last.
    model = HALF.changed(tree_roots=[0] * 2**20).model().SerializeToString()
    plugin(HALF.model())
    used = address_space()
    for megabytes in range(12, 1024, 8):
        cap_address_space(used + megabytes * 2**20)
        try:
            (Y,) = run_plugin(model, {"X": np.zeros((1, 1), np.float16)})
        except Exception as error:
            print(error)
        else:
            assert Y.tolist() == [[np.inf]]
            return
    raise AssertionError("the model never loaded")


def test_a_failed_allocation_at_load_is_an_error():
    assert "ort-treeop: out of memory" in in_subprocess(load_with_ever_more_memory)


def run_with_ever_more_memory():
    session = plugin(v5([STUMP, leaf(3, TARGETS - 1)], np.float16).model(), threads=3)
    X = np.zeros((8, 1), np.float16)
    used = address_space()
    for megabytes in range(4, 1024, 4):
        cap_address_space(used + megabytes * 2**20)
        try:
            (Y,) = session.run({"X": X})
        except Exception as error:
            print(error)
        else:
            assert Y[:, [0, -1]].tolist() == [[1, 3]] * len(X)
            return
    raise AssertionError("the model never ran")


def test_a_failed_allocation_at_run_is_an_error_and_the_session_lives_on(monkeypatch):
    # Else the pool's threads reserve heaps before the cap, and may do all the work within them.
    monkeypatch.setenv("MALLOC_ARENA_MAX", "1")
    assert "ort-treeop: out of memory" in in_subprocess(run_with_ever_more_memory)


def score_more_than_2_to_the_31_elements():
    tree = Branch(0, "LEQ", 0.5, leaf(1, 0), leaf(2, TARGETS - 1))
    rows = 2**31 // TARGETS + 2
    X = np.zeros((rows, 1), np.float16)
    X[::3] = 1
    (Y,) = run_plugin(v5([tree], np.float16).model(), {"X": X})
    assert Y.shape == (rows, TARGETS)
    np.testing.assert_array_equal(Y[:, [0, -1]], np.where(X == 1, [0, 2], [1, 0]))
    assert np.count_nonzero(Y.view(np.uint64)) == rows


def test_an_output_of_more_than_2_to_the_31_elements_is_indexed_rightly():
    if os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") < 12 * 2**30:
        pytest.skip("the output alone takes 4 GB")
    in_subprocess(score_more_than_2_to_the_31_elements)
