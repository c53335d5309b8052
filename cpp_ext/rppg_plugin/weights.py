"""Laying out weights for your own calls of the kernel."""

from rppg_edge.engines.cuda.plugin.weights import pack_weights

__all__ = ["pack_weights"]
