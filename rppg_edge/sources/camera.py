"""A webcam, through OpenCV's capture backend for the platform."""

import os
import sys
import time
from collections.abc import Generator
from typing import cast

import cv2

from rppg_edge.errors import SourceError
from rppg_edge.frames import Frame
from rppg_edge.sources.live import LiveSource
from rppg_edge.support.arrays import Pixels


class Camera(LiveSource):
    """Times are the driver's capture times on Linux, and arrival times elsewhere."""

    _clock_remedy = "update the camera's driver, or read it through a GStreamer pipeline with that rate as --fps"

    def __init__(self, device: int | str, timeout_s: float) -> None:
        super().__init__(f"camera {device}", timeout_s)
        self._device = device

    def _connect(self) -> Generator[tuple[Frame, float], None, None]:
        capture = self._open()
        try:
            if not capture.isOpened():
                raise SourceError("it cannot be opened; close any other program that uses it")
            driver_has_clock = None
            while True:
                delivered, bgr = capture.read()
                if not delivered:
                    raise SourceError("it delivers no frames")
                stamp_s = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
                if driver_has_clock is None:
                    driver_has_clock = sys.platform == "linux" and stamp_s > 0
                yield Frame(cast(Pixels, bgr)), stamp_s if driver_has_clock else time.perf_counter()
        finally:
            capture.release()

    def _open(self) -> cv2.VideoCapture:
        if sys.platform != "linux":
            return cv2.VideoCapture(self._device)
        path = f"/dev/video{self._device}" if isinstance(self._device, int) else self._device
        if not os.access(path, os.R_OK | os.W_OK):
            raise SourceError(f"{path} is missing or not yours to use; plug the camera in, and join the group `video`")
        return cv2.VideoCapture(path, cv2.CAP_V4L2)
