"""Keeps the optional detectors from waking OpenCV's thread pool, whose workers spin between calls."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import cv2

_lock = threading.Lock()
_users = _threads = 0


@contextmanager
def opencv_on_this_thread() -> Iterator[None]:
    """The setting is global, so the last thread to leave puts it back."""
    global _users, _threads
    with _lock:
        if not _users:
            _threads = cv2.getNumThreads()
            cv2.setNumThreads(0)
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                cv2.setNumThreads(_threads)
