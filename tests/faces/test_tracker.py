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
from tests.faces.scenes import cut_out, decoded, drawn, follow, ids_of, render

MIDDLE = 160 + 120j


def still(_time_s):
    return render((drawn(), MIDDLE, 100))


def with_noise(picture, levels, time_s):
    random = np.random.default_rng(round(time_s * 1000))
    return (picture + levels * random.standard_normal(picture.shape, np.float32)).clip(0, 255).astype(np.uint8)


def slip_px(history, pose):
    """How far the square's corners stray from the points of the head that they first covered."""
    corners = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j]) / 2
    on_head = [
        (faces[0].centre + faces[0].axis * corners - pose(time_s)[0]) / cmath.rect(1, pose(time_s)[2]) / pose(time_s)[1]
        for time_s, faces in history
        if faces
    ]
    return 100 * np.abs(np.array(on_head) - on_head[0]).max()


@pytest.fixture(params=["drawn", "photographed"])
def people(request):
    if request.param == "drawn":
        return drawn(1, 0.1), drawn(2, 0.7)
    folder, detector = request.getfixturevalue("shared") / "data/portraits", open_detector()
    pictures = [cv2.imread(str(path)) for path in sorted(folder.glob("*.jpg"))[6:8]]
    return [cut_out(picture, detector.detect(Frame(picture))[0]) for picture in pictures]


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


def test_a_face_that_left_is_dropped_and_comes_back_under_a_new_id():
    there, empty = still(0), render()
    history = follow(lambda time_s: empty if 1 <= time_s < 16 else there, 17)
    assert not any(face.visible for time_s, faces in history if 1 <= time_s < 16 for face in faces)
    assert not any(faces for time_s, faces in history if 4.6 <= time_s < 16)
    assert all([face.face_id for face in faces] == [1] for time_s, faces in history if time_s >= 16.5)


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


@pytest.mark.parametrize("kind", ["jittery", "stale", "sparse"])
def test_callers_boxes_start_a_track_but_do_not_shake_it(kind):
    def pose(time_s):
        return 80 + 120j + 40 * time_s, 100, 0

    def boxes(time_s):
        if kind == "sparse" and round(time_s * 15) % 5:
            return None
        x, y, size = 3 * np.random.default_rng(round(time_s * 15)).standard_normal(3) * (kind == "jittery")
        return [[40 + x + 40 * time_s * (kind != "stale"), 70 + y, 80 + size, 100 + size]]

    history = follow(lambda time_s: render((drawn(), *pose(time_s))), 4.5, rate_hz=15, boxes=boxes)
    assert all([(face.face_id, face.visible) for face in faces] == [(0, True)] for _, faces in history)
    assert slip_px(history, pose) < 0.5


def test_a_box_on_a_blank_patch_is_held():
    blank = np.full((240, 320, 3), (110, 130, 180), np.uint8)
    history = follow(lambda time_s: with_noise(blank, 2, time_s), 12, rate_hz=10, boxes=lambda _: [110, 70, 100, 100])
    assert all([(face.face_id, face.visible) for face in faces] == [(0, True)] for _, faces in history)
    assert max(abs(faces[0].centre - MIDDLE) for _, faces in history) < 5


def test_empty_boxes_end_tracks_and_keep_the_detector_off():
    history = follow(still, 3, rate_hz=10, boxes=lambda time_s: [[110, 70, 100, 100]] if time_s < 1 else [])
    assert [bool(faces) for time_s, faces in history if time_s < 1 or time_s > 2.1] == [True] * 10 + [False] * 8


@pytest.mark.parametrize(
    "boxes",
    ["face", [[1, 2, 3]], [[1, 2, 30, 30], [1]], [[math.nan, 0, 50, 50]], [[0.2, 0.2, 0.5, 0.5]], [[0, 0, 1e9, 9]]],
)
def test_bad_boxes_are_refused(boxes):
    with pytest.raises(InputError, match="x, y, width and height"):
        FaceTracker().update(Frame(still(0)), 0.0, boxes)


@pytest.mark.parametrize("box_ids", ["ab", [1], [1, 1], [[1], [2]], [0.5, 1.5], 7])
def test_bad_box_ids_are_refused_and_change_nothing(box_ids):
    tracker, frame, boxes = FaceTracker(None), Frame(still(0)), [[110, 70, 100, 100], [0, 0, 50, 50]]
    before = tracker.update(frame, 0.0, boxes, ["a", "b"])
    with pytest.raises(InputError, match="box_ids"):
        tracker.update(Frame(still(0)[:200]), 0.1, boxes, box_ids)
    assert [(face.face_id, face.box_id) for face in before] == [(0, "a"), (1, "b")]
    assert [face.face_id for face in tracker.update(frame, 0.2, boxes, ["a", "b"])] == [0, 1]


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
