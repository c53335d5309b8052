"""Heart rate, HRV and breathing against the BIDMC patients' monitor, ECG and marked breaths.

    python -m benchmarks.accuracy.vitals DATA                  # their finger pulse, straight into HRV and breathing
    python -m benchmarks.accuracy.vitals DATA --video          # the same pulse painted on portraits, through Monitor
    python -m benchmarks.accuracy.vitals DATA --video --placed # beats placed with a healthy adult's variability

DATA holds bidmc/NN.npz and portraits/. Every second record is "held out": nothing is trained or fitted on it.
"""

import argparse
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import signal

from benchmarks.accuracy.clips import unseen_portraits
from rppg_edge.monitor import Monitor
from rppg_edge.painting import paint_pulse, pulse_wave
from rppg_edge.vitals.beats import find_beats
from rppg_edge.vitals.hrv import estimate_hrv
from rppg_edge.vitals.respiration import estimate_respiration_bpm
from rppg_edge.vitals.spectrum import estimate_rate_bpm
from rppg_training.synthetic.recorded import r_peaks_s, uneven_share

RATE_HZ, RECORD_HZ = 30, 125
SHORT_S, LONG_S, HOP_S = 10, 60, 10
WRONG = {"heart rate, bpm": 5, "RMSSD, ms": 20, "SDNN, ms": 20, "breaths a minute": 4}


@dataclass
class Record:
    group: str
    pulse: np.ndarray
    heart_rate_bpm: np.ndarray  # once a second
    beats_s: np.ndarray
    breaths_s: np.ndarray

    @property
    def regular(self) -> bool:
        """Fewer than 2% of intervals differ by a fifth from the one before."""
        return uneven_share(self.beats_s) < 0.02

    def truth(self, end_s: int, window_s: int) -> list[float]:
        intervals_ms, breath_lengths_s = (
            np.diff(times[(times > end_s - window_s) & (times <= end_s)]) for times in (self.beats_s, self.breaths_s)
        )
        intervals_ms = 1000 * intervals_ms
        intervals_ms[np.abs(intervals_ms / np.median(intervals_ms) - 1) > 0.2] = np.nan  # normal beats only
        hrv = [np.nan] * 2
        if self.regular:
            hrv = [np.sqrt(np.nanmean(np.diff(intervals_ms) ** 2)), np.nanstd(intervals_ms)]
        rate_bpm = self.heart_rate_bpm[end_s - SHORT_S : end_s].mean()
        return [rate_bpm, *hrv, 60 / breath_lengths_s.mean() if breath_lengths_s.size else np.nan]


def patients(folder: Path):
    for index, path in enumerate(sorted(folder.glob("*.npz"))):
        data = np.load(path)
        pulse = signal.resample_poly(data["ppg"] - data["ppg"].mean(), RATE_HZ, RECORD_HZ).astype(float)
        beats_s = r_peaks_s(data["ecg"], RECORD_HZ, np.nanmedian(data["hr_bpm"]))
        yield Record("held out" if index % 2 else "fitted on", pulse, data["hr_bpm"], beats_s, data["breath_s"])


def placed(count: int, seconds: int):
    """A third beat like a metronome and do not breathe; the rest swing by 2-7% with each breath, and scatter."""
    random, times_s = np.random.default_rng(0), np.arange(seconds * RATE_HZ) / RATE_HZ
    for index in range(count):
        period_s, breath_s, swing = random.uniform((0.6, 3, 0.02), (1.1, 6, 0.07)) * (1, 1, index % 3 > 0)
        beats_s = [-2.0]
        while beats_s[-1] < seconds:
            change = np.sin(2 * np.pi * beats_s[-1] / breath_s) + 0.3 * random.standard_normal()
            beats_s.append(beats_s[-1] + period_s * (1 + swing * change))
        beats = np.interp(times_s, beats_s, np.arange(len(beats_s))) + 0.2  # the rise falls on the beat
        rates_bpm = 60 * np.gradient(beats[::RATE_HZ])
        breaths_s = np.arange(0, seconds, breath_s if swing else 1e-3)  # so that any answer is wrong
        yield Record("varying" if swing else "metronome", pulse_wave(beats), rates_bpm, np.array(beats_s), breaths_s)


def from_finger(record: Record, ends_s, window_s: int):
    """HRV and breathing of a perfect pulse. There is no picture to judge, so no heart rate is given."""
    for end_s in ends_s:
        pulse = record.pulse[(end_s - window_s) * RATE_HZ : end_s * RATE_HZ]
        beats_s = find_beats(pulse, RATE_HZ, estimate_rate_bpm(pulse[-SHORT_S * RATE_HZ :], RATE_HZ) or 60)
        hrv = estimate_hrv(pulse, RATE_HZ, beats_s) or (None, None)
        yield [None, *hrv[:2], estimate_respiration_bpm(pulse, RATE_HZ, beats_s)]


def from_video(record: Record, ends_s, portrait, options):
    _, picture, skin = portrait
    pulse = options.strength * record.pulse[: (ends_s[-1] + 1) * RATE_HZ] / np.ptp(np.percentile(record.pulse, (2, 98)))
    with Monitor(options.model, max_faces=1) as monitor:
        frames = enumerate(paint_pulse(picture, skin, pulse, noise_levels=options.noise))
        readings = {int(r.time_s): r for index, frame in frames for r in monitor.push(frame, index / RATE_HZ)}
    for reading in map(readings.get, ends_s):
        yield [getattr(reading, name, None) for name in ("heart_rate_bpm", "rmssd_ms", "sdnn_ms", "respiration_bpm")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--video", action="store_true")
    parser.add_argument("--placed", action="store_true")
    parser.add_argument("--held-out", action="store_true", help="only that half")
    parser.add_argument("--model", default="lite")
    parser.add_argument("--seconds", type=int, default=239, help="of each record")
    parser.add_argument(
        "--window", type=int, default=LONG_S, help="seconds for HRV and breathing; with --video, the first"
    )
    parser.add_argument("--strength", type=float, default=1.0, help="1 darkens green by 0.4%%")
    parser.add_argument("--noise", type=float, default=2.0, help="in 8-bit levels")
    options = parser.parse_args()

    records = list(placed(18, options.seconds + 1) if options.placed else patients(options.data / "bidmc"))
    portraits = unseen_portraits(options.data / "portraits", len(records)) if options.video else []
    ends_s = range(options.window, options.seconds + 1, HOP_S)
    errors = defaultdict(list)
    for index, record in enumerate(records):
        if options.held_out and record.group != "held out":
            continue
        if options.video:
            answers = from_video(record, ends_s, portraits[index % len(portraits)], options)
        else:
            answers = from_finger(record, ends_s, options.window)
        for end_s, answer in zip(ends_s, answers, strict=True):
            for vital, value, truth in zip(
                WRONG,
                np.array(answer, float),
                record.truth(end_s, min(end_s, LONG_S if options.video else options.window)),
                strict=True,
            ):
                rhythm = ["regular" if record.regular else "irregular"] if vital.startswith("heart") else []
                for group in (record.group, *rhythm, "all") if np.isfinite(truth) else ():
                    errors[vital, group].append(abs(value - truth))

    print(f"{len(records)} records, {sum(record.regular for record in records)} in regular rhythm\n")
    print("| Vital | Records | Windows | Answered | Median error | Answers far off |\n|---|---|---|---|---|---|")
    for vital, group in sorted(errors, key=lambda key: (list(WRONG).index(key[0]), key[1])):
        every = np.array(errors[vital, group])
        given = every[~np.isnan(every)]
        scores = f"{np.median(given):.2f} | {np.mean(given > WRONG[vital]):.1%}" if given.size else "- | -"
        print(f"| {vital} | {group} | {every.size} | {given.size / every.size:.0%} | {scores} |")


if __name__ == "__main__":
    main()
