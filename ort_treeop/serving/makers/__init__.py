"""Define what Predictor asks of a model. Each module here makes the graphs of one kind of model."""

from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import onnx

from ort_treeop.conversion.model import Model
from ort_treeop.conversion.writer.background import Background
from ort_treeop.conversion.writer.explaining import CONTRIBUTIONS, LEAVES
from ort_treeop.errors import TreeOpError
from ort_treeop.metadata import Metadata
from ort_treeop.runtime.outline import Held
from ort_treeop.serving import exported
from ort_treeop.serving.outputs import Outputs, converted_outputs
from ort_treeop.serving.variants import Forms, Variants

Absent = Literal["zero", "missing"]

PICKLE_VERSION = 3
EXPLAINING = frozenset([CONTRIBUTIONS, LEAVES])

_ABSENT_VALUES = {"zero": 0.0, "missing": np.nan}


class Request(NamedTuple):
    """This says which graph is wanted. Each of ours takes the rows as one matrix."""

    forms: Forms | None = None
    """None stands for the column types that the model was made for."""
    offsets: bool = False
    output: str | None = None
    """The one output to give, in place of the answers. ONNX Runtime runs every node of a graph."""
    background: Background | None = None


class GraphMaker:
    """This is what Predictor knows of a model, apart from its sessions."""

    follows_types: ClassVar[bool] = False
    """It can make the graph for any types of columns."""
    has_own_bits: ClassVar[bool] = False
    """Its graphs repeat the trainer's arithmetic to the last bit."""

    def __init__(self, metadata: Metadata | None, absent: Absent | None) -> None:
        if absent is not None and absent not in _ABSENT_VALUES:
            raise TreeOpError(f"absent must be 'zero' or 'missing', not {absent!r}")
        if metadata is not None and absent not in (None, metadata.sparse_absent):
            raise TreeOpError(
                "absent is for files from other exporters: to this model's trainer, an absent "
                f"entry is {metadata.sparse_absent}"
            )
        self.metadata, self._absent = metadata, absent
        self.n_bytes = 0
        """The size of the model as ONNX, once its plain graph has been made."""
        self.held: Held = {}
        """These are the entries that `plain_graph` leaves out."""
        self.variants = Variants(metadata, self.follows_types)
        self.category_values = bool(metadata and metadata.category_types_give == "values")

    def graph(self, request: Request) -> onnx.ModelProto:
        raise NotImplementedError

    def plain_graph(self) -> onnx.ModelProto:
        """Give the graph for `Request()`, only for a session: it may lack the trees' entries."""
        return self.graph(Request())

    def to_onnx(self) -> onnx.ModelProto:
        """Give the model as a file that any host can run."""
        raise NotImplementedError

    def state(self) -> dict[str, Any]:
        """Give the plain data for a pickle, from which `ort_treeop.stored` makes this again."""
        raise NotImplementedError

    def model(self) -> Model | None:
        """Give the converted model, unless only its ONNX file is known."""
        return None

    def outputs(self, graph: onnx.GraphProto) -> Outputs:
        """Say how the outputs of the plain graph become answers."""
        assert self.metadata is not None
        return converted_outputs(graph, self.metadata)

    def absent_value(self) -> float:
        """Give what an entry that a sparse matrix leaves out stands for, or refuse."""
        meaning = self.metadata.sparse_absent if self.metadata else self._absent
        if meaning is None:
            return exported.absent_value(self.to_onnx())
        if meaning == "undefined":
            raise TreeOpError(
                "the model takes no sparse rows, as no one value stands for an absent entry after "
                "its Pipeline's steps: pass dense rows"
            )
        return _ABSENT_VALUES[meaning]
