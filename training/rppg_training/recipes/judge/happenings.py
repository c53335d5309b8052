"""What happens on a sitter's skin in a trial, all drawn at random: a pulse or none, and light that may pass for one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from rppg_edge.support.arrays import Floats
from rppg_training.recipes.judge.hearts import draw_heart, log_uniform, wander
from rppg_training.synthetic.recorded import RECORD_HZ, Record

# Shares of the trials, where hazards are frequent.
_LAMP_CHANCE, _SKIN_NOISE_CHANCE, _SKIN_RHYTHM_CHANCE = 0.38, 0.3, 0.07
_NO_PULSE_CHANCE, _NO_PULSE_UNDER_A_RHYTHM_CHANCE, _PULSE_STOPS_CHANCE = 0.1, 0.5, 0.1


@dataclass(frozen=True)
class Truth:
    beats_s: Floats  # none without a pulse
    lamp_bpm: float = 0.0  # 0 without one
    sway_bpm: float = 0.0


@dataclass(frozen=True)
class Surface:
    """Points of a picture, in any shape."""

    at: Floats  # (..., 2): places, in face sizes from the face's centre
    head: Floats  # 0 to 1
    skin: Floats


@dataclass(frozen=True)
class Happenings:
    pulse: Floats  # (T,), about unit variance
    blood: Floats  # (T,): the share of green that fair skin loses
    reaches: Floats  # (points, lights)
    changes: Floats  # (T, lights, 3): times `reaches`, each point's gain
    truth: Truth


def draw_rate_bpm(rng: Generator, chance: float) -> float:
    """Of a disturbance, or 0."""
    return log_uniform(rng, 36, 215) * (rng.random() < chance)


def draw_happenings(
    rng: Generator,
    surface: Surface,
    records: Sequence[Record],
    times_s: Floats,
    *,
    often: float,
    depths: tuple[float, float],
    sway_bpm: float,
    rate_bpm: float | None = None,
) -> Happenings:
    """`often` scales the chance of each hazard."""
    lamp_bpm, shade_bpm = (draw_rate_bpm(rng, chance * often) for chance in (_LAMP_CHANCE, _SKIN_RHYTHM_CHANCE))
    heart = draw_heart(rng, records, times_s[-1], rate_bpm)
    end_s = rng.uniform(0.5, 1) * times_s[-1] if rng.random() < _PULSE_STOPS_CHANCE else np.inf
    if rng.random() < (_NO_PULSE_UNDER_A_RHYTHM_CHANCE if lamp_bpm or sway_bpm or shade_bpm else _NO_PULSE_CHANCE):
        end_s = -np.inf
    pulse = np.interp(times_s * RECORD_HZ, np.arange(len(heart.pulse)), heart.pulse) * (times_s < end_s)
    slow_waves = wander(rng, times_s, log_uniform(rng, 0.03, 0.2)) * max(rng.uniform(-1, 1.5), 0) * (end_s > 0)
    lights: list[Light] = [(np.ones_like(surface.head), np.ones((len(times_s), 3)))]
    lights += _changing_light(rng, surface, times_s, often, shade_bpm)
    lights += _lamp(rng, surface, times_s, lamp_bpm) if lamp_bpm else []
    return Happenings(
        pulse,
        log_uniform(rng, *depths) * (pulse + slow_waves),
        np.stack([reach.ravel() for reach, _ in lights], 1, dtype=np.float32),
        np.stack([change for _, change in lights], 1, dtype=np.float32),
        Truth(heart.beats_s[heart.beats_s < end_s], lamp_bpm, sway_bpm or shade_bpm),
    )


def draw_nod(rng: Generator, pulse: Floats) -> Floats:
    """Each beat nods a head a little. In face sizes."""
    return (np.roll(pulse, 3) * rng.normal() + pulse * rng.normal()) * log_uniform(rng, 1e-4, 1.2e-3)


Light = tuple[Floats, Floats]  # where it falls (H, W), and its change as a share (T, 3)


def rhythm_rad(rng: Generator, times_s: Floats, rate_bpm: float) -> Floats:
    """The phase of a disturbance, which can be as unsteady as a heart."""
    unsteady = 1 + max(rng.uniform(-0.07, 0.05), 0) * wander(rng, times_s, 0.15)
    phase_rad: Floats = 2 * np.pi * (np.cumsum(unsteady) * times_s[1] * rate_bpm / 60 + rng.random())
    return phase_rad


def _lamp(rng: Generator, surface: Surface, times_s: Floats, rate_bpm: float) -> list[Light]:
    """On the room, on the head, from one side, or as a screen's own brightness; a rolling shutter makes bands of it."""
    x, y = surface.at[..., 0], surface.at[..., 1]
    screen = (np.abs(x) < rng.uniform(0.6, 0.95)) & (np.abs(y) < rng.uniform(0.75, 1.1))
    reach = (np.ones_like(x), surface.head, screen.astype(np.float32))[rng.choice(3, p=[0.2, 0.55, 0.25])]
    reach = reach * np.exp(x * rng.normal(0, 0.7) * (rng.random() < 0.3))
    tints = (1, 1, 1), (0, 1, 0), (rng.uniform(0.2, 0.7), 1, rng.uniform(0.4, 0.9)), rng.uniform(0, 1.2, 3)
    tint = np.array(tints[rng.choice(4, p=[0.25, 0.33, 0.27, 0.15])]) * log_uniform(rng, 0.0012, 0.025)
    phase_rad = rhythm_rad(rng, times_s, rate_bpm)
    if rng.random() < 0.27:
        place_rad = (y if rng.random() < 0.8 else x) * 2 * np.pi * log_uniform(rng, 0.06, 2) * rng.choice([-1, 1])
        return [(reach * wave(place_rad), np.outer(wave(phase_rad), tint)) for wave in (np.sin, np.cos)]
    blinking = np.sign(np.sin(phase_rad) + rng.uniform(-0.5, 0.5) * (rng.random() < 0.5))
    beating = np.sin(phase_rad) + rng.uniform(0, 0.6) * np.sin(2 * phase_rad + rng.normal())
    return [(reach, np.outer((np.sin(phase_rad), blinking, beating)[rng.integers(3)], tint))]


def _changing_light(rng: Generator, surface: Surface, times_s: Floats, often: float, shade_bpm: float) -> list[Light]:
    """A camera that hunts, and skin whose shading changes as a head's does when it moves."""

    def noise(brightness: float, colour: float) -> Floats:
        spells = np.exp(rng.uniform(0, 0.8) * wander(rng, times_s, 0.15))
        grey = brightness * spells * wander(rng, times_s, log_uniform(rng, 0.08, 1.5))
        corner_hz = log_uniform(rng, 0.3, 12)
        tints = np.stack([wander(rng, times_s, corner_hz) for _ in range(3)], 1)
        change: Floats = np.outer(grey, rng.normal(1, 0.07, 3)) + colour * tints
        return change

    lights: list[Light] = []
    if rng.random() < 0.3 * often:
        lights.append((np.ones_like(surface.head), noise(log_uniform(rng, 5e-4, 0.02), log_uniform(rng, 2e-5, 1e-3))))
    if shade_bpm or rng.random() < _SKIN_NOISE_CHANCE * often:
        change = noise(log_uniform(rng, 8e-4, 0.03), log_uniform(rng, 1e-4, 1.5e-3))
        phase_rad = rhythm_rad(rng, times_s, shade_bpm)
        shade = (np.sin(phase_rad) + rng.uniform(0, 0.5) * np.sin(2 * phase_rad)) * log_uniform(rng, 0.002, 0.04)
        change += np.outer(shade, rng.normal(1, 0.12, 3)) * bool(shade_bpm)
        lights.append((surface.skin if rng.random() < 0.65 else surface.head, change))
    return lights
