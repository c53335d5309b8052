"""Compiling the kernel and the plugin with CMake."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from rppg_edge.engines.cuda.plugin.library import PLUGIN_FILE, cached_plugin
from rppg_edge.support.cmake import copy_file, find_cmake, run_cmake
from rppg_plugin import SOURCE_DIR
from rppg_plugin.toolchain import choose_archs, find_nvcc, find_tensorrt_headers

KERNEL_FILE, KERNEL_HEADER = "librppg_tdconv.so", "tdconv.h"


def build_plugin(folder: Path | None = None, archs: Sequence[str] = (), tensorrt_root: Path | None = None) -> Path:
    """Build the plugin and keep it where `find_plugin` looks. Returns that file, or its copy in `folder`."""
    headers = find_tensorrt_headers(tensorrt_root)
    with _compiled("rppg_tdconv_plugin", archs, headers, folder) as library:
        kept = copy_file(library, cached_plugin())
        return copy_file(library, folder / PLUGIN_FILE) if folder else kept


def build_kernel(folder: Path, archs: Sequence[str] = ()) -> Path:
    """Build the kernel alone, without TensorRT, and put its C header beside it. Returns the library."""
    with _compiled("rppg_tdconv", archs, None, folder) as library:
        copy_file(SOURCE_DIR / "kernel" / KERNEL_HEADER, folder / KERNEL_HEADER)
        return copy_file(library, folder / KERNEL_FILE)


@contextmanager
def _compiled(target: str, archs: Sequence[str], headers: Path | None, folder: Path | None) -> Iterator[Path]:
    cmake, nvcc = find_cmake(), find_nvcc()
    settings = {
        "CMAKE_CUDA_COMPILER": nvcc,
        "RPPG_ARCHS": ";".join(map(str, choose_archs(nvcc, archs))),
        "TENSORRT_INCLUDE_DIR": headers or "",
    }
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="rppg-plugin-") as scratch:
        run_cmake(
            [cmake, "-S", str(SOURCE_DIR), "-B", scratch, *(f"-D{name}={value}" for name, value in settings.items())]
        )
        run_cmake([cmake, "--build", scratch, "--target", target, "--parallel", str(os.cpu_count() or 1)])
        yield Path(scratch) / f"lib{target}.so"
