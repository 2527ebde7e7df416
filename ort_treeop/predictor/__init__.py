"""Run any supported model on a user's rows."""

from ort_treeop.predictor.predictor import Predictor

__all__ = ["Predictor"]
