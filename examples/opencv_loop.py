"""Add heart rate to an OpenCV capture loop.

python examples/opencv_loop.py 0           # a webcam
python examples/opencv_loop.py video.mp4
"""

import sys
import time

import cv2

from rppg_edge import Monitor


def main(source: str) -> None:
    is_camera = source.isdecimal()
    capture = cv2.VideoCapture(int(source)) if is_camera else cv2.VideoCapture(source)
    if not capture.isOpened():
        sys.exit(f"cannot open {source}")
    with Monitor() as monitor:
        while True:
            delivered, frame = capture.read()
            if not delivered:
                break
            # Give each frame its own time. Counting frames at an assumed 30 fps would scale the heart rate.
            time_s = time.perf_counter() if is_camera else capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            for reading in monitor.push(frame, time_s, pixel_format="bgr"):
                if reading.heart_rate_bpm is None:
                    print(f"face {reading.face_id}: {reading.status.guidance}")
                else:
                    print(f"face {reading.face_id}: {reading.heart_rate_bpm:.1f} bpm")
    capture.release()


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "0")
