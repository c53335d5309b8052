"""Video of drawn faces with a known pulse, and a pulse painted on any portrait."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from rppg_edge.painting.heads import DEFAULT_TONE, draw_background, draw_head
from rppg_edge.support.arrays import Floats, Pixels

PULSE_DEPTH = 0.004  # of green, peak to peak
NOISE_LEVELS = 2.0  # standard deviation, in 8-bit levels
_ABSORPTION_BGR = np.array([0.65, 1.0, 0.4], np.float32)
_NOISE_SHIFTS = 1 << 19
_UPPER_LIP, _OPEN_MOUTH, _THROAT_BGR = 0.28, (0.13, 0.07), (30, 25, 50)  # in face sizes; half its width and height


@dataclass(frozen=True)
class Person:
    """A drawn head. `rate_bpm` and `centre_px` may be functions of time in seconds."""

    rate_bpm: float | Callable[[float], float] | None  # None has no pulse, like a photograph
    centre_px: tuple[float, float] | Callable[[float], tuple[float, float] | None]  # None is out of view
    face_px: int = 160  # from mid-forehead to chin; the head needs twice this
    seed: int = 0
    tone: float = DEFAULT_TONE
    mouth_share: Callable[[float], float] | None = None  # how wide it is open at each time, 0 to 1


def pulse_wave(beats: Floats | float) -> Floats:
    """Blood volume, about -0.5 to 0.5, after this many beats: a systolic bump, then a smaller one."""
    phase = 2 * np.pi * np.asarray(beats)
    wave: Floats = np.exp(1.9 * (np.cos(phase - 1.6) - 1)) + 0.4 * np.exp(2.6 * (np.cos(phase - 3.7) - 1))
    return (wave - 0.54) / 0.96


def painted_frames(
    rate_bpm: float | Callable[[float], float] | None,
    seconds: float,
    width: int = 640,
    height: int = 480,
    frame_rate_hz: float = 30,
    seed: int = 0,
    *,
    tone: float = DEFAULT_TONE,
    face_px: int | None = None,
    noise_levels: float = NOISE_LEVELS,
) -> Iterator[tuple[Pixels, float]]:
    """BGR frames and their times, of one still face in the middle, by default 0.4 of the shorter side."""
    person = Person(rate_bpm, (width / 2, height / 2), face_px or round(0.4 * min(width, height)), seed, tone)
    times_s = (index / frame_rate_hz for index in range(round(seconds * frame_rate_hz)))
    return painted_scene([person], times_s, width, height, seed, noise_levels=noise_levels)


def painted_scene(
    people: Sequence[Person],
    times_s: Iterable[float],
    width: int = 640,
    height: int = 480,
    seed: int = 0,
    *,
    noise_levels: float = NOISE_LEVELS,
) -> Iterator[tuple[Pixels, float]]:
    """BGR frames of any number of people before a wall, at the given times. Heads must not overlap."""
    background = draw_background(width, height, seed)
    sensor = _Sensor(background, noise_levels, seed)
    heads = [_Head(person, background) for person in people]
    for time_s in times_s:
        frame = sensor.still_frame()
        for head in heads:
            if layer := head.layer_at(time_s):
                sensor.expose(frame, layer, head.pulse)
        yield frame, time_s


def skin_mask(picture: Pixels, box: Sequence[float]) -> Floats:
    """How much each pixel of a BGR portrait is skin, 0 to 1: near the face box (x, y, width, height), in its colour."""
    x, y, width, height = box
    rows, columns = np.ogrid[: picture.shape[0], : picture.shape[1]]
    radius = np.hypot((columns - x - width / 2) / (0.45 * width), (rows - y - height / 2) / (0.62 * height))
    colour = np.log(cv2.GaussianBlur(picture, (0, 0), width / 100).astype(np.float32) + 8)
    colour -= np.median(colour[radius < 0.6], axis=0)
    brightness = colour.mean(axis=2)
    tint = np.linalg.norm(colour - brightness[..., None], axis=2)
    mask: Floats = np.clip((1.1 - radius) * 5, 0, 1) * np.exp(-((tint / 0.25) ** 4) - (brightness / 0.9) ** 4)
    return mask.astype(np.float32)


def paint_pulse(
    picture: Pixels, skin: Floats, pulse: Iterable[float], seed: int = 0, *, noise_levels: float = NOISE_LEVELS
) -> Iterator[Pixels]:
    """One noisy BGR frame for each pulse value. A rise of 1 darkens the skin's green by `PULSE_DEPTH`."""
    x, y, width, height = cv2.boundingRect((skin > 0).astype(np.uint8))
    area = np.s_[y : y + height, x : x + width]
    light = picture[area].astype(np.float32)
    layer = _Layer(area, light, _darkening(light, skin[area]))
    sensor = _Sensor(picture, noise_levels, seed)
    for value in pulse:
        frame = sensor.still_frame()
        sensor.expose(frame, layer, float(value))
        yield frame


@dataclass(frozen=True)
class _Layer:
    """The part of a frame that changes, before rounding."""

    area: tuple[slice, slice]
    light: Floats
    change_per_pulse: Floats


def _darkening(light: Floats, skin: Floats) -> Floats:
    return (-PULSE_DEPTH * light * skin[..., None] * _ABSORPTION_BGR).astype(np.float32)


@lru_cache(maxsize=8)
def _noise_pool(size: int, noise_levels: float) -> Floats:
    return np.random.default_rng(0).standard_normal(size + _NOISE_SHIFTS, np.float32) * np.float32(noise_levels)


@lru_cache(maxsize=2)
def _rounded_pools(size: int, noise_levels: float) -> list[Pixels]:
    """Whole levels to add, and to subtract. A large frame repeats the pool."""
    rounded = np.rint(_noise_pool(_NOISE_SHIFTS, noise_levels))
    return [np.resize((sign * rounded).clip(0, 255).astype(np.uint8), size + _NOISE_SHIFTS) for sign in (1, -1)]


class _Sensor:
    """Adds noise and rounds. Each frame reads one pool of noise from a random place: cheap, and without a period."""

    def __init__(self, still: Pixels, noise_levels: float, seed: int) -> None:
        self._still = still
        self._noise_levels = noise_levels
        self._pools = _rounded_pools(still.size, noise_levels)
        self._random = np.random.default_rng(seed)

    def still_frame(self) -> Pixels:
        start = self._random.integers(_NOISE_SHIFTS)
        up, down = (pool[start : start + self._still.size].reshape(self._still.shape) for pool in self._pools)
        frame = np.empty_like(self._still, order="C")
        cv2.add(self._still, up, frame)
        cv2.subtract(frame, down, frame)
        return frame

    def expose(self, frame: Pixels, layer: _Layer, pulse: float) -> None:
        if layer.light.size:
            start = self._random.integers(_NOISE_SHIFTS)
            pool = _noise_pool(1 << layer.light.size.bit_length(), self._noise_levels)
            noise = pool[start : start + layer.light.size].reshape(layer.light.shape)
            light = cv2.scaleAdd(layer.change_per_pulse, pulse, layer.light)
            cv2.add(light, noise, frame[layer.area], dtype=cv2.CV_8U)


class _Head:
    """Follows one person's place and pulse through time."""

    def __init__(self, person: Person, background: Pixels) -> None:
        self._person = person
        self._background = background
        colour, cover, skin = draw_head(2 * person.face_px, person.seed, person.tone)
        cover = np.repeat(cover[..., None], 3, axis=2)
        self._planes = [colour * cover, 1 - cover, _darkening(colour * cover, skin)]
        self._beats = 0.37 * person.seed
        self._time_s = 0.0
        self._centre_px: tuple[float, float] | None = None
        self._layer: _Layer | None = None
        self.pulse = 0.0

    def layer_at(self, time_s: float) -> _Layer | None:
        rate_bpm, centre = self._person.rate_bpm, self._person.centre_px
        if rate_bpm is not None:
            self._beats += (rate_bpm(time_s) if callable(rate_bpm) else rate_bpm) * (time_s - self._time_s) / 60
            self._time_s, self.pulse = time_s, float(pulse_wave(self._beats))
        centre_px = centre(time_s) if callable(centre) else centre
        if centre_px != self._centre_px:
            self._centre_px, self._layer = centre_px, None if centre_px is None else self._place(*centre_px)
        if self._layer and centre_px and self._person.mouth_share:
            return self._with_open_mouth(self._layer, centre_px, self._person.mouth_share(time_s))
        return self._layer

    def _with_open_mouth(self, layer: _Layer, centre_px: tuple[float, float], share: float) -> _Layer:
        face_px, (rows, columns) = self._person.face_px, layer.area
        half_width, half_height = _OPEN_MOUTH[0] * face_px, _OPEN_MOUTH[1] * face_px * share
        middle = centre_px[0] - columns.start, centre_px[1] - rows.start + _UPPER_LIP * face_px + half_height
        oval = middle, (2 * half_width, 2 * half_height), 0.0
        light, change = (
            cv2.ellipse(plane.copy(), oval, colour, -1)
            for plane, colour in ((layer.light, _THROAT_BGR), (layer.change_per_pulse, (0, 0, 0)))
        )
        return _Layer(layer.area, np.asarray(light, np.float32), np.asarray(change, np.float32))

    def _place(self, x_px: float, y_px: float) -> _Layer | None:
        half = self._person.face_px
        left, top = max(round(x_px) - half, 0), max(round(y_px) - half, 0)
        area = np.s_[top : max(round(y_px) + half, 0), left : max(round(x_px) + half, 0)]
        behind = self._background[area]
        if not behind.size:
            return None
        height, width = behind.shape[:2]
        middle = (left + (width - 1) / 2 - x_px + half, top + (height - 1) / 2 - y_px + half)
        colour, clear, change = (
            np.asarray(cv2.getRectSubPix(plane, (width, height), middle), np.float32) for plane in self._planes
        )
        return _Layer(area, colour + clear * behind, change)
