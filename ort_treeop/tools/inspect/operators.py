"""Read each tree operator of a model as a forest, with what our kernel plans for it."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper

from ort_treeop.conformance import builders, nodes
from ort_treeop.diagnostics import KernelReport, TracedSession
from ort_treeop.errors import TreeOpError
from ort_treeop.forest.forest import LEAF, Forest, Mode
from ort_treeop.forest.legacy import read_legacy_node
from ort_treeop.graphs.opsets import with_usable_standard_opset
from ort_treeop.graphs.walking import InputTypes, scopes


@dataclass(frozen=True)
class TreeOperator:
    kernel: KernelReport
    dtype: np.dtype
    """The type of the operator's input."""
    reads_graph_input: bool
    forest: Forest
    labels: list[str]
    """The class behind each target, if the operator itself has classes."""


def read_operators(model: onnx.ModelProto) -> Iterator[TreeOperator]:
    if model.functions:
        model = with_usable_standard_opset(model)
    types, inputs = InputTypes(model), {info.name for info in model.graph.input}
    for scope, (graph, _) in enumerate(scopes(model.graph)):
        for node in filter(nodes.is_tree_node, graph.node):
            dtype = _input_dtype(node, types, scope)
            kernel = _plan(node, dtype)  # It validates the node, so the readers need not.
            forest, labels = (
                (_read_v5(node), []) if node.op_type == nodes.V5 else _read_legacy(node)
            )
            yield TreeOperator(kernel, dtype, node.input[0] in inputs, forest, labels)


def _input_dtype(node: onnx.NodeProto, types: InputTypes, scope: int) -> np.dtype:
    with contextlib.suppress(TreeOpError, KeyError):
        return helper.tensor_dtype_to_np_dtype(types.of(node, scope).tensor_type.elem_type)
    # The input comes from an operator that ONNX does not know, so go by the thresholds.
    double = any(each.t.data_type == onnx.TensorProto.DOUBLE for each in node.attribute)
    half = any(each.t.data_type == onnx.TensorProto.FLOAT16 for each in node.attribute)
    return np.dtype(np.float64 if double else np.float16 if half else np.float32)


def _plan(node: onnx.NodeProto, dtype: np.dtype) -> KernelReport:
    """Load the node alone, so that the rest of the graph need not be one that we can run."""
    inputs = [builders.tensor_info(name, dtype, None) for name in node.input]
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    alone = builders.make_model([node], inputs, outputs, 5 if node.op_type == nodes.V5 else 3)
    options = ort.SessionOptions()
    options.log_severity_level = 4  # The exception says it all.
    try:
        (kernel,) = TracedSession(alone, threads=1, options=options).kernels()
    except TreeOpError:
        raise
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        raise TreeOpError(f"the {node.op_type} node is not valid: {error}") from error
    return kernel


def _read_legacy(node: onnx.NodeProto) -> tuple[Forest, list[str]]:
    legacy = read_legacy_node(node)
    labels = [
        label.decode(errors="replace") if isinstance(label, bytes) else str(label)
        for label in ([] if legacy.labels is None else legacy.labels)
    ]
    return legacy.forest, labels[1:] if legacy.mirror else labels


def _read_v5(node: onnx.NodeProto) -> Forest:
    """The forest lists the splits, and then the leaves."""
    found = nodes.read_attributes(node)
    targets = found["leaf_targetids"]
    n_splits, n_leaves = len(found["nodes_modes"]), len(targets)

    def with_leaves(values: np.ndarray, dtype: type, filler: int = 0) -> np.ndarray:
        return np.append(values, np.full(n_leaves, filler)).astype(dtype)

    def children(side: str) -> np.ndarray:
        positions = found[f"nodes_{side}nodeids"] + n_splits * found[f"nodes_{side}leafs"]
        return with_leaves(positions, np.int32, LEAF)

    missing_true = found.get("nodes_missing_value_tracks_true", ())
    set_nodes = np.flatnonzero(found["nodes_modes"] == Mode.MEMBER).astype(np.int32)
    members = found.get("membership_values", np.empty(0)).astype(np.float64)
    ends_set = np.isnan(members)
    return Forest(
        roots=found["tree_roots"].astype(np.int32),
        true_child=children("true"),
        false_child=children("false"),
        feature=with_leaves(found["nodes_featureids"], np.int32),
        threshold=with_leaves(found["nodes_splits"], np.float64),
        mode=with_leaves(found["nodes_modes"], np.uint8),
        missing_true=with_leaves(missing_true if len(missing_true) else np.zeros(n_splits), bool),
        weight_node=n_splits + np.arange(n_leaves, dtype=np.int32),
        weight_target=targets.astype(np.int32),
        weight_value=found["leaf_weights"].astype(np.float64),
        n_targets=found.get("n_targets", int(targets.max(initial=0)) + 1),
        n_features=None,
        member_node=set_nodes[np.cumsum(ends_set)[~ends_set]],
        member_value=members[~ends_set],
    )
