"""Load models on ONNX Runtime, with or without the native library."""
