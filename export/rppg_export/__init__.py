"""Turns a checkpoint into a verified ONNX step graph."""

from rppg_export.exporter import ExportReport, export_onnx

__all__ = ["ExportReport", "export_onnx"]
