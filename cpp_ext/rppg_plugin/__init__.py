"""TDA-Phys's difference convolution as one CUDA kernel, and the TensorRT plugin around it."""

PLUGIN_NAME = "RppgTdConv"
PLUGIN_VERSION = "1"  # also the version of the weights' layout
PLUGIN_NAMESPACE = "rppg_edge"
