"""See what a Predictor hands to ONNX Runtime."""

import pickle
from unittest import mock

import onnx

from ort_treeop.runtime.session import BoundSession


def served(predictor):
    """Give the model from which a copy of the Predictor makes its session."""
    create = BoundSession._create
    with mock.patch.object(BoundSession, "_create", autospec=True, side_effect=create) as seen:
        pickle.loads(pickle.dumps(predictor))
    return onnx.ModelProto.FromString(seen.call_args.args[1])
