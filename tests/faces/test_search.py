import math

import cv2
import numpy as np
import pytest

from rppg_edge.faces.detectors.base import QUARTER_TURNS_RAD
from rppg_edge.faces.face import Face
from rppg_edge.faces.region import WHOLE_FRAME
from rppg_edge.faces.search import Search
from rppg_edge.frames import Frame
from tests.faces.scenes import drawn, follow, ids_of, render


def turn_rad(face, roll_rad):
    return abs(math.remainder(face.roll_rad - roll_rad, math.tau))


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("start_s", [0, 3], ids=["from the start", "beside another"])
def test_a_face_at_any_roll_is_found_within_three_seconds(seed, start_s):
    random = np.random.default_rng(seed)
    roll_rad, size_px = (seed + random.random()) * math.tau / 8, random.uniform(42, 90)
    others = [(drawn(), 70 + 100j, 80)] if start_s else []
    before, after = render(*others), render(*others, (drawn(seed, random.random()), 240 + 90j, size_px, roll_rad))
    history = follow(lambda time_s: before if time_s < start_s else after, start_s + 3, rate_hz=8)
    assert len(ids_of(history)) == len(others) + 1
    assert turn_rad(history[-1][1][-1], roll_rad) < 0.15


def test_a_turned_face_keeps_its_id_through_a_cover():
    there, gone = render((drawn(), 160 + 120j, 90, 2.0)), render()
    back = render((drawn(), 200 + 110j, 90, 2.0))
    history = follow(lambda time_s: there if time_s < 1 else gone if time_s < 2 else back, 2.5, rate_hz=10)
    assert [(face.face_id, face.visible) for face in history[-1][1]] == [(0, True)]


@pytest.mark.parametrize("roll_rad", [1.4, 3.0, -1.7])
def test_a_callers_box_is_turned_to_its_face(roll_rad):
    picture = render((drawn(), 160 + 120j, 100, roll_rad))
    history = follow(lambda _: picture, 0.2, rate_hz=10, boxes=lambda _: [110, 70, 100, 100], detector=None)
    assert turn_rad(history[-1][1][0], roll_rad) < 0.15


@pytest.mark.parametrize("seed", range(4))
def test_a_small_face_that_enters_a_large_room_is_found_within_three_seconds(seed):
    random = np.random.default_rng(seed)
    before = render((drawn(), 300 + 400j, 240), width=1920, height=1080)
    after, (left, top), start_s = before.copy(), random.integers((800, 0), (1800, 960)), random.uniform(2, 6)
    sprite = cv2.resize(drawn(seed + 1, random.random()), (120, 120), interpolation=cv2.INTER_AREA)
    np.copyto(after[top : top + 120, left : left + 120], sprite[..., :3], where=sprite[..., 3:] > 127)
    faces = follow(lambda time_s: before if time_s < start_s else after, start_s + 3, rate_hz=5)[-1][1]
    assert [round(face.size_px / 60) for face in faces] == [4, 1]


def work_per_s(pictures, followed):
    """In squared face sizes, once the first pass is over."""
    search, frames = Search(640, 360, WHOLE_FRAME, QUARTER_TURNS_RAD), [Frame(each, "gray") for each in pictures]
    shares = [search.due(frames[index % len(frames)], 1 / 15, followed) for index in range(40 * 15)]
    return sum(each.width_px * each.height_px / each.face_px**2 for share in shares[150:] for each in share) / 30


def test_a_television_does_not_keep_the_search_busy():
    random = np.random.default_rng(0)
    pictures = np.full((11, 360, 640), 120, np.uint8)
    pictures[:, 40:160, 400:600] = random.integers(0, 256, (11, 120, 200))
    followed = [Face(0, 120, 150, 100)]
    still, lit = work_per_s(pictures[:1], followed), work_per_s(pictures, followed)
    assert 0 < still < lit < work_per_s(pictures[:1], [])


def test_a_new_exposure_is_no_news():
    picture, followed = np.random.default_rng(0).integers(40, 160, (360, 640)), [Face(0, 120, 150, 100)]
    pictures = [np.uint8(picture * gain) for gain in (1, 1.4) for _ in range(100)]
    assert work_per_s(pictures, followed) == work_per_s(pictures[:1], followed)


@pytest.mark.parametrize("seed", range(6))
def test_looks_at_a_change_cover_it_and_little_else(seed):
    random = np.random.default_rng(seed)
    search, followed = Search(640, 360, WHOLE_FRAME, QUARTER_TURNS_RAD), [Face(0, 60, 80, 40)]
    picture = np.full((360, 640), 120, np.uint8)
    for _ in range(random.integers(150, 300)):
        search.due(Frame(picture, "gray"), 1 / 15, followed)
    x, y = random.integers((200, 30), (600, 330))
    picture[y - 20 : y + 20, x - 20 : x + 20] = 30
    looks = [look for _ in range(30) for look in search.due(Frame(picture, "gray"), 1 / 15, followed)]
    at_it = [
        look
        for look in looks
        if look.face_px < 40 and 0 <= x - look.x_px <= look.width_px and 0 <= y - look.y_px <= look.height_px
    ]
    assert min(max(look.width_px, look.height_px) for look in at_it) < 40 + 2 * 30


@pytest.mark.parametrize("seed", range(4))
def test_every_look_lies_in_the_frame_whatever_changes(seed):
    random = np.random.default_rng(seed)
    width, height = random.integers(100, 500, 2).tolist()
    search, picture = Search(width, height, WHOLE_FRAME, QUARTER_TURNS_RAD), np.full((height, width), 120, np.uint8)
    looks = []
    for index in range(600):
        if random.random() < 0.1:
            x, y, side = random.integers(0, (width, height, 80))
            picture[y : y + side, x : x + side] = random.integers(256)
        followed = [Face(0, 50, 50, 40, visible=index % 300 < 150)] * (index // 100 % 3 > 0)
        looks += search.due(Frame(picture, "gray"), random.choice([0.001, 0.03, 0.3, 1]), followed)
    assert len(looks) > 100
    assert all(0 <= look.x_px < look.x_px + look.width_px <= width for look in looks)
    assert all(0 <= look.y_px < look.y_px + look.height_px <= height for look in looks)
