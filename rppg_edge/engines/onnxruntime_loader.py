"""The one way to ONNX Runtime, since on some Arm boards importing it aborts the process, past any `except`."""

import platform
import re
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from rppg_edge.engines.backends import NUMPY
from rppg_edge.errors import BackendError

CPU_FOLDER = Path("/sys/devices/system/cpu")
# Under emulation 1.19 to 1.23 abort with cores off, and 1.32 does not. Those between are untried, so not trusted.
_SAFE_FROM = (1, 32)


def has_onnxruntime() -> bool:
    return find_spec("onnxruntime") is not None


def onnxruntime_problem() -> str | None:
    """Why it must not be imported here, and the remedy. None where it may be."""
    if not has_onnxruntime():
        return f"ONNX Runtime is not installed; run `pip install onnxruntime`, or use --backend {NUMPY}"
    if platform.machine() != "aarch64":
        return None
    online, present = _count_cores("online"), _count_cores("present")
    if online >= present or _installed_version() >= _SAFE_FROM:
        return None
    return (
        f"only {online} of {present} cores are online, and then ONNX Runtime before {_SAFE_FROM[0]}.{_SAFE_FROM[1]} "
        f"aborts; use --backend {NUMPY}, or choose a power mode with every core (`sudo nvpmodel -m 0` on an AGX Orin)"
    )


def load_onnxruntime() -> ModuleType:
    if problem := onnxruntime_problem():
        raise BackendError(problem)
    return import_module("onnxruntime")


def _count_cores(kind: str) -> int:
    """From a list such as 0-3,6. Zero where the system does not say."""
    path = CPU_FOLDER / kind
    spans = re.findall(r"(\d+)(?:-(\d+))?", path.read_text()) if path.is_file() else []
    return sum(int(last or first) - int(first) + 1 for first, last in spans)


def _installed_version() -> tuple[int, ...]:
    """Read from the package's text, which is right whichever of its rival distributions wrote the files last."""
    spec = find_spec("onnxruntime")
    source = Path(spec.origin).read_text(errors="replace") if spec and spec.origin else ""
    match = re.search(r"""__version__ = ["'](\d+)\.(\d+)""", source)
    return tuple(map(int, match.groups())) if match else ()
