"""Evidence from tapes, as the runtime gathers it, beside the right answers."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import ndimage, signal

from rppg_edge import Status
from rppg_edge.engines.base import Engine
from rppg_edge.engines.manifest import Manifest
from rppg_edge.support.arrays import Floats
from rppg_edge.vitals import policy
from rppg_edge.vitals.beats import find_beats
from rppg_edge.vitals.evidence import Evidence, Rhythm, rhythms_of
from rppg_edge.vitals.hrv import estimate_hrv
from rppg_edge.vitals.judge import OUTCOMES
from rppg_edge.vitals.recent import Recent
from rppg_edge.vitals.window import Window
from rppg_training.recipes.judge.happenings import Truth
from rppg_training.recipes.judge.tapes import Tape
from rppg_training.synthetic.recorded import uneven_share

_FAR_OFF_BPM = 5.0
# What a wrong answer costs beside a right one that is withheld: if it is lucky, near, far off, or without any pulse.
# Most trials have a hazard and most of life has none, so these are under 1.
_COSTS = (0.06, 0.18, 0.5, 0.66)
# Lamps and odd rhythms matter less in a picture that is restless or compressed. The others multiply a far-off answer's
# cost where it is common in life: in a calm picture, at the keyframes' rate, and in an uneven rhythm.
_RESTLESS_TIMES, _CALM_TIMES, _KEYFRAME_TIMES, _UNEVEN_TIMES = 0.5, 5.0, 5.0, 2.5
_HRV_ERROR_MS, _HRV_ERROR_SHARE = 10.0, 0.25
_HRV_CONTEXT = (
    "is_sized",
    "rate",
    "size",
    "snr",
    "colour_prominence",
    "green_agrees",
    "changed",
    "unrest",
    "keyframe_size",
)
_IRREGULAR_SHARE = 0.4  # of intervals, from which a window has no one rate
_LONGEST_SILENCE_S = 2.6  # after which a pulse has stopped
_RESTLESS_FACE_SIZES = 0.012  # still people stay under it, and talkers exceed it


class Example(NamedTuple):
    evidence: Evidence
    outcome: int
    weight: float


@dataclass(frozen=True)
class Output:
    """A model's answer to a whole tape."""

    manifest: Manifest
    pulse: Floats


def run_model(engine: Engine, tape: Tape) -> Output:
    spec, row = engine.manifest.spec, engine.open_row()
    steps = tape.crops[: len(tape.crops) // spec.step_frames * spec.step_frames].reshape(-1, *spec.step_shape)
    pulse = np.concatenate([engine.step({row: step})[row] for step in steps])
    engine.close_row(row)
    return Output(replace(engine.manifest, spec=replace(spec, crop_margin=tape.crop_margin)), pulse)


def tidied(rng: Generator, output: Output) -> Output:
    """As from a network whose loss ignores size: loud, smooth and perhaps upside down, with or without a pulse."""
    rate_hz = output.manifest.spec.frame_rate_hz
    _, _, spectra = signal.stft(
        output.pulse, nperseg=(length := int(rng.uniform(2, 5) * rate_hz / 4) * 4), noverlap=3 * length // 4
    )
    spectra *= (np.abs(spectra) / (np.abs(spectra).max(0) + 1e-20)) ** rng.uniform(0, 2)
    pulse = signal.istft(spectra, nperseg=length, noverlap=3 * length // 4)[1][: len(output.pulse)]
    pulse /= ndimage.gaussian_filter1d(pulse**2, rng.uniform(0.7, 3) * rate_hz) ** 0.5 + 1e-12
    return Output(replace(output.manifest, calibration={}), np.roll(pulse, rng.integers(-2, 3)) * rng.choice([-1, 1]))


def windows_of(tape: Tape, output: Output, first_s: float, period_s: float) -> Iterator[Window]:
    """Each is good only until the next is taken."""
    recent, rate_hz, start = Recent(output.manifest, tape.frame_size_px), output.manifest.spec.frame_rate_hz, 0
    for end in range(round(first_s * rate_hz), len(output.pulse) + 1, round(period_s * rate_hz)):
        newest_s = tape.end_s - (len(tape.crops) - end) / rate_hz
        for step in range(start, end, 8):
            part = slice(step, min(step + 8, end))
            recent.add_frames(tape.crops[part], tape.contexts[part], newest_s, tape.seen[part])
            recent.add_pulse(output.pulse[part])
        start = end
        if recent.picture(policy.READABLE.face_px).fault(policy.READABLE) is None and (window := recent.window()):
            yield window


def examples_of(rng: Generator, tape: Tape, output: Output) -> tuple[list[Example], list[Example]]:
    """For the rate's panel, and for HRV's."""
    rates, hrvs, spec = [], [], output.manifest.spec
    first_s, rights = policy.SHORTEST_WINDOW_S + spec.delay_frames / spec.frame_rate_hz + rng.uniform(0, 3.2), []
    for window in windows_of(tape, output, first_s, 3.2):
        found = [(rhythm, _rate_example(rhythm, window, tape.truth)) for rhythm in rhythms_of(window)]
        rates += [example for _, example in found]
        rights.append(bool(found) and OUTCOMES[found[0][1].outcome] is Status.OK)
        pulse = np.concatenate([window.earlier, window.pulse])
        if len(pulse) >= policy.SHORTEST_SPAN_S * window.rate_hz and rights[-1] and np.mean(rights) > 0.8:
            hrvs += _hrv_example(pulse, window, found[0][0], tape.truth)
    return rates, hrvs


def _beats_in(truth: Truth, start_s: float, end_s: float) -> Floats:
    return truth.beats_s[(truth.beats_s >= start_s) & (truth.beats_s <= end_s)]


def true_rate_bpm(beats_s: Floats, window: Window) -> float:
    """The mean over the samples that were seen."""
    times_s = window.end_s - np.flatnonzero(window.seen[::-1]) / window.rate_hz
    return float(np.mean(60 / np.diff(beats_s)[(np.searchsorted(beats_s, times_s) - 1).clip(0, len(beats_s) - 2)]))


def _rate_example(rhythm: Rhythm, window: Window, truth: Truth) -> Example:
    beats_s = _beats_in(truth, window.end_s - len(window.pulse) / window.rate_hz - 1, window.end_s + 1)
    error_bpm, reason = np.inf, Status.NO_PULSE
    if truth.lamp_bpm:
        reason = Status.UNSTABLE_LIGHT
    elif truth.sway_bpm or window.restlessness > _RESTLESS_FACE_SIZES:
        reason = Status.TOO_MUCH_MOTION
    if len(beats_s) > 2 and window.end_s - beats_s[-1] < _LONGEST_SILENCE_S:
        true_bpm = true_rate_bpm(beats_s, window)
        error_bpm = abs(rhythm.rate_bpm - true_bpm)
        is_irregular = uneven_share(beats_s) > _IRREGULAR_SHARE
        if error_bpm <= policy.TOLERANCE_BPM and not is_irregular:
            return Example(rhythm.evidence, OUTCOMES.index(Status.OK), 1.0)
        if not policy.is_in_range(true_bpm):
            reason = Status.OUT_OF_RANGE
        elif uneven_share(beats_s) > _IRREGULAR_SHARE / 3:
            reason = Status.IRREGULAR_RHYTHM
    return Example(rhythm.evidence, OUTCOMES.index(reason), _cost(error_bpm, reason, window, rhythm.evidence))


def _cost(error_bpm: float, reason: Status, window: Window, evidence: Evidence) -> float:
    cost, is_far = _COSTS[bisect_left((policy.TOLERANCE_BPM, _FAR_OFF_BPM, 1000), error_bpm)], error_bpm > _FAR_OFF_BPM
    if reason not in (Status.NO_PULSE, Status.TOO_MUCH_MOTION):
        is_calm = window.restlessness < _RESTLESS_FACE_SIZES / 3 and evidence["changed"] > 0.4
        cost *= _CALM_TIMES**is_far if is_calm else _RESTLESS_TIMES
    cost *= _KEYFRAME_TIMES ** (is_far and evidence["keyframes_prominence"] > 2.5)
    return cost * _UNEVEN_TIMES ** (is_far and reason is Status.IRREGULAR_RHYTHM)


def _hrv_example(pulse: Floats, window: Window, rhythm: Rhythm, truth: Truth) -> list[Example]:
    if not (hrv := estimate_hrv(pulse, window.rate_hz, find_beats(pulse, window.rate_hz, rhythm.rate_bpm))):
        return []
    intervals_ms = 1000 * np.diff(_beats_in(truth, window.end_s - len(pulse) / window.rate_hz, window.end_s))
    intervals_ms[np.abs(intervals_ms / np.median(intervals_ms) - 1) > 0.25] = np.nan  # normal beats only
    true_ms = np.array([np.sqrt(np.nanmean(np.diff(intervals_ms) ** 2)), np.nanstd(intervals_ms)])
    errors_ms = np.abs([hrv.rmssd_ms, hrv.sdnn_ms] - true_ms)
    is_off = (errors_ms > np.maximum(_HRV_ERROR_MS, _HRV_ERROR_SHARE * true_ms)).any()
    return [Example({name: rhythm.evidence[name] for name in _HRV_CONTEXT} | hrv.evidence, int(is_off), 1.0)]
