"""The kernel's C interface (native/kernel/tdconv.h) from Python, on raw device pointers."""

import ctypes
from pathlib import Path

from rppg_edge.errors import BackendError


class Shape(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_int32) for name in ("batch", "frames", "rows", "columns", "in_channels", "out_channels")
    )


class Buffers(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_void_p) for name in ("tokens", "weights", "bias", "residual", "output", "workspace")),
        ("workspace_bytes", ctypes.c_size_t),
    )


class Kernel:
    """Calls into either library: the kernel's own, or the plugin, which contains it."""

    def __init__(self, library: Path) -> None:
        self._library = ctypes.CDLL(str(library.resolve()))
        self._library.rppg_tdconv.restype = ctypes.c_char_p
        self._library.rppg_tdconv_workspace_bytes.restype = ctypes.c_size_t

    def workspace_bytes(self) -> int:
        """Enough for any shape on the current device."""
        return int(self._library.rppg_tdconv_workspace_bytes())

    def enqueue(self, shape: Shape, buffers: Buffers, stream: int, portable: bool = False) -> None:
        """Queue one convolution. `portable` runs, on Hopper too, the code that other GPUs run."""
        fault = self._library.rppg_tdconv(ctypes.byref(shape), ctypes.byref(buffers), portable, ctypes.c_void_p(stream))
        if fault:
            raise BackendError(f"the difference-convolution kernel did not run: {fault.decode()}")
