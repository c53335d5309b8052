"""What training and export need of the runtime, beyond the SDK's own names. It may change with any release.

They import nothing else from its inner folders, so those can be rearranged freely; `lint-imports` checks that.
"""

from rppg_edge.engines.backends import BACKENDS, NUMPY, ONNX_CPU
from rppg_edge.engines.check import TOLERANCES, check_stream, play_check_stream, pulse_error
from rppg_edge.engines.clip_options import INPUT_SCALINGS, LAYOUTS, OUTPUT_KINDS
from rppg_edge.engines.manifest import (
    BATCH_AXIS,
    METADATA_KEY,
    SMALL_MODEL_MACS,
    Manifest,
    StreamSpec,
    compute_checksum,
    read_manifest,
    require_version,
)
from rppg_edge.engines.onnx_cpu import OnnxCpuEngine, open_session, usable_threads, zero_inputs
from rppg_edge.engines.rows import SeparateRowsEngine, Stream
from rppg_edge.engines.select import CHECKPOINT_SUFFIXES, CLASSICAL_MODELS, find_model
from rppg_edge.engines.state import is_state, next_of, state_input
from rppg_edge.faces.close_look import read_answer
from rppg_edge.faces.crop import crop_face, crop_faces
from rppg_edge.faces.detectors import open_detector
from rppg_edge.faces.network import CLOSE_WINDOW_PX, LOG_LEVELS, OUTPUTS, SCAN_STRIDE_PX, WINDOW_FACES
from rppg_edge.faces.sampling import warp
from rppg_edge.faces.tracker import FaceTracker
from rppg_edge.outputs.plots import relative_spectrum
from rppg_edge.outputs.text import printable
from rppg_edge.sources.folders import VIDEO_SUFFIXES, is_video, natural_key, walk
from rppg_edge.sources.stamps import unix_units_per_s
from rppg_edge.streaming.resampling import Bridge
from rppg_edge.vitals import policy
from rppg_edge.vitals.evidence import Candidate, assess, skin_weights
from rppg_edge.vitals.policy import LONGEST_WINDOW_S
from rppg_edge.vitals.spectrum import Spectrum, estimate_rate_bpm, snr_db

__all__ = [
    "BACKENDS",
    "BATCH_AXIS",
    "CHECKPOINT_SUFFIXES",
    "CLASSICAL_MODELS",
    "CLOSE_WINDOW_PX",
    "INPUT_SCALINGS",
    "LAYOUTS",
    "LOG_LEVELS",
    "LONGEST_WINDOW_S",
    "METADATA_KEY",
    "NUMPY",
    "ONNX_CPU",
    "OUTPUTS",
    "OUTPUT_KINDS",
    "SCAN_STRIDE_PX",
    "SMALL_MODEL_MACS",
    "TOLERANCES",
    "VIDEO_SUFFIXES",
    "WINDOW_FACES",
    "Bridge",
    "Candidate",
    "FaceTracker",
    "Manifest",
    "OnnxCpuEngine",
    "SeparateRowsEngine",
    "Spectrum",
    "Stream",
    "StreamSpec",
    "assess",
    "check_stream",
    "compute_checksum",
    "crop_face",
    "crop_faces",
    "estimate_rate_bpm",
    "find_model",
    "is_state",
    "is_video",
    "natural_key",
    "next_of",
    "open_detector",
    "open_session",
    "play_check_stream",
    "policy",
    "printable",
    "pulse_error",
    "read_answer",
    "read_manifest",
    "relative_spectrum",
    "require_version",
    "skin_weights",
    "snr_db",
    "state_input",
    "unix_units_per_s",
    "usable_threads",
    "walk",
    "warp",
    "zero_inputs",
]
