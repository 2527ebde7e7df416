"""From a trainer's model or file to an ONNX model."""
