import json
import os
import random
import signal
import string
import time
import traceback
from itertools import islice
from threading import Event

import cv2
import numpy as np
import pytest

from rppg_edge import InputError, SourceError, measure, open_source
from rppg_edge.frames import Frame
from rppg_edge.sources.live import LiveSource
from rppg_edge.sources.redaction import redact, scrub
from tests.io.tools import RATE_BPM, needs_gstreamer, read, run, start, write

FRAME = Frame(np.zeros((8, 8, 3), np.uint8))


class Scripted(LiveSource):
    """Each connection plays the next generator."""

    def __init__(self, *connections):
        super().__init__("scripted", 1.0)
        self.connections = iter(connections)

    def _connect(self):
        yield from next(self.connections)


def burst(stamps_s, then=None):
    yield from ((FRAME, stamp_s) for stamp_s in stamps_s)
    if then:
        raise then


def test_a_slow_consumer_gets_the_newest_frames_at_their_true_times():
    first_taken, all_sent = Event(), Event()

    def camera():
        yield FRAME, 50.0
        first_taken.wait()
        yield from burst(50 + np.arange(1, 1000) / 30)
        all_sent.set()

    with Scripted(camera()) as source:
        frames = iter(source)
        assert next(frames)[1] == 0
        first_taken.set()
        all_sent.wait()
        assert [time_s for _, time_s in frames] == pytest.approx(np.arange(970, 1000) / 30)
    assert source.dropped_frames == 969


def test_time_runs_on_through_an_outage_which_is_reported_once():
    down = SourceError("unplugged")
    with Scripted(burst([70.0, 70.1], down), burst([], down), burst([3.0, 3.1])) as source:
        times_s = [time_s for _, time_s in source]
    assert np.diff(times_s)[[0, 2]] == pytest.approx([0.1, 0.1])
    assert times_s[2] - times_s[1] >= 0.75  # the two waits between attempts
    assert len(source.warnings) == 2
    assert "lost (unplugged); reconnecting" in source.warnings[0]
    assert "reconnected" in source.warnings[1]


def test_a_time_limit_ends_a_source_that_stays_down():
    down = SourceError("unplugged")
    with Scripted(burst([0.0], down), *(burst([], down) for _ in range(99))) as source:
        assert measure(source, limit_s=0.1).frames == 1


def test_a_fault_in_the_reader_reaches_the_consumer():
    with Scripted(burst([0.0], KeyError("bug"))) as source, pytest.raises(KeyError):
        list(source)


def test_a_camera_uses_its_driver_s_times_and_is_reopened_after_unplugging(clip, monkeypatch):
    real_capture, opened = cv2.VideoCapture, []

    class Webcam:
        def __init__(self, device, *_):
            opened.append(device)
            self.file, self.left = real_capture(str(clip)), 5
            self.isOpened, self.release = self.file.isOpened, self.file.release

        def read(self):
            self.left -= 1
            return self.file.read() if self.left >= 0 else (False, None)

        def get(self, name):
            return 5000 + self.file.get(name)

    monkeypatch.setattr("sys.platform", "linux")
    monkeypatch.setattr(cv2, "VideoCapture", Webcam)
    monkeypatch.setattr(os, "access", lambda path, mode: path == "/dev/video2")
    with open_source("2") as source:
        times_s = [time_s for _, time_s in islice(source, 10)]
    assert opened[:2] == ["/dev/video2"] * 2
    assert np.delete(np.diff(times_s), 4) == pytest.approx([1 / 30] * 8)
    with pytest.raises(SourceError, match="/dev/video3 is missing"):
        read(3)
    with pytest.raises(InputError, match="own time"):
        open_source(2, frame_rate_hz=30)


def test_killing_and_restarting_the_rtsp_server_resumes_readings(rtsp_server, tmp_path):
    table, report = tmp_path / "a.csv", tmp_path / "a.html"
    with start("measure", rtsp_server.url, "--jsonl", "--duration", 100, "--csv", table, "--report", report) as process:
        trusted = (reading for reading in map(json.loads, process.stdout) if reading["status"] == "ok")
        before = next(trusted)
        rtsp_server.kill()
        time.sleep(2)
        rtsp_server.start()
        after = list(islice((reading for reading in trusted if reading["time_s"] > before["time_s"] + 5), 3))
        process.send_signal(signal.SIGINT)
        rest, log = process.communicate()
    assert [reading["heart_rate_bpm"] for reading in (before, *after)] == pytest.approx([RATE_BPM] * 4, abs=2)
    assert process.returncode == 0
    assert "reconnecting" in log
    assert "reconnected" in log
    assert "heart rate" in log
    assert f"{after[-1]['heart_rate_bpm']:.3f}" in table.read_text()
    assert f"rtsp://***@127.0.0.1:{rtsp_server.port}/camera" in report.read_text()
    assert "hunter" not in rest + log + table.read_text() + report.read_text()


def test_a_stalled_rtsp_server_times_out_and_is_reconnected(rtsp_server):
    with open_source(rtsp_server.url, timeout_s=2) as source:
        frames = iter(source)
        assert np.diff([time_s for _, time_s in islice(frames, 10)]) == pytest.approx([1 / 30] * 9, abs=0.001)
        rtsp_server.process.send_signal(signal.SIGSTOP)
        while not source.warnings:
            time.sleep(0.1)
        rtsp_server.process.send_signal(signal.SIGCONT)
        resumed_s = next(time_s for _, time_s in frames if time_s > 2)
    assert "no video came for 2 s" in source.warnings[0]
    assert "reconnected" in source.warnings[1]
    assert resumed_s > 2


def test_rtsp_failures_name_the_cause_and_never_the_password(rtsp_server):
    def failure(url):
        with pytest.raises(SourceError) as caught:
            read(url)
        error = caught.value
        assert "hunter" not in "".join(traceback.format_exception(error))
        while error:
            assert "hunter" not in repr(error)
            error = error.__context__
        return str(caught.value)

    assert "user name or password" in failure(rtsp_server.url.replace("@2", "3"))
    assert "404" in failure(rtsp_server.url + "/absent?password=hunter4").replace("Not Found", "404")
    assert "%2F" in failure(rtsp_server.url.replace("@2", "/2"))
    assert "only RTSP" in failure(rtsp_server.url.replace("rtsp", "http"))
    assert "no such file" in failure(rtsp_server.url.removeprefix("rtsp://"))
    rtsp_server.kill()
    assert "refused" in failure(rtsp_server.url)
    stray = run("measure", "rtspsrc", f"location={rtsp_server.url}")
    assert (stray.returncode, "hunter" in stray.stderr) == (2, False)


@pytest.mark.parametrize(
    ("template", "punctuation"),
    [
        ("rtsp://admin:{}@camera.invalid:554/live", string.punctuation + " "),
        ("rtspsrc location=rtsp://admin:{}@camera.invalid/live ! decodebin", string.punctuation),
        ("rtsp://camera.invalid/live?user=admin&password={}&channel=1", "@:/#?=!"),
        ("rtsp://camera.invalid/user=admin_password={}_channel=1.sdp", "@:/#?=!"),
        ('rtspsrc user-id=admin user-pw="{}" ! decodebin', "@:/#?=!& '"),
    ],
)
def test_no_part_of_any_password_is_shown(template, punctuation):
    rng = random.Random(0)
    for _ in range(200):
        password = "Q" + "".join(rng.choices("QZ" * 8 + punctuation, k=rng.randrange(12)))
        source = template.format(password)
        assert not {"Q", "Z"} & set(redact(source) + scrub(f"cannot use '{password}' in {source}", source))


def test_a_url_without_a_password_is_shown_whole():
    assert redact("rtsp://camera.invalid:554/live?channel=1") == "rtsp://camera.invalid:554/live?channel=1"


@needs_gstreamer
def test_a_pipeline_that_plays_a_file_loses_no_frame_and_keeps_its_timestamps(frames, tmp_path):
    uneven = [pair for index, pair in enumerate(frames) if index % 5 != 2]
    path = write(tmp_path / "my clip.mkv", uneven, "mjpeg")
    pipeline = (
        f'filesrc location="{path}" ! matroskademux ! jpegdec ! videoconvert ! video/x-raw, format=NV12 ! appsink'
    )
    result = measure(pipeline)
    assert (result.frames, result.dropped_frames, result.warnings) == (len(uneven), 0, ())
    assert result.heart_rate_bpm == pytest.approx(RATE_BPM, abs=1)
    assert [time_s for _, time_s in read(pipeline)] == pytest.approx([time_s for _, time_s in uneven], abs=0.001)


@needs_gstreamer
@pytest.mark.parametrize(("width", "height", "layout"), [(1280, 720, "NV12"), (854, 480, "I420"), (321, 243, "BGRx")])
def test_a_live_pipeline_keeps_colour_and_shape_at_any_size(width, height, layout):
    caps = f"video/x-raw,width={width},height={height},format={layout},framerate=20/1"
    colours = "pattern=solid-color foreground-color=0xffc88c64"
    with open_source(f"videotestsrc is-live=true num-buffers=4 {colours} ! {caps}") as source:
        frames = list(source)
    assert source.live
    assert [time_s for _, time_s in frames] == pytest.approx([0, 0.05, 0.1, 0.15], abs=0.001)
    bgr = frames[-1][0].to_bgr()
    assert bgr.shape[1] / bgr.shape[0] == pytest.approx(width / height, rel=0.01)
    assert np.abs(bgr.astype(int) - (0x64, 0x8C, 0xC8)).max() <= 4


@needs_gstreamer
@pytest.mark.parametrize(
    ("fault", "cause"), [("identity error-after=4", "Failed after"), ("video/x-raw,framerate=1/2", "no video came")]
)
def test_a_live_pipeline_that_fails_or_stalls_is_restarted(fault, cause):
    with open_source(f"videotestsrc is-live=true ! {fault}", timeout_s=1) as source:
        for _ in source:
            if len(source.warnings) >= 2:
                break
    assert cause in source.warnings[0]
    assert "reconnected" in source.warnings[1]


@needs_gstreamer
@pytest.mark.parametrize(
    ("pipeline", "cause"),
    [
        ("nosuchsrc ! videoconvert", 'no element "nosuchsrc"'),
        ("filesrc location=absent.mp4 ! decodebin", "not found"),
        ("videotestsrc user-pw=hunter2 ! queue", "no property"),
        ("videotestsrc ! fakesink", "link"),
        ('videotestsrc name="a ! queue', "quotes"),
        ("videotestsrc num-buffers=0 ! queue", "no video"),
        ("videotestsrc ! queue ; touch ran", "pipeline|element"),
    ],
)
def test_a_bad_pipeline_is_named_and_meets_no_shell(pipeline, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SourceError, match=cause) as failure:
        read(pipeline)
    assert "hunter" not in str(failure.value)
    assert not list(tmp_path.iterdir())
