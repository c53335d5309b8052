import json
import os
import signal
import subprocess
import sys
import time
from datetime import datetime, timedelta, timezone

import numpy as np
import pytest

from rppg_edge import Frame, open_source
from rppg_edge.cli import cli
from rppg_edge.sources.recorder import Recorder
from tests.io.tools import RATE_BPM, needs_gstreamer, read, run, start, write

EXTRAS = ("torch", "scipy", "matplotlib", "safetensors", "onnx", "onnx_ir", "accelerate", "h5py", "huggingface_hub")
BARE = f"import sys; sys.modules.update(dict.fromkeys({EXTRAS})); from rppg_edge.cli import cli, main\n"


def noise(*shape, top=256, dtype=np.uint8):
    return np.random.default_rng(shape).integers(0, top, shape).astype(dtype)


@pytest.mark.parametrize(
    "frame",
    [
        Frame(noise(48, 64, 3)),
        Frame(noise(47, 63, 3)),
        Frame(noise(48, 64), "gray"),
        Frame(noise(48, 64, top=4096, dtype=np.uint16), "gray12"),
        Frame.from_planes(noise(48, 64), noise(24, 32), noise(24, 32)[::-1]),
        Frame.from_planes(noise(48, 64), noise(48, 32), noise(48, 32)[::-1], "bt709", True),
        Frame.from_planes(noise(47, 63), noise(24, 32), noise(24, 32)[::-1], "bt709", True),
    ],
)
def test_samples_colour_tags_and_times_survive(frame, tmp_path):
    times_s = [0, 0.031, 0.07, 0.1, 2.5, 2.533]
    with Recorder(tmp_path / "a.mkv", frame, datetime.now(timezone.utc)) as recorder:
        for time_s in times_s:
            recorder.add(frame, time_s)
    with open_source(tmp_path / "a.mkv") as source:
        saved = list(source)
    assert ([time_s for _, time_s in saved], list(source.warnings)) == (pytest.approx(times_s, abs=0.001), [])
    assert np.array_equal(saved[-1][0].to_bgr(), frame.to_bgr())
    if frame.planes[0].channels != "bgr":
        assert all(np.array_equal(a.pixels, b.pixels) for a, b in zip(saved[-1][0].planes, frame.planes, strict=True))


def test_a_recording_is_replaced_only_when_asked_and_only_once_frames_come(frames, tmp_path):
    clip, path = write(tmp_path / "a.mp4", frames[:9]), tmp_path / "a.mkv"
    assert run("record", clip, "-o", path).returncode == 0
    assert "cannot be made again" in run("record", clip, "-o", path).stderr
    assert run("record", tmp_path / "absent.mp4", "-o", path, "--overwrite").returncode == 1
    assert len(read(path)) == 9
    assert run("record", clip, "-o", path, "--overwrite", "--duration", 0.09).returncode == 0
    assert len(read(path)) == 4


def test_of_two_recordings_started_together_on_one_name_one_is_refused(frames, tmp_path):
    clip, path = write(tmp_path / "a.mp4", frames[:30]), tmp_path / "a.mkv"
    with start("record", clip, "-o", path) as first, start("record", clip, "-o", path) as second:
        assert sorted([first.wait(), second.wait()]) == [0, 2]
    assert len(read(path)) == 30


@needs_gstreamer
def test_a_killed_recording_keeps_its_frames(tmp_path):
    path = tmp_path / "a.mkv"
    with start(
        "record", "videotestsrc is-live=true pattern=snow ! video/x-raw,width=64,height=48", "-o", path
    ) as process:
        while process.poll() is None and not (path.exists() and path.stat().st_size > 100_000):
            time.sleep(0.1)
        process.send_signal(signal.SIGKILL)
    assert len(read(path)) >= 15


@needs_gstreamer
def test_a_pipeline_is_recorded_and_scored_against_an_oximeter_without_the_extras(frames, tmp_path):
    def bare(*arguments):
        command = [sys.executable, "-c", f"{BARE}main()", *map(str, arguments)]
        return subprocess.check_output(command, text=True, env=os.environ | {"TZ": "NPT-5:45"})

    (raw := tmp_path / "frames.raw").write_bytes(b"".join(bgr.tobytes() for bgr, _ in frames))
    pipeline = f"filesrc location={raw} ! rawvideoparse format=bgr width=192 height=160 framerate=30/1"
    before = datetime.now(timezone(timedelta(hours=5, minutes=45)))
    began = datetime.fromisoformat(bare("record", pipeline, "-o", tmp_path / "a.mkv").split()[-1])
    assert before <= began <= datetime.now(timezone.utc)
    rows = (
        f"{began + timedelta(seconds=s):%H:%M:%S},97,{RATE_BPM + 4 if -2 < s < 14 else 130}" for s in range(-60, 60)
    )
    (tmp_path / "a.csv").write_text("\n".join(["Time,SpO2,Pulse Rate", *rows]))
    overall = json.loads(bare("evaluate", "--data", tmp_path, "--json", "-o", tmp_path / "out"))["overall"]
    assert overall["bias_bpm"] == pytest.approx(-4, abs=0.8)
    assert (overall["within_3_bpm"], overall["within_5_bpm"]) == pytest.approx((0, 1), abs=0.3)
    assert overall["limits_of_agreement_bpm"] is None
    assert (tmp_path / "out/results.json").exists()


def test_every_command_has_help_without_the_extras():
    names = [[name] for name in cli.list_commands(None)]
    names += [["train", name] for name in cli.get_command(None, "train").commands]
    program = f"{BARE}for name in {names}: cli([*name, '--help'], standalone_mode=False)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).count("Usage:") == len(names)
