"""Describe a tree operator in a few lines."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from ort_treeop.forest.shape import measure
from ort_treeop.tools.inspect.names import Names
from ort_treeop.tools.inspect.operators import PlannedOperator


def summary(operator: PlannedOperator, names: Names) -> Iterator[str]:
    forest, kernel, shape = operator.forest, operator.kernel, measure(operator.forest)
    splits = shape.reachable & forest.is_split
    uses: Counter[str] = Counter()
    columns, counts = np.unique(forest.feature[splits & (shape.depth > 0)], return_counts=True)
    for column, count in zip(columns.tolist(), counts.tolist(), strict=True):
        uses[names.feature(column)] += count
    total = uses.total()

    origin = "" if operator.reads_graph_input else ", computed by earlier nodes"
    engines = ", ".join(f"{name}: {trees:,}" for name, trees in kernel.engines.items() if trees)
    facts = {
        "Operator": kernel.operator + (f", named {kernel.node!r}" if kernel.node else ""),
        "Input": f"{operator.dtype}{origin}",
        "Targets": f"{forest.n_targets:,}",
        "Trees": f"{len(forest.roots):,}",
        "Depth": _spread(shape.depth[forest.roots]),
        "Leaves per tree": _spread(shape.leaves[forest.roots]),
        "Splits": f"{total:,}",
        "Leaves": f"{np.count_nonzero(shape.reachable & ~splits):,}",
        "Trees by engine": engines or "none",
        "Instruction set": kernel.isa,
        "Kernel's tables": f"{kernel.table_bytes:,} bytes",
        "Features used": f"{len(uses):,}",
    }
    yield from (f"{label:<16} {text}" for label, text in facts.items())
    if uses:
        yield f"\n{'Splits':>9} {'Share':>6}  Feature"
    for name, count in uses.most_common():
        yield f"{count:>9,} {count / total:>6.1%}  {name}"


def _spread(values: np.ndarray) -> str:
    if len(values) == 0:
        return "none"
    if values.min() == values.max():
        return f"{values[0]:,.9g}"
    return f"{values.min():,.9g} to {values.max():,.9g}, mean {np.round(values.mean(), 1):,.9g}"
