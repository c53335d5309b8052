"""Finding the compilers and headers that the build needs."""

import os
import platform
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from rppg_edge.errors import BackendError, InputError

_OLDEST_ARCH = 80
_OLDEST_TENSORRT = (10, 3)


def find_nvcc() -> str:
    if named := os.environ.get("CUDACXX"):
        if nvcc := shutil.which(named):
            return nvcc
        raise BackendError(f"CUDACXX names {named}, which is not a program; point it at nvcc, or unset it")
    # JetPack leaves it off PATH.
    if nvcc := shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc"):
        return nvcc
    raise BackendError(
        "the CUDA compiler, nvcc, was not found; install CUDA Toolkit 12 or newer "
        "(on Jetson: `sudo apt install nvidia-jetpack`), or set CUDACXX to its path"
    )


def choose_archs(nvcc: str, wanted: Sequence[str]) -> list[int]:
    """Compute capabilities from names such as 87, 8.7 or sm_87; given none, all that nvcc and the kernel share."""
    listing = subprocess.run([nvcc, "--list-gpu-code"], capture_output=True, text=True, check=False).stdout
    known = sorted({arch for arch in map(int, re.findall(r"sm_(\d+)", listing)) if arch >= _OLDEST_ARCH})
    if not known:
        raise BackendError(f"{nvcc} compiles for no GPU from sm_{_OLDEST_ARCH} on; install CUDA Toolkit 12 or newer")
    chosen = set()
    for name in re.findall(r"[^\s,;]+", " ".join(wanted)):
        match = re.fullmatch(r"(?:sm_?)?(\d+)a?", name.lower().replace(".", ""))
        if not match or int(match[1]) not in known:
            raise InputError(f"cannot compile for --arch {name}; choose from {', '.join(map(str, known))}")
        chosen.add(int(match[1]))
    return sorted(chosen) or known


def find_tensorrt_headers(root: Path | None) -> Path:
    """The folder with NvInferRuntime.h: under `root`, or else where apt and NVIDIA's containers put it."""
    roots = [root] if root else [Path("/usr"), Path("/usr/local/tensorrt"), Path("/usr/local")]
    for folder in (
        base / part for base in roots for part in ("include", f"include/{platform.machine()}-linux-gnu", "")
    ):
        if (folder / "NvInferRuntime.h").is_file() and (folder / "NvInferVersion.h").is_file():
            _check_version(folder)
            return folder.resolve()
    raise BackendError(
        f"TensorRT's C++ headers were not found{f' in {root}' if root else ''}; run `sudo apt install libnvinfer-dev`, "
        "or, as pip's tensorrt has none, pass --tensorrt-root a checkout of github.com/NVIDIA/TensorRT at your version"
    )


def _check_version(headers: Path) -> None:
    text = (headers / "NvInferVersion.h").read_text(errors="replace")
    version = tuple(map(int, re.findall(r"#define (?:NV_TENSORRT|TRT)_(?:MAJOR|MINOR)\w* +(\d+)", text)[:2]))
    if version < _OLDEST_TENSORRT:
        raise BackendError(
            f"{headers} holds TensorRT {'.'.join(map(str, version))}, and the plugin needs 10.3 or newer; "
            "upgrade it (on Jetson: JetPack 6.1 or newer), or pass --tensorrt-root"
        )
