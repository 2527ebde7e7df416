"""Open the state of a pickled Predictor of any version."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx

from ort_treeop.columns.graph import Node, input_columns
from ort_treeop.columns.types import ColumnType
from ort_treeop.conversion.state import restore_forest
from ort_treeop.conversion.tree_sum import Term, TreeSum
from ort_treeop.conversion.writer.background import Link, against_background, summed
from ort_treeop.conversion.writer.explaining import CONTRIBUTIONS, contributions, leaves
from ort_treeop.conversion.writer.lower import MARGINS, TREE_SUM
from ort_treeop.conversion.writer.lowering import Lowering
from ort_treeop.errors import TreeOpError
from ort_treeop.explain.file_sum import trees_behind
from ort_treeop.forest.nodes import is_tree_node, read_tree_node, tree_nodes
from ort_treeop.graphs.builder import Value
from ort_treeop.graphs.formulas import fuse_formulas
from ort_treeop.graphs.writing import Output
from ort_treeop.metadata import REFUSED, read_metadata
from ort_treeop.runtime.outline import Outline
from ort_treeop.serving.exported import could_be_xgboost
from ort_treeop.serving.makers import PICKLE_VERSION, GraphMaker, Request
from ort_treeop.serving.makers.model import ModelMaker
from ort_treeop.serving.variants import Forms, Variant, Variants
from ort_treeop.stored.files import OldFileMaker, open_file, upgraded
from ort_treeop.stored.recipes import follow_recipes
from ort_treeop.stored.running_sums import with_ordered_sums
from ort_treeop.version import __version__

_SWITCH = "precision/"
"""Version 2 held both forms of a step, and named the node that chose between them so."""


def open_pickle(state: dict[str, Any]) -> GraphMaker:
    """Undo `GraphMaker.state`. Versions 1 and 2 did not store their number."""
    if state.get("version", 2) > PICKLE_VERSION:
        raise TreeOpError(
            f"the pickle is of version {state['version']}, and this release reads up to "
            f"{PICKLE_VERSION}: upgrade ort-treeop"
        )
    if "model" in state:
        # The lowered graph only saves time. Another release writes its own from the model.
        model = with_ordered_sums(state["model"])
        return ModelMaker(model, state.get("absent"), state["lowered"].get(__version__))
    file = Outline(state["onnx"], is_tree_node)
    if "float32" in state:
        state = _as_version_2(state, file.whole())
    if state.get("variants") or state.get("margin"):
        return _Version2Maker(file, state)
    return open_file(file, state["absent"], state["category_values"])


def _as_version_2(state: dict[str, Any], file: onnx.ModelProto) -> dict[str, Any]:
    """Version 1 held a second Predictor for a Pipeline's float32 rows, and guessed at exports."""
    twin, absent = state["float32"], state.get("absent")
    if absent is None and read_metadata(file) is None:
        forests = [read_tree_node(node).forest for node in tree_nodes(file)]
        absent = "missing" if could_be_xgboost(forests) else "zero"
    return {
        "onnx": state["onnx"],
        "variants": {} if twin is None else {"float32": twin.to_onnx().SerializeToString()},
        "absent": absent,
        "category_values": file.producer_name == "skl2onnx",
        "margin": None,
    }


class _Version2Maker(OldFileMaker):
    """Besides the file, version 2 held the nodes for other column types, and the sum of trees."""

    def __init__(self, file: Outline, state: dict[str, Any]) -> None:
        super().__init__(file, state["absent"])
        self._others, self._margin = state["variants"], state["margin"]
        kind = _Twins if "float32" in self._others else Variants
        self.variants = kind(self.metadata, bool(self._others))

    def state(self) -> dict[str, Any]:
        return super().state() | {"version": 2, "variants": self._others, "margin": self._margin}

    def to_onnx(self) -> onnx.ModelProto:
        # The offsets and the margins were for Predictor alone.
        return super().to_onnx() if self._margin is None else self.plain_file([MARGINS])

    def _graph(self, file: onnx.ModelProto, request: Request) -> onnx.ModelProto:
        file = self._for_forms(file, request.forms)
        if request.background and self._margin is None:
            return self._against_background(file, request, request.background)
        metadata = read_metadata(file) or self.metadata
        inputs, values = self._read(file, request)
        if request.output is None or self._margin is None:
            outputs = self._outputs(file, values, request)
        else:
            outputs = [o for o in self._outputs(file, values, Request()) if o.info.name == REFUSED]
            given: dict[Node, Value] = {}
            tree_sum = _tree_sum(self._margin, metadata.n_features, values, given)
            lowering = Lowering(inputs[0], (), next(iter(inputs[1:]), None), given)
            if request.output == TREE_SUM:
                total = summed(tree_sum.terms)
                output = Output.of(TREE_SUM, lowering.matrix(total), [len(total)])
            elif request.background:
                output, notes = against_background(
                    lowering, tree_sum, metadata, request.background, lambda: _link(values)
                )
                metadata = dataclasses.replace(metadata, contributions=notes)
            elif request.output == CONTRIBUTIONS:
                output, legend = contributions(lowering, tree_sum, metadata, np.dtype(np.float64))
                metadata = dataclasses.replace(metadata, contributions=legend)
            else:
                output = leaves(lowering, tree_sum)
            outputs.append(output)
        follow_recipes(values)
        fuse_formulas(each.value for each in outputs)
        return self._write(file, inputs, outputs, metadata)

    def _for_forms(self, file: onnx.ModelProto, forms: Forms | None) -> onnx.ModelProto:
        if forms is not None and "float32" in self._others:
            return upgraded(onnx.ModelProto.FromString(self._others["float32"]))
        if forms is None:
            return file
        trees = {node.name: node for node in file.graph.node}
        nodes = onnx.GraphProto.FromString(self._others["both_precisions"]).node
        for node in nodes:
            if not node.op_type:  # Only the file holds the trees.
                node.CopyFrom(trees[node.name])
            elif node.name.startswith(_SWITCH):
                chosen = node.input[1 if forms[int(node.name.split("/")[1])] else 2]
                node.op_type, node.name, node.input[:] = "Identity", node.output[0], [chosen]
        del file.graph.node[:]
        file.graph.node.extend(nodes)
        return file


class _Twins(Variants):
    """Version 1 took its second graph where NumPy would make float32 of the columns."""

    @property
    def types_matter(self) -> bool:
        return True

    def choose(self, types: Sequence[ColumnType | None]) -> Variant:
        plain = [each for each in types if each and each.categories is None]
        dtypes = {each.dtype for each in plain if each.dtype.kind in "biuf"}
        is_float32 = np.dtype(np.float32) in dtypes and np.result_type(*dtypes) == np.float32
        return Variant((True,) if is_float32 else None)


def _link(values: dict[str, Value]) -> Link:
    """The file holds a tree node for each term, in the same order."""
    behind = set(trees_behind(values["probabilities"]))
    return Link(values["probabilities"], [each for each in values.values() if each in behind])


def _tree_sum(
    margin: dict[str, Any], n_features: int, values: dict[str, Value], given: dict[Node, Value]
) -> TreeSum:
    """Read version 2's `margin`. `given` gets the file's value for each node that needs one."""
    terms = []
    for summand in margin["summands"]:
        forest, rows = restore_forest(summand["forest"]), values[summand["rows"]]
        # A split on a one-hot column had been moved to the category's code.
        read = forest.feature[forest.is_split].astype(np.int64)
        before = summand["node_columns"]
        before = read if before is None else before[forest.is_split]
        pairs, numbers = np.unique(read << 32 | before, return_inverse=True)
        pairs = pairs if len(pairs) else np.zeros(1, np.int64)
        feature = np.zeros_like(forest.feature)
        feature[forest.is_split] = numbers
        forest = dataclasses.replace(forest, feature=feature, n_features=len(pairs))
        node = Node("identity", width=1 + int(pairs.max() >> 32))
        given[node] = rows

        features = input_columns(n_features)
        for step in reversed(summand["steps"]):
            reads = [sources for sources, _ in step]
            names = [
                sources if len(sources) == 1 else (name or "mixture",) for sources, name in step
            ]
            features = Node("identity", (features,), len(step), names=names, reads=reads).columns
        own = summand["features"]
        players = [own[n] if own else n for n in (pairs & 0xFFFFFFFF).tolist()]
        columns = node.columns[pairs >> 32]
        terms.append(Term(forest, columns, features, players, summand["scale"], summand["base"]))
    return TreeSum(tuple(terms), margin["leaf_shape"], margin["wrappers"], margin["obstacle"])
