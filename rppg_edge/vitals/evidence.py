"""What speaks for and against each rhythm of a window, as named numbers. The judge decides what they are worth.

Nothing here is a threshold. The constants only keep a number in a range that the judge has met.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rppg_edge.support.arrays import Floats
from rppg_edge.vitals.spectrum import BAND_BPM, Spectrum, smoothed
from rppg_edge.vitals.tones import Cycles, count_cycles, remove_tones
from rppg_edge.vitals.window import COLOUR, GREEN, KEYFRAMES, OUTPUT, POSE, ROOM, UNREST, Window

Evidence = dict[str, float]

_MOST_RHYTHMS, _FAINTEST_SHARE = 2, 0.06  # of the strongest one's power
_MULTIPLES = {"third": 1 / 3, "half": 1 / 2, "one_and_a_half": 3 / 2, "double": 2, "triple": 3}
_RATIOS = np.array([1, *_MULTIPLES.values()])
_PULSE_ROWS = {"output": OUTPUT, "green": GREEN, "colour": COLOUR}
# What a weaker rhythm is told of the strongest, since it may be the pulse only if that one is not.
_OF_STRONGEST = (
    "sway",
    "sway_prominence",
    "room_lit",
    "eyes",
    "around",
    "band",
    "red",
    "keyframes_lock",
    "colour_prominence",
)


@dataclass(frozen=True)
class Rhythm:
    rate_bpm: float
    pulse: Floats  # the window's output, less any stronger rhythm that is not its own harmonic
    evidence: Evidence


def rhythms_of(window: Window) -> Iterator[Rhythm]:
    """The strongest peaks of the output's spectrum, in order. Each costs work only when it is asked for."""
    if not (peaks := window.spectra.peaks()):
        return
    setting = _setting(window)
    strongest = dict.fromkeys(_OF_STRONGEST, 0.0)
    for rank, (peak_bpm, power) in enumerate(peaks[:_MOST_RHYTHMS]):
        if power < _FAINTEST_SHARE * peaks[0][1]:
            return
        stronger_bpm = [rate_bpm for rate_bpm, _ in peaks[:rank]]
        alone = remove_tones(window.traces[OUTPUT], window.rate_hz, stronger_bpm, window.seen)
        cycles = count_cycles(alone, window.rate_hz, peak_bpm, window.seen)
        period = 60 * window.rate_hz / peak_bpm
        waves = window.traces[: ROOM + 2] - smoothed(window.traces[: ROOM + 2], 0.6 * period)
        evidence = (
            setting
            | _strength(window, peaks, rank)
            | _in_each_trace(window.spectra, peak_bpm)
            | _steadiness(cycles, peak_bpm, window.rate_hz)
            | _shape(waves * window.seen, cycles, window.skin)
            | _unevenness(smoothed(waves[:ROOM], min(window.rate_hz / 20, period / 9)) * window.seen, period)
            | _continuity(window, peak_bpm)
            | window.places.evidence(peak_bpm, stronger_bpm)
            | {f"strongest_{name}": value for name, value in strongest.items()}
        )
        if not rank:
            strongest = {name: evidence[name] for name in _OF_STRONGEST}
        reach_bpm = window.spectra.resolution_bpm
        foreign_bpm = [bpm for bpm in stronger_bpm if abs(bpm - round(bpm / peak_bpm) * peak_bpm) > reach_bpm]
        yield Rhythm(cycles.rate_bpm, remove_tones(window.pulse, window.rate_hz, foreign_bpm, window.seen), evidence)


def _log(value: float, least: float, most: float) -> float:
    return math.log(least + min(value, most))


def _setting(window: Window) -> Evidence:
    seen_count = int(window.seen.sum())
    return {
        "is_sized": float(window.is_sized),
        "length": math.log(min(seen_count / window.rate_hz, 10)),
        "seen_share": seen_count / len(window.seen),
        "restlessness": _log(window.restlessness, 1e-3, 0.1),
        "unrest": _log(float(window.unrest.mean()), 0.1, 5),
        "changed": float(window.changed.mean()),
        "keyframe_size": _log(float(window.spectra.between(*BAND_BPM)[KEYFRAMES].max()) ** 0.5, 0.003, 1),
    }


def _strength(window: Window, peaks: list[tuple[float, float]], rank: int) -> Evidence:
    (peak_bpm, power), spectra = peaks[rank], window.spectra
    rivals = (
        other
        for number, (bpm, other) in enumerate(peaks)
        if number != rank and abs(bpm - max(round(bpm / peak_bpm), 2) * peak_bpm) > spectra.resolution_bpm
    )
    size = math.sqrt(power) if window.is_sized else 0.0
    return {
        "rate": math.log(peak_bpm / 80),
        "slow": max(55 - peak_bpm, 0) / 10,
        "is_strongest": float(rank == 0),
        "over_strongest": math.log(power / peaks[0][1]),
        "rival": math.sqrt(min(next(rivals, 0.0) / power, 4)),
        "snr": min(max(spectra.snr_db(peak_bpm), -10), 15),
        "size": min(size, 1.5),
        "log_size": _log(size, 0.05, 1.5) * window.is_sized,
        "whole_size": min(float(window.pulse[window.seen].std()), 1.2) * window.is_sized,
    }


def _in_each_trace(spectra: Spectrum, rate_bpm: float) -> Evidence:
    """How far the rhythm stands out of each trace, and whether it is a multiple or a part of another there."""
    power = spectra.at(rate_bpm * _RATIOS)
    own, half = power[:, 0], power[:, 2]
    floor = spectra.floor(rate_bpm)
    prominence, half_prominence = np.log1p(np.minimum([own / floor, half / spectra.floor(rate_bpm / 2)], 300)).tolist()
    bands_bpm = {"slower": (22, BAND_BPM[0]), "top": BAND_BPM, "faster": (BAND_BPM[1], 400)}
    others = np.hstack([power[:, 1:], np.array([spectra.between(*band).max(1) for band in bands_bpm.values()]).T])
    ratios = np.log(np.minimum(others / own[:, None], 100) + 0.005).tolist()
    evidence: Evidence = {}
    for trace, row in _PULSE_ROWS.items():
        evidence |= {
            f"{trace}_{name}": ratio for name, ratio in zip([*_MULTIPLES, *bands_bpm], ratios[row], strict=True)
        }
    for trace, row in {**_PULSE_ROWS, "room": ROOM, "keyframes": KEYFRAMES, "unrest": UNREST, "sway": POSE}.items():
        evidence[f"{trace}_prominence"] = prominence[row]
        if row not in (ROOM, UNREST):
            evidence[f"{trace}_half_prominence"] = half_prominence[row]
    return evidence | {
        "depth": _log(own[GREEN] ** 0.5, 1e-4, 0.05),
        "colour_depth": _log(own[COLOUR] ** 0.5, 1e-4, 0.05),
        "room_over_skin": _log((own[ROOM] / own[GREEN]) ** 0.5, 0.1, 3),
        "sway": _log(own[POSE] ** 0.5, 1e-3, 0.1),
        "half_sway": _log(half[POSE] ** 0.5, 2e-3, 0.1),
        "keyframes": _log(own[KEYFRAMES] ** 0.5, 0.003, 1),
    }


def _steadiness(cycles: Cycles, peak_bpm: float, rate_hz: float) -> Evidence:
    heights = cycles.heights
    return {
        "slip": math.log1p(abs(cycles.rate_bpm - peak_bpm)),
        "scatter": math.log1p(cycles.scatter_bpm),
        "weakest": float(heights.min()),
        "tallest": _log(float(heights.max()), 0, 5),
        "newest": min(
            float(heights[-round(rate_hz) :].mean()), 1.3
        ),  # the past must not speak for a pulse that stopped
    }


def _shape(waves: Floats, cycles: Cycles, skin: Floats) -> Evidence:
    """The mean beat of each trace. Two beats in one cycle, or a keyframe's step, have shapes that no one beat has."""
    order = np.arange(1, 5)
    sums = waves @ np.vander(cycles.turns.conj(), 5, increasing=True)[:, 1:]
    locked = 2 * np.abs(sums) ** 2 / (np.einsum("ij,ij->i", waves, waves)[:, None] * np.abs(cycles.turns).sum() + 1e-30)
    first = sums[:, :1] / (np.abs(sums[:, :1]) + 1e-30)
    harmonics = (np.sqrt(locked) * np.exp(1j * np.angle(sums * first.conj() ** order))).tolist()
    evidence = {"keyframes_lock": math.sqrt(locked[KEYFRAMES].sum())}
    for trace, row in _PULSE_ROWS.items():
        evidence[f"{trace}_lock"] = min(float(locked[row].sum()), 1)
        for number, harmonic in enumerate(harmonics[row][1:3] if row != COLOUR else (), 2):
            evidence |= {f"{trace}_cos{number}": harmonic.real, f"{trace}_sin{number}": harmonic.imag}
    # How much of the skin's change comes at keyframes.
    steps, keyframes = np.diff(skin), waves[KEYFRAMES, 1:]
    shared = np.square(steps @ keyframes).sum() / (np.square(steps).sum() * (keyframes @ keyframes) + 1e-30)
    in_step = {"green_in_step": first[GREEN, 0].real, "colour_in_step": first[COLOUR, 0].real}
    return evidence | in_step | {"keyframe_steps": math.sqrt(shared)}


def _unevenness(waves: Floats, period: float) -> Evidence:
    """The output's beats, found one by one. Odd ones are the heart's own only if the skin plainly shows them too."""
    products = waves @ waves.T
    green, colour = (
        products[OUTPUT, 1:] / np.sqrt(products[OUTPUT, OUTPUT] * products.diagonal()[1:] + 1e-60)
    ).tolist()
    wave = waves[OUTPUT]
    turns = np.diff((np.diff(wave) > 0).astype(int))
    starts, ends = np.flatnonzero(turns > 0) + 1, np.flatnonzero(turns < 0) + 1
    ends = ends[ends > starts[0]] if len(starts) else starts
    starts = starts[: len(ends)]
    rises = (wave[ends] - wave[starts]) / (3 * wave.std() + 1e-30)
    tall = rises > 0.4  # a dicrotic wave is lower
    evidence = {
        "green_agrees": green,
        "colour_agrees": colour,
        "small_rises": float(rises[~tall].sum() * period / len(wave)),
    }
    if tall.sum() < 3:
        return evidence | {"miscount": -1.0, "odd_intervals": 1.0, "oddest_interval": 1.0, "odd_heights": 1.0}
    intervals = np.diff((starts + ends)[tall] / 2)
    changes = np.abs(np.diff(np.log(intervals)))
    return evidence | {
        "miscount": math.tanh(5 * math.log(period / intervals.mean())),
        "odd_intervals": min(float(changes.mean()), 1),
        "oddest_interval": min(float(changes.max()), 1),
        "odd_heights": float(np.abs(np.diff(np.log(rises[tall]))).mean()),
    }


def _continuity(window: Window, rate_bpm: float) -> Evidence:
    """How much of the output before this window was at this rate, at its half or double, or at any other."""
    names = ("past_length", "past_size", "past_same", "past_near", "past_half", "past_double", "past_top")
    if (past := window.past) is None:
        return dict.fromkeys(names, 0.0)
    total = float(past.between(*BAND_BPM).sum())
    reaches = (1, 0.04), (1, 0.12), (0.5, 0.08), (2, 0.08)
    shares = [
        float(past.between(rate_bpm * times * (1 - share), rate_bpm * times * (1 + share)).sum())
        for times, share in reaches
    ]
    top_bpm = next((bpm for bpm, _ in past.peaks()), 0.0)
    shares.append(float(past.between(0.92 * top_bpm, 1.08 * top_bpm).sum()))
    length = min(len(window.earlier) / window.rate_hz / 10, 1)
    size = min(float(window.earlier.std()), 1.2) * window.is_sized
    return dict(zip(names, [length, size, *(length * min(share / total, 1) for share in shares)], strict=True))
