"""Rhythms that are not the pulse, and pulses that are easily misread, filmed and pushed through `Monitor`."""

import cv2
import numpy as np
import pytest

from rppg_edge import Monitor, measure
from rppg_edge.engines.manifest import Manifest, StreamSpec
from rppg_edge.engines.rows import SeparateRowsEngine
from rppg_edge.painting.heads import draw_background, draw_head
from rppg_edge.sources.writer import VideoWriter
from tests.vitals.streams import bumps, rates, seconds, tone, wave

TIMES_S = seconds(11.2)
NO_BLOOD = 0 * TIMES_S
SIDE_PX = 128
BLOOD_BGR, WHITE, GREEN = np.float32([0.69, 1, 0.43]), np.float32([1, 1, 1]), np.float32([0, 1, 0])
Y, X = (np.indices((SIDE_PX, SIDE_PX), np.float32)[..., None] + 0.5) * 2 / SIDE_PX - 1  # in face sizes
HEAD, SCREEN = np.hypot(X / 0.65, Y / 0.9) < 1, (np.abs(X) < 0.7) & (np.abs(Y) < 0.85)
NOISE = 1.5 * np.random.default_rng(0).standard_normal(6 * SIDE_PX**2, np.float32)


class Gullible(SeparateRowsEngine):
    """A model that takes any change of the cheeks' green for a pulse, so that only the judge can refuse it."""

    backend = "numpy"
    manifest = Manifest("gullible", StreamSpec(30.0, 24, 1.35, 8, 0))

    def _start_stream(self):
        past = []

        def step(frames):
            past.extend(frames[:, 11:17, 8:16, 1].mean((1, 2)))
            return np.float32(
                [
                    np.mean(past[: end + 1][-30:]) - np.mean(past[: end + 1][-2:])
                    for end in range(len(past) - 8, len(past))
                ]
            )

        return step


MODELS = pytest.mark.parametrize("model", ["lite", "gullible"])


def film(blood, lamp=None, sway=None, room_level=None, seed=0):
    """`lamp` gives the share by which the light changes at a time, and `sway` is in face sizes."""
    colour, cover, skin = draw_head(SIDE_PX, seed, 0.3)
    cover = cover[..., None]
    room = draw_background(SIDE_PX, SIDE_PX, seed) if room_level is None else np.float32(room_level)
    photo = colour * cover + room * (1 - cover)
    darkening, rng = 0.003 * photo * skin[..., None] * BLOOD_BGR, np.random.default_rng(seed)
    for index, value in enumerate(np.float32(blood)):
        picture = photo - value * darkening
        if lamp:
            picture *= 1 + lamp(index / 30)
        if sway is not None:
            shift = np.float32([[1, 0, 0], [0, 1, sway[index] * SIDE_PX / 2]])
            picture = cv2.warpAffine(picture, shift, (SIDE_PX, SIDE_PX), borderMode=cv2.BORDER_REPLICATE)
        grain = NOISE[(start := rng.integers(picture.size)) : start + picture.size].reshape(picture.shape)
        yield cv2.add(picture, grain, dtype=cv2.CV_8U), index / 30


def read(blood, model="lite", **scene):
    with Monitor(engine=Gullible()) if model == "gullible" else Monitor(model) as monitor:
        return [reading for frame, time_s in film(blood, **scene) for reading in monitor.push(frame, time_s)]


def flicker(rate_bpm, depth, colour=BLOOD_BGR, reach=1.0, cycles=0.0):
    return lambda time_s: np.float32(depth * colour * reach * tone(rate_bpm, time_s, cycles))


def assert_refused(readings, *statuses):
    assert not rates(readings)
    assert readings[-1].status in statuses


@pytest.mark.parametrize("model", ["lite", "pos", "chrom", "gullible"])
def test_every_model_reads_a_pulse_and_none_a_photograph(model):
    assert rates(read(wave(TIMES_S * 1.2), model))[-4:] == pytest.approx([72] * 4, abs=1)
    assert_refused(read(NO_BLOOD, model), "no_pulse")


@MODELS
@pytest.mark.parametrize(
    "scene",
    [
        {"lamp": flicker(80, 0.004)},
        {"lamp": flicker(100, 0.02, cycles=1.2 * Y[:, :1])},
        {"lamp": flicker(100, 0.02, cycles=-0.4 * X[:1])},
        {"lamp": flicker(84, 0.005, reach=HEAD), "room_level": 0},
        {"lamp": flicker(66, 0.003, GREEN, HEAD), "room_level": 300},
        {"lamp": flicker(72, 0.01, WHITE, SCREEN)},
    ],
    ids=["room", "bands", "bands across", "head in a black room", "LED in a clipped room", "screen"],
)
def test_a_lamp_is_no_pulse(model, scene):
    assert_refused(read(NO_BLOOD, model, **scene), "unstable_light")


@MODELS
def test_a_swaying_photograph_is_no_pulse(model):
    assert_refused(read(NO_BLOOD, model, sway=0.03 * tone(80, TIMES_S)), "too_much_motion")


@pytest.mark.parametrize("room_level", [0, 300])
def test_a_pulse_is_read_in_a_black_or_clipped_room(room_level):
    assert rates(read(wave(TIMES_S * 1.2), room_level=room_level)) == pytest.approx([72] * 7, abs=1)


@MODELS
@pytest.mark.parametrize("lamp_bpm", [100, 126])
def test_a_pulse_is_found_beside_a_stronger_lamp(model, lamp_bpm):
    found = rates(read(wave(TIMES_S * 1.2), model, lamp=flicker(lamp_bpm, 0.008, WHITE)))
    assert found
    assert found == pytest.approx([72] * len(found), abs=2)


def test_the_nod_that_comes_with_each_beat_is_no_disturbance():
    assert read(wave(TIMES_S * 1.25), sway=0.001 * tone(75, TIMES_S))[-1].heart_rate_bpm == pytest.approx(75, abs=1)


@pytest.mark.parametrize("rate_bpm", [30, 35, 225, 280])
def test_a_rate_outside_the_range_is_named(rate_bpm):
    assert_refused(read(wave(TIMES_S * rate_bpm / 60)), "out_of_range")


@pytest.mark.parametrize("rate_bpm", [42, 197])
def test_the_ends_of_the_range_are_read(rate_bpm):
    assert read(wave(TIMES_S * rate_bpm / 60))[-1].heart_rate_bpm == pytest.approx(rate_bpm, abs=0.5)


@pytest.mark.parametrize("seed", range(2))
def test_a_slow_pulse_with_a_strong_harmonic_is_read(seed):
    found = rates(read(tone(52, TIMES_S) + 0.9 * tone(104, TIMES_S), seed=seed))
    assert len(found) >= 3
    assert found == pytest.approx([52] * len(found), abs=1.5)


@pytest.mark.parametrize("seed", range(6))
def test_bigeminy_gives_its_rate_or_none(seed):
    rate_bpm, coupling, height = np.random.default_rng(seed).uniform((64, 0.3, 0.3), (120, 0.38, 0.7))
    beats_s = (np.arange(-1, 12)[:, None] + (0.2, 0.2 + coupling)).ravel() * 120 / rate_bpm
    readings = read(bumps(beats_s, TIMES_S, np.tile((1, height), 13), 9.6 / rate_bpm), seed=seed)
    assert all(abs(rate - rate_bpm) < 3 for rate in rates(readings))
    assert readings[-1].status in ("ok", "irregular_rhythm")


def test_a_deep_dicrotic_wave_is_no_second_beat():
    beats_s = np.arange(-1, 17) * 60 / 84
    pulse = bumps(beats_s, TIMES_S, width_s=0.11) + 0.25 * bumps(beats_s + 0.3, TIMES_S, width_s=0.09)
    assert rates(read(pulse))[-4:] == pytest.approx([84] * 4, abs=1)


@pytest.mark.parametrize("seed", range(2))
def test_random_intervals_are_irregular(seed):
    beats_s = np.cumsum(np.random.default_rng(seed).uniform(0.5, 1.1, 40)) - 1
    assert {reading.status for reading in read(bumps(beats_s, seconds(14.2), width_s=0.16))[-4:]} == {
        "irregular_rhythm"
    }


def test_a_rising_rate_is_read_as_the_windows_mean():
    last = read(wave((70 * TIMES_S + 0.06 * TIMES_S**3) / 60))[-1]
    end_s = last.pulse_times_s[-1]
    assert last.heart_rate_bpm == pytest.approx(70 + 0.06 * (end_s**3 - (end_s - 10) ** 3) / 10, abs=1)


def test_a_pulse_that_stops_is_not_read_on_from_the_windows_past():
    times_s = seconds(13.2)
    readings = read(wave(times_s * 1.2) * (times_s < 8))
    assert readings[6].status == "ok"
    assert not rates(readings[-2:])


@pytest.mark.parametrize("rate_bpm", [60, 120])
def test_a_rate_in_step_with_the_keyframes_is_read_at_a_good_bitrate(tmp_path, rate_bpm):
    with VideoWriter(tmp_path / "camera.mp4", crf=12, options={"g": "30", "bf": "0", "preset": "veryfast"}) as writer:
        for frame, time_s in film(wave(TIMES_S * rate_bpm / 60)):
            writer.write(frame, time_s)
    assert measure(tmp_path / "camera.mp4").heart_rate_bpm == pytest.approx(rate_bpm, abs=1)
