"""Make the graphs of a converted model, by lowering it for each request."""

import dataclasses
from typing import Any

import numpy as np
import onnx

from ort_treeop.conversion.model import Model
from ort_treeop.conversion.state import State, restore_model
from ort_treeop.conversion.writer.lower import ANSWERS, MARGINS, Target, lower
from ort_treeop.metadata import REFUSED, parse_metadata
from ort_treeop.serving.makers import PICKLE_VERSION, Absent, GraphMaker, Request
from ort_treeop.version import __version__


class ModelMaker(GraphMaker):
    """A converted model is kept in its small stored form, and lowered for each request.

    plain: the bytes of the plain graph, if this release has lowered it before.
    """

    follows_types = has_own_bits = True

    def __init__(
        self, state: State, absent: Absent | None = None, plain: bytes | None = None
    ) -> None:
        metadata = parse_metadata(state["metadata"])
        super().__init__(metadata, absent)
        # Columns of any types must reach a Pipeline's steps unrounded.
        self._state, self._dtype = state, np.dtype(np.float64) if metadata.type_rules else None
        self._plain = plain

    def graph(self, request: Request) -> onnx.ModelProto:
        if request == Request() and self._plain is not None:
            self.n_bytes = len(self._plain)
            return onnx.ModelProto.FromString(self._plain)
        outputs = {request.output, REFUSED} if request.output else ANSWERS | {MARGINS}
        target = Target(self._dtype, request.forms, None, outputs, request.offsets, is_file=False)
        graph = lower(self.model(), dataclasses.replace(target, background=request.background))
        if request == Request():
            self._plain = graph.SerializeToString()
            self.n_bytes = len(self._plain)
        return graph

    def to_onnx(self) -> onnx.ModelProto:
        return lower(self.model(), Target(self._dtype))

    def state(self) -> dict[str, Any]:
        return {
            "version": PICKLE_VERSION,
            "model": self._state,
            "lowered": {__version__: self._plain},
        }

    def model(self) -> Model:
        return restore_model(self._state, self.metadata)
