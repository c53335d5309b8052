"""Finding recordings on disk, splitting them by subject, and caching their face crops."""

from rppg_training.datasets.build import build_cache
from rppg_training.datasets.cache import CachedRecording, open_cache
from rppg_training.datasets.layouts import find_recordings
from rppg_training.datasets.log_formats import LabelOptions
from rppg_training.datasets.recording import Recording
from rppg_training.datasets.splits import hold_out, select_split

__all__ = [
    "CachedRecording",
    "LabelOptions",
    "Recording",
    "build_cache",
    "find_recordings",
    "hold_out",
    "open_cache",
    "select_split",
]
