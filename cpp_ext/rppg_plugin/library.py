"""Loading the plugin in your own TensorRT program."""

from rppg_edge.engines.cuda.plugin.library import load_plugin

__all__ = ["load_plugin"]
