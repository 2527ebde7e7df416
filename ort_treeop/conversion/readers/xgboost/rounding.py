"""XGBoost's float32 arithmetic to the last bit, for what would magnify its rounding."""

import numpy as np

from ort_treeop.conversion.tree_model import TreeModel
from ort_treeop.conversion.writer import links
from ort_treeop.conversion.writer.links import Step
from ort_treeop.graphs.builder import Graph


def round_as_xgboost(model: TreeModel) -> None:
    model.rounds_each_sum = True
    rounded: dict[Step, Step] = {links.sigmoid: _sigmoid, links.softmax: _softmax, links.exp: _exp}
    model.link = rounded.get(model.link, model.link)


def _rounded(graph: Graph, values: str) -> str:
    return graph.cast(graph.cast(values, np.float32), graph.dtype)


def _exp(graph: Graph, margins: str) -> str:
    return _rounded(graph, graph.add("Exp", margins))


def _sigmoid(graph: Graph, margins: str) -> str:
    total = _rounded(graph, graph.add("Add", _exp(graph, graph.add("Neg", margins)), 1))
    return _rounded(graph, graph.add("Reciprocal", total))


def _softmax(graph: Graph, margins: str) -> str:
    axis = graph.integers([-1])
    gaps = graph.add("Sub", margins, graph.add("ReduceMax", margins, axis))
    powers = _exp(graph, _rounded(graph, gaps))
    total = _rounded(graph, graph.add("ReduceSum", powers, axis))
    return _rounded(graph, graph.add("Div", powers, total))
