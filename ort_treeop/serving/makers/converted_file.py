"""Make the graphs of an ONNX file that `convert` wrote."""

import dataclasses
from collections.abc import Container, Sequence
from typing import Any

import numpy as np
import onnx

from ort_treeop.conversion.writer.background import Background
from ort_treeop.conversion.writer.inputs import ASSEMBLED, BASE_MARGIN
from ort_treeop.conversion.writer.lower import MARGINS
from ort_treeop.errors import TreeOpError
from ort_treeop.explain.file_sum import FileSum
from ort_treeop.graphs.builder import OWN_DOMAIN, Graph, Value
from ort_treeop.graphs.opsets import without_functions
from ort_treeop.graphs.reading import read_values
from ort_treeop.graphs.types import ValueTypes
from ort_treeop.graphs.writing import Output, write_model
from ort_treeop.metadata import REFUSED, Metadata, write_metadata
from ort_treeop.serving.makers import EXPLAINING, Absent, Request
from ort_treeop.serving.makers.onnx_file import OnnxFile, OnnxMaker, lacking, outlined


class FileMaker(OnnxMaker):
    """A file of ours gives the part of its graph that a request needs."""

    metadata: Metadata

    def __init__(self, file: OnnxFile, absent: Absent | None = None) -> None:
        super().__init__(outlined(file), absent)
        self._explaining = explaining_outputs(self._outline.model)

    def _graph(self, file: onnx.ModelProto, request: Request) -> onnx.ModelProto:
        metadata = self.metadata
        if request.background:
            return self._against_background(file, request, request.background)
        is_plain = (metadata.inputs, metadata.base_margin) == ("matrix", "none")
        if is_plain and not (request.output or self._explaining):
            return file
        inputs, values = self._read(file, request)
        return self._write(file, inputs, self._outputs(file, values, request), metadata)

    def plain_file(self, without: Container[str] = ()) -> onnx.ModelProto:
        """Give a file that any host can run, from `X` to the answers, but for those `without`."""
        file = self._outline.whole()
        inputs, values = self._read(file, Request())
        outputs = [o for o in self._outputs(file, values, Request()) if o.info.name not in without]
        return self._write(file, inputs, outputs, self.metadata, standalone=True)

    def _against_background(
        self, file: onnx.ModelProto, request: Request, background: Background
    ) -> onnx.ModelProto:
        file = without_functions(file)
        inputs, values = self._read(file, Request())
        answers = {each.info.name: each for each in self._outputs(file, values, Request())}
        name = next((n for n in (MARGINS, "probabilities", "scores") if n in answers), None)
        if background.scale == "probability" and "probabilities" in answers:
            name = "probabilities"
        answer = answers[name or next(iter(answers))].value
        shapes: dict[Value, tuple[int, ...]] = {inputs[0]: (1, self.metadata.n_features)}
        found = FileSum(file, shapes, answer, self.metadata, is_ours=True)
        # An offset changes only the base value, so the trees are read without it.
        offsets = self._read(file, request)[0][1:] if request.offsets else []
        output, legend = found.output(request.output, background, *offsets)
        outputs = [output, *([answers[REFUSED]] if REFUSED in answers else [])]
        metadata = dataclasses.replace(self.metadata, contributions=legend)
        return self._write(file, [*inputs, *offsets], outputs, metadata)

    def _read(
        self, file: onnx.ModelProto, request: Request
    ) -> tuple[list[Value], dict[str, Value]]:
        """Give the inputs that the request has, and the file's values as made from those."""
        graph, given = file.graph, dict[str, Value]()
        if self.metadata.inputs == "columns":
            given[ASSEMBLED] = Graph(_assembled_type(file)).input("X", self.metadata.n_features)
        has_offsets = self.metadata.base_margin != "none"
        for tensor in graph.initializer if has_offsets and not request.offsets else ():
            if tensor.name == BASE_MARGIN:
                default = onnx.numpy_helper.to_array(tensor)
                given[BASE_MARGIN] = Graph(default.dtype).constant(default)
        values = read_values(graph, given)
        inputs = [given[ASSEMBLED] if ASSEMBLED in given else values[graph.input[0].name]]
        if request.offsets and BASE_MARGIN in values:
            inputs.append(values[BASE_MARGIN])
        return inputs, values

    def _outputs(
        self, file: onnx.ModelProto, values: dict[str, Value], request: Request
    ) -> list[Output]:
        if request.output and request.output not in self._explaining:
            raise lacking(request.output)
        names = {each.name for each in file.graph.output} - self._explaining
        if request.output:
            names = names & {REFUSED} | {request.output}
        if lost := names - values.keys():
            raise TreeOpError(f"the model is damaged: no node makes its output {min(lost)!r}")
        return [Output(each, values[each.name]) for each in file.graph.output if each.name in names]

    def _write(
        self,
        file: onnx.ModelProto,
        inputs: Sequence[Value],
        outputs: Sequence[Output],
        metadata: Metadata,
        standalone: bool = False,
    ) -> onnx.ModelProto:
        model = write_model(file.graph.name, inputs, outputs, like=file, standalone=standalone)
        notes: dict[str, Any] = {"inputs": "matrix"} | (
            {} if inputs[1:] else {"base_margin": "none"}
        )
        write_metadata(model, dataclasses.replace(metadata, **notes))
        return model


def explaining_outputs(file: onnx.ModelProto) -> frozenset[str]:
    """Name those of a file's outputs that only the plugin can give."""
    needs_plugin = any(opset.domain == OWN_DOMAIN for opset in file.opset_import)
    return EXPLAINING & {each.name for each in file.graph.output if needs_plugin}


def _assembled_type(file: onnx.ModelProto) -> np.dtype:
    if found := ValueTypes(file).find(ASSEMBLED):
        return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(found.tensor_type.elem_type))
    raise TreeOpError(f"the graph has lost its value {ASSEMBLED}: use the file that convert wrote")
