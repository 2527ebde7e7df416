"""An onnx.backend that misbehaves in a different way for each mode of a case's first node."""

import os
import time
from types import SimpleNamespace

from ort_treeop.conformance import oracle
from ort_treeop.conformance.nodes import MODES, read_attributes


def prepare(model, device):
    node = model.graph.node[0]
    mode = MODES[read_attributes(node)["nodes_modes"][0]]
    os.write(1, b"chatter on standard output\n")
    if mode == "LT":
        os.abort()
    if mode == "GTE":
        time.sleep(600)
    if mode == "GT":
        raise RuntimeError("no <GT> \x1b[31mhere\x00")
    error = 1 if mode == "EQ" else 0
    return SimpleNamespace(run=lambda inputs: [oracle.evaluate(node, inputs[0])[0] + error])
