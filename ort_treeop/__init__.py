"""Exact and fast tree ensembles for ONNX Runtime."""

from ort_treeop.errors import TreeOpError
from ort_treeop.runtime import get_library_path, register

__all__ = ["TreeOpError", "get_library_path", "register"]
