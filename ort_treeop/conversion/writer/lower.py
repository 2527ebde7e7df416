"""The one function that writes a model as ONNX."""

import dataclasses
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from ort_treeop.categories.times import TIME_TYPES
from ort_treeop.columns.graph import nodes_behind
from ort_treeop.columns.types import TypeRules
from ort_treeop.conversion.model import Model
from ort_treeop.conversion.monotone.moving import without_scaling
from ort_treeop.conversion.writer.background import Background, Link, against_background, summed
from ort_treeop.conversion.writer.explaining import CONTRIBUTIONS, LEAVES, contributions, leaves
from ort_treeop.conversion.writer.inputs import (
    ASSEMBLED,
    NamedInput,
    assembled,
    check_names,
    offsets_input,
)
from ort_treeop.conversion.writer.labels import label_output
from ort_treeop.conversion.writer.lowering import Lowering
from ort_treeop.errors import TreeOpError
from ort_treeop.forest import limits
from ort_treeop.forest.limits import MAX_FEATURES, check_bytes, check_count
from ort_treeop.graphs.builder import Graph, tensor_info
from ort_treeop.graphs.formulas import fuse_formulas
from ort_treeop.graphs.optimizers import protect_arithmetic
from ort_treeop.graphs.writing import Output, write_model
from ort_treeop.metadata import REFUSED, Metadata, write_metadata

MARGINS = "margins"
TREE_SUM = "tree_sum"
"""An output for the check of SHAP values: what they add up to, from plain tree nodes."""
ANSWERS = frozenset(["prediction", "label", "probabilities", "scores", REFUSED])


class FreeTextError(TreeOpError):
    """The model reads free text, so it has no file."""


@dataclass(frozen=True)
class Target:
    """This says which graph of a model to write."""

    dtype: np.dtype | None = None
    """The type of `X`, and of a file's scores. By default, the model's own."""
    forms: tuple[bool, ...] | None = None
    """What `TypeRules.forms` gives for the columns' types. By default, for the model's own."""
    inputs: Mapping[int, NamedInput] | None = None
    """An input for each column that is read, in place of `X`."""
    outputs: Collection[str] = ANSWERS
    """Those to write, as far as the model has them."""
    offsets: bool = False
    """Add the optional input `base_margin`, if the trainer has offsets."""
    is_file: bool = True
    """If not, the graph is for Predictor's own session. It then needs the plugin, names no columns,
    has the trainer's own bits, and gives SHAP values in float64."""
    takes_terms: bool = False
    """Write a file even for free text. It takes the terms, so only our own tools can use it."""
    background: Background | None = None
    """Write only the output that `against_background` gives, besides any of the answers."""


def lower(model: Model, target: Target = Target()) -> onnx.ModelProto:
    metadata, graph = model.metadata, Graph(model.dtype if target.dtype is None else target.dtype)
    _check_input_kinds(metadata, graph.dtype, target)
    width = check_count("features", metadata.n_features, MAX_FEATURES)
    if target.inputs is None:
        inputs = [rows := graph.input("X", width)]
    else:
        inputs, rows = assembled(graph, target.inputs, width)
    offsets, notes = None, dict[str, Any](base_margin="none")
    if target.offsets and metadata.base_margin != "none":
        offsets = offsets_input(graph, model.default_offsets)
        inputs, notes = [*inputs, offsets], {}
    forms = TypeRules.of(metadata).own_forms if target.forms is None else target.forms
    model = without_scaling(model, forms, graph.dtype)

    if target.background and target.background.scale == "probability":
        # The slope between two close rows needs more digits than float32 has.
        rows = graph.cast(rows, np.float64)
    lowering = Lowering(rows, forms, offsets, own_bits=not (target.is_file or target.background))
    scores = graph.dtype if target.is_file else np.dtype(metadata.answer_dtype)
    outputs = _head(lowering, model, target.outputs, scores)
    notes["tree_columns"] = lowering.tree_columns()
    if target.background is not None:
        output, notes["contributions"] = against_background(
            lowering, model.tree_sum, metadata, target.background, lambda: _link(lowering, model)
        )
        outputs.append(output)
    elif CONTRIBUTIONS in target.outputs:
        dtype = graph.dtype if target.is_file else np.dtype(np.float64)
        output, notes["contributions"] = contributions(lowering, model.tree_sum, metadata, dtype)
        outputs.append(output)
    if LEAVES in target.outputs:
        outputs.append(leaves(lowering, model.tree_sum))
    if TREE_SUM in target.outputs:
        outputs.append(_tree_sum(lowering, model))
    inputs = [*inputs, *(each.finished() for each in lowering.terms.values())]
    if target.is_file:
        lowering.name_tree_columns()

    if target.inputs is not None:
        check_names([each.name for each in inputs], [each.info.name for each in outputs])

    protect_arithmetic(each.value for each in outputs)
    fuse_formulas(each.value for each in outputs)
    proto = write_model(metadata.trainer, inputs, outputs, standalone=target.is_file)
    if target.inputs is not None:
        proto.graph.value_info.append(tensor_info(ASSEMBLED, graph.dtype, [width]))
    notes["inputs"] = "matrix" if target.inputs is None else "columns"
    write_metadata(proto, dataclasses.replace(metadata, **notes))
    _check_final_size(proto)
    return proto


def _check_input_kinds(metadata: Metadata, dtype: np.dtype, target: Target) -> None:
    kinds = {table.value_type for table in metadata.categories}
    if "text" in kinds and target.is_file and not target.takes_terms:
        raise FreeTextError(
            "ONNX cannot split text exactly as scikit-learn does, so this model has no ONNX file: "
            "give the Pipeline itself to Predictor, which can be pickled, or to ort-treeop predict"
        )
    if kinds & TIME_TYPES.keys() and dtype != np.float64:
        raise TreeOpError("float32 cannot hold a date's microseconds: use the default dtype")


def _head(
    lowering: Lowering, model: Model, wanted: Collection[str], dtype: np.dtype
) -> list[Output]:
    head, classes, outputs = model.head, model.metadata.classes, []
    if "winner" in head and "label" in wanted:
        winners = lowering.matrix(head["winner"], np.int64)
        outputs.append(label_output(model.labels or classes, winners))
    graph = Graph(dtype)
    for name in ("prediction", "probabilities", "scores", MARGINS):
        if name in head and name in wanted:
            value, shape = lowering.matrix(head[name], graph.dtype), [len(head[name])]
            if name == "probabilities" and len(classes) > 1:
                shape = [len(classes), shape[0] // len(classes)]
                value = graph.add("Reshape", value, graph.integers([0, *shape]))
            outputs.append(Output.of(name, value, shape))
    if REFUSED in head and REFUSED in wanted:
        outputs.append(
            Output.of(REFUSED, graph.as_vector(lowering.matrix(head[REFUSED], bool)), [])
        )
    return outputs


def _link(lowering: Lowering, model: Model) -> Link:
    probabilities = model.head["probabilities"]
    nodes = {
        id(n.params["forest"]): n for n in nodes_behind([probabilities]) if n.function == "trees"
    }
    terms = model.tree_sum.terms if model.tree_sum.terms[1:] else ()
    members = [lowering.matrix(nodes[id(term.forest)].columns) for term in terms]
    return Link(lowering.matrix(probabilities), members)


def _tree_sum(lowering: Lowering, model: Model) -> Output:
    total = summed(model.tree_sum.terms)
    return Output.of(TREE_SUM, lowering.matrix(total), [len(total)])


def _count_of_floats(tensor: onnx.TensorProto) -> int:
    is_real = tensor.data_type in (onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE)
    return tensor.dims[0] if is_real and len(tensor.dims) == 1 else 0


def _check_final_size(proto: onnx.ModelProto) -> None:
    """A tree node is checked before it is built, but large constants may still tip the scale."""
    entries = (*proto.metadata_props, *proto.graph.metadata_props, *proto.functions)
    attributes = [attribute for node in proto.graph.node for attribute in node.attribute]
    counts = [len(each.ints) or _count_of_floats(each.t) for each in attributes]
    lists = [each for each, count in zip(attributes, counts, strict=True) if count]
    others = (*entries, *(each for each, n in zip(attributes, counts, strict=True) if not n))
    size = sum(part.ByteSize() for part in others) + 2**16
    # Only a huge model needs its lists encoded to be measured: an entry takes at most 11 bytes.
    if size + 11 * sum(counts) + 256 * len(lists) > limits.MAX_FILE_BYTES:
        check_bytes(size + sum(each.ByteSize() for each in lists))
