"""Training sets, the training loop and export to ONNX. Needs the `train` extra."""
