"""Loads OpenCV, writes and reads a video, or measures a painted pulse on one backend.

Each test has its own process, as a library may crash.
"""

import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from rppg_edge.doctor.finding import Finding
from rppg_edge.engines.backends import ENGINES, NUMPY, ONNX_CPU
from rppg_edge.engines.cuda import probe
from rppg_edge.errors import BackendError, ModelError, RppgError

OPENCV, PYAV = "opencv", "pyav"
SUBJECTS = (OPENCV, PYAV, *ENGINES)

_OLDEST_OPENCV, _NEWEST_OPENCV_MAJOR = (4, 8), 5
_PAINTED_BPM, _TOLERANCE_BPM, _PAINTED_S = 72, 2, 10


def run_self_test(subject: str, model: str) -> Finding:
    """The child's stderr is this process's, so that TensorRT's progress shows."""
    command = [sys.executable, "-m", __name__, subject, model]
    child = subprocess.run(command, stdout=subprocess.PIPE, text=True, errors="replace", check=False)
    if child.returncode:
        return Finding(subject, "FAILED", f"its test crashed (status {child.returncode}); reinstall its packages")
    return Finding(subject, *json.loads(child.stdout.splitlines()[-1]))


def self_test(subject: str, model: str) -> Finding:
    try:
        if subject == OPENCV:
            return _opencv()
        if subject == PYAV:
            return _video()
        if not probe.is_installed(subject):
            return Finding(subject, "absent", str(probe.backend_problem(subject)))
        if subject == ONNX_CPU and (problem := probe.backend_problem(subject)):
            return Finding(subject, "warning", f"{problem}. Until then `auto` takes {NUMPY}")
        return Finding(subject, "ok", _measure(subject, model))
    except Exception as error:
        cause = " ".join(str(error).split())
        if not isinstance(error, RppgError):
            cause = f"{type(error).__name__}: {cause}; mend any clash above, or reinstall rppg-edge"
        # The spare backend knows fewer operators, which is no fault while the first can run.
        spare = subject == NUMPY and isinstance(error, BackendError) and not probe.backend_problem(ONNX_CPU)
        return Finding(subject, "warning" if spare else "FAILED", cause)


def _opencv() -> Finding:
    """Whichever one `import cv2` finds, from pip, the system or the maker's own build."""
    if not find_spec("cv2"):
        return Finding(OPENCV, "FAILED", "it is not installed; run `pip install opencv-python-headless`")
    try:
        import cv2
    except ImportError as error:
        remedy = 'if it was built for NumPy 1, as JetPack 6\'s is, run `pip install "numpy<2"`'
        raise BackendError(f"it does not load ({error}); {remedy}") from error
    version = tuple(map(int, cv2.__version__.split(".")[:2]))
    found = f"{cv2.__version__} in {Path(cv2.__file__).parent}"
    if version < _OLDEST_OPENCV:
        return Finding(OPENCV, "warning", f"{found} is older than 4.8, the oldest supported; see the backends' tests")
    if version[0] > _NEWEST_OPENCV_MAJOR:
        return Finding(OPENCV, "warning", f"{found} is newer than any that was tested; see the backends' tests")
    return Finding(OPENCV, "ok", found)


def _video() -> Finding:
    if not find_spec("av"):
        return Finding(PYAV, "absent", "pushed frames do not need it; for files and streams, run `pip install av`")
    import av
    import numpy as np

    from rppg_edge.sources import open_source
    from rppg_edge.sources.writer import VideoWriter

    written = [(40 + 20 * index, index / 30) for index in range(10)]  # grey levels and times
    with TemporaryDirectory() as folder:
        with VideoWriter(path := Path(folder) / "doctor.mp4") as writer:
            for level, time_s in written:
                writer.write(np.full((48, 64, 3), level, np.uint8), time_s)
        with open_source(path) as source:
            read = [(frame.to_bgr().mean(), time_s) for frame, time_s in source]
    if len(read) != len(written) or not np.allclose(read, written, rtol=0.05):
        return Finding(PYAV, "FAILED", f"{av.__version__} read back another video than it wrote; reinstall rppg-edge")
    return Finding(PYAV, "ok", f"{av.__version__} wrote an H.264 video and read it back")


def _measure(backend: str, model: str) -> str:
    from rppg_edge.engines.check import check_engine
    from rppg_edge.monitor import Monitor
    from rppg_edge.painting import painted_frames

    with Monitor(model, backend) as monitor:
        manifest, error = monitor.engine.manifest, check_engine(monitor.engine)
        frames = painted_frames(_PAINTED_BPM, _PAINTED_S, 320, 240)
        readings = [reading for frame, time_s in frames for reading in monitor.push(frame, time_s)] + monitor.flush()
    rate_bpm = readings[-1].heart_rate_bpm if readings else None
    subject = f"{manifest.model} in {manifest.precision}"
    if rate_bpm is None or abs(rate_bpm - _PAINTED_BPM) > _TOLERANCE_BPM:
        outcome = f"{rate_bpm:.1f} bpm" if rate_bpm else readings[-1].status if readings else "no face"
        raise ModelError(
            f"{subject} matches its known answers, but a painted {_PAINTED_BPM} bpm gave {outcome}; "
            "check the model with `rppg-edge evaluate`"
        )
    return f"{subject} read a painted {_PAINTED_BPM} bpm as {rate_bpm:.1f}; error {error:.1g} against its known answers"


if __name__ == "__main__":
    finding = self_test(*sys.argv[1:])
    print(f"\n{json.dumps([finding.state, finding.detail])}")
