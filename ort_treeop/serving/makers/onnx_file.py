"""Keep an ONNX file, whoever wrote it, for the makers of its graphs."""

from typing import Any

import onnx

from ort_treeop.conversion.writer.explaining import CONTRIBUTIONS, LEAVES, USE_BACKGROUND
from ort_treeop.errors import TreeOpError
from ort_treeop.metadata import read_metadata
from ort_treeop.serving.makers import PICKLE_VERSION, Absent, GraphMaker

_LACKS = {
    CONTRIBUTIONS: "how many training rows reached each leaf, which SHAP values need",
    LEAVES: "its trainer's numbers for the leaves",
}


class OnnxMaker(GraphMaker):
    """A model that is known only as an ONNX file is kept as that file's bytes."""

    def __init__(self, file: onnx.ModelProto, absent: Absent | None) -> None:
        super().__init__(read_metadata(file), absent)
        self._bytes = file.SerializeToString()  # A parsed model takes many times the room.
        self.n_bytes = len(self._bytes)
        self._unread = [file]

    def to_onnx(self) -> onnx.ModelProto:
        return onnx.ModelProto.FromString(self._bytes)

    def _parsed(self) -> onnx.ModelProto:
        """Give the file for reading only. The first caller is spared the parsing."""
        return self._unread.pop() if self._unread else onnx.ModelProto.FromString(self._bytes)

    def state(self) -> dict[str, Any]:
        options = {"absent": self._absent, "category_values": self.category_values}
        return {"version": PICKLE_VERSION, "onnx": self._bytes, **options}


def lacking(output: str) -> TreeOpError:
    """Give the refusal of an explaining output that a file does not have."""
    remedy = f"{USE_BACKGROUND}, or " if output == CONTRIBUTIONS else ""
    return TreeOpError(
        f"this ONNX model does not hold {_LACKS[output]}: {remedy}give Predictor the trainer's own "
        "model or file, or an ONNX file that was converted from one with explain=True (--explain)"
    )
