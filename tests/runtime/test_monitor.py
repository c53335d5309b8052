import math
import os
import subprocess
import sys
from contextlib import nullcontext
from itertools import islice

import numpy as np
import pytest

from rppg_edge import InputError, Monitor, open_engine
from rppg_edge.painting import Person, painted_frames, painted_scene, pulse_wave

SIZE = {"width": 256, "height": 240}


def watch(frames, **options):
    with Monitor(**options) as monitor:
        return [reading for frame, time_s in frames for reading in monitor.push(frame, time_s)] + monitor.flush()


def face_at(times_s, rate_bpm=75, **person):
    return painted_scene([Person(rate_bpm, (128, 120), **{"face_px": 110} | person)], times_s, **SIZE)


def seconds(count, rate_hz=30):
    return np.arange(round(count * rate_hz)) / rate_hz


def rates(readings):
    return [reading.heart_rate_bpm for reading in readings if reading.heart_rate_bpm is not None]


@pytest.fixture(scope="module")
def steady():
    return watch(face_at(seconds(14)))


def test_a_clean_face_is_read_once_a_second_from_six_seconds_on(steady):
    np.testing.assert_allclose(np.diff([reading.time_s for reading in steady[:-1]]), 1, atol=0.04)
    assert {reading.status for reading in steady if reading.time_s < 4} == {"warming_up"}
    assert {reading.status for reading in steady if reading.time_s > 5.5} == {"ok"}
    np.testing.assert_allclose(rates(steady), 75, atol=1)


def test_the_waveform_is_whole_and_in_time_with_the_skin(steady):
    times_s = np.concatenate([reading.pulse_times_s for reading in steady])
    pulse = np.concatenate([reading.pulse for reading in steady])
    np.testing.assert_allclose(np.diff(times_s), 1 / 30, atol=2e-4)
    assert times_s[-1] == pytest.approx(seconds(14)[-1], abs=1e-3)
    likeness = [np.corrcoef(pulse, pulse_wave((times_s + lag / 30) * 75 / 60))[0, 1] for lag in (-2, 0, 2)]
    assert likeness[1] == max(likeness) > 0.85


def test_each_beat_is_told_once(steady):
    beats_s = np.concatenate([reading.beat_times_s for reading in steady])
    assert len(beats_s) >= 14
    np.testing.assert_allclose(np.diff(beats_s), 0.8, atol=0.06)


def test_the_same_frames_give_the_same_readings(steady):
    assert watch(face_at(seconds(14))) == steady


@pytest.mark.parametrize("seed", range(4))
def test_the_rate_follows_timestamps_whatever_they_are(seed):
    rng = np.random.default_rng(seed)
    rate_bpm, frame_rate_hz = rng.uniform(45, 180), (13, 24, 30, 60)[seed]
    times_s = np.cumsum(rng.uniform(0.7, 1.3, 9 * frame_rate_hz)) / frame_rate_hz
    readings = watch((frame, 1.8e9 + time_s) for frame, time_s in face_at(times_s, rate_bpm))
    assert readings[-1].heart_rate_bpm == pytest.approx(rate_bpm, abs=1)


def test_a_jump_is_followed_within_ten_seconds_with_no_rate_between():
    readings = watch(face_at(seconds(22), lambda time_s: 70 if time_s < 11 else 110))
    assert all(reading.heart_rate_bpm == pytest.approx(110, abs=2) for reading in readings if reading.time_s >= 20)
    assert all(min(abs(rate - 70), abs(rate - 110)) < 4 for rate in rates(readings))


@pytest.mark.parametrize("shift_s", [-1000, -3, 5, 3600])
def test_a_break_in_time_starts_afresh(shift_s):
    frames = ((frame, time_s + shift_s * (time_s >= 6.5)) for frame, time_s in face_at(seconds(13)))
    readings = watch(frames)
    assert [reading.status for reading in readings[6:]].count("warming_up") >= 3
    assert readings[-1].status == "ok"
    np.testing.assert_allclose(rates(readings), 75, atol=1.5)


@pytest.mark.parametrize("gap_s", [0.3, 0.7, 2.9])
def test_a_pause_in_the_frames_costs_only_those_frames(gap_s):
    readings = watch(face_at([time_s for time_s in seconds(14) if not 8.5 < time_s < 8.5 + gap_s]))
    assert {reading.face_id for reading in readings} == {0}
    assert {reading.status for reading in readings if reading.time_s > 12.5} == {"ok"}
    assert not {"warming_up", "frame_rate_too_low"} & {reading.status for reading in readings if reading.time_s > 6}
    np.testing.assert_allclose(rates(readings), 75, atol=2)
    told_s = np.concatenate([reading.pulse_times_s for reading in readings])
    assert gap_s < 0.5 or not ((told_s > 8.55) & (told_s < 8.45 + gap_s)).any()


@pytest.mark.parametrize("extra_frames", [0, 1, 2, 9])
def test_flushing_gives_the_whole_waveform_whenever_the_last_reading_was(extra_frames):
    box, times_s = [(73, 65, 110, 110)], np.arange(210 + extra_frames) / 30
    heard = []
    with Monitor() as monitor:
        monitor.on_pulse = lambda face_id, at_s, values: heard.extend(zip(at_s, values, strict=True))
        readings = [r for frame, time_s in face_at(times_s) for r in monitor.push(frame, time_s, boxes=box)]
        readings += monitor.flush()
    np.testing.assert_allclose(np.concatenate([reading.pulse_times_s for reading in readings]), times_s, atol=1e-3)
    told = np.concatenate([reading.pulse for reading in readings])
    np.testing.assert_allclose(heard, np.c_[times_s, told], atol=1e-4)


def test_repeated_and_late_frames_change_nothing(steady):
    def stuttering():
        for frame, time_s in face_at(seconds(14)):
            yield from [(frame, time_s), (255 - frame, time_s), (255 - frame, time_s - 0.1)]

    assert watch(stuttering()) == steady


def test_a_lost_face_ends_its_reading_at_once():
    person = Person(75, lambda time_s: (128, 120) if time_s < 7.2 else None, 110)
    after = [reading for reading in watch(painted_scene([person], seconds(14), **SIZE)) if reading.time_s >= 7.2]
    assert {reading.status for reading in after} == {"no_face"}
    assert after[-1].time_s < 11


@pytest.mark.parametrize("frame_rate_hz", [0.2, 1, 3, 7])
def test_a_slow_camera_is_named(frame_rate_hz):
    box = [(73, 65, 110, 110)]
    with Monitor() as monitor:
        readings = [r for frame, t in face_at(seconds(16, frame_rate_hz)) for r in monitor.push(frame, t, boxes=box)]
    assert readings[-1].status == "frame_rate_too_low"
    assert not rates(readings)


@pytest.mark.parametrize(
    ("face_px", "gain", "status"), [(20, 1, "face_too_small"), (110, 0.03, "too_dark"), (110, 4, "overexposed")]
)
def test_a_face_that_cannot_be_read_says_why(face_px, gain, status):
    box = [(128 - face_px / 2, 120 - face_px / 2, face_px, face_px)]
    with Monitor() as monitor:
        for frame, time_s in face_at(seconds(7), face_px=face_px):
            monitor.push((frame * float(gain)).clip(0, 255).astype(np.uint8), time_s, boxes=box)
        (reading,) = monitor.flush()
    assert (reading.status, reading.heart_rate_bpm) == (status, None)


@pytest.mark.parametrize("model", ["lite", "pos"])
@pytest.mark.parametrize(
    ("tint", "sway_px", "status"),
    [((0, 0, 0), 0, "no_pulse"), ((0.65, 1, 0.4), 0, "unstable_light"), ((0, 0, 0), 5, "too_much_motion")],
)
def test_a_photograph_has_no_pulse(model, tint, sway_px, status):
    person = Person(None, lambda time_s: (128 + sway_px * math.sin(8 * time_s), 120), 110)
    frames = (
        ((frame * (1 + 0.02 * math.sin(8 * time_s) * np.float32(tint))).round().clip(0, 255).astype(np.uint8), time_s)
        for frame, time_s in painted_scene([person], seconds(11), **SIZE)
    )
    readings = watch(frames, model=model)
    assert not rates(readings)
    assert readings[-1].status == status


def test_a_readings_work_is_spread_over_frames_on_which_no_face_is_sought():
    stages = []

    def timer(stage):
        stages[-1].append(stage)
        return nullcontext()

    with Monitor(timer=timer) as monitor:
        for frame, time_s in painted_frames(75, 9, 192, 192, face_px=90):
            stages.append([])
            monitor.push(frame, time_s)
    working = [frame for frame in stages[-120:] if "vitals" in frame]
    assert len(working) >= 2.5 * 4  # two frames prepare each of four readings, where the last step leaves them
    assert not any("detect" in frame for frame in working)


def test_faces_that_come_together_are_read_on_different_frames():
    people = [Person(60 + 15 * n, (80 + 160 * n, 120), 90, n) for n in range(3)]
    boxes = [(35 + 160 * n, 75, 90, 90) for n in range(3)]
    with Monitor() as monitor:
        pushes = [monitor.push(*timed, boxes=boxes) for timed in painted_scene(people, seconds(6.5), 480, 240)]
    assert max(map(len, pushes)) == 1
    for face_id, person in enumerate(people):
        own = [reading for push in pushes for reading in push if reading.face_id == face_id]
        np.testing.assert_allclose(np.diff([reading.time_s for reading in own]), [1] * 5, atol=0.01)
        assert own[4].heart_rate_bpm == pytest.approx(person.rate_bpm, abs=2)


def test_faces_that_arrive_at_different_times_share_engine_calls():
    people = [Person(60, (120, 120), 100), Person(90, lambda time_s: (360, 120) if time_s > 1.05 else None, 100, 1)]
    with open_engine("lite") as engine:
        sizes, step = [], engine.step
        engine.step = lambda frames: sizes.append(len(frames)) or step(frames)
        readings = watch(painted_scene(people, seconds(10), 480, 240), engine=engine)
    assert set(sizes[-30:]) == {2}
    np.testing.assert_allclose(rates(readings[-2:]), [60, 90], atol=1)


@pytest.mark.parametrize("time_s", [math.nan, math.inf, None, "3", 1e300, -(10**400), 1.8e18, np.float32(1.8e9)])
def test_a_bad_time_is_refused_and_harms_nothing(time_s):
    frames = painted_frames(75, 7, **SIZE)
    with Monitor() as monitor:
        for frame, good_s in islice(frames, 100):
            monitor.push(frame, good_s)
        with pytest.raises(InputError, match="time_s"):
            monitor.push(frame, time_s)
        assert rates(reading for frame, good_s in frames for reading in monitor.push(frame, good_s))


def test_bad_boxes_at_an_earlier_time_end_no_face():
    frames = list(face_at(seconds(7)))
    with Monitor() as monitor:
        for frame, time_s in frames[:-1]:
            monitor.push(frame, time_s)
        with pytest.raises(InputError, match="box"):
            monitor.push(frame, 0.0, boxes=[[1, 2, 3]])
        readings = monitor.push(*frames[-1]) + monitor.flush()
    assert {(reading.face_id, reading.status) for reading in readings} == {(0, "ok")}


def test_a_closed_monitor_says_so():
    monitor = Monitor()
    monitor.close()
    with pytest.raises(InputError, match="closed"):
        monitor.push(np.zeros((48, 64, 3), np.uint8), 0)


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_pushing_wakes_no_thread_pool_and_leaves_the_host_its_own():
    script = """
import itertools, os, time, cv2, numpy as np
from rppg_edge import Face, Frame, Monitor
from rppg_edge.faces.crop import crop_face
from rppg_edge.painting import painted_frames
cv2.setNumThreads(0)
frames = list(painted_frames(75, 1, 1280, 720))
unlooped = list(painted_frames(75, 8, 320, 240))  # a loop's noise is taken for a lamp, before the costliest guard
cv2.setNumThreads(8)  # it starts these on first use, and from then on they spin after each job
with Monitor() as monitor:
    before = len(os.listdir("/proc/self/task"))
    time.sleep(0.5)  # OpenBLAS's threads spin once as they start
    others_s = time.process_time() - time.thread_time()
    for index in range(200):
        monitor.push(frames[index % 30][0], index / 30)
    for frame, time_s in unlooped:
        monitor.push(frame, 10 + time_s)
    assert monitor.faces and monitor.flush()
    assert time.process_time() - time.thread_time() - others_s < 0.01  # asleep, they use none
    np.ones((600, 600)) @ np.ones((600, 600))
    time.sleep(0.1)
    assert time.process_time() - time.thread_time() - others_s > 0.002 or len(os.sched_getaffinity(0)) == 1
    for frame in (Frame(np.zeros((2160, 3840, 3), "uint8")), Frame(np.zeros((3240, 3840), "uint8"), "nv12")):
        for size_px, crop_px in itertools.product(range(60, 2000, 90), (24, 128, 224)):
            crop_face(frame, Face(0, 1900, 1000, size_px, 0.5), crop_px, 1.35)
    assert len(os.listdir("/proc/self/task")) == before
"""
    spinning = {name: value for name, value in os.environ.items() if name != "OPENBLAS_THREAD_TIMEOUT"}
    subprocess.run([sys.executable, "-c", script], check=True, env=spinning | {"OPENBLAS_NUM_THREADS": "2"})
