"""Push NV12 buffers from your own GStreamer pipeline, with no colour conversion. Needs PyGObject (python3-gi).

python examples/gstreamer_nv12.py "nvarguscamerasrc tnr-mode=0 ee-mode=0 ! nvvidconv"     # a Jetson's CSI camera
python examples/gstreamer_nv12.py "v4l2src ! videoconvert"

The buffers are read as BT.601, which a CSI camera gives at every size. `Frame.from_planes` takes BT.709.
"""

import sys

import gi
import numpy as np

from rppg_edge import Monitor

gi.require_version("Gst", "1.0")
from gi.repository import Gst  # noqa: E402


def main(source: str) -> None:
    Gst.init(None)
    pipeline = Gst.parse_launch(f"{source} ! video/x-raw,format=NV12 ! appsink name=sink max-buffers=8 sync=false")
    sink = pipeline.get_by_name("sink")
    pipeline.set_state(Gst.State.PLAYING)
    try:
        with Monitor() as monitor:
            while sample := sink.emit("try-pull-sample", 10 * Gst.SECOND):
                caps, buffer = sample.get_caps().get_structure(0), sample.get_buffer()
                width, height = caps.get_value("width"), caps.get_value("height")
                # Rows may be padded. A strided view will do, and push keeps no hold on it.
                rows = np.frombuffer(buffer.extract_dup(0, buffer.get_size()), np.uint8).reshape(height * 3 // 2, -1)
                for reading in monitor.push(rows[:, :width], buffer.pts / Gst.SECOND, pixel_format="nv12"):
                    rate = reading.status if reading.heart_rate_bpm is None else f"{reading.heart_rate_bpm:.1f} bpm"
                    print(f"face {reading.face_id}: {rate}")
        if failure := pipeline.get_bus().pop_filtered(Gst.MessageType.ERROR):
            sys.exit(failure.parse_error()[0].message)
    finally:
        pipeline.set_state(Gst.State.NULL)


if __name__ == "__main__":
    main(sys.argv[1])
