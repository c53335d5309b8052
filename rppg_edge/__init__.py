"""Heart rate from a face, one frame at a time."""

import os

# ONNX Runtime reads this once, on import.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
