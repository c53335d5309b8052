"""An id stays with one person, whatever comes between."""

import cv2
import numpy as np
import pytest

from rppg_edge.faces.tracker import FaceTracker
from rppg_edge.frames import Frame
from tests.faces.scenes import MIDDLE, drawn, follow, ids_of, render, still


def test_a_brief_occlusion_hides_the_face_and_keeps_its_id(people):
    def scene(time_s):
        picture = render((people[0], MIDDLE + 15 * time_s, 100))
        if 1 <= time_s < 2:
            picture[60:200, 110:260] = 90, 120, 170
        return picture

    history = follow(scene, 3)
    assert ids_of(history) == {0}
    assert not any(faces[0].visible for time_s, faces in history if 1 <= time_s < 2)
    assert all(faces[0].visible for time_s, faces in history if time_s >= 2.2)


def test_three_seconds_of_cover_keep_the_id_unless_another_person_comes_out(people):
    def history(after):
        first, last = render((people[0], MIDDLE, 100)), render((after, MIDDLE + 30 + 10j, 110, 0.15))
        covered = first.copy()
        covered[30:220, 70:280] = 90, 120, 170
        return follow(lambda time_s: first if time_s < 1 else covered if time_s < 4 else last, 6, rate_hz=10)

    for after, face_id in zip(people, (0, 1), strict=True):
        seen = [(time_s, face.face_id) for time_s, faces in history(after) for face in faces if face.visible]
        assert not [time_s for time_s, _ in seen if 1 <= time_s < 4]
        assert {seen_id for time_s, seen_id in seen if time_s >= 4} == {face_id}


@pytest.mark.parametrize("seconds", [0.5, 2.5])
def test_a_passing_hand_does_not_take_the_track_along(people, seconds):
    still_picture = render((people[0], MIDDLE, 100))
    skin = np.median(still_picture[115:135, 130:190], axis=(0, 1))

    def scene(time_s):
        picture, x = still_picture.copy(), round(40 + 240 * (time_s - 0.5) / seconds)
        for finger in range(4):
            cv2.line(picture, (x - 30 + 20 * finger, 70), (x - 24 + 16 * finger, 150), skin * (1 - 0.05 * finger), 17)
        return cv2.line(picture, (x, 165), (x + 10, 260), skin * 1.1, 70)

    history = follow(scene, seconds + 1.5, rate_hz=20)
    assert ids_of(history) == {0}
    assert all(abs(face.centre - MIDDLE) < 30 for _, faces in history for face in faces if face.visible)
    assert history[-1][1][0].visible
    assert abs(history[-1][1][0].centre - MIDDLE) < 15


def test_a_face_that_left_is_dropped_and_comes_back_under_a_new_id():
    there, empty = still(0), render()
    history = follow(lambda time_s: empty if 1 <= time_s < 16 else there, 17)
    assert not any(face.visible for time_s, faces in history if 1 <= time_s < 16 for face in faces)
    assert not any(faces for time_s, faces in history if 4.6 <= time_s < 16)
    assert all([face.face_id for face in faces] == [1] for time_s, faces in history if time_s >= 16.5)


@pytest.mark.parametrize("max_faces", [1, 4])
@pytest.mark.parametrize("seconds", [1, 8])
def test_crossing_faces_never_exchange_ids(people, seconds, max_faces):
    def places(time_s):
        share = min(max(time_s - 1, 0) / seconds, 1)
        return complex(70 + 180 * share, 120), complex(250 - 180 * share, 123)

    def scene(time_s):
        return render((people[0], places(time_s)[0], 90), (people[1], places(time_s)[1], 90))

    def first_box(time_s):  # so that a lone track starts on the person behind
        return [[25, 75, 90, 90]] if time_s == 0 and max_faces == 1 else None

    history = follow(scene, seconds + 4, rate_hz=15, boxes=first_box, max_faces=max_faces)
    owners = {}
    for time_s, faces in history:
        for face in faces:
            distances = [abs(face.centre - place) for place in places(time_s)]
            if face.visible and max(distances) > 30:
                assert owners.setdefault(face.face_id, np.argmin(distances)) == np.argmin(distances), time_s
    assert len(history[-1][1]) == min(max_faces, 2)


@pytest.mark.parametrize("lookalikes", [False, True])
def test_faces_that_swap_places_get_new_ids(people, lookalikes):
    left, right = (drawn(4), drawn(5)) if lookalikes else people
    before, after = (render((a, 80 + 120j, 90), (b, 240 + 120j, 90)) for a, b in ((left, right), (right, left)))
    history = follow(lambda time_s: before if time_s < 2 else after, 4.5)
    assert ids_of(history[:60]) == {0, 1}
    assert {face.face_id for _, faces in history[60:] for face in faces if face.visible} == {2, 3}


def test_a_cut_to_another_person_ends_the_track(people):
    before, after = (render((person, MIDDLE, 100)) for person in people)
    history = follow(lambda time_s: before if time_s < 1 else after, 3)
    assert {face.face_id for _, faces in history[30:] for face in faces if face.visible} == {1}


@pytest.mark.parametrize("shift_px", [0, 50])
def test_a_newcomer_in_a_hidden_persons_place_is_a_stranger_until_she_has_an_id(people, shift_px):
    pictures = render((people[0], MIDDLE, 100)), render(), render((people[1], MIDDLE + shift_px, 100))
    tracker, known = FaceTracker(), []
    for index in range(90):
        faces = tracker.update(Frame(pictures[min(index // 15, 2)]), index / 15)
        known.append([face.face_id for face in (*faces, *tracker.strangers) if face.visible])
    assert known[15:30] == [[]] * 15
    assert (known[32], known[-1]) == ([-1], [1])
    assert all(known[32:])


@pytest.mark.parametrize("seconds", [1, 6])
def test_a_dissolve_to_another_person_ends_the_track(people, seconds):
    before, after = (render((person, MIDDLE, 100)) for person in people)

    def scene(time_s):
        share = min(max(time_s - 3, 0) / seconds, 1)
        return cv2.addWeighted(before, 1 - share, after, share, 0)

    history = follow(scene, seconds + 6, rate_hz=15)
    assert ids_of(history[:45]) == {0}
    assert ids_of(history[-5:]) == {1}


@pytest.mark.parametrize(
    "gains",
    [
        0.3,
        (1.15, 1, 0.85),
        np.linspace(0, 1, 320).clip(0.3, 0.7)[:, None] * 1.6 - 0.2,
        np.linspace(1.1, 0.4, 240)[:, None, None],
    ],
    ids=["dimmer", "bluer", "from one side", "from above"],
)
def test_a_person_keeps_her_id_while_the_light_changes(people, gains):
    before = render((people[0], MIDDLE, 100))
    after = (before * np.array(gains)).clip(0, 255).astype(np.uint8)

    def scene(time_s):
        share = min(max(time_s - 3, 0) / 3, 1)
        return cv2.addWeighted(before, 1 - share, after, share, 0)

    history = follow(scene, 11, rate_hz=10)
    assert ids_of(history) == {0}
    assert history[-1][1][0].visible
