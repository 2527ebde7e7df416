"""Write values as an ONNX model, once. Only what the outputs need is written."""

import collections
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx

from ort_treeop.graphs.builder import (
    IR_VERSION,
    ML_DOMAIN,
    ML_OPSET,
    OPSET,
    OWN_DOMAIN,
    IntList,
    Value,
    tensor_info,
)
from ort_treeop.graphs.walking import upstream
from ort_treeop.runtime.long_attributes import extend_ints
from ort_treeop.version import __version__

MOST_FUNCTIONS = 8
"""The plugin knows each fused operator by so many names. Any further one is left unfused."""
_OPSETS = [onnx.helper.make_opsetid("", OPSET), onnx.helper.make_opsetid(ML_DOMAIN, ML_OPSET)]


class Output(NamedTuple):
    info: onnx.ValueInfoProto
    value: Value

    @classmethod
    def of(cls, name: str, value: Value, shape: Sequence[int]) -> "Output":
        """`shape` leaves out the axis of the rows."""
        return cls(tensor_info(name, value.dtype, shape), value)


def values_behind(roots: Iterable[Value], ends: Iterable[Value] = ()) -> list[Value]:
    """List the roots and all that they are made from, as far back as `ends`, inputs first."""
    stops = set(ends)
    return upstream(roots, lambda value: () if value in stops else value.inputs)


def fused(operator: str, arguments: Sequence[Value], result: Value, **attributes: Any) -> Value:
    """Make one node of ours that computes `result`. Its standard nodes become a function."""
    body = onnx.FunctionProto(domain=OWN_DOMAIN, opset_import=_OPSETS, attribute=attributes)
    body.input[:], body.output[:] = [f"input_{n}" for n in range(len(arguments))], ["output"]
    write_nodes(body.node, {"output": result}, dict(zip(arguments, body.input, strict=True)))
    return Value(
        operator, tuple(arguments), attributes, OWN_DOMAIN, result.dtype, result.width, body=body
    )


def write_model(
    name: str,
    inputs: Sequence[Value],
    outputs: Sequence[Output],
    *,
    standalone: bool = True,
    like: onnx.ModelProto | None = None,
) -> onnx.ModelProto:
    """Write the model.

    standalone: give it the functions with which it also runs without the plugin.
    like: the file that some of the values were read from. Its opsets and functions are kept.
    """
    model = onnx.ModelProto(
        ir_version=IR_VERSION, producer_name="ort-treeop", producer_version=__version__
    )
    model.opset_import.extend(like.opset_import if like else _OPSETS)
    if like is not None:
        model.ir_version = like.ir_version
        model.functions.extend(f for f in like.functions if standalone or f.domain != OWN_DOMAIN)
    graph, counts = model.graph, collections.Counter[str]()
    graph.name = name
    for value in inputs:
        graph.input.append(value.attributes["info"])
        if "default" in value.attributes:  # In ONNX, an input that has an initializer is optional.
            default = value.attributes["default"]
            graph.initializer.append(onnx.numpy_helper.from_array(default, value.name))
    graph.output.extend(each.info for each in outputs)
    results = {each.info.name: each.value for each in outputs}

    def finish(value: Value, node: onnx.NodeProto) -> None:
        if value.domain == OWN_DOMAIN and value.width and node.output[0] not in results:
            graph.value_info.append(tensor_info(node.output[0], value.dtype, [value.width]))
        if value.body is None or not standalone:
            return
        counts[value.operator] += 1
        if counts[value.operator] > MOST_FUNCTIONS:
            _inline(graph, value.body)
            return
        node.op_type += str(counts[value.operator]) * (counts[value.operator] > 1)
        model.functions.append(value.body)
        model.functions[-1].name = node.op_type

    write_nodes(graph.node, results, {value: value.name for value in inputs}, finish=finish)
    has_own = any(node.domain == OWN_DOMAIN for node in graph.node)
    if has_own and all(opset.domain != OWN_DOMAIN for opset in model.opset_import):
        model.opset_import.add(domain=OWN_DOMAIN, version=1)
    return model


def write_nodes(
    nodes: Any,
    results: Mapping[str, Value],
    given: Mapping[Value, str],
    prefix: str = "",
    finish: Callable[[Value, onnx.NodeProto], None] | None = None,
) -> None:
    """Append to a graph's `nodes` those that compute the named `results` from the `given` values.

    Other names start with `prefix`. `finish` is called after each node.
    """
    order = [each for each in values_behind(results.values(), given) if each not in given]
    names, copies = dict(given), []
    for name, value in results.items():
        if names.setdefault(value, name) != name:
            copies.append(Value("Identity", (value,)))
            names[copies[-1]] = name
    fixed = {*names, *(each for each in order if each.name)}
    taken = {*names.values(), *(each.name for each in order)}
    taken.update(each.original.name for each in order if each.original is not None)
    numbers, extras = itertools.count(), {}

    def unused(operator: str) -> str:
        return next(name for n in numbers if (name := f"{prefix}{operator}_{n}") not in taken)

    for value in order:
        if value not in names:
            names[value] = value.name or unused(value.operator)
        if value.operator == "Output":
            extras[value.inputs[0], value.attributes["index"]] = names[value]
    for value in (*order, *copies):
        if value.operator in ("Output", "Absent"):
            continue
        node = nodes.add()
        if value.original is None:
            _describe(node, value, unused(value.operator) if value in fixed else names[value])
        else:
            node.CopyFrom(value.original)
        read = value.inputs if value.original is None else value.inputs[: len(node.input)]
        node.input[:] = ["" if each.operator == "Absent" else names[each] for each in read]
        others = (extras.get((value, n)) or unused("Output") for n in range(1, value.n_outputs))
        node.output[:] = [names[value], *others]
        if finish is not None:
            finish(value, node)


def _describe(node: onnx.NodeProto, value: Value, name: str) -> None:
    node.op_type, node.domain = value.operator, value.domain
    node.name = f"{name}: {value.note}" if value.note else name
    for key, text in value.properties.items():
        node.metadata_props.add(key=key, value=text)
    for key, given in value.attributes.items():
        if isinstance(given, IntList):
            extend_ints(node.attribute.add(name=key, type=onnx.AttributeProto.INTS), given.values)
        elif isinstance(given, np.ndarray):
            tensor = node.attribute.add(name=key, type=onnx.AttributeProto.TENSOR).t
            if given.dtype in (np.dtype("<f4"), np.dtype("<f8")):  # This saves a copy.
                tensor.dims.extend(given.shape)
                tensor.data_type = onnx.helper.np_dtype_to_tensor_dtype(given.dtype)
                tensor.raw_data = given.tobytes()
            else:
                tensor.CopyFrom(onnx.numpy_helper.from_array(given))
        else:
            node.attribute.append(onnx.helper.make_attribute(key, given))


def _inline(graph: onnx.GraphProto, body: onnx.FunctionProto) -> None:
    """Put a function's nodes in place of the graph's last node, which calls it."""
    call = graph.node.pop()
    outer = dict(zip([*body.input, *body.output], [*call.input, *call.output], strict=True))
    for inner in body.node:
        graph.node.append(inner)
        node = graph.node[-1]
        node.name = f"{call.name}/{node.name}"
        for names in (node.input, node.output):
            names[:] = [outer.get(name, f"{call.name}/{name}") for name in names]
