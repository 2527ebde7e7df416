"""Turn the nodes of a column graph into ONNX values."""

import dataclasses
import functools
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx

from ort_treeop.columns.exponentials import spelled
from ort_treeop.columns.functions import FUNCTIONS
from ort_treeop.columns.graph import (
    INPUT,
    OFFSETS,
    OWN_BITS,
    Column,
    Columns,
    Name,
    Node,
    Precision,
)
from ort_treeop.columns.one_hot import compact_columns, has_one_hot, move_splits, write_one_hot
from ort_treeop.columns.terms import TERMS, TermsValue
from ort_treeop.conversion.writer.cancellation import may_cancel
from ort_treeop.conversion.writer.ordered_trees import add_ordered_trees
from ort_treeop.conversion.writer.tree_node import TreeNode, add_tree_node
from ort_treeop.forest.forest import Forest
from ort_treeop.graphs.builder import Graph, Value
from ort_treeop.graphs.formulas import own_step
from ort_treeop.graphs.reading import read_values
from ort_treeop.graphs.walking import upstream

COLUMN_NAMES = "ort_treeop.column_names"
"""A tree node's key for the names of those of its columns that are not the input's own."""

_NARROW, _WIDE = np.dtype(np.float32), np.dtype(np.float64)


class _WrittenTrees(NamedTuple):
    node: TreeNode
    columns: Columns
    forest: Forest


class Lowering:
    """Makes each node's value once, when it is first needed.

    rows: the matrix `X`.
    forms: for each numbered choice, whether it takes its other form.
    offsets: the input `base_margin`, if the graph has it.
    given: the values of nodes that exist already.
    own_bits: give the trainer's own bits throughout, with operators that only the plugin has.
    """

    def __init__(
        self,
        rows: Value,
        forms: Sequence[bool] = (),
        offsets: Value | None = None,
        given: Mapping[Node, Value] = {},
        own_bits: bool = False,
    ) -> None:
        self._own_bits = own_bits
        self.dtype, self.offsets, self._forms = np.dtype(rows.dtype), offsets, forms
        self._values = {INPUT: rows, **given}
        self.terms: dict[Node, TermsValue] = {}
        self._trees_written: list[_WrittenTrees] = []

    def matrix(self, columns: Columns, dtype: Any = None) -> Value:
        """Give the value of these columns, by default in the narrowest type that holds them."""
        for node in upstream(columns.nodes, self._needs):
            if node not in self._values and node.function != "one_hot":
                value = self._value(node)
                value.width, self._values[node] = node.width, value
        return self._joined(columns, dtype)

    def tree_columns(self) -> tuple[int | None, ...]:
        """Give `Metadata.tree_columns`, once every output has been made."""
        if len(self._trees_written) != 1:
            return ()
        node, columns, _ = self._trees_written[0]
        copies = columns.copied_inputs()
        copies = np.append(copies, copies[node.category_columns])
        is_input = np.array_equal(copies, np.arange(self._values[INPUT].width or 0))
        return () if is_input else tuple(None if n < 0 else n for n in copies.tolist())

    def name_tree_columns(self) -> None:
        """Store on each tree node what to call the columns that it tests."""
        for node, columns, forest in self._trees_written:
            copies = columns.copied_inputs()
            tested = np.unique(forest.feature[forest.is_split])
            renamed = {n: n for n in tested[copies[tested] != tested].tolist()}
            renamed.update(enumerate(node.category_columns, len(columns)))
            names: dict[int, Name] = {place: columns.at(n).name for place, n in renamed.items()}
            if names:
                text = json.dumps(names, default=int, separators=(",", ":"))
                node.trees.properties = {COLUMN_NAMES: text}

    def _needs(self, node: Node) -> Sequence[Node]:
        if node in self._values or node.function == TERMS:
            return ()
        if node.function == "in_order":  # It adds the trees of its first input anew.
            return [*node.parents[0].parents, *node.parents[1:]]
        return self._passed(node).nodes if node.function in ("choose", "first") else node.parents

    def _passed(self, node: Node) -> Columns:
        takes_first = node.function == "first" or self._is_chosen(node.params["choice"])
        return node.inputs[0 if takes_first else 1]

    def _is_chosen(self, choice: int | str) -> bool:
        if choice == OWN_BITS:
            return self._own_bits
        return self.offsets is not None if choice == OFFSETS else self._forms[int(choice)]

    def _value(self, node: Node) -> Value:
        if node.function in ("choose", "first"):
            return self._joined(self._passed(node))
        if node.function == TERMS:
            self.terms[node] = TermsValue(node, f"{TERMS}/{len(self.terms)}")
            return self.terms[node].value
        if node.function == OFFSETS:
            assert self.offsets is not None
            return self.offsets
        if node.function == "in_order":
            return self._in_order(node, **node.params)
        function = FUNCTIONS[node.function]
        inputs = iter(node.inputs)
        count = len(node.inputs) + len(node.constants)
        operands = [
            node.constants[n] if n in node.constants else next(inputs) for n in range(count)
        ]
        numbers = [
            each
            for n, each in enumerate(operands)
            if isinstance(each, Columns) and n not in function.operand_types
        ]
        graph = Graph(self._dtype_of(node.precision, numbers))
        if node.function == "trees":
            return self._trees(graph, node.inputs[0], **node.params)

        if function.step is not None and self._own_bits:
            return own_step(function.step, self._joined(node.inputs[0], graph.dtype), node.width)
        if function.step is not None and function.write is None:
            return self.matrix(spelled(node.function, node.inputs[0], graph.dtype))

        def value(place: int, operand: Any) -> Value:
            dtype = function.operand_types.get(place, graph.dtype)
            is_constant = place in node.constants
            return graph.constant(operand, dtype) if is_constant else self._joined(operand, dtype)

        values, params = [value(*pair) for pair in enumerate(operands)], dict(node.params)
        if "choice" in params:
            params["choice"] = self._is_chosen(params["choice"])
        if node.function == "onnx":
            return graph.cast(self._spliced(values[0], **params), graph.dtype)
        assert function.write is not None
        return function.write(graph, *values, **params)

    def _trees(self, graph: Graph, columns: Columns, forest: Forest, wide_sum: Any = None) -> Value:
        """Write a tree node.

        wide_sum: the scale and base of a trainer that adds in float64, and so keeps the digits of
            a small result beside large terms.
        """
        if graph.dtype == _NARROW and wide_sum is not None and may_cancel(forest, *wide_sum):
            graph = Graph(_WIDE)
        if forest.precision == "float64" and _WIDE in self._dtypes(columns):
            graph = Graph(_WIDE)  # A node tests in the type in which it adds.
        return self._tree_node(
            graph.dtype, columns, forest, functools.partial(add_tree_node, graph)
        )

    def _in_order(self, node: Node, start: Any, factor: float = 1.0) -> Value:
        """Add each tree's value times `factor` in turn, to the second input or else to `start`."""
        trees, graph = node.parents[0], Graph(self._dtype_of(node.precision, []))
        columns, forest = trees.inputs[0], trees.params["forest"]
        if factor != 1:
            forest = dataclasses.replace(forest, weight_value=forest.weight_value * factor)
        given = (
            self._joined(node.inputs[1]) if node.inputs[1:] else np.full(node.width, start, float)
        )
        dtype = self._dtype_of("operands", [columns])
        if not self._own_bits:  # The standard node tests in the type of its weights.
            dtype = np.promote_types(dtype, graph.dtype)
        add = functools.partial(
            add_ordered_trees, graph, start=given, is_standard=not self._own_bits
        )
        return self._tree_node(dtype, columns, forest, add)

    def _tree_node(
        self,
        dtype: np.dtype,
        columns: Columns,
        forest: Forest,
        add: Callable[[Forest, Value], TreeNode],
    ) -> Value:
        compact = compact_columns(columns)
        forest = move_splits(forest, compact)
        node = add(forest, self._joined(compact.columns, dtype))
        self._trees_written.append(_WrittenTrees(node, compact.columns, forest))
        return node.scores

    def _spliced(self, rows: Value, graph: bytes) -> Value:
        """Give the last output of another tool's graph."""
        prefix = f"step_{len(self._values)}/"
        inner = onnx.compose.add_prefix_graph(onnx.GraphProto.FromString(graph), prefix)
        given = Value("Identity", (rows,), name=inner.input[0].name).infer()
        return read_values(inner, {given.name: given})[inner.output[-1].name]

    def _dtype_of(self, precision: Precision, operands: Sequence[Columns]) -> np.dtype:
        if isinstance(precision, int):
            return _NARROW if self._forms[precision] else _WIDE
        if precision not in ("operands", "scores"):
            return self.dtype if precision == "input" else np.dtype(precision)
        floats = {dtype for each in operands for dtype in self._dtypes(each) if dtype.kind == "f"}
        if precision == "scores" or not floats:
            floats.add(self.dtype)
        return np.result_type(*floats)

    def _dtypes(self, columns: Columns) -> set[Any]:
        dtypes = set()
        for node in columns.nodes:
            if node.function != "one_hot":
                dtypes.add(self._values[node].dtype)
                continue
            values = np.array([test[2:] for test in node.params["tests"]])
            with np.errstate(over="ignore"):
                fits = np.array_equal(values, values.astype(_NARROW), equal_nan=True)
            dtypes |= self._dtypes(node.inputs[0]) | {_NARROW if fits else _WIDE}
        return dtypes

    def _joined(self, columns: Columns, dtype: Any = None) -> Value:
        graph = Graph(np.result_type(*self._dtypes(columns)) if dtype is None else dtype)
        if has_one_hot(columns):
            compact = compact_columns(columns)
            return write_one_hot(graph, self._joined(compact.columns, graph.dtype), compact)
        # Runs that differ only in how the trainer holds them are taken at once.
        runs = Columns((Column(first.node, 0), rest) for first, rest in columns.runs).runs
        parts = (self._taken(graph, first.node, positions) for first, positions in runs)
        return graph.concat([graph.cast(part, graph.dtype) for part in parts])

    def _taken(self, graph: Graph, node: Node, positions: Any) -> Value:
        places = self.terms[node].places(positions) if node in self.terms else positions
        return graph.columns(self._values[node], places)
