"""Real pulses from contact sensors, to paint in place of drawn ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage, signal
from torch import Tensor

from rppg_edge import InputError
from rppg_edge.support.arrays import Floats
from rppg_training.synthetic.dice import TIMELINE_HZ, Dice

RECORD_HZ = 60
_CHANNELS_HZ = {"ear": 50, "finger": 50, "ppg": 125}  # PhysioKit's two, and BIDMC's
_BAND_HZ = (0.5, 8.0)
_LEVEL_S = 6.0  # over which the sensor's gain is evened out
_ARTEFACT_LEVELS = (0.45, 1.7)  # of two seconds, against the usual: outside these the sensor has slipped
_SHORTEST_S, _MOST_UNEVEN_SHARE = 30.0, 0.035
_SPEEDS = (0.7, 1.7)  # played slower or faster than this, a beat no longer looks like one


@dataclass(frozen=True)
class Record:
    """A stretch without artefacts."""

    name: str
    pulse: Floats  # unit variance, at RECORD_HZ; positive is more blood
    beats_s: Floats  # by the ECG where there is one, which also shows beats that are too weak to be felt

    @property
    def rate_bpm(self) -> float:
        return float(60 / np.diff(self.beats_s).mean())

    @property
    def duration_s(self) -> float:
        return len(self.pulse) / RECORD_HZ


def load_records(folders: Sequence[Path]) -> list[Record]:
    """From .npz files. Every second of BIDMC's records, in sorted order, is kept for testing and left out."""
    records: list[Record] = []
    for folder in folders:
        for number, path in enumerate(sorted(folder.glob("*.npz"))):
            with np.load(path) as file:
                if "ppg" not in file or number % 2 == 0:
                    records += _records_of(path.stem, dict(file))
    if folders and not records:
        raise InputError(f"no .npz file in {folders[0]} holds a pulse; name it {' or '.join(_CHANNELS_HZ)}")
    return records


def play(dice: Dice, records: Sequence[Record], steps: int, wanted_bpm: Tensor) -> tuple[Tensor, Tensor]:
    """Pulses and their rates, each (B, steps), played as near to the wanted rates (B,) as their records allow."""
    pulses, rates_bpm = [], []
    for index, place, bpm in zip(
        *(row.tolist() for row in (dice.index(len(records)), dice.share(), wanted_bpm)), strict=True
    ):
        record, seconds = records[index], steps / TIMELINE_HZ
        speed = min(np.clip(bpm / record.rate_bpm, *_SPEEDS), record.duration_s / seconds)
        times_s = place * (record.duration_s - speed * seconds) + speed * np.arange(steps) / TIMELINE_HZ
        pulses.append(np.interp(times_s * RECORD_HZ, np.arange(len(record.pulse)), record.pulse))
        rates_bpm.append(np.interp(times_s, record.beats_s[1:], 60 * speed / np.diff(record.beats_s)))
    return wanted_bpm.new_tensor(np.array(pulses)), wanted_bpm.new_tensor(np.array(rates_bpm))


def uneven_share(beats_s: Floats) -> float:
    """The share of intervals that differ by a fifth from the one before."""
    intervals_s = np.diff(beats_s)
    return float(np.mean(np.abs(np.diff(intervals_s)) > 0.2 * intervals_s[:-1])) if len(beats_s) > 2 else 0.0


def r_peaks_s(ecg: Floats, rate_hz: int, rate_bpm: float) -> Floats:
    """At 1 kHz: the QRS band's envelope finds each complex, and the median complex times it."""
    band = signal.butter(2, (6, 30), "band", fs=rate_hz, output="sos")
    qrs = signal.resample_poly(signal.sosfiltfilt(band, ecg), 1000, rate_hz)
    envelope = np.abs(signal.hilbert(qrs))
    peaks, _ = signal.find_peaks(envelope, 0.4 * np.percentile(envelope, 98), distance=30_000 / rate_bpm)
    peaks = peaks[(peaks > 150) & (peaks < len(qrs) - 150), None]
    match = signal.correlate(qrs, np.median(qrs[peaks + np.arange(-60, 61)], axis=0), "same")
    times_s: Floats = (peaks[:, 0] - 40 + match[peaks + np.arange(-40, 41)].argmax(axis=1)) / 1000
    return times_s


def _records_of(name: str, arrays: dict[str, Floats]) -> Iterator[Record]:
    for channel in sorted(arrays.keys() & _CHANNELS_HZ.keys()):
        rate_hz = _CHANNELS_HZ[channel]
        band = signal.butter(2, _BAND_HZ, "band", fs=rate_hz, output="sos")
        pulse = signal.resample_poly(signal.sosfiltfilt(band, arrays[channel].astype(float)), RECORD_HZ, rate_hz)
        pulse *= np.sign(np.sum(np.tanh(np.diff(pulse) / np.diff(pulse).std() / 3) ** 3))  # a beat rises quickly
        levels = np.sqrt(ndimage.uniform_filter1d(pulse**2, 2 * RECORD_HZ).clip(1e-12))
        usual = ndimage.median_filter(levels[::RECORD_HZ], round(5 * _LEVEL_S), mode="mirror")
        usual = np.interp(np.arange(len(pulse)) / RECORD_HZ, np.arange(len(usual)), usual)
        pulse /= usual
        if "ecg" in arrays:
            beats_s = r_peaks_s(arrays["ecg"], rate_hz, float(np.nanmedian(arrays["hr_bpm"])))
        else:
            beats_s = _rises_s(pulse)
        clean = (levels > _ARTEFACT_LEVELS[0] * usual) & (levels < _ARTEFACT_LEVELS[1] * usual)
        for (part,) in ndimage.find_objects(ndimage.label(clean)[0]):
            start_s, end_s = part.start / RECORD_HZ, part.stop / RECORD_HZ
            if end_s - start_s >= _SHORTEST_S:
                inside_s = beats_s[(beats_s >= start_s) & (beats_s < end_s)]
                # Without an ECG, an odd interval is more often a beat that was missed than the heart's own.
                if "ecg" in arrays or uneven_share(inside_s) < _MOST_UNEVEN_SHARE:
                    yield Record(f"{name}-{channel}", pulse[part], inside_s - start_s)


def _rises_s(pulse: Floats) -> Floats:
    """The steepest point of each beat, to a millisecond."""
    slope = signal.resample_poly(ndimage.gaussian_filter1d(pulse, RECORD_HZ / 30, order=1), 1000, RECORD_HZ)
    times_s: Floats = signal.find_peaks(slope, 0.45 * np.percentile(slope, 97), distance=330)[0] / 1000
    return times_s
