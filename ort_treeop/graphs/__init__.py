"""Walk ONNX graphs, read their nodes, and build new ones."""
