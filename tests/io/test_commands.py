import csv
import fcntl
import json
import os
import pty
import resource
import shutil
import signal
import struct
import subprocess
import sys
import termios

import numpy as np
import pytest

from rppg_edge.painting import Person, paint_pulse, painted_scene, pulse_wave
from tests.io.tools import COMMAND, RATE_BPM, read, run, start, write


def assert_one_line(result, cause):
    assert result.returncode == 1
    assert len(result.stderr.splitlines()) == 1
    assert cause in result.stderr


def test_json_has_the_documented_shape_and_the_table_agrees(clip, tmp_path):
    result = run("measure", clip, "--json", "--csv", tmp_path / "a.csv")
    assert (result.returncode, result.stderr) == (0, "")
    data = json.loads(result.stdout)
    assert (data["frames"], data["duration_s"], data["model"]) == (360, 12.0, "lite")
    assert {"format_version", "backend", "warnings", "dropped_frames"} <= data.keys()
    [face] = data["faces"]
    assert (face["face_id"], face["status"], face["heart_rate_bpm"]) == (0, "ok", pytest.approx(RATE_BPM, abs=1))
    assert {"confidence", "respiration_bpm", "rmssd_ms", "sdnn_ms"} <= face.keys()
    assert (face["readings"][0]["status"], face["readings"][0]["heart_rate_bpm"]) == ("warming_up", None)
    rows = csv.DictReader((tmp_path / "a.csv").read_text().splitlines())
    for row, reading in zip(rows, face["readings"], strict=True):
        assert row.pop("status") == reading["status"]
        assert {k: float(v) if v else None for k, v in row.items()} == pytest.approx(
            {key: reading[key] for key in row}, abs=0.001
        )


def test_no_face_exits_with_3_and_still_writes_every_output(tmp_path):
    empty = write(tmp_path / "a.mp4", painted_scene([], np.arange(30) / 30, 160, 120))
    result = run("measure", empty, "--json", "--csv", tmp_path / "a.csv", "--report", tmp_path / "a.html")
    assert (result.returncode, json.loads(result.stdout)["faces"]) == (3, [])
    assert (tmp_path / "a.csv").read_text().startswith("time_s,")
    assert "No face" in (tmp_path / "a.html").read_text()


def test_jsonl_gives_guidance_each_second_while_no_face_is_seen(frames, tmp_path):
    black = [(0 * bgr, time_s) for bgr, time_s in frames[:75]]
    lines = run("measure", write(tmp_path / "a.mp4", black + frames[75:150]), "--jsonl").stdout.splitlines()
    *faceless, last = rows = [json.loads(line) for line in lines]
    assert [(row["face_id"], row["time_s"], row["code"]) for row in faceless[:2]] == [
        (None, 1, "too_dark"),
        (None, 2, "too_dark"),
    ]
    assert "light" in faceless[0]["guidance"]
    assert (last["face_id"], last["status"]) == (0, "warming_up")
    assert all(row.keys() == last.keys() for row in rows)


def test_a_face_that_is_left_out_is_reported(tmp_path):
    people = [Person(70, lambda _: (70, 80), 88), Person(90, lambda _: (230, 80), 88)]
    clip = write(tmp_path / "a.mp4", painted_scene(people, np.arange(120) / 30, 300, 160))
    result = run("measure", clip, "--max-faces", 1, "--jsonl")
    assert (None, "too_many_faces") in [
        (row["face_id"], row["code"]) for row in map(json.loads, result.stdout.splitlines())
    ]
    assert result.stderr.count("a face was left out") == 1
    assert "detector builtin" in result.stderr


def test_the_waveform_has_every_sample_and_marks_those_that_readings_carry(frames, tmp_path):
    still = frames[-1][0]  # filmed with new noise in each frame, or it would be a frozen picture
    noisy = paint_pulse(still, np.zeros(still.shape[:2]), np.zeros(300))
    photograph = [(frame, 12 + index / 30) for index, frame in enumerate(noisy)]
    outputs = "--waveform", tmp_path / "a.csv", "--report", tmp_path / "a.html", "--report-pictures"
    result = run("measure", write(tmp_path / "a.mp4", frames + photograph), "--json", *outputs)
    table = np.genfromtxt(tmp_path / "a.csv", delimiter=",", names=True)
    [face] = json.loads(result.stdout)["faces"]
    carried_s = [time_s for reading in face["readings"] for time_s in reading["pulse_times_s"]]
    assert np.diff(table["time_s"]) == pytest.approx(1 / 30, abs=0.001)
    assert table["time_s"][[0, -1]] == pytest.approx([0, 22], abs=0.7)
    assert table["time_s"][table["trusted"] == 1] == pytest.approx(carried_s, abs=0.002)
    assert not table["trusted"][table["time_s"] > 18].any()
    beating = table[(table["time_s"] > 2) & (table["time_s"] < 11)]
    assert np.corrcoef(beating["pulse"], pulse_wave(beating["time_s"] * RATE_BPM / 60))[0, 1] > 0.7
    assert (tmp_path / "a.html").read_text().count("data:image/jpeg") == 1


def test_a_source_that_is_too_slow_gets_a_status(frames, tmp_path):
    result = run("measure", write(tmp_path / "a.mp4", frames[::10]))
    assert result.returncode == 3
    assert "frame_rate_too_low" in result.stdout


def test_failures_are_one_line_and_leave_earlier_outputs(clip, tmp_path):
    (tmp_path / "a.onnx").write_text("junk")
    (tmp_path / "a.csv").write_text("earlier")
    assert_one_line(run("measure", tmp_path / "absent.mp4", "--csv", tmp_path / "a.csv", "--overwrite"), "no such file")
    assert_one_line(
        run("measure", clip, "--model", tmp_path / "a.onnx", "--csv", tmp_path / "a.csv", "--overwrite"), "a.onnx"
    )
    assert (tmp_path / "a.csv").read_text() == "earlier"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--json", "--jsonl"], "choose one"),
        (["--annotate", "./face.mp4"], "is the source"),
        (["--csv", "link.csv"], "is the source"),
        (["--csv", "a.html", "--report", "a.html"], "same name"),
        (["--report", "absent/a.html"], "folder absent"),
        (["--annotate", "a.gif"], ".mp4"),
        (["--fps", "0"], "--fps"),
        (["--region", "0,0,640,480"], "shares"),
    ],
)
def test_usage_errors_exit_with_2_before_anything_is_written(options, cause, clip, tmp_path):
    shutil.copy(clip, tmp_path)
    (tmp_path / "link.csv").symlink_to("face.mp4")
    result = run("measure", "face.mp4", *options, cwd=tmp_path)
    assert (result.returncode, cause in result.stderr) == (2, True)
    assert (tmp_path / "face.mp4").read_bytes() == clip.read_bytes()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_gives_the_result_so_far_and_keeps_every_output(number, long_clip, tmp_path):
    outputs = ["--csv", tmp_path / "a.csv", "--report", tmp_path / "a.html", "--annotate", tmp_path / "a.mp4"]
    with start("measure", long_clip, "--jsonl", *outputs) as process:
        readings = [json.loads(process.stdout.readline()) for _ in range(12)]
        process.send_signal(number)
        readings += map(json.loads, process.stdout)
        log = process.stderr.read()
    assert process.returncode == 0
    assert "before its end" in log
    assert "Face 0: heart rate" in log
    assert len((tmp_path / "a.csv").read_text().splitlines()) == 1 + len(readings)
    assert "before its end" in (tmp_path / "a.html").read_text()
    assert read(tmp_path / "a.mp4")[-1][1] == pytest.approx(readings[-1]["time_s"], abs=0.1)


def test_a_closed_pipe_ends_the_run_and_keeps_the_files(clip, tmp_path):
    read_end, write_end = os.pipe()
    os.close(read_end)
    result = run("measure", clip, "--jsonl", "--annotate", tmp_path / "a.mp4", stdout=write_end)
    os.close(write_end)
    assert_one_line(result, "standard output: Broken pipe")
    assert 30 <= len(read(tmp_path / "a.mp4")) < 60


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk_under_standard_output_is_one_line(clip):
    with open("/dev/full", "w") as full:  # noqa: PTH123
        assert_one_line(run("measure", clip, "--json", "--duration", 1, stdout=full), "No space left")


@pytest.mark.parametrize(("option", "name"), [("--csv", "a.csv"), ("--report", "a.html"), ("--annotate", "a.mp4")])
def test_a_file_that_cannot_grow_is_named_and_nothing_partial_stays(option, name, clip, tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (130, 130))

    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}  # or the limit cuts Python's own caches short
    result = run("measure", clip, "--duration", 3, option, tmp_path / name, preexec_fn=limit_files, env=env)
    assert_one_line(result, f"File too large: '{tmp_path / name}'")
    if option == "--csv":
        assert (tmp_path / name).read_text().endswith(",,,\n")
    else:
        assert not list(tmp_path.iterdir())


def test_a_file_ten_times_longer_takes_no_more_memory(clip, long_clip):
    # ru_maxrss starts from the parent's size, so a small process has to be the parent.
    parent = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    short, long = (
        int(subprocess.check_output([sys.executable, "-c", parent, *COMMAND, "measure", path, "--jsonl"]))
        for path in (clip, long_clip)
    )
    assert long < 1.05 * short


def test_a_terminal_gets_a_progress_bar_and_standard_output_stays_json(clip):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    result = run("measure", clip, "--json", "--duration", 2, stderr=theirs)
    os.close(theirs)
    shown = os.read(ours, 4096)
    os.close(ours)
    assert b"0/2 s of video" in shown
    assert json.loads(result.stdout)["duration_s"] == pytest.approx(2, abs=0.05)


def test_help_loads_nothing_heavy():
    result = run("measure", "--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "click" in loaded
    assert not loaded & {"numpy", "cv2", "av", "onnxruntime"}


def test_the_demo_shows_both_rates(tmp_path):
    result = run("demo", "--bpm", 131, "--save", tmp_path / "a.mp4")
    assert result.returncode == 0
    assert "Painted:  131.0 bpm" in result.stdout
    assert float(result.stdout.split("Measured:")[1].split()[0]) == pytest.approx(131, abs=1)
    assert len(read(tmp_path / "a.mp4")) == 360
