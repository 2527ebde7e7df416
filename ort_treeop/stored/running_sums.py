"""Upgrade a stored model in which a tree node itself said to add its trees one by one."""

import dataclasses

from ort_treeop.columns.graph import Columns, Node
from ort_treeop.conversion.state import State, model_state, restore_model
from ort_treeop.conversion.tree_model import in_order

_START = "running_from"


def with_ordered_sums(state: State) -> State:
    if not any(_START in node["params"] for node in state["nodes"]):
        return state

    def change(node: Node) -> Columns:
        if _START not in node.params:
            return node.columns
        trees = dataclasses.replace(node, params={"forest": node.params["forest"]}).columns
        return in_order(trees, "float32", node.params[_START]).cast(node.precision)

    return model_state(restore_model(state).with_nodes(change))
