"""Writing the plugin's node into your own ONNX graph."""

from rppg_edge.engines.cuda.plugin.node import OPSET, make_node

__all__ = ["OPSET", "make_node"]
