"""The one forest type, its limits, and the readers of ONNX's tree nodes."""
