"""Look for shapes of trees and rows on which the builtin is hard to beat.

python -m benchmarks.sweep [--cases 40] [--seed 0]

It runs the shapes that are known to be hard, and then random ones, of which it shows the worst.
"""

import argparse
import random
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from benchmarks import page, sessions
from benchmarks.sections import Row, figure
from benchmarks.timing import race
from ort_treeop.forest.forest import Mode

COLUMNS = 32
POOL_ROWS = 16_384
SHOWN = 8


@dataclass(frozen=True)
class Case:
    trees: int
    leaves: int
    rows: int
    chained: float = 0.0
    """How often a split leaves one leaf on one side, and all the others on the other."""
    targets: int = 1
    members: int = 0
    """If not 0, each split tests a set of this many among `categories`."""
    categories: int = 100_000
    missing: float = 0.0

    def describe(self) -> str:
        details = {
            f"{self.chained:.0%} chained": self.chained,
            f"{self.targets:,} targets": self.targets > 1,
            f"sets of {self.members} among {self.categories:,}": self.members,
            f"{self.missing:.0%} NaN": self.missing,
        }
        size = f"{self.trees} trees of {self.leaves:,} leaves"
        return ", ".join([size, *(text for text, applies in details.items() if applies)])


HARD = [
    Case(100, 2000, 10, chained=1),
    Case(100, 1000, 30, chained=0.7),
    Case(4, 32, 500, targets=1000),
    Case(4, 32, 500, targets=10_000),
    Case(100, 32, 10, members=4),
    Case(30, 4000, 100, missing=1),
    Case(30, 4000, 100, missing=0.95),
    Case(30, 4000, 100, missing=0.3),
]


def draw_case(draw: random.Random) -> Case:
    leaves = draw.choice([2, 8, 32, 256, 3000])
    return Case(
        trees=draw.choice([10, 50] if leaves > 256 else [10, 100, 500]),
        leaves=leaves,
        rows=draw.choice([10, 30, 100, 1000]),
        chained=draw.choice([0, 0, 0.5, 1]),
        targets=draw.choice([1, 1, 10, 300]),
        members=draw.choice([0, 0, 3, 20]),
        categories=draw.choice([40, 100_000]),
        missing=draw.choice([0, 0, 0.2, 1]),
    )


def build(case: Case, draw: random.Random) -> onnx.ModelProto:
    """Each tree's splits are numbered in the order in which they are made."""
    splits = case.trees * (case.leaves - 1)
    links: dict[str, Any] = {
        f"nodes_{side}{kind}": [0] * splits
        for side in ("true", "false")
        for kind in ("nodeids", "leafs")
    }
    made, leaves, roots = 0, 0, []
    for _ in range(case.trees):
        roots.append(made)
        waiting, made = [(made, case.leaves)], made + 1
        while waiting:
            split, size = waiting.pop()
            first = 1 if draw.random() < case.chained else draw.randint(1, size - 1)
            for side, count in zip(
                draw.sample(["true", "false"], 2), (first, size - first), strict=True
            ):
                links[f"nodes_{side}leafs"][split] = int(count == 1)
                links[f"nodes_{side}nodeids"][split] = leaves if count == 1 else made
                if count == 1:
                    leaves += 1
                else:
                    waiting.append((made, count))
                    made += 1

    def floats(values: list[float]) -> onnx.TensorProto:
        return numpy_helper.from_array(np.array(values, np.float32))

    if case.members:
        sets = (draw.sample(range(case.categories), case.members) for _ in range(splits))
        links["membership_values"] = floats([x for members in sets for x in (*members, np.nan)])
    mode = Mode.MEMBER if case.members else Mode.LEQ
    node = helper.make_node(
        "TreeEnsemble",
        ["X"],
        ["Y"],
        domain="ai.onnx.ml",
        n_targets=case.targets,
        tree_roots=roots,
        nodes_modes=numpy_helper.from_array(np.full(splits, mode, np.uint8)),
        nodes_featureids=[draw.randrange(COLUMNS) for _ in range(splits)],
        nodes_splits=floats([draw.randrange(1, 256) / 256 for _ in range(splits)]),
        nodes_missing_value_tracks_true=[draw.randrange(2) for _ in range(splits)],
        leaf_targetids=[draw.randrange(case.targets) for _ in range(leaves)],
        leaf_weights=floats([draw.gauss() for _ in range(leaves)]),
        **links,
    )
    X = helper.make_tensor_value_info("X", onnx.TensorProto.FLOAT, [None, COLUMNS])
    Y = helper.make_tensor_value_info("Y", onnx.TensorProto.FLOAT, [None, case.targets])
    graph = helper.make_graph([node], "sweep", [X], [Y])
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", 5)]
    return helper.make_model_gen_version(graph, opset_imports=opsets)


def measure(case: Case, seed: int) -> float:
    model, generator = build(case, random.Random(seed)), np.random.default_rng(seed)
    pool = generator.random((POOL_ROWS, COLUMNS), np.float32)
    if case.members:
        pool = np.floor(pool * case.categories)
    pool[generator.random(pool.shape) < case.missing] = np.nan
    ours = sessions.as_engine(sessions.plugin_session(model).session)
    builtin = sessions.as_engine(sessions.builtin_session(model.SerializeToString()))
    np.testing.assert_allclose(ours(pool[:100]), builtin(pool[:100]), atol=1e-3, err_msg=str(case))
    times = race({"ours": ours, "builtin": builtin}, {"ours": pool, "builtin": pool}, case.rows)
    return times["builtin"] / times["ours"]


def _row(case: Case, ratio: float) -> Row:
    return {"Model": case.describe(), "Rows": f"{case.rows:,}", "vs builtin": figure(ratio)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print(page.markdown_table([_row(case, measure(case, arguments.seed)) for case in HARD]))
    draw = random.Random(arguments.seed)
    cases = [draw_case(draw) for _ in range(arguments.cases)]
    if ratios := {case: measure(case, arguments.seed) for case in cases}:
        worst = sorted(ratios, key=ratios.__getitem__)[:SHOWN]
        print(
            f"\nThe worst of {len(ratios)}, whose median is {np.median([*ratios.values()]):.1f}:\n"
        )
        print(page.markdown_table([_row(case, ratios[case]) for case in worst]))


if __name__ == "__main__":
    main()
