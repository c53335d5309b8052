from types import SimpleNamespace

import numpy as np
import pytest

from rppg_edge import Face, Frame, InputError, Reading, SpotCheck, Status
from rppg_edge.painting import Person, painted_scene

RATE_HZ = 15


def frames(seconds, *people, width=256, start_s=0):
    return painted_scene(people, start_s + np.arange(round(seconds * RATE_HZ)) / RATE_HZ, width, 240)


def person(rate_bpm=72, x_px=128, present=lambda time_s: True, **options):
    return Person(rate_bpm, lambda time_s: (x_px, 120) if present(time_s) else None, 110, **options)


def run(video, duration_s=10):
    with SpotCheck(duration_s) as check:
        return [(time_s, check.push(frame, time_s)) for frame, time_s in video]


def finished_s(history):
    return next(time_s for time_s, state in history if state.result)


def between(history, start_s, end_s):
    return [state for time_s, state in history if start_s <= time_s < end_s]


def test_one_result_comes_on_time_and_stays_until_reset():
    with SpotCheck(8) as check:
        history = [(time_s, check.push(frame, time_s)) for frame, time_s in frames(11, person())]
        found_s = next(time_s for time_s, state in history if state.face)
        assert finished_s(history) == pytest.approx(found_s + 8, abs=0.1)
        progress = [state.progress for _, state in history]
        assert progress == sorted(progress)
        assert all((state.progress == 1) == bool(state.result) == (state.code == "done") for _, state in history)
        (result,) = {state.result for _, state in history if state.result}
        assert result.heart_rate_bpm == pytest.approx(72, abs=1)

        check.reset()
        again = [(time_s, check.push(frame, time_s)) for frame, time_s in frames(10, person(100), start_s=11)]
        assert (again[0][1].progress, again[0][1].result) == (0, None)
        assert check.flush().result.heart_rate_bpm == pytest.approx(100, abs=1)


def test_a_cover_of_two_seconds_pauses_it():
    def covered():
        for frame, time_s in frames(22, person()):
            if 7 <= time_s < 9:
                frame[20:220, 40:216] = 90
            yield frame, time_s

    history = run(covered(), 12)
    paused = between(history, 7.2, 9)
    assert {state.status for state in paused} == {"no_face"}
    assert len({state.progress for state in paused}) == 1
    progress = [state.progress for _, state in history]
    assert progress == sorted(progress)
    assert finished_s(history) >= 13.8
    (result,) = {state.result for _, state in history if state.result}
    assert result.heart_rate_bpm == pytest.approx(72, abs=1.5)


def test_a_photograph_gives_no_result():
    history = run(frames(20, person(None)), 4)
    assert not any(state.result for _, state in history)
    assert history[-1][1].status == "no_pulse"


def test_a_second_person_pauses_it_and_a_new_one_starts_it_again():
    first = person(60, 128, lambda time_s: time_s < 8)
    second = person(96, 352, lambda time_s: time_s >= 4, seed=1)
    history = run(frames(24, first, second, width=480))
    crowded = between(history, 6.5, 8)
    assert {state.code for state in crowded} == {"several_people"}
    assert len({state.progress for state in crowded}) == 1
    assert finished_s(history) >= 18
    assert history[-1][1].result.heart_rate_bpm == pytest.approx(96, abs=1)


def test_the_callers_ids_tell_when_the_person_changes():
    with SpotCheck(7, detector=None) as check:
        history = [
            (time_s, check.push(frame, time_s, boxes=[[73, 65, 110, 110]], box_ids=["ann" if time_s < 4 else "ben"]))
            for frame, time_s in frames(12, person())
        ]
    assert finished_s(history) == pytest.approx(11, abs=0.2)
    assert history[-1][1].result.box_id == "ben"


def test_a_result_is_not_offered_to_whoever_steps_into_its_owners_place():
    first = person(60, present=lambda time_s: time_s < 8)
    second = person(105, present=lambda time_s: time_s >= 9, seed=3, tone=0.8)
    history = run(frames(19, first, second), 7)
    assert all(state.result.heart_rate_bpm == pytest.approx(60, abs=2) for state in between(history, 7.8, 9))
    assert {(state.result, state.progress < 1) for state in between(history, 9.2, 15)} == {(None, True)}
    assert history[-1][1].result.heart_rate_bpm == pytest.approx(105, abs=2)


@pytest.mark.parametrize("max_faces", [1, 4])
def test_the_next_check_starts_while_the_last_person_is_still_behind(max_faces):
    first = Person(60, (80, 120), 56)
    second = Person(105, lambda time_s: (310, 120) if time_s >= 8 else None, 124, seed=3)
    with SpotCheck(7, max_faces=max_faces, detector=None) as check:
        history = []
        for frame, time_s in frames(17, first, second, width=440):
            boxes = [[52, 92, 56, 56], [248, 58, 124, 124]][: 1 + (time_s >= 8)]
            history.append((time_s, check.push(frame, time_s, boxes=boxes)))
    assert between(history, 7.8, 8)[-1].result.heart_rate_bpm == pytest.approx(60, abs=2)
    assert not any(state.result for state in between(history, 8, 14))
    assert history[-1][1].result.heart_rate_bpm == pytest.approx(105, abs=2)


def test_a_region_keeps_a_second_person_out_of_the_check():
    with SpotCheck(7, region=(0.5, 0, 0.5, 1)) as check:
        video = frames(3, person(60, 128), person(96, 400, seed=1), width=480)
        state = [check.push(frame, time_s) for frame, time_s in video][-1]
    assert (state.code, state.face.x_px) == ("warming_up", pytest.approx(400, abs=20))


def test_a_dark_room_asks_for_light():
    state = run((frame // 40, time_s) for frame, time_s in frames(3, person()))[-1][1]
    assert (state.status, state.guidance) == ("too_dark", Status.TOO_DARK.guidance)


def scripted(status_at, times_s, duration_s=30, faces_at=lambda _: [Face(0, 32, 24, 20)]):
    """States for a face whose monitor says `status_at(second)` on each whole second."""
    with SpotCheck(duration_s) as check:

        def push(frame, time_s, **_):
            faces = faces_at(time_s)
            check._monitor.faces = [face for face in faces if face.face_id >= 0]
            check._monitor._tracker = SimpleNamespace(
                strangers=[face for face in faces if face.face_id < 0], left_out=[], reset=list
            )
            status = status_at(time_s)
            return [] if time_s % 1 else [Reading(0, time_s, status, 70.0 if status == "ok" else None, 0.99)]

        check._monitor.push = push
        frame, states = Frame(np.zeros((48, 64, 3), np.uint8)), []
        for time_s in times_s:
            frame.clock_is_wrong = status_at(time_s) is Status.WRONG_CLOCK
            states.append(check.push(frame, time_s))
        return states


@pytest.mark.parametrize(
    ("others", "offered", "offered_again"),
    [
        ([], True, True),
        ([Face(1, 10, 10, 9.9)], True, True),
        ([Face(1, 10, 10, 10)], False, False),
        ([Face(0, 32, 24, 20), Face(1, 10, 10, 19)], True, True),
        ([Face(0, 32, 24, 20), Face(1, 10, 10, 21)], False, False),
        ([Face(0, 32, 24, 6), Face(1, 10, 10, 9)], True, True),
        ([Face(1, 10, 10, 30, visible=False)], True, True),
        ([Face(1, 32, 24, 20, box_id="ann")], True, True),
        ([Face(0, 32, 24, 20, visible=False), Face(-1, 32, 24, 20)], False, True),
    ],
)
def test_a_result_goes_once_another_face_is_the_largest_and_half_its_owners_size(others, offered, offered_again):
    def faces_at(time_s):
        return others if time_s == 12 else [Face(0, 32, 24, 20, box_id="ann")]

    *_, before, during, after = scripted(lambda _: Status.OK, np.arange(0, 13, 0.5), 10, faces_at)
    assert [bool(state.result) for state in (before, during, after)] == [True, offered, offered_again]
    assert (during.code == "done") == (during.progress == 1) == offered


@pytest.mark.parametrize("then", [[], [Face(0, 32, 24, 20, visible=False)]])
def test_a_result_that_a_stranger_held_back_returns_only_with_its_owner(then):
    scenes = {12: [Face(0, 32, 24, 20, visible=False), Face(-1, 32, 24, 20)], 12.5: then}
    states = scripted(lambda _: Status.OK, np.arange(0, 13, 0.5), 10, lambda t: scenes.get(t, [Face(0, 32, 24, 20)]))
    assert [bool(state.result) for state in states[-3:]] == [True, False, False]


def test_no_result_rests_on_rates_from_a_clock_that_proved_wrong():
    states = scripted(lambda second: Status.WRONG_CLOCK if 8 <= second < 10 else Status.OK, np.arange(0, 21, 0.5), 10)
    assert [bool(state.result) for state in states].index(True) == 40


def test_rare_false_readings_never_add_up_to_a_result():
    states = scripted(lambda second: Status.OK if second % 40 < 5 else Status.NO_PULSE, np.arange(0, 1200, 0.5))
    assert not any(state.result for state in states)


def test_gaps_and_frames_out_of_order_earn_no_progress():
    times_s = [0, 0.25, 0.5, 0.25, 0.5, 0.75, 9.25, 9.5]
    assert scripted(lambda _: Status.WARMING_UP, times_s, 10)[-1].progress == pytest.approx(0.1)


@pytest.mark.parametrize("duration_s", [0, -1, float("nan"), float("inf"), "30", None])
def test_a_bad_duration_is_refused(duration_s):
    with pytest.raises(InputError, match="duration_s"):
        SpotCheck(duration_s)
