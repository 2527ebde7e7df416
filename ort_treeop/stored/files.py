"""Open an ONNX file of any version, or one from another exporter."""

import copy
from collections.abc import Container

import onnx

from ort_treeop.graphs.builder import Value
from ort_treeop.graphs.formulas import fuse_formulas
from ort_treeop.metadata import PREFIX, read_metadata, stored_version, write_metadata
from ort_treeop.serving.makers import Absent, GraphMaker, Request
from ort_treeop.serving.makers.converted_file import FileMaker
from ort_treeop.serving.makers.exported_file import ExportMaker
from ort_treeop.serving.makers.onnx_file import OnnxFile, outlined
from ort_treeop.stored.recipes import follow_recipes

_ADDS_OFFSETS = "offset/"
"""Version 2 named the nodes that add the input `base_margin` so."""


def open_file(
    file: OnnxFile, absent: Absent | None = None, category_values: bool = False
) -> GraphMaker:
    """Give the maker of a file's graphs. The options are those of `ExportMaker`."""
    file = outlined(file)
    version = stored_version(file.model)
    if version is None:
        return ExportMaker(file, absent, category_values)
    return OldFileMaker(file, absent) if version in ("1", "2") else FileMaker(file, absent)


def with_matrix_input(file: onnx.ModelProto) -> onnx.ModelProto:
    """Give a file that has an input for each column the one input `X`. Any other stays as it is."""
    metadata = read_metadata(file)
    if metadata is None or metadata.inputs == "matrix":
        return file
    return (FileMaker if stored_version(file) != "2" else OldFileMaker)(file).plain_file()


class OldFileMaker(FileMaker):
    """Files of versions 1 and 2 hold no functions, so their nodes are fused when they are read."""

    def __init__(self, file: OnnxFile, absent: Absent | None = None) -> None:
        outline = copy.copy(outlined(file))
        outline.model = upgraded(outline.model)
        super().__init__(outline, absent)

    def _graph(self, file: onnx.ModelProto, request: Request) -> onnx.ModelProto:
        if request.background:
            return self._against_background(file, request, request.background)
        inputs, values = self._read(file, request)
        outputs = self._outputs(file, values, request)
        follow_recipes(values)
        fuse_formulas(each.value for each in outputs)
        return self._write(file, inputs, outputs, self.metadata)

    def plain_file(self, without: Container[str] = ()) -> onnx.ModelProto:
        file = super().plain_file(without)
        for entry in file.metadata_props:
            if entry.key == f"{PREFIX}version":
                entry.value = "2"  # Its nodes are still those of an old version.
        return file

    def _read(
        self, file: onnx.ModelProto, request: Request
    ) -> tuple[list[Value], dict[str, Value]]:
        inputs, values = super()._read(file, request)
        for value in () if request.offsets else values.values():
            if value.original and value.original.name.startswith(_ADDS_OFFSETS):
                value.become(Value("Identity", value.inputs[:1]))
        return inputs, values


def upgraded(file: onnx.ModelProto) -> onnx.ModelProto:
    """Copy a version 1 file with today's metadata, in which no session reports the user's names."""
    metadata = read_metadata(file) if stored_version(file) == "1" else None
    if metadata is not None:
        file = copy.deepcopy(file)
        write_metadata(file, metadata)
    return file
