import numpy as np
import pytest

from rppg_edge import Face, Frame, Guide, Reading, Status


def scene(level=120):
    return Frame(np.full((480, 640, 3), level, np.uint8))


def told(*faces, frame=None, status=None, **options):
    readings = [Reading(face.face_id, 0, status) for face in faces if status]
    return Guide(**options).update(frame or scene(), 0, faces, readings)


@pytest.mark.parametrize(
    ("level", "status"), [(0, "too_dark"), (30, "too_dark"), (90, "no_face"), (255, "overexposed")]
)
def test_an_empty_scene_is_judged_by_its_light(level, status):
    guidance = told(frame=scene(level))
    assert (guidance.code, guidance.status, guidance.text) == (status, status, Status(status).guidance)


def test_one_lamp_does_not_light_a_dark_room():
    room = np.full((480, 640, 3), 10, np.uint8)
    room[:160, :200] = 255
    assert told(frame=Frame(room)).code == "too_dark"


def test_the_light_is_looked_at_again():
    guide = Guide()
    codes = [guide.update(scene(level), time_s, []).code for level, time_s in [(5, 100), (120, 101), (5, 0)]]
    assert codes == ["too_dark", "no_face", "too_dark"]


def test_ten_bits_pushed_as_sixteen_are_pointed_out_to_the_integrator():
    samples = np.full((48, 64), 600, np.uint16)
    guidance = told(frame=Frame(samples, "gray16"))
    assert "gray10" in guidance.advice and "gray10" not in guidance.text
    assert told(frame=Frame(samples, "gray10")).code == "no_face"


@pytest.mark.parametrize(
    ("place", "code"),
    [
        ((320, 240, 180), "warming_up"),
        ((400, 200, 180), "warming_up"),
        ((320, 240, 400), "too_close"),
        ((320, 240, 900), "too_close"),
        ((110, 240, 120), "off_centre"),
        ((320, 400, 120), "off_centre"),
        ((320, 140, 320), "off_centre"),
    ],
)
def test_framing_is_for_spot_checks_alone(place, code):
    assert told(Face(0, *place), one_person=True).code == code
    assert told(Face(0, *place)).code == "warming_up"
    assert told(Face(0, *place), status=Status.OK).code == "ok"


def test_nobody_is_sent_out_of_the_region():
    assert told(Face(0, 110, 240, 120), one_person=True, region=(0, 0, 0.3, 1)).code == "warming_up"


def test_a_fault_comes_before_the_framing():
    assert told(Face(0, 110, 240, 120), status=Status.TOO_DARK, one_person=True).code == "too_dark"
    assert told(Face(0, 110, 240, 120), status=Status.NO_PULSE, one_person=True).code == "off_centre"


def test_a_hint_does_not_flicker_at_its_limit():
    guide = Guide(one_person=True)
    codes = [guide.update(scene(), 0, [Face(0, 320, 240, size_px)]).code for size_px in (368, 372, 368, 372, 330)]
    assert codes == ["warming_up", "too_close", "too_close", "too_close", "warming_up"]


def test_several_people_matter_only_where_one_is_wanted():
    pair = Face(0, 110, 240, 120), Face(1, 530, 240, 110)
    assert told(*pair).code == "warming_up"
    assert told(*pair, one_person=True).code == "several_people"
    assert told(Face(0, 320, 240, 200), Face(1, 60, 60, 50), one_person=True).code == "warming_up"


def test_someone_who_is_left_out_is_reported():
    def code(size_px, **options):
        return Guide(**options).update(scene(), 0, [Face(0, 320, 240, 120)], [], [Face(-1, 90, 240, size_px)]).code

    assert (code(110), code(40)) == ("too_many_faces", "too_many_faces")
    assert [code(size_px, one_person=True) for size_px in (110, 40)] == ["several_people", "warming_up"]


def test_a_cover_shows_at_once_and_ends_at_once():
    guide, face, hidden = Guide(), Face(0, 320, 240, 180), Face(0, 320, 240, 180, visible=False)
    steps = [
        (face, [Reading(0, 0, Status.OK, 70)]),
        (hidden, []),
        (hidden, [Reading(0, 1, Status.NO_FACE)]),
        (face, []),
    ]
    assert [guide.update(scene(), 0, [now], due).code for now, due in steps] == ["ok", "no_face", "no_face", "ok"]
    assert (guide.for_face(0).code, guide.for_face(7).code) == ("ok", "no_face")
