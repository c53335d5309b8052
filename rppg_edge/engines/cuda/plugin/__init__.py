"""What the runtime needs of the TensorRT plugin, which `rppg_plugin` builds: its node, its weights and its library."""

PLUGIN_NAME = "RppgTdConv"
PLUGIN_VERSION = "1"  # also the version of the weights' layout
PLUGIN_NAMESPACE = "rppg_edge"
