"""Find a model's tree nodes, and read any of them as a forest."""

import copy

import onnx
from onnx import numpy_helper

from ort_treeop.errors import TreeOpError
from ort_treeop.forest.legacy import read_classifier, read_regressor
from ort_treeop.forest.operator import TreeOperator
from ort_treeop.forest.shape import check_no_cycle
from ort_treeop.forest.v5 import read_ordered, read_v5
from ort_treeop.graphs.attributes import Attributes
from ort_treeop.graphs.builder import ML_DOMAIN, ORDERED_TREES, OWN_DOMAIN
from ort_treeop.graphs.walking import all_nodes, naming

V5, REGRESSOR, CLASSIFIER = "TreeEnsemble", "TreeEnsembleRegressor", "TreeEnsembleClassifier"

_READERS = {V5: read_v5, REGRESSOR: read_regressor, CLASSIFIER: read_classifier}

# The readers know these attributes. Hit rates are only hints about speed.
_COMMON = "nodes_featureids nodes_modes nodes_truenodeids nodes_falsenodeids nodes_hitrates"
_COMMON += " nodes_missing_value_tracks_true post_transform"
_LEGACY = f"{_COMMON} nodes_treeids nodes_nodeids nodes_values nodes_values_as_tensor"
_LEGACY += " nodes_hitrates_as_tensor base_values base_values_as_tensor"
_ATTRIBUTES = {
    V5: f"{_COMMON} n_targets aggregate_function tree_roots nodes_splits nodes_trueleafs"
    " nodes_falseleafs membership_values leaf_targetids leaf_weights",
    REGRESSOR: f"{_LEGACY} n_targets aggregate_function target_treeids target_nodeids target_ids"
    " target_weights target_weights_as_tensor",
    CLASSIFIER: f"{_LEGACY} classlabels_int64s classlabels_strings class_treeids class_nodeids"
    " class_ids class_weights class_weights_as_tensor",
}


def is_tree_node(node: onnx.NodeProto) -> bool:
    return is_standard_node(node) or _is_ordered(node)


def is_standard_node(node: onnx.NodeProto) -> bool:
    return node.domain == ML_DOMAIN and node.op_type in _READERS


def _is_ordered(node: onnx.NodeProto) -> bool:
    return node.domain == OWN_DOMAIN and node.op_type[: len(ORDERED_TREES)] == ORDERED_TREES


def is_legacy_node(node: onnx.NodeProto) -> bool:
    return is_standard_node(node) and node.op_type != V5


def tree_nodes(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    """List every tree node of the graph, its subgraphs and the model's functions."""
    # The function for OrderedTrees holds the trees of its call again.
    bodies = [node for each in model.functions if each.domain == OWN_DOMAIN for node in each.node]
    hidden = set(map(id, bodies))
    return [node for node in all_nodes(model) if is_tree_node(node) and id(node) not in hidden]


def with_standard_nodes(model: onnx.ModelProto) -> onnx.ModelProto:
    """Give the model with a TreeEnsemble of the same trees for each OrderedTrees.

    It serves to describe those trees. Its answers lack their base.
    """
    if not any(map(_is_ordered, model.graph.node)):
        return model
    model = copy.deepcopy(model)
    for node in filter(_is_ordered, model.graph.node):
        kept = {each.name: each for each in node.attribute if each.name in _ATTRIBUTES[V5].split()}
        weights, splits = (
            numpy_helper.to_array(kept[name].t) for name in ("leaf_weights", "nodes_splits")
        )
        kept["leaf_weights"].t.CopyFrom(numpy_helper.from_array(weights.astype(splits.dtype)))
        plain = onnx.NodeProto(attribute=kept.values())
        node.domain, node.op_type = ML_DOMAIN, V5
        del node.input[1:], node.attribute[:]
        node.MergeFrom(plain)
    return model


def refuse_unknown_attributes(model: onnx.ModelProto) -> None:
    """Refuse an attribute that we do not know. The kernel cannot, as a plugin cannot list them."""
    for node in filter(is_standard_node, all_nodes(model)):
        for attribute in node.attribute:
            if attribute.name not in _ATTRIBUTES[node.op_type].split():
                writer = f"{model.producer_name!s} {model.producer_version!s}".strip()
                with naming(node):
                    raise TreeOpError(
                        f"its attribute {attribute.name!r} is unknown, and might change the answers"
                        + f" (the file was written by {writer!r})" * bool(writer)
                    )


def read_tree_node(node: onnx.NodeProto) -> TreeOperator:
    """Read a tree node, or refuse it. The forest's indices are in range, and it has no cycle."""
    operator = (read_ordered if _is_ordered(node) else _READERS[node.op_type])(Attributes(node))
    check_no_cycle(operator.forest)
    return operator
