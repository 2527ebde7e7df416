"""Raise a model's opsets to those that the rewritten nodes need, keeping its meaning."""

from typing import Any

import onnx
import onnx.inliner
import onnx.version_converter

from ort_treeop.errors import TreeOpError
from ort_treeop.graphs.attributes import Attributes
from ort_treeop.graphs.builder import IR_VERSION, ML_DOMAIN, ML_OPSET, OPSET
from ort_treeop.graphs.walking import all_nodes

_OLDEST_OPSET = 11
_ONNX_ERRORS = (
    RuntimeError,
    ValueError,
    IndexError,
    onnx.checker.ValidationError,
    onnx.shape_inference.InferenceError,
    onnx.version_converter.ConvertError,
)


def opset_versions(model: onnx.ModelProto) -> dict[str, int]:
    """Exporters may list a domain twice; the last entry counts."""
    return {
        "" if entry.domain == "ai.onnx" else entry.domain: entry.version
        for entry in model.opset_import
    }


def without_functions(model: onnx.ModelProto) -> onnx.ModelProto:
    """The model, or a copy in which each call of a local function is replaced by its body."""
    _require_text_names(model)
    if not model.functions:
        return model
    try:
        return onnx.inliner.inline_local_functions(model, convert_version=True)
    except _ONNX_ERRORS as error:
        raise TreeOpError(f"cannot inline the model's functions: {error}") from error


def _require_text_names(model: onnx.ModelProto) -> None:
    """protobuf hands over a name that is not UTF-8 as bytes, and will not take it back."""
    names = [entry.domain for entry in model.opset_import]
    for node in all_nodes(model):
        names += [node.op_type, node.domain, *node.input, *node.output]
    for name in names:
        if not isinstance(name, str):
            raise TreeOpError(f"the model is damaged: the name {name!r:.60} is not valid text")


def with_usable_standard_opset(model: onnx.ModelProto) -> onnx.ModelProto:
    """The model or a copy, with no local functions, and standard nodes of opset 11 or later."""
    model = without_functions(model)
    version = opset_versions(model).get("", OPSET)
    if version >= _OLDEST_OPSET or all(
        node.domain not in ("", "ai.onnx") for node in all_nodes(model)
    ):
        return model
    try:
        raised = onnx.version_converter.convert_version(model, _OLDEST_OPSET)
    except _ONNX_ERRORS as error:
        raise TreeOpError(
            f"cannot raise the model's opset from {version} to {_OLDEST_OPSET}: {error}"
        ) from error
    # The converter replaces what the outputs declare with what it infers.
    del raised.graph.output[:]
    raised.graph.output.extend(model.graph.output)
    return raised


def declare_opsets(model: onnx.ModelProto) -> None:
    versions = opset_versions(model)
    if versions.get("", 0) < _OLDEST_OPSET:
        versions[""] = OPSET
    versions[ML_DOMAIN] = max(versions.get(ML_DOMAIN, 0), ML_OPSET)
    del model.opset_import[:]
    for domain, version in versions.items():
        model.opset_import.add(domain=domain, version=version)
    model.ir_version = max(model.ir_version, IR_VERSION)


def upgrade_label_encoder(node: onnx.NodeProto, input_type: onnx.TypeProto) -> None:
    """Version 1 had one list of strings, and mapped to or from positions as its input required."""
    old = Attributes(node)
    names = old.strings("classes_strings")
    positions = range(len(names))
    new: dict[str, Any] = {
        "default_int64": old.integer("default_int64"),
        "keys_strings": names,
        "values_int64s": positions,
    }
    if input_type.tensor_type.elem_type != onnx.TensorProto.STRING:
        default = old.string("default_string")
        new = {"default_string": default, "keys_int64s": positions, "values_strings": names}
    if not names:
        raise TreeOpError("classes_strings is empty")
    del node.attribute[:]
    node.attribute.extend(
        onnx.helper.make_attribute(name, value) for name, value in new.items() if value is not None
    )
