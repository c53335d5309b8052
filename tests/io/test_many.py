import csv
import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from rppg_edge import Frame, InputError, ModelError, measure, open_engine
from rppg_edge.faces.detectors import open_detector
from rppg_edge.measuring.many import find_videos, measure_many
from rppg_edge.painting import Person, painted_scene
from rppg_edge.support.workers import map_in_processes
from tests.io.tools import RATE_BPM, cut, face_frames, run, start, write

RATES_BPM = {"=1+1.mp4": RATE_BPM, "b2.mp4": None, "b10, José.MKV": 120, "more/dark.mp4": None}


@pytest.fixture(scope="module")
def folder(frames, tmp_path_factory):
    folder = tmp_path_factory.mktemp("many")
    (folder / "more").mkdir()
    write(folder / "=1+1.mp4", frames[:240])
    cut(write(folder / "b2.mp4", frames[:9]), 0.5)
    write(folder / "b10, José.MKV", face_frames(8, 120))
    write(folder / "more/dark.mp4", [(0 * bgr, time_s) for bgr, time_s in frames[:9]])
    (folder / "notes.txt").write_text("not a video")
    return folder


def assert_right(results, folder):
    assert [result.source for result in results] == [str(folder / name) for name in RATES_BPM]
    assert [result.heart_rate_bpm for result in results] == pytest.approx(list(RATES_BPM.values()), abs=2)
    assert [bool(result.error) for result in results] == [False, True, False, False]


def rows_of(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


def test_a_folder_gives_one_table_in_which_a_bad_file_is_a_row(folder, tmp_path):
    outputs = [word for name in ("summary", "csv", "waveform") for word in (f"--{name}", tmp_path / f"{name}.csv")]
    result = run("measure", ".", "absent.mp4", "--jobs", 2, "--json", *outputs, cwd=folder)
    assert result.returncode == 0
    assert result.stderr.endswith("5 videos: 2 with a heart rate, 1 without, 2 failed\n")
    rows = rows_of(tmp_path / "summary.csv")
    assert [(row["source"], row["status"]) for row in rows] == [
        ("./=1+1.mp4", "ok"),
        ("b2.mp4", "failed"),
        ("b10, José.MKV", "ok"),
        ("more/dark.mp4", "too_dark"),
        ("absent.mp4", "failed"),
    ]
    assert "cut off" in rows[1]["message"]
    assert float(rows[2]["heart_rate_bpm"]) == measure(folder / "b10, José.MKV").heart_rate_bpm
    assert len(json.loads(result.stdout)["videos"]) == 5
    for name in ("csv", "waveform"):
        assert {row["source"] for row in rows_of(tmp_path / f"{name}.csv")} == {"./=1+1.mp4", "b10, José.MKV"}


def test_any_executor_gives_the_results_of_one_job(folder):
    alone = measure_many(folder, jobs=1)
    assert_right(alone, folder)
    with ThreadPoolExecutor(3) as executor:
        assert measure_many([folder], executor) == alone
        with pytest.raises(ModelError):
            measure_many([folder], executor, model="absent.onnx")


def test_a_local_dask_cluster_runs_it(folder):
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 1, "threads_per_worker": 2, "host": "127.0.0.1", "dashboard_address": None}
    with (
        distributed.LocalCluster(scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        assert_right(measure_many([folder], client.get_executor()), folder)


def test_a_job_that_kills_its_process_costs_only_its_own_result():
    def double_unless_two(number):
        return os._exit(1) if number == 2 else 2 * number

    assert list(map_in_processes(double_unless_two, [1, 2, 3], 2, lambda _: None)) == [2, None, 6]


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
def test_leaving_early_with_many_jobs_to_go_stops_the_pool_quietly():
    for _ in range(4):
        results = map_in_processes(abs, list(range(-5000, 0)), 2, lambda _: None)
        assert [next(results) for _ in range(5)] == [5000, 4999, 4998, 4997, 4996]
        results.close()


def test_an_interruption_keeps_the_rows_so_far_and_fails(folder, tmp_path):
    for index in range(200):
        shutil.copy(folder / "=1+1.mp4", tmp_path / f"{index}.mp4")
    with start("measure", tmp_path, "--jobs", 2, "--summary", tmp_path / "a.csv") as process:
        process.stdout.readline()
        process.send_signal(signal.SIGTERM)
        _, log = process.communicate()
    assert (process.returncode, len(log.splitlines()), "stopped with" in log) == (1, 1, True)
    assert {row["status"] for row in rows_of(tmp_path / "a.csv")} == {"ok"}


def test_a_folder_of_frames_stays_one_source_though_it_holds_a_video(clip, tmp_path):
    shutil.copy(clip, tmp_path)
    (tmp_path / "photo.png").touch()
    assert find_videos(tmp_path) == [str(tmp_path / clip.name)]
    for index in range(150):
        (tmp_path / f"{33 * index}ms.png").touch()
    assert find_videos(tmp_path) == [str(tmp_path)]


def test_a_video_that_is_named_twice_is_measured_once(folder, tmp_path):
    dark = folder / "more/dark.mp4"
    (tmp_path / "link.mp4").symlink_to(dark)
    names = [dark, dark.parent, folder / "more/../more/dark.mp4", tmp_path / "link.mp4", dark]
    assert [result.source for result in measure_many(names, jobs=1)] == [str(dark)]


def test_a_region_limits_who_is_measured(tmp_path):
    people = [Person(70, lambda _: (70, 80), 88), Person(100, lambda _: (230, 80), 88)]
    clip = write(tmp_path / "a.mp4", painted_scene(people, np.arange(30) / 15, 300, 160))
    [right] = measure(clip, region=(0.5, 0, 0.5, 1)).faces
    [[left]] = (result.faces for result in measure_many([clip], jobs=1, region=(0, 0, 0.5, 1)))
    [printed] = json.loads(run("measure", clip, "--region", "0.5,0,0.5,1", "--json").stdout)["faces"]
    assert [x + width / 2 for x, _, width, _ in (left.box, right.box)] == pytest.approx([70, 230], abs=10)
    assert printed["box"] == list(right.box)


def test_measure_takes_frames_on_the_caller_s_clock_and_an_engine(frames):
    with open_engine("pos") as engine:
        rgb = ((bgr[..., ::-1], 1000 + time_s) for bgr, time_s in frames)
        first = measure(rgb, pixel_format="rgb", engine=engine)
        second = measure([(Frame(bgr), 0) for bgr, _ in frames], engine=engine, frame_rate_hz=25)
    assert (first.model, first.duration_s, first.heart_rate_bpm) == ("pos", 12, pytest.approx(RATE_BPM, abs=1))
    assert first.faces[0].readings[0].time_s > 1000
    assert second.heart_rate_bpm == pytest.approx(RATE_BPM * 25 / 30, abs=1)
    for wrong in (["a.mp4", "b.mp4"], [frames[0][0]], [(frames[0][0], None)], 1.5):
        with pytest.raises(InputError):
            measure(wrong, model="pos")


def test_measure_takes_a_detector_object_or_none(frames):
    with_object = measure(frames[:45], model="pos", detector=open_detector("builtin"))
    without = measure(frames[:45], model="pos", detector=None)
    assert (with_object.detector, len(with_object.faces)) == ("builtin", 1)
    assert (without.detector, without.faces) == (None, ())


def test_measuring_frames_needs_no_video_decoder():
    program = (
        "import sys; sys.modules['av'] = None; import numpy, rppg_edge;"
        "print(rppg_edge.measure([(numpy.zeros((48, 64, 3), 'uint8'), 0.0)], model='pos').scene_status)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "too_dark\n"
