"""Keep an ONNX file, whoever wrote it, for the makers of its graphs."""

import copy
from typing import Any

import onnx

from ort_treeop.conversion.writer.explaining import CONTRIBUTIONS, LEAVES, USE_BACKGROUND
from ort_treeop.errors import TreeOpError
from ort_treeop.forest.nodes import is_tree_node
from ort_treeop.graphs.builder import OWN_DOMAIN
from ort_treeop.metadata import read_metadata
from ort_treeop.runtime.outline import Outline
from ort_treeop.serving.makers import PICKLE_VERSION, Absent, GraphMaker, Request

_LACKS = {
    CONTRIBUTIONS: "how many training rows reached each leaf, which SHAP values need",
    LEAVES: "its trainer's numbers for the leaves",
}


OnnxFile = onnx.ModelProto | Outline


def outlined(file: OnnxFile) -> Outline:
    return file if isinstance(file, Outline) else Outline(file.SerializeToString(), is_tree_node)


class OnnxMaker(GraphMaker):
    """A model that is known only as an ONNX file is kept as that file's outline."""

    def __init__(self, file: Outline, absent: Absent | None) -> None:
        super().__init__(read_metadata(file.model), absent)
        self._outline, self.held, self.n_bytes = file, file.held, file.n_bytes

    def graph(self, request: Request) -> onnx.ModelProto:
        return self._graph(self._outline.whole(), request)

    def plain_graph(self) -> onnx.ModelProto:
        file = copy.deepcopy(self._outline.model)
        for number, function in reversed(list(enumerate(file.functions))):
            attributes = (each for node in function.node for each in node.attribute)
            if any(each.ref_attr_name in self.held for each in attributes):
                if function.domain != OWN_DOMAIN:  # Nothing is lent to a function's nodes.
                    return super().plain_graph()
                del file.functions[number]  # The plugin runs its own operator instead.
        return self._graph(file, Request())

    def to_onnx(self) -> onnx.ModelProto:
        return self._outline.whole()

    def state(self) -> dict[str, Any]:
        options = {"absent": self._absent, "category_values": self.category_values}
        data = self._outline.whole().SerializeToString()
        return {"version": PICKLE_VERSION, "onnx": data, **options}

    def _graph(self, file: onnx.ModelProto, request: Request) -> onnx.ModelProto:
        """Make the graph from a copy of the file, which may be changed."""
        raise NotImplementedError


def lacking(output: str) -> TreeOpError:
    """Give the refusal of an explaining output that a file does not have."""
    remedy = f"{USE_BACKGROUND}, or " if output == CONTRIBUTIONS else ""
    return TreeOpError(
        f"this ONNX model does not hold {_LACKS[output]}: {remedy}give Predictor the trainer's own "
        "model or file, or an ONNX file that was converted from one with explain=True (--explain)"
    )
