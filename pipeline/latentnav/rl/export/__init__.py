"""ONNX export of the policy."""
