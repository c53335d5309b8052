"""Finding faces and following them."""

import cmath
import itertools
import math

import cv2
import numpy as np
import pytest

from rppg_edge.errors import InputError
from rppg_edge.faces.detectors import open_detector
from rppg_edge.faces.tracker import FaceTracker
from rppg_edge.frames import Frame
from tests.faces.scenes import MIDDLE, decoded, drawn, follow, ids_of, render, slip_px, still, with_noise


@pytest.mark.parametrize("rate_hz", [3, 15, 30, 240])
def test_a_moving_face_is_found_soon_and_followed_to_a_fraction_of_a_pixel(rate_hz):
    def pose(time_s):
        return (
            MIDDLE + 40 * math.sin(2 * time_s) + 10j * math.sin(5 * time_s),
            100 + 10 * math.sin(time_s),
            0.1 * time_s,
        )

    history = follow(lambda time_s: render((drawn(), *pose(time_s))), 1.5 if rate_hz > 100 else 3, rate_hz)
    assert ids_of(history) == {0}
    assert all(faces and faces[0].visible for time_s, faces in history if time_s >= 0.5)
    assert slip_px(history, pose) < 0.6


def test_roll_is_followed_to_forty_degrees_each_way(people):
    def pose(time_s):
        return MIDDLE, 100, 0.7 * math.sin(2 * time_s)

    history = follow(lambda time_s: render((people[0], *pose(time_s))), 3)
    assert ids_of(history) == {0}
    assert slip_px(history, pose) < 0.6


def test_flicker_and_redetection_do_not_move_the_square():
    picture = still(0)

    def scene(time_s):
        return with_noise(picture * np.float32(0.85 + 0.15 * math.sin(8 * time_s)), 1, time_s)

    history = follow(scene, 8, rate_hz=15)
    assert ids_of(history) == {0}
    assert slip_px(history, lambda _: (MIDDLE, 100, 0)) < 0.1


def test_a_dark_noisy_face_keeps_its_id():
    history = follow(lambda time_s: with_noise(still(0) * np.float32(0.1), 4, time_s), 5, rate_hz=15)
    assert ids_of(history) == {0}
    assert all(faces and faces[0].visible for time_s, faces in history if time_s >= 1)


def test_a_changing_face_does_not_drift():
    """Minutes of changing expression take one template after another."""
    rows, columns = np.mgrid[:240, :240].astype(np.float32)
    bump = np.exp(-((rows - 130) ** 2 + (columns - 120) ** 2) / 3000)

    def scene(time_s):
        x, y = 7 * math.sin(0.9 * time_s), 4 * math.sin(0.53 * time_s)
        sprite = cv2.remap(drawn(), columns + x * bump, rows + y * bump * (columns - 100) / 40, cv2.INTER_LINEAR)
        return render((sprite, 80 + 60j, 64), width=160, height=120)

    history = follow(scene, 200, rate_hz=3, max_faces=1)
    assert ids_of(history) == {0}
    faces = [faces[0] for _, faces in history[5:]]
    assert max(abs(face.centre - (80 + 60j)) for face in faces) < 0.2 * 64
    assert max(abs(cmath.log(face.axis / 64)) for face in faces) < 0.25


def test_a_head_that_turns_45_degrees_and_talks_stays_in_view(people):
    rows, columns = (np.mgrid[:240, :240].astype(np.float32) - 120) / 120  # in face sizes

    def scene(time_s):
        # The head is a cylinder, and the jaw drops.
        around = np.arcsin((columns / 0.5).clip(-1, 1)) - math.radians(45) * math.sin(2.5 * time_s)
        x = np.where(abs(columns) < 0.5, 0.5 * np.sin(around.clip(-np.pi / 2, np.pi / 2)), columns)
        y = rows - 0.08 * math.sin(11 * time_s) ** 2 * ((rows - 0.2) * 10).clip(0, 1)
        sprite = cv2.remap(people[1], np.float32(120 + 120 * x), np.float32(120 + 120 * y), cv2.INTER_LINEAR)
        return render((np.dstack([sprite[..., :3], people[1][..., 3]]), MIDDLE, 100))

    history = follow(scene, 3)
    assert ids_of(history) == {0}
    assert np.mean([faces[0].visible for _, faces in history[2:]]) > 0.95
    assert all(abs(faces[0].centre - MIDDLE) < 40 for _, faces in history[2:])


@pytest.mark.parametrize("name", ["test/expressions-1.mp4", "test/talk-2.mp4", "train/speech-4.mp4"])
def test_real_speech_and_expressions_keep_one_id(shared, name):
    tracker = FaceTracker()
    frames = itertools.islice(decoded(shared / "data/footage" / name), 200)
    history = [tracker.update(frame, time_s) for frame, time_s in frames][5:]
    assert {(face.face_id, face.visible) for faces in history for face in faces} == {(0, True)}


def test_a_face_that_gave_way_waits_its_turn():
    picture, tracker = Frame(render((drawn(), 80 + 120j, 90), (drawn(1), 240 + 120j, 80))), FaceTracker(max_faces=1)
    places = []
    for time_s in range(50):
        (face,) = tracker.update(picture, time_s)
        assert [other.x_px > 160 for other in tracker.left_out] == [face.x_px < 160]
        places.append(face.x_px > 160)
        tracker.give_way(face.face_id)
    assert [len(list(run)) for _, run in itertools.groupby(places)][:3] == pytest.approx([1, 20, 20], abs=1)
    assert not tracker.give_way(10**6)


def test_a_face_that_is_left_out_and_leaves_is_forgotten():
    both, one = render((drawn(), 80 + 120j, 90), (drawn(1), 240 + 120j, 70)), render((drawn(), 80 + 120j, 90))
    tracker, counts = FaceTracker(max_faces=1), []
    for index in range(30):
        tracker.update(Frame(both if index < 10 else one), index / 10)
        counts.append(len(tracker.left_out))
    assert (counts[9], counts[-1], tracker.give_way(0)) == (1, 0, False)


def test_a_newcomer_is_found_beside_a_tracked_face():
    first = drawn(), 160 + 240j, 140
    before, after = (render(*heads, width=640, height=480) for heads in ([first], [first, (drawn(3), 480 + 200j, 120)]))
    history = follow(lambda time_s: before if time_s < 20 else after, 21.5)
    assert [face.face_id for face in history[-1][1]] == [0, 1]


def test_the_search_rests_while_only_the_tracked_person_moves():
    class Counting:
        calls = 0

        def detect(self, frame, region):
            self.calls += 1
            return open_detector().detect(frame, region)

    def calls(scene):
        detector = Counting()
        tracker = FaceTracker(detector)
        for index in range(300):
            detector.calls *= index > 100
            assert len(tracker.update(Frame(scene(index / 10)), index / 10)) == 1 or index < 10
        return detector.calls

    def swaying(time_s):
        return render((drawn(), MIDDLE + 4 * math.sin(time_s), 80))

    def with_a_passing_box(time_s):
        return cv2.rectangle(swaying(time_s), (0, 0), (60, round(time_s * 70) % 240), (20, 20, 20), -1)

    assert 0 < calls(swaying) < calls(with_a_passing_box) / 2


@pytest.mark.parametrize("max_faces", [3, 8])
def test_many_faces_are_found_up_to_the_limit(max_faces):
    places = [complex(x, y) for x in (160, 480, 800, 1120) for y in (180, 540)]
    picture = render(*[(drawn(seed), place, 130) for seed, place in enumerate(places)], width=1280, height=720)
    history = follow(lambda _: picture, 1.5, max_faces=max_faces)
    assert ids_of(history) == {face.face_id for face in history[-1][1]} == set(range(max_faces))


def test_a_new_scale_or_time_keeps_a_face_and_a_new_shape_starts_afresh():
    small, large = Frame(still(0)), Frame(render((drawn(), 2 * MIDDLE, 200), width=640, height=480))
    wide = Frame(render((drawn(), 320 + 120j, 100), width=640))
    tracker = FaceTracker()
    for start_s, frame, face_id in ((0, small, 0), (1.8e9, small, 0), (-5, small, 0), (-4, large, 0), (-3, wide, 1)):
        (face,) = [tracker.update(frame, start_s + index / 30) for index in range(15)][-1]
        assert face.face_id == face_id
        assert abs(face.centre - complex(frame.width, frame.height) / 2) < 0.1 * face.size_px


@pytest.mark.parametrize(("size_px", "by_s"), [(20, 6), (50, 1.5), (460, 0.5), (560, 0.5)])
def test_faces_from_tiny_to_frame_filling_are_found(size_px, by_s):
    picture = render((drawn(), 331 + 236j, size_px), width=640, height=480)
    (face,) = follow(lambda _: picture, by_s)[-1][1]
    assert face.size_px == pytest.approx(size_px, rel=0.2)


def test_a_stream_gives_the_same_faces_every_time():
    def scene(time_s):
        return with_noise(render((drawn(), MIDDLE + 20 * time_s, 100)), 2, time_s)

    assert follow(scene, 1) == follow(scene, 1)


def test_without_a_detector_nothing_is_searched_for():
    assert not ids_of(follow(still, 1, rate_hz=10, detector=None))


@pytest.mark.parametrize("max_faces", [0, 1.5, None])
def test_a_bad_face_limit_is_refused(max_faces):
    with pytest.raises(InputError, match="max_faces"):
        FaceTracker(max_faces=max_faces)


@pytest.mark.parametrize("name", ["contact.mp4", "closeup.mp4", "weak-50fps.avi", "no-face.mp4"])
def test_real_clips_give_one_unbroken_track_or_none(shared, name):
    tracker = FaceTracker()
    history = [tracker.update(frame, time_s) for frame, time_s in decoded(shared / "data/clips" / name)]
    seen = {tuple((face.face_id, face.visible) for face in faces) for faces in itertools.islice(history, 15, None)}
    assert seen == ({()} if name == "no-face.mp4" else {((0, True),)})


def test_a_face_that_has_not_changed_outlasts_the_networks_doubt(monkeypatch):
    def doubted(time_s):
        if time_s > 1:
            monkeypatch.setattr("rppg_edge.faces.tracker.locate", lambda frame, guess: None)
        return still(time_s) if time_s < 3 else render()

    history = follow(doubted, 3.5, rate_hz=10)
    assert [faces[0].visible for time_s, faces in history if time_s > 1] == [t < 3 for t, _ in history if t > 1]
