"""Find a model's tree nodes, and read any of them as a forest."""

import onnx

from ort_treeop.forest.legacy import read_classifier, read_regressor
from ort_treeop.forest.operator import TreeOperator
from ort_treeop.forest.shape import check_no_cycle
from ort_treeop.forest.v5 import read_v5
from ort_treeop.graphs.attributes import Attributes
from ort_treeop.graphs.builder import ML_DOMAIN
from ort_treeop.graphs.walking import all_nodes

V5, REGRESSOR, CLASSIFIER = "TreeEnsemble", "TreeEnsembleRegressor", "TreeEnsembleClassifier"

_READERS = {V5: read_v5, REGRESSOR: read_regressor, CLASSIFIER: read_classifier}


def is_tree_node(node: onnx.NodeProto) -> bool:
    return node.domain == ML_DOMAIN and node.op_type in _READERS


def is_legacy_node(node: onnx.NodeProto) -> bool:
    return is_tree_node(node) and node.op_type != V5


def tree_nodes(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    """Every tree node of the graph, its subgraphs and the model's functions."""
    return list(filter(is_tree_node, all_nodes(model)))


def read_tree_node(node: onnx.NodeProto) -> TreeOperator:
    """Read a tree node, or refuse it. The forest's indices are in range, and it has no cycle."""
    operator = _READERS[node.op_type](Attributes(node))
    check_no_cycle(operator.forest)
    return operator
