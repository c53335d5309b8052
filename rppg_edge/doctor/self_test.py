"""Measures a painted pulse on one backend. Each test has a process of its own, since a GPU library may crash."""

import json
import subprocess
import sys
from importlib.util import find_spec

from rppg_edge.doctor.finding import Finding
from rppg_edge.engines.cuda import probe
from rppg_edge.errors import ModelError, RppgError

BACKENDS = ("onnx-cpu", "onnx-cuda", "tensorrt")

_PAINTED_BPM, _TOLERANCE_BPM, _PAINTED_S = 72, 2, 10


def run_self_test(backend: str, model: str) -> Finding:
    """The child's stderr is this process's, so that TensorRT's progress shows."""
    command = [sys.executable, "-m", __name__, backend, model]
    child = subprocess.run(command, stdout=subprocess.PIPE, text=True, errors="replace", check=False)
    if child.returncode:
        detail = f"its test crashed (status {child.returncode}); reinstall the backend's packages, or use another"
        return Finding(backend, "FAILED", detail)
    return Finding(backend, *json.loads(child.stdout.splitlines()[-1]))


def self_test(backend: str, model: str) -> Finding:
    try:
        if backend == "tensorrt" and not find_spec("tensorrt"):
            return Finding(backend, "absent", str(probe.tensorrt_problem()))
        if backend == "onnx-cuda" and not probe.has_cuda_provider():
            return Finding(backend, "absent", str(probe.onnx_cuda_problem()))
        return Finding(backend, "ok", _measure(backend, model))
    except Exception as error:
        cause = " ".join(str(error).split())
        if not isinstance(error, RppgError):
            cause = f"{type(error).__name__}: {cause}; mend any clash above, or reinstall rppg-edge"
        return Finding(backend, "FAILED", cause)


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
