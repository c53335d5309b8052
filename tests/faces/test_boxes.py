"""A caller's own boxes."""

import math

import numpy as np
import pytest

from rppg_edge.errors import InputError
from rppg_edge.faces.tracker import FaceTracker
from rppg_edge.frames import Frame
from tests.faces.scenes import MIDDLE, drawn, follow, render, slip_px, still, with_noise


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
