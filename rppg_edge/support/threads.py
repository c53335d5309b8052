"""Keeps OpenCV and NumPy from waking their thread pools, whose workers then spin between frames."""

import ctypes
import threading
from collections.abc import Callable
from importlib import import_module
from itertools import product


class SerialSection:
    """Turns a library's threads off inside `with`. The setting is the host's, so the last thread out puts it back."""

    def __init__(self, get_threads: Callable[[], int], set_threads: Callable[[int], object], serial: int) -> None:
        self._get, self._set, self._serial = get_threads, set_threads, serial
        self._lock, self._users, self._threads = threading.Lock(), 0, serial

    def __enter__(self) -> None:
        with self._lock:
            self._users += 1
            if self._users == 1:
                self._threads = self._get()
                if self._threads != self._serial:
                    self._set(self._serial)

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users and self._threads != self._serial:
                self._set(self._threads)


def _numpy_blas() -> SerialSection:
    """threadpoolctl would also do, but it starts a child process and changes the host's environment."""
    linked = ctypes.PyDLL(import_module("numpy.linalg._umath_linalg").__file__)
    for prefix, suffix in product(("scipy_openblas", "openblas"), ("64_", "")):
        if getter := getattr(linked, f"{prefix}_get_num_threads{suffix}", None):
            return SerialSection(getter, getattr(linked, f"{prefix}_set_num_threads{suffix}"), 1)
    return SerialSection(lambda: 1, lambda _: None, 1)  # this NumPy has no OpenBLAS


_BLAS = _numpy_blas()
# OpenCV loads on first use, since a process that only runs an engine needs none.
_OPENCV = SerialSection(
    lambda: import_module("cv2").getNumThreads(), lambda n: import_module("cv2").setNumThreads(n), 0
)


def blas_on_this_thread() -> SerialSection:
    return _BLAS


def opencv_on_this_thread() -> SerialSection:
    return _OPENCV
