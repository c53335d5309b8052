"""A Jetson's CSI pipeline, with a launcher that acts as NVIDIA's source does."""

import os
import shutil
import sys
import time

import numpy as np
import pytest

from rppg_edge import SourceError, open_source
from rppg_edge.sources import gstreamer
from tests.io.tools import needs_gstreamer, read

pytestmark = needs_gstreamer

CAMERA = "nvarguscamerasrc tnr-mode=0 ee-mode=0"
SIZE = "video/x-raw,format=NV12,width=1280,height=720,framerate=30/1"
# BT.601 pixels under caps that do not say so.
STAND_IN = (
    f"videotestsrc is-live=true pattern=solid-color foreground-color=0xffc8643c ! {SIZE},colorimetry=bt601 "
    f"! capssetter replace=true caps={SIZE}"
)


@pytest.fixture
def launcher(tmp_path, monkeypatch):
    """Installs a script as gst-launch-1.0. In it, `real` is the command that plays the stand-in camera."""
    head = f"""#!{sys.executable}
import os, signal, sys, time
real = [{shutil.which("gst-launch-1.0")!r}, *" ".join(sys.argv[1:]).replace({CAMERA!r}, {STAND_IN!r}).split()]
"""

    def install(body="os.execv(real[0], real)"):
        (tmp_path / "gst-launch-1.0").write_text(head + body)
        (tmp_path / "gst-launch-1.0").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")

    return install


@pytest.fixture
def children(monkeypatch):
    started, popen = [], gstreamer.subprocess.Popen
    monkeypatch.setattr(gstreamer.subprocess, "Popen", lambda *a, **k: started.append(popen(*a, **k)) or started[-1])
    return started


def test_the_camera_is_given_back_before_close_returns(launcher, children, monkeypatch):
    monkeypatch.setattr(gstreamer, "_SHUT_DOWN_S", 60)
    launcher()
    with open_source(f"{CAMERA} ! queue") as source:
        next(iter(source))
    assert [child.returncode for child in children] == [0]


def test_a_child_that_ignores_the_request_is_killed_after_a_wait(children, monkeypatch):
    monkeypatch.setattr(gstreamer, "_SHUT_DOWN_S", 0.3)
    with open_source("videotestsrc is-live=true ! queue") as source:
        next(iter(source))
        children[0].send_signal(gstreamer.signal.SIGSTOP)
        asked_s = time.monotonic()
    assert children[0].wait(60) == -gstreamer.signal.SIGKILL and time.monotonic() - asked_s >= 0.3


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (
            "Error generated. /src/argus.cpp, execute:751 Failed to create CaptureSession",
            "Failed to create CaptureSession",
        ),
        ("ARGUS_ERROR: Error generated. argus.cpp, execute: 900 Frame Rate is too high", "Frame Rate is too high"),
        ("(Argus) Error Timeout: no daemon (in src/a.cpp, function open(), line 2)", "Timeout: no daemon"),
    ],
)
def test_what_argus_prints_is_the_cause(launcher, line, words):
    launcher(f"print('Pipeline is live'); print({line!r}, file=sys.stderr); print('Got EOS from element')")
    with pytest.raises(SourceError, match=f"Argus reports: {words}; .*restart nvargus-daemon"):
        read(f"{CAMERA} ! nvvidconv")


def test_what_argus_prints_does_not_fail_a_pipeline_that_works(launcher):
    launcher("print('(Argus) Error InvalidState: late', flush=True); os.execv(real[0], real)")
    assert len(read("videotestsrc num-buffers=3 ! queue")) == 3


def test_a_csi_camera_is_read_as_bt601_at_720p(launcher):
    launcher()
    with open_source(f"{CAMERA} ! queue") as source:
        frame, _ = next(iter(source))
    assert np.abs(frame.to_bgr().astype(int) - (0x3C, 0x64, 0xC8)).max() <= 3
    assert not source.warnings


def test_denoising_that_is_left_on_is_pointed_out():
    with open_source("nvarguscamerasrc ! nvvidconv") as source:
        assert "tnr-mode=0 ee-mode=0" in source.warnings[0]
