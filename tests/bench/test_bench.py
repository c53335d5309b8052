import json
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from click.testing import CliRunner

from rppg_edge.bench import power, stages, table
from rppg_edge.bench.report import kept_up
from rppg_edge.bench.run import Settings, run_bench
from rppg_edge.bench.scene import Scene, as_camera_gives
from rppg_edge.cli.bench import command
from rppg_edge.errors import InputError, ModelError
from rppg_edge.faces.detectors import open_detector
from rppg_edge.frames import PIXEL_FORMATS, Frame

QUICK = {"seconds": 2, "warm_up_s": 1, "live_s": 0.1}


def test_the_command_reports_every_stage_of_a_real_measurement(tmp_path):
    arguments = ["--size", "480p", "--seconds", "4", "--json", "--plot", tmp_path / "plot.svg"]
    done = subprocess.run([sys.executable, "-m", "rppg_edge", "bench", *arguments], capture_output=True, check=True)
    report = json.loads(done.stdout)
    timed = {name: stage for name, stage in report["stages"].items() if stage}
    assert set(timed) == {"decode", "detect", "track", "crop", "engine", "vitals", "push", "end_to_end"}
    assert all(0 < stage["p50_ms"] <= stage["p95_ms"] <= stage["p99_ms"] for stage in timed.values())
    assert (report["frames"], report["faces_tracked"], report["readings_with_rate"]) == (120, 1, 4)
    assert 4 <= timed["vitals"]["calls"] <= 12  # a reading is prepared on up to two frames before its own
    assert report["frames_per_s"] == pytest.approx(1000 / timed["end_to_end"]["ms_per_frame"])
    assert not report["random_weights"]
    assert "onnxruntime" in " ".join(report["machine"]["versions"])
    assert "engine" in "".join(ElementTree.parse(tmp_path / "plot.svg").getroot().itertext())
    assert "4 of 4 readings had a rate" in table.as_text(report)


def test_an_empty_scene_runs_no_model():
    report = run_bench(Settings(Scene(160, 120, faces=0), "pos", input_format="nv12", **QUICK))
    assert [report["stages"][name] for name in ("decode", "crop", "engine", "vitals")] == [None] * 4
    assert report["pulse_delay"] is None
    assert "no face" in table.as_text(report)


@pytest.mark.parametrize("input_format", ["h264", "nv12"])
def test_the_users_video_is_played_in_a_loop(tmp_path, input_format):
    Scene(160, 120).write(tmp_path / "mine.mp4", seconds=0.5)
    report = run_bench(Settings(Scene(), "pos", input_format=input_format, video=tmp_path / "mine.mp4", **QUICK))
    assert [report[key] for key in ("width", "height", "faces", "frames", "readings")] == [160, 120, 1, 60, 2]
    assert report["face_px"] == pytest.approx(60, rel=0.1)


@pytest.mark.parametrize(("model", "input_format", "shared"), [("lite", "h264", False), ("up-phys", "nv12", True)])
def test_cameras_run_side_by_side_as_in_the_service(model, input_format, shared):
    timing = {"seconds": 1, "warm_up_s": 0.5, "live_s": 1}
    report = run_bench(Settings(Scene(160, 120), model, "onnx-cpu", input_format=input_format, cameras=2, **timing))
    assert [report[key] for key in ("cameras", "frames", "readings", "shared_engine")] == [2, 60, 2, shared]
    assert 0 < report["frame_to_reading"]["p50_ms"] <= report["frame_to_reading"]["p99_ms"]
    assert f"{report['cameras_kept_up']} of 2 kept up" in table.as_text(report)


def test_a_camera_keeps_up_unless_its_delay_grows_or_would_cost_frames():
    prompt_s = np.full(90, 0.005)
    assert kept_up(prompt_s)
    assert kept_up(prompt_s + 0.3 * (np.arange(90) % 30 == 29))
    assert not kept_up(prompt_s + np.arange(90) / 300)
    assert not kept_up(prompt_s + 1.5 * (np.arange(90) == 5))


def test_a_failure_in_the_run_keeps_its_message():
    with pytest.raises(ModelError, match=r"missing\.onnx is neither a file"):
        run_bench(Settings(Scene(160, 120), "missing.onnx", input_format="bgr", **QUICK))


def test_a_stage_inside_another_is_counted_once(monkeypatch):
    ticks = iter(range(10**6))
    monkeypatch.setattr(stages, "perf_counter", lambda: next(ticks))
    clock = stages.StageClock()
    with clock.time("outer"):
        for _ in range(2):
            with clock.time("inner"):
                pass
    assert clock.spent_s == {"inner": 2, "outer": 3}


def test_eight_faces_fit_480p_and_are_found():
    bgr, _ = next(Scene(640, 480, 8).frames())
    assert len(open_detector().detect(Frame(bgr))) == 8


@pytest.mark.parametrize("pixel_format", [name for name in PIXEL_FORMATS if name != "gray"])
def test_each_pixel_format_shows_the_same_scene(pixel_format):
    bgr, _ = next(Scene(160, 120).frames())
    shown = Frame(as_camera_gives(bgr, pixel_format), pixel_format).to_bgr()
    assert np.abs(shown.astype(int) - bgr).mean() < 3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [("--size big", "WIDTHxHEIGHT"), ("--size 641x480", "even"), ("--size 480p --faces 99", "do not fit")],
)
def test_an_impossible_scene_is_a_usage_error(arguments, cause):
    result = CliRunner().invoke(command, arguments)
    assert result.exit_code == 2
    assert cause in result.stderr


def test_a_precision_that_cannot_be_had_is_refused():
    with pytest.raises(InputError, match="fixed"):
        CliRunner().invoke(command, "--model pos --precision fp16", catch_exceptions=False)


def test_power_is_read_from_rails_and_from_a_counter_that_wraps(tmp_path, monkeypatch):
    rail, counter = tmp_path / "bus/i2c/drivers/ina3221/1-0040/hwmon/hwmon1", tmp_path / "class/powercap/intel-rapl:0"
    rail.mkdir(parents=True)
    counter.mkdir(parents=True)
    for name, text in {"in1_label": "VDD_IN\n", "in1_input": "5000\n", "in2_label": "NC\n"}.items():
        (rail / name).write_text(text)
    (counter / "energy_uj").touch()
    log = power.PowerLog(tmp_path)
    for now, milliamps, joules in [(0, 9000, 50), (1, 1000, 62), (2, 1200, 2), (3, 1400, 16)]:
        monkeypatch.setattr(power.time, "time", lambda now=now: now)
        (rail / "curr1_input").write_text(f"{milliamps}\n")
        (counter / "energy_uj").write_text(f"{joules}000000\n")
        log.sample()
    assert log.mean_w(0.5, 3) == pytest.approx({"VDD_IN": 6, "CPU 0": 13})
