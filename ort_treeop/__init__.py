"""Exact and fast tree ensembles for ONNX Runtime."""

from ort_treeop import backend
from ort_treeop.converter import convert
from ort_treeop.errors import TreeOpError
from ort_treeop.predictor import Predictor
from ort_treeop.runtime.library import get_library_path, register

__all__ = ["Predictor", "TreeOpError", "backend", "convert", "get_library_path", "register"]
