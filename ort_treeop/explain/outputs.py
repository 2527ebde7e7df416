"""The graph outputs `contributions` and `leaves`, and what a file says about them."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np
import onnx

from ort_treeop.conversion.margin import Margin
from ort_treeop.conversion.writer.offsets import BASE_MARGIN
from ort_treeop.errors import TreeOpError
from ort_treeop.explain.columns import ExplainedColumns
from ort_treeop.explain.nodes import add_leaves_node, add_shap_node
from ort_treeop.forest.limits import check_bytes
from ort_treeop.graphs.builder import OWN_DOMAIN, Graph, import_own_domain
from ort_treeop.metadata import Metadata, read_metadata, write_metadata

CONTRIBUTIONS = "contributions"
LEAVES = "leaves"
_NAMES = "explain/"


class Legend(NamedTuple):
    """What the columns of `contributions` are, but for the last, which is the base value."""

    names: list[str]
    sources: list[int | None]
    """The column of `X`, or None for a mixture of several."""
    wrappers: list[str]


def add_explanations(model: onnx.ModelProto, margin: Margin) -> None:
    """Give a converted model both outputs. Its scores' type is that of `contributions` too."""
    metadata = read_metadata(model)
    assert metadata is not None
    scores = model.graph.input[0].type.tensor_type.elem_type
    add_contributions(model, margin, metadata, onnx.helper.tensor_dtype_to_np_dtype(scores))
    add_leaves(model, margin)
    attributes = (attribute for node in model.graph.node for attribute in node.attribute)
    check_bytes(sum(part.ByteSize() for part in (*model.graph.metadata_props, *attributes)) + 2**16)


def add_contributions(
    model: onnx.ModelProto, margin: Margin, metadata: Metadata, dtype: np.dtype
) -> None:
    if margin.obstacle:
        raise TreeOpError(f"the model has no exact SHAP values, as {margin.obstacle}")
    graph, columns = _graph_of(model), ExplainedColumns(margin, metadata)
    parts = [add_shap_node(graph, summand, columns) for summand in margin.summands]
    if metadata.base_margin != "none":
        parts.append(_offsets(graph, len(columns.all)))
    total = functools.reduce(functools.partial(graph.add, "Add"), parts)
    shape = [len(columns.all) + 1, margin.summands[0].forest.n_targets]
    if shape[-1] == 1:
        total, shape = graph.add("Squeeze", total, graph.integers([2])), shape[:1]
    if dtype != graph.dtype:
        total = graph.cast(total, dtype)
    graph.output(CONTRIBUTIONS, total, shape, dtype)
    sources = [None if column.mixture else column.sources[0] for column in columns.all]
    legend = Legend(columns.names, sources, list(margin.wrappers))
    write_metadata(model, dataclasses.replace(metadata, contributions=legend._asdict()))


def _offsets(graph: Graph, n_columns: int) -> str:
    """What the input `base_margin` changes: the base value alone, and nothing if it is not fed."""
    default = next(each for each in graph.proto.initializer if each.name == BASE_MARGIN)
    given = graph.cast(BASE_MARGIN, graph.dtype)
    change = graph.add("Sub", given, onnx.numpy_helper.to_array(default))
    change = graph.add("Unsqueeze", change, graph.integers([1]))
    return graph.add("Pad", change, graph.integers([0, n_columns, 0, 0, 0, 0]))


def add_leaves(model: onnx.ModelProto, margin: Margin) -> None:
    """The trees of several members stand side by side."""
    if not margin.summands:
        raise TreeOpError("the model is not one set of trees: apply its members one by one")
    graph = _graph_of(model)
    parts = [add_leaves_node(graph, summand) for summand in margin.summands]
    leaves = parts[0] if len(parts) == 1 else graph.add("Concat", *parts, axis=1)
    shape = margin.leaf_shape
    if shape is None:
        shape = (sum(len(summand.forest.roots) for summand in margin.summands),)
    else:
        leaves = graph.add("Reshape", leaves, graph.integers([0, *shape]))
    graph.output(LEAVES, leaves, shape, np.int32)


def read_legend(metadata: Metadata) -> Legend:
    try:
        return Legend(*(list((metadata.contributions or {})[name]) for name in Legend._fields))
    except (LookupError, TypeError) as error:
        raise TreeOpError("the model's contributions metadata is lost or damaged") from error


def explaining_outputs(model: onnx.ModelProto) -> set[str]:
    """Those of the two outputs that we gave the model."""
    if all(opset.domain != OWN_DOMAIN for opset in model.opset_import):
        return set()
    return {value.name for value in model.graph.output} & {CONTRIBUTIONS, LEAVES}


def _graph_of(model: onnx.ModelProto) -> Graph:
    import_own_domain(model)
    return Graph(np.float64, model.graph, _NAMES)
