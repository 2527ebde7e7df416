"""CategoryCounters gives the bits of its standard nodes, for tables unlike CatBoost's too."""

import numpy as np
import pytest

from ort_treeop.columns.counters import (
    ABOVE,
    ABOVE_OR_NAN,
    EQUAL,
    WHOLE,
    CounterTable,
    write_counters,
)
from ort_treeop.diagnostics import TracedSession
from ort_treeop.graphs.builder import Graph
from ort_treeop.graphs.opsets import without_functions
from ort_treeop.graphs.writing import Output, write_model

pytestmark = pytest.mark.kernel

CATEGORY_COLUMNS, COLUMNS = 3, 5
EDGES = [0, -1, 2**31 - 1, -(2**31), 2**31, -(2**31) - 1, 2**40]
NUMBERS = [0, 0.1, np.float32(0.1), 1, -2, np.nan, np.inf]


def random_rows(random, categories, count):
    wholes = [random.choice(own, count) for own in categories]
    return np.column_stack([*wholes, *random.choice(NUMBERS, (COLUMNS - len(wholes), count))])


def part_of(rows, kind, column, value):
    cells = rows[:, column]
    above = cells.astype(np.float32) > np.float32(value)
    results = {WHOLE: cells, EQUAL: cells == value, ABOVE: above}
    return results.get(kind, above | np.isnan(cells)).astype(np.int64)


def random_table(random, rows):
    """Its keys are those of some rows, so each table knows other categories."""
    parts = [(WHOLE, c, 0) for c in random.choice(CATEGORY_COLUMNS, random.choice([0, 1, 1, 2, 3]))]
    for _ in range(random.choice([0, 1, 2, 7]) or int(not parts)):
        kind = random.choice([EQUAL, ABOVE, ABOVE_OR_NAN])
        parts.append((kind, random.integers(CATEGORY_COLUMNS, COLUMNS), random.choice([0, 0.1, 1])))
    factors = random.integers(-(2**63), 2**63, len(parts)) | (random.random(len(parts)) < 0.8)
    seen = rows[random.choice(len(rows), random.choice([1, 10, 100]))]
    keys = np.unique(np.column_stack([part_of(seen, *part) for part in parts]) @ factors)
    values = random.random((len(keys) + 1, random.choice([1, 2, 3, 4, 9])), np.float32)
    return CounterTable([(*p, f) for p, f in zip(parts, factors, strict=True)], keys, values)


@pytest.mark.parametrize("seed", range(12))
def test_random_tables(seed):
    random = np.random.default_rng(seed)
    categories = [[*EDGES, *random.integers(-(2**31), 2**31, count)] for count in (0, 5, 200)]
    rows = random_rows(random, categories, 503)
    tables = [random_table(random, rows) for _ in range(2 + 3 * seed)]
    graph = Graph(np.float64)
    given = graph.input("X", COLUMNS)
    counted = write_counters(graph, given, tables)
    width = COLUMNS + sum(table.values.shape[1] for table in tables)
    model = write_model("counters", [given], [Output.of("counted", counted, [width])])
    assert [node.op_type for node in model.graph.node] == ["CategoryCounters"]
    ours, standard = (TracedSession(each, threads=2) for each in (model, without_functions(model)))
    for count in (1, 7, len(rows)):
        feed = {"X": rows[:count]}
        np.testing.assert_array_equal(ours.run(feed), standard.run(feed))
