import math

import numpy as np
import pytest

from rppg_edge.frames import PIXEL_FORMATS
from rppg_edge.monitor import Monitor
from rppg_edge.painting import Person, painted_frames, painted_scene, pulse_wave
from rppg_edge.painting.heads import draw_head
from tests.faces.scenes import drawn, encoded, render

RATES_BPM = 60, 90
LEFT, RIGHT = 80 + 120j, 240 + 120j


def read_two_people(places, seconds):
    """For each rate that was reported: its time, its face's id, the rate, and which person that face was on."""
    random, rates = np.random.default_rng(0), []
    dither = random.uniform(0, 1, (8, 240, 240, 4)).astype(np.float32)
    skins = [draw_head(240, person, 0.2 + 0.4 * person)[2].reshape(240, 240, 1) for person in (0, 1)]
    absorption = [skin * np.float32([0.65, 1, 0.4, 0]) for skin in skins]  # in hair too, a rhythm would be a lamp
    with Monitor() as monitor:
        for index in range(seconds * 30):
            time_s, heads = index / 30, []
            for person, place in enumerate(places(time_s)):
                blood = 0.006 * pulse_wave(time_s * RATES_BPM[person] / 60)
                sprite = drawn(person, 0.2 + 0.4 * person) * (1 - np.float32(blood) * absorption[person])
                sprite += dither[random.integers(8)]
                heads.append((sprite.clip(0, 255).astype(np.uint8), place, 96))
            for reading in monitor.push(render(*heads), time_s):
                if reading.heart_rate_bpm:
                    (face,) = (face for face in monitor.faces if face.face_id == reading.face_id)
                    person = np.argmin([abs(face.centre - place) for place in places(time_s)])
                    rates.append((time_s, face.face_id, reading.heart_rate_bpm, person))
    return rates


@pytest.mark.parametrize("move_s", [1e-3, 3], ids=["swap", "cross"])
def test_two_people_keep_their_own_rates_when_they_change_places(move_s):
    def places(time_s):
        moved = (RIGHT - LEFT) * (1 - math.cos(math.pi * min(max(time_s - 10, 0) / move_s, 1))) / 2
        return LEFT + moved, RIGHT - moved + 3j

    rates = read_two_people(places, 24)
    assert all(abs(rate_bpm - RATES_BPM[person]) < 1 for _, _, rate_bpm, person in rates)
    assert {person for time_s, *_, person in rates if time_s < 10} == {0, 1}
    assert {person for time_s, *_, person in rates if time_s > 15} == {0, 1}


def test_every_colour_format_gives_the_same_rate():
    frames = list(painted_frames(72, 10, 240, 200, face_px=100))
    rates_bpm = {}
    for pixel_format in PIXEL_FORMATS:
        with Monitor(max_faces=1) as monitor:
            for picture, time_s in frames:
                monitor.push(encoded(picture, pixel_format), time_s, pixel_format)
            rates_bpm[pixel_format] = monitor.flush()[0].heart_rate_bpm
    assert rates_bpm.pop("gray") in (None, pytest.approx(72, abs=1))
    assert rates_bpm == pytest.approx(dict.fromkeys(rates_bpm, 72), abs=1)
    assert np.ptp(list(rates_bpm.values())) < 0.5


def test_posters_give_way_to_a_person_who_comes_later():
    posters = [Person(None, (64 + 128 * index, 64), 64, index) for index in range(4)]
    person = Person(72, lambda time_s: (576, 64) if time_s > 2 else None, 64, 4)
    rates, left_out = [], []
    with Monitor() as monitor:
        for picture, time_s in painted_scene([*posters, person], np.arange(17 * 15) / 15, 640, 128):
            rates += [reading for reading in monitor.push(picture, time_s) if reading.heart_rate_bpm]
            left_out.append([face.x_px > 512 for face in monitor.left_out])
    assert left_out[6 * 15] == [True]
    assert left_out[-1] == [False]
    assert rates
    assert all(abs(reading.heart_rate_bpm - 72) < 2 and reading.box[0] > 512 for reading in rates)


def test_box_ids_come_back_on_every_reading_and_a_new_one_is_another_person():
    picture, readings = render((drawn(), LEFT, 96), (drawn(1), RIGHT, 96)), []
    with Monitor(detector=None) as monitor:
        assert monitor.detector_name is None
        for index in range(40):
            box_ids = np.array(["ann", "bo" if index < 15 else "cy"])
            readings += monitor.push(picture, index / 10, boxes=[[32, 72, 96, 96], [192, 72, 96, 96]], box_ids=box_ids)
    assert {(reading.face_id, reading.box_id) for reading in readings} == {(0, "ann"), (1, "bo"), (2, "cy")}
    assert [(reading.box_id, reading.time_s) for reading in readings if reading.status == "no_face"] == [("bo", 1.5)]
