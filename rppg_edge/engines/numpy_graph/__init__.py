"""Runs a step graph in NumPy alone, for machines where ONNX Runtime is absent or would abort."""
