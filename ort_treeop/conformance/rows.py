"""Make input rows that land on and beside a model's own thresholds."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import onnx
from onnx import helper

from ort_treeop.conformance.nodes import (
    MODES,
    V5,
    all_nodes,
    is_tree_node,
    read_attributes,
    tree_nodes,
)
from ort_treeop.errors import TreeOpError

MOST_CELLS = 2**27
_ODD_VALUES = np.array([np.nan, np.nan, np.nan, np.nan, np.inf, -np.inf, 0.0, -0.0])


@dataclass(frozen=True, eq=False)
class _Tests:
    """The values that columns of one tensor are compared with: pairs, in two arrays."""

    columns: np.ndarray
    values: np.ndarray

    def where(self, keep: np.ndarray) -> "_Tests":
        return _Tests(self.columns[keep], self.values[keep])


def rows_around_thresholds(
    model: onnx.ModelProto, count: int, *, seed: int = 0, odd_share: float = 0.02
) -> dict[str, np.ndarray]:
    """Return `count` rows for each input of the model, as the feeds of `session.run`.

    A cell is one of its column's thresholds or set members, the value one step to either side of
    it, or a value between two of them. `odd_share` of the float cells are NaN, infinite or zero.
    Thresholds are traced back through scaling and column selection; any other operator is taken
    to keep its columns. A batch size that the model fixes is ignored: the caller slices.
    """
    random = np.random.default_rng(seed)
    constants = {tensor.name for tensor in model.graph.initializer}
    tests = _trace_to_inputs(model)
    feeds = {}
    for info in model.graph.input:
        if info.name in constants:
            continue
        if not info.type.tensor_type.elem_type:
            raise TreeOpError(f"cannot make rows for the input {info.name!r}: it is not a tensor")
        dtype = helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type)
        found = _merge(tests[info.name])
        shape = _shape(info, count, columns_used=int(found.columns.max(initial=0)) + 1)
        width = math.prod(shape[1:])
        if count * width > MOST_CELLS:
            raise TreeOpError(
                f"cannot make {count:,} rows of {width:,} columns for the input {info.name!r}: "
                f"the limit is {MOST_CELLS:,} cells"
            )
        if dtype.kind == "O":
            feeds[info.name] = random.choice(_known_strings(model), shape)
            continue
        with np.errstate(all="ignore"):
            cells = _draw(found, (count, width), dtype, random)
        if dtype.kind == "f":
            odd = random.random(cells.shape) < odd_share
            cells[odd] = random.choice(_ODD_VALUES, np.count_nonzero(odd))
        feeds[info.name] = cells.reshape(shape)
    return feeds


def _shape(info: onnx.ValueInfoProto, count: int, columns_used: int) -> tuple[int, ...]:
    sizes = [dim.dim_value for dim in info.type.tensor_type.shape.dim] or [0, 0]
    if len(sizes) == 1 and columns_used > 1:
        raise TreeOpError(f"cannot make rows for the input {info.name!r}: it has no batch axis")
    return (count, *(size if size > 0 else columns_used for size in sizes[1:]))


def _draw(
    tests: _Tests, shape: tuple[int, int], dtype: np.dtype, random: np.random.Generator
) -> np.ndarray:
    tests = tests.where(~np.isnan(tests.values))
    order = np.argsort(tests.columns, kind="stable")
    values = np.append(tests.values[order], 0.0)
    starts = np.searchsorted(tests.columns[order], np.arange(shape[1] + 1))
    counts = np.diff(starts)

    def pick() -> np.ndarray:
        chosen = values[starts[:-1] + (random.random(shape) * counts).astype(np.int64)]
        # An untested column may still feed arithmetic, or be a category: small integers suit both.
        return np.where(counts > 0, chosen, random.integers(0, 4, shape))

    first, second = pick(), pick()
    between = first + (second - first) * random.random(shape) + random.normal(0, 1e-3, shape)
    kind = random.integers(0, 5, shape)
    cells = np.where((kind == 4) & np.isfinite(between), between, first)
    if dtype.kind == "b":
        return kind % 2 == 0
    if dtype.kind != "f":
        limits = np.iinfo(dtype)
        cells = np.floor(cells) + (kind == 2) - (kind == 3)
        return cells.clip(limits.min, np.nextafter(float(limits.max), 0)).astype(dtype)
    cells = cells.astype(dtype)
    towards = np.select([kind == 2, kind == 3], [np.inf, -np.inf], cells).astype(dtype)
    return np.nextafter(cells, towards)


def _known_strings(model: onnx.ModelProto) -> np.ndarray:
    """The strings that the model's encoders know, and one that they are unlikely to."""
    names = ("keys_strings", "cats_strings", "classes_strings")
    encoders = (node for node in all_nodes(model.graph.node) if not is_tree_node(node))
    lists = [known for node in encoders for known in read_attributes(node, names).values()]
    return np.concatenate([np.array(["(unseen)"], object), *lists])


def _merge(tests: list[_Tests]) -> _Tests:
    tests = list(dict.fromkeys(tests))  # Paths that fork and join again bring the same tests.
    if len(tests) == 1:
        return tests[0]
    columns = np.concatenate([np.empty(0, np.int64), *(part.columns for part in tests)])
    return _Tests(columns, np.concatenate([np.empty(0), *(part.values for part in tests)]))


def _node_tests(node: onnx.NodeProto) -> _Tests:
    names = ("nodes_featureids", "nodes_modes", "nodes_splits", "nodes_values", "membership_values")
    found = {name: np.ravel(value) for name, value in read_attributes(node, names).items()}
    nothing = np.empty(0, np.int64)
    columns, modes = found.get("nodes_featureids", nothing), found.get("nodes_modes", nothing)
    values = found.get("nodes_splits" if node.op_type == V5 else "nodes_values", nothing)
    if not len(columns) == len(modes) == len(values) or values.dtype.kind not in "fiu":
        raise TreeOpError(f"the nodes_* attributes of the {node.op_type} node do not fit together")
    tests = _Tests(columns.astype(np.int64), values.astype(np.float64))
    if node.op_type != V5:
        return tests.where(modes.astype(object) != "LEAF")
    is_set = modes == MODES.index("MEMBER")
    members = found.get("membership_values", nothing).astype(np.float64)
    set_numbers = np.cumsum(np.isnan(members))
    owned = set_numbers < np.count_nonzero(is_set)
    sets = _Tests(tests.columns[is_set][set_numbers[owned]], members[owned])
    return _merge([tests.where(~is_set), sets])


def _trace_to_inputs(model: onnx.ModelProto) -> dict[str, list[_Tests]]:
    """Carry each tree node's tests back through the graph, to the tensors that it is made from."""
    tests: dict[str, list[_Tests]] = defaultdict(list)
    nodes = list(all_nodes(model.graph.node))
    graph = _Graph(model, nodes)
    for node in reversed(nodes):
        if is_tree_node(node) and node.input:
            tests[node.input[0]].append(_node_tests(node))
        elif wanted := [part for output in node.output for part in tests.pop(output, [])]:
            for name, part in graph.step_back(node, _merge(wanted)):
                tests[name].append(part)
    if not any(tests[info.name] for info in model.graph.input):
        # The trees are in a function, or in a loop body with inputs of its own.
        everything = [_node_tests(node) for node in tree_nodes(model)]
        tests.update({info.name: everything for info in model.graph.input})
    return tests


class _Graph:
    """The constants and widths that tracing needs."""

    def __init__(self, model: onnx.ModelProto, nodes: list[onnx.NodeProto]) -> None:
        self._constants = {tensor.name: tensor for tensor in model.graph.initializer}
        self._widths: dict[str, int] = {}
        if any(node.op_type == "Concat" for node in nodes):
            others = [node for node in model.graph.node if not is_tree_node(node)]
            graph = helper.make_graph(others, "g", model.graph.input, [], model.graph.initializer)
            light = helper.make_model(graph, opset_imports=model.opset_import)
            inferred = onnx.shape_inference.infer_shapes(light).graph
            for info in (*inferred.input, *inferred.value_info):
                if dims := info.type.tensor_type.shape.dim:
                    self._widths[info.name] = dims[-1].dim_value

    def step_back(self, node: onnx.NodeProto, tests: _Tests) -> Iterator[tuple[str, _Tests]]:
        """The tests on a node's output, as tests on its inputs."""
        sources = [name for name in node.input if name not in self._constants]
        if node.op_type == "Scaler":
            found = read_attributes(node)
            scale, offset = (
                np.take(found.get(name, [neutral]), tests.columns, mode="clip")
                for name, neutral in (("scale", 1), ("offset", 0))
            )
            with np.errstate(all="ignore"):
                tests = replace(tests, values=tests.values / scale + offset)
        elif node.op_type in ("Gather", "ArrayFeatureExtractor") and len(sources) == 1:
            if (indices := self._constants.get(node.input[-1])) is not None:
                chosen = onnx.numpy_helper.to_array(indices).ravel()
                tests = tests.where((tests.columns >= 0) & (tests.columns < len(chosen)))
                tests = replace(tests, columns=chosen[tests.columns].astype(np.int64))
        elif node.op_type == "Concat" and all(self._widths.get(name) for name in node.input):
            for name in node.input:
                yield name, tests.where((tests.columns >= 0) & (tests.columns < self._widths[name]))
                tests = replace(tests, columns=tests.columns - self._widths[name])
            return
        for name in sources:
            yield name, tests
