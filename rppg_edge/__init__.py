"""Heart rate from a face, one frame at a time."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from rppg_edge.errors import BackendError, InputError, ModelError, RppgError, SourceError
from rppg_edge.readings import FaceSummary, Missing, Reading, Status, Vitals

if TYPE_CHECKING:
    from rppg_edge.engines.base import Engine
    from rppg_edge.engines.select import open_engine
    from rppg_edge.faces.detectors import Detector, Region
    from rppg_edge.faces.face import Face
    from rppg_edge.frames import Frame
    from rppg_edge.measuring.many import measure_many
    from rppg_edge.measuring.measurement import Measurement, measure
    from rppg_edge.monitor import Monitor
    from rppg_edge.sources import Source, open_source
    from rppg_edge.spot_check import SpotCheck, SpotCheckState
    from rppg_edge.streaming.guidance import Guidance, Guide

__version__ = "0.3.0"

__all__ = [
    "BackendError",
    "Detector",
    "Engine",
    "Face",
    "FaceSummary",
    "Frame",
    "Guidance",
    "Guide",
    "InputError",
    "Measurement",
    "Missing",
    "ModelError",
    "Monitor",
    "Reading",
    "Region",
    "RppgError",
    "Source",
    "SourceError",
    "SpotCheck",
    "SpotCheckState",
    "Status",
    "Vitals",
    "__version__",
    "measure",
    "measure_many",
    "open_engine",
    "open_source",
]

# ONNX Runtime reads this once, on import.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# Loaded on first use, so that `--help` is quick and pushing frames needs no video decoder.
_MODULES = {
    "Detector": "faces.detectors",
    "Engine": "engines.base",
    "Face": "faces.face",
    "Frame": "frames",
    "Guidance": "streaming.guidance",
    "Guide": "streaming.guidance",
    "Measurement": "measuring.measurement",
    "Monitor": "monitor",
    "Region": "faces.detectors",
    "Source": "sources",
    "SpotCheck": "spot_check",
    "SpotCheckState": "spot_check",
    "measure": "measuring.measurement",
    "measure_many": "measuring.many",
    "open_engine": "engines.select",
    "open_source": "sources",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'rppg_edge' has no attribute {name!r}")
        return getattr(import_module(f"rppg_edge.{_MODULES[name]}"), name)
