"""The papers' losses. They compute in FP32, whatever the network's precision."""
