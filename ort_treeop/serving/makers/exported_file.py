"""Make the graphs of an ONNX file from another exporter."""

import dataclasses

import onnx

from ort_treeop.conversion import rewrite
from ort_treeop.conversion.model import Options
from ort_treeop.conversion.writer.background import Background
from ort_treeop.data.features import Features
from ort_treeop.explain.file_sum import FileSum
from ort_treeop.graphs.opsets import without_functions
from ort_treeop.graphs.reading import read_values
from ort_treeop.graphs.writing import write_model
from ort_treeop.metadata import Metadata, write_metadata
from ort_treeop.serving import exported
from ort_treeop.serving.makers import Absent, Request
from ort_treeop.serving.makers.onnx_file import OnnxFile, OnnxMaker, lacking, outlined
from ort_treeop.serving.outputs import Outputs, exported_outputs
from ort_treeop.serving.signature import read_inputs


class ExportMaker(OnnxMaker):
    """A file from another exporter has one graph, whose meaning only its structure shows.

    category_values: a category type's values, not its codes, are known to be meant.
    """

    def __init__(
        self, file: OnnxFile, absent: Absent | None = None, category_values: bool = False
    ) -> None:
        super().__init__(outlined(file), absent)
        graph = self._outline.model.graph
        self._roles = exported.find_roles(graph)
        self.category_values = category_values or exported.has_steps(graph, self._roles)

    def _graph(self, file: onnx.ModelProto, request: Request) -> onnx.ModelProto:
        if request.output and not request.background:
            raise lacking(request.output)
        exported.serve(file, self._roles)
        if request.background:
            return self._against_background(file, request.output, request.background)
        return file

    def outputs(self, graph: onnx.GraphProto) -> Outputs:
        return exported_outputs(self._roles)

    def _against_background(
        self, served: onnx.ModelProto, name: str | None, background: Background
    ) -> onnx.ModelProto:
        file, roles = rewrite.read(without_functions(served), Options()), self._roles
        declared, values = read_inputs(file.graph), read_values(file.graph)
        inputs = {
            values[each.name]: (1,) if each.is_vector else (1, each.width or background.width or 0)
            for each in declared
        }
        names = Features(declared, None, takes_category_values=True, find_absent=float).names
        metadata = Metadata(
            file.producer_name,
            "classification" if roles.probabilities else "regression",
            sum(shape[-1] for shape in inputs.values()),
            "float32",
            tuple(names) if names else None,
            classes=(tuple(roles.classes),) if roles.classes and roles.probabilities else (),
        )
        answer = values[str(roles.probabilities or roles.scores or roles.label)]
        found = FileSum(file, inputs, answer, metadata, is_ours=False)
        output, legend = found.output(name, background)
        model = write_model(file.graph.name, list(inputs), [output], like=file, standalone=False)
        write_metadata(model, dataclasses.replace(metadata, contributions=legend))
        return model
