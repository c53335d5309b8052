"""Turns a checkpoint, or a clip network made elsewhere, into a verified ONNX step graph."""

from rppg_export.clip_network import export_clip_network
from rppg_export.clip_spec import ClipSpec
from rppg_export.exporter import ExportReport, export_onnx

__all__ = ["ClipSpec", "ExportReport", "export_clip_network", "export_onnx"]
