"""The product's protocol: the readings that a Monitor gives, each against the seconds before it."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from rppg_edge import Engine, InputError, Monitor, Reading
from rppg_edge.vitals.policy import LONGEST_WINDOW_S
from rppg_edge.vitals.spectrum import estimate_rate_bpm
from rppg_training.datasets.labels import Labels, Signal
from rppg_training.datasets.recording import Recording
from rppg_training.evaluation import windows
from rppg_training.evaluation.doubt import counted_rate_bpm, is_doubtful
from rppg_training.evaluation.scores import Trace, VideoResult, Window

WARM_UP_S = 6  # no reading is due before this
_JITTER_S = 0.1
_RATE_HZ = 30.0


def score_stream(engine: Engine | Callable[[], Engine], recording: Recording, detector: str) -> VideoResult | str:
    """The result, or why the recording cannot be used. A function that opens the engine can cross processes."""
    readings, end_s = [], 0.0
    with ExitStack() as stack:
        opened = engine if isinstance(engine, Engine) else stack.enter_context(engine())
        monitor = stack.enter_context(Monitor(detector=detector, max_faces=1, engine=opened))
        try:
            labels = recording.read_labels(required=True)
            for frame, end_s, boxes in recording.play(labels):
                readings += monitor.push(frame, end_s, boxes=boxes)
        except InputError as error:  # from the recording, or from a labelled box
            return str(error)
        readings += monitor.flush()
    about = recording.dataset, recording.name, recording.subject, {**recording.groups, **labels.groups}
    if not recording.has_pulse:
        rated = sum(reading.heart_rate_bpm is not None for reading in readings)
        return VideoResult(*about, has_pulse=False, false_readings=rated)
    results, trace = score_readings(readings, labels, end_s)
    return VideoResult(*about, results, trace=trace)


def score_readings(readings: Sequence[Reading], labels: Labels, end_s: float) -> tuple[list[Window], Trace | None]:
    """A window for each reading with a rate, and an empty one for each second that was due a rate and got none."""
    rated = [(reading.time_s, reading.heart_rate_bpm) for reading in readings if reading.heart_rate_bpm is not None]
    covered: set[int] = set()
    for reading_s, _ in rated:  # each covers one second, even where readings fall near half past
        earlier = round(reading_s - _JITTER_S)
        covered.add(round(reading_s + _JITTER_S) if earlier in covered else earlier)
    due = range(WARM_UP_S, int(end_s) + 1) if end_s >= WARM_UP_S or rated else [end_s]
    missed = [(float(second), None) for second in due if second not in covered]
    pulse = _published_pulse(readings)

    results, traces = [], []
    for stop_s, rate_bpm in sorted([*rated, *missed], key=lambda pair: pair[0]):
        count = round(min(LONGEST_WINDOW_S, stop_s) * _RATE_HZ)
        if count < windows.MIN_WINDOW_S * _RATE_HZ:
            continue
        time_s = stop_s + np.arange(-count, 0) / _RATE_HZ
        reference = windows.reference_waveform(labels, time_s)
        reference_bpm = (
            windows.sensor_rate_bpm(labels, time_s) if reference is None else estimate_rate_bpm(reference, _RATE_HZ)
        )
        if reference_bpm is None:
            continue
        window = Window(float(time_s[0]), stop_s, reference_bpm, rate_bpm)
        if reference is not None:
            counted_bpm = counted_rate_bpm(reference, _RATE_HZ)
            window = replace(
                window, counted_reference_bpm=counted_bpm, doubtful=is_doubtful(reference_bpm, counted_bpm)
            )
        if rate_bpm is not None and pulse and (ours := windows.predicted_waveform(pulse.at(time_s))) is not None:
            traces.append(windows.compare(window, ours, reference, _RATE_HZ))
            window = traces[-1].window
        results.append(window)
    return results, traces[len(traces) // 2] if traces else None


def _published_pulse(readings: Sequence[Reading]) -> Signal | None:
    time_s, first = np.unique([time_s for reading in readings for time_s in reading.pulse_times_s], return_index=True)
    values = np.array([value for reading in readings for value in reading.pulse])
    return Signal(time_s, values[first], max_gap_s=0.15) if len(values) else None
