"""Turns a checkpoint into a verified ONNX step graph."""
