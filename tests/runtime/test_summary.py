import tracemalloc
from itertools import groupby

import numpy as np
import pytest

from rppg_edge import Reading, Status
from rppg_edge.measuring.summary import Summaries


def summarise(*items, keep_readings=True, confidence=0.9):
    summaries = Summaries(keep_readings)
    for second, item in enumerate([Status.WARMING_UP] * 4 + list(items)):
        is_status = isinstance(item, Status)
        summaries.add(Reading(0, second, item) if is_status else Reading(0, second, Status.OK, item, confidence))
    (face,) = summaries.faces()
    return face


def test_only_the_good_stretches_count():
    face = summarise(*[72] * 5, *[Status.TOO_MUCH_MOTION] * 30, 140, Status.NO_PULSE, *[72] * 3)
    assert (face.status, face.heart_rate_bpm, face.confidence) == ("ok", 72, 0.9)


def test_scattered_readings_give_no_rate():
    face = summarise(*[Status.NO_PULSE, 80, 81, Status.UNSTABLE_LIGHT, Status.UNSTABLE_LIGHT] * 50)
    assert (face.status, face.heart_rate_bpm) == ("unstable_light", None)


def test_every_ok_reading_is_enough():
    assert summarise(*[72] * 9, confidence=0.85).heart_rate_bpm == 72


def test_two_plateaus_give_their_mean_and_range():
    face = summarise(*[70] * 10, *[110] * 30)
    assert (face.heart_rate_bpm, face.lowest_bpm, face.highest_bpm, face.trusted_s) == (100, 70, 110, 40)


@pytest.mark.parametrize("seed", range(10))
def test_it_is_the_mean_of_the_runs_of_three(seed):
    rng = np.random.default_rng(seed)
    items = [rng.uniform(50, 150) if rng.random() < 0.7 else Status.NO_PULSE for _ in range(80)]
    runs = [list(run) for failed, run in groupby(items, lambda item: item is Status.NO_PULSE) if not failed]
    trusted = [rate for run in runs if len(run) >= 3 for rate in run]
    face = summarise(*items)
    assert face.heart_rate_bpm == pytest.approx(np.mean(trusted), abs=0.01)
    assert (face.lowest_bpm, face.highest_bpm, face.trusted_s) == (min(trusted), max(trusted), len(trusted))


def test_asking_for_a_summary_does_not_change_it():
    summaries = Summaries()
    for second, rate in enumerate([90, 90, None, 60, 60, 60]):
        summaries.add(Reading(0, second, Status.OK if rate else Status.NO_PULSE, rate, box=(second, 0, 50, 50)))
        (face,) = summaries.faces()
    assert (face.heart_rate_bpm, face.box) == (60, (2.5, 0, 50, 50))


def test_only_a_clip_that_was_long_enough_has_no_pulse():
    assert summarise(*[Status.NO_PULSE] * 2).status == "too_short"
    assert summarise(66, 66, Status.NO_FACE).status == "too_short"
    assert summarise(*[Status.TOO_DARK] * 2).status == "too_dark"
    assert summarise(*[Status.NO_PULSE] * 5).status == "no_pulse"


def test_a_slowly_changing_rate_gives_its_mean():
    assert summarise(*[70 + n / 20 for n in range(121)]).heart_rate_bpm == pytest.approx(73, abs=0.2)


def test_a_short_clip_counts_only_if_little_failed():
    assert summarise(66, 66).heart_rate_bpm == 66
    assert summarise(Status.NO_PULSE, 66, 66).heart_rate_bpm == 66
    assert summarise(*[Status.NO_PULSE] * 3, 66, 66).heart_rate_bpm is None
    assert summarise(Status.NO_PULSE, 66).heart_rate_bpm is None
    assert summarise().status == "too_short"


def test_passers_by_keep_their_results_in_little_memory():
    summaries = Summaries(keep_readings=False)
    tracemalloc.start()
    for face_id in range(1000):
        for second in range(4):
            summaries.add(Reading(face_id, 10 * face_id + second, Status.OK, 50 + face_id % 100, 0.9))
        summaries.add(Reading(face_id, 10 * face_id + 4, Status.NO_FACE))
    held_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held_bytes < 500 * 1000
    assert [face.heart_rate_bpm for face in summaries.faces()] == [50 + face_id % 100 for face_id in range(1000)]


def test_readings_can_be_left_out():
    face = summarise(*[72] * 5, keep_readings=False)
    assert (face.heart_rate_bpm, face.readings) == (72, ())
