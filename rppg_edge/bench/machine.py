"""The hardware and versions that a figure was measured on."""

import os
import platform
import re
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

_PACKAGES = re.compile(r"rppg.edge|numpy|av|opencv.*|onnxruntime.*|tensorrt(.cu\d+)?|cuda.bindings")


def describe(with_gpu: bool = False) -> dict[str, Any]:
    processor = _find("/proc/cpuinfo", r"model name\s*: (.*)") or platform.machine()
    installed = {package.name: package.version for package in reversed(list(metadata.distributions()))}
    versions = {name: installed[name] for name in sorted(filter(None, installed)) if _PACKAGES.fullmatch(name)}
    return {
        "board": _find("/proc/device-tree/model", r"([^\0]+)"),
        "cpu": f"{processor} ({os.cpu_count()} threads)",
        "gpu": _gpu() if with_gpu else None,
        "system": platform.platform(),
        "versions": {"python": platform.python_version()} | versions,
    }


def peak_memory_mb() -> float | None:
    """Resident, on Linux. `getrusage` would count the parent's peak too."""
    kibibytes = _find("/proc/self/status", r"VmHWM:\s*(\d+)")
    return int(kibibytes) * 1024 / 1e6 if kibibytes else None


def _gpu() -> str:
    from rppg_edge.engines.cuda.device import Gpu

    gpu = Gpu()
    gpu.close()
    return f"{gpu.name} ({gpu.architecture}, CUDA {gpu.cuda_version})"


def _find(path: str, pattern: str) -> str | None:
    with suppress(OSError):
        if match := re.search(pattern, Path(path).read_text(errors="replace")):
            return match[1]
    return None
