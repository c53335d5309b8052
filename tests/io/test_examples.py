import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.io.tools import RATE_BPM, face_frames, write

EXAMPLES = Path(__file__).parents[2] / "examples"


def run_example(name, *arguments, **options):
    return subprocess.check_output([sys.executable, EXAMPLES / name, *arguments], text=True, timeout=300, **options)


def last_rate_bpm(output, prefix="face 0"):
    return float(re.findall(rf"{re.escape(prefix)}.*: ([\d.]+) bpm", output)[-1])


def test_opencv_loop(clip):
    assert last_rate_bpm(run_example("opencv_loop.py", clip)) == pytest.approx(RATE_BPM, abs=1)


def test_several_cameras(clip, tmp_path):
    other = write(tmp_path / "other.mp4", face_frames(12, rate_bpm=58, frame_rate_hz=25))
    output = run_example("several_cameras.py", clip, other)
    assert [last_rate_bpm(output, path.name) for path in (clip, other)] == pytest.approx([RATE_BPM, 58], abs=1)


def test_nv12_from_gstreamer(frames, system_gi, tmp_path):
    (tmp_path / "gi").symlink_to(system_gi)
    env = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))}
    if subprocess.run([sys.executable, "-c", "import gi"], env=env, capture_output=True).returncode:
        pytest.skip("the system's PyGObject was built for another version of Python")
    path = write(tmp_path / "a.mkv", ((bgr[:, 2:], time_s) for bgr, time_s in frames), "mjpeg")  # rows get padding
    output = run_example(
        "gstreamer_nv12.py", f"filesrc location={path} ! matroskademux ! jpegdec ! videoconvert", env=env
    )
    assert last_rate_bpm(output) == pytest.approx(RATE_BPM, abs=1)
