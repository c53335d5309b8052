import cv2
import numpy as np
import pytest

from rppg_edge.painting import Person, draw_face, paint_pulse, painted_frames, painted_scene, skin_mask


def strongest_bpm(values):
    spectrum = np.abs(np.fft.rfft(values - np.mean(values), 1800))
    return int(spectrum.argmax())  # 1800 points at 30 Hz are 1 bpm apart


@pytest.mark.parametrize(("size_px", "seed", "tone"), [(72, 0, 0.0), (110, 1, 1.0), (200, 2, 0.5), (400, 3, 0.8)])
def test_the_cascade_finds_the_drawn_face_in_the_middle_half(size_px, seed, tone):
    if not hasattr(cv2, "CascadeClassifier"):
        pytest.skip("OpenCV 5 has no cascades")
    cascade = cv2.CascadeClassifier(cv2.data.haarcascades + "haarcascade_frontalface_default.xml")
    gray = cv2.cvtColor(draw_face(size_px, seed, tone), cv2.COLOR_BGR2GRAY)
    (box,) = cascade.detectMultiScale(gray, 1.15, 5, minSize=(size_px // 4,) * 2)
    assert box / size_px == pytest.approx([0.25, 0.25, 0.5, 0.5], abs=0.08)


def test_the_pulse_darkens_only_skin_and_by_the_stated_shares():
    picture = draw_face(320)
    frames = paint_pulse(picture, skin_mask(picture, (80, 80, 160, 160)), [-0.5, 0.5] * 300)
    drained, flushed = np.zeros((2, *picture.shape))
    for frame in frames:
        drained += frame
        flushed += next(frames)

    def darkening(area):
        return 1 - flushed[area].mean(axis=(0, 1)) / drained[area].mean(axis=(0, 1))

    assert darkening(np.s_[160:190, 118:142]) == pytest.approx([0.0026, 0.004, 0.0016], abs=0.0003)
    assert darkening(np.s_[130:190, 60:88]) == pytest.approx([0, 0, 0], abs=0.0002)


def test_each_person_has_their_own_rate():
    people = [Person(60, (50, 50), 48), Person(lambda _: 100, (150, 50), 48, seed=1)]
    green = np.array([frame[..., 1] for frame, _ in painted_scene(people, np.arange(300) / 30, 200, 100)])
    assert strongest_bpm(green[:, 30:70, 30:70].mean(axis=(1, 2))) == pytest.approx(60, abs=1)
    assert strongest_bpm(green[:, 30:70, 130:170].mean(axis=(1, 2))) == pytest.approx(100, abs=1)


def test_a_photograph_has_noise_without_a_rhythm():
    frames = np.array([frame for frame, _ in painted_frames(None, 30, 96, 96)])
    assert frames[:100].std(axis=0).mean() == pytest.approx(2, abs=0.1)
    green = frames[:, 30:66, 30:66, 1].mean(axis=(1, 2))
    power = np.abs(np.fft.rfft(green - green.mean())) ** 2
    assert power.max() < 12 * power.mean()


def test_a_head_moves_by_parts_of_a_pixel_and_may_leave():
    places = [(100, 60), (100.25, 60), (190, 5), (-500, -500), None]
    person = Person(None, lambda time_s: places[round(time_s)], 40)
    frames = [frame.astype(float) for frame, _ in painted_scene([person], range(5), 200, 120, noise_levels=0)]
    face = np.s_[45:72, 89:111]
    quarter_on = 0.75 * frames[0] + 0.25 * np.roll(frames[0], 1, axis=1)
    assert np.abs(frames[1] - quarter_on)[face].max() <= 1.5
    assert np.array_equal(frames[2][0:15, 180:200], frames[0][55:70, 90:110])
    assert np.array_equal(frames[3], frames[4])
