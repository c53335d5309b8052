"""Keeps NumPy from waking its thread pool, whose workers then spin between frames.

OpenCV's pool cannot be treated so: changing its size while another thread has a job in it kills the process.
"""

import ctypes
import threading
from collections.abc import Callable
from importlib import import_module
from itertools import product


class SerialSection:
    """Turns a library's threads off inside `with`. The setting is the host's, so the last thread out puts it back."""

    def __init__(self, get_threads: Callable[[], int], set_threads: Callable[[int], object]) -> None:
        self._get, self._set = get_threads, set_threads
        self._lock, self._users, self._threads = threading.Lock(), 0, 1

    def __enter__(self) -> None:
        with self._lock:
            self._users += 1
            if self._users == 1:
                self._threads = self._get()
                if self._threads != 1:
                    self._set(1)

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users and self._threads != 1:
                self._set(self._threads)


def _numpy_blas() -> SerialSection:
    """threadpoolctl would also do, but it starts a child process and changes the host's environment."""
    linked = ctypes.PyDLL(import_module("numpy.linalg._umath_linalg").__file__)
    for prefix, suffix in product(("scipy_openblas", "openblas"), ("64_", "")):
        if getter := getattr(linked, f"{prefix}_get_num_threads{suffix}", None):
            return SerialSection(getter, getattr(linked, f"{prefix}_set_num_threads{suffix}"))
    return SerialSection(lambda: 1, lambda _: None)  # this NumPy has no OpenBLAS


_BLAS = _numpy_blas()


def blas_on_this_thread() -> SerialSection:
    return _BLAS
