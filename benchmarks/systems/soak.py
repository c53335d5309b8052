"""Hours of stream time at full speed, with Unix timestamps and faces that come and go: memory and drift by the hour.

python -m benchmarks.systems.soak [--hours 8] [--fps 15] [--model lite]     # Linux
"""

import argparse
import resource
from pathlib import Path

import numpy as np

from rppg_edge import Monitor
from rppg_edge.frames import Frame
from rppg_edge.measuring.measurement import Observer, play
from rppg_edge.painting import Person, painted_scene
from rppg_edge.sources import Source

START_S = 1.8e9
CYCLE_S, VISIT_S = 60, 45
RATES_BPM = (52, 75, 98, 121, 144)


def rate_bpm(elapsed_s):
    return RATES_BPM[int(elapsed_s // CYCLE_S) % len(RATES_BPM)]


class Visitors(Source):
    def __init__(self, hours, frame_rate_hz):
        super().__init__("visitors")
        self.times_s = (index / frame_rate_hz for index in range(round(hours * 3600 * frame_rate_hz) + 1))

    def _frames(self):
        person = Person(rate_bpm, lambda time_s: (96, 80) if time_s % CYCLE_S < VISIT_S else None, face_px=88)
        for bgr, time_s in painted_scene([person], self.times_s, 192, 160):
            yield Frame(bgr), START_S + time_s


class HourlyTable(Observer):
    def __init__(self):
        self.hour, self.errors_bpm, self.lags_s, self.while_away = 1, [], [], 0
        print("hour  memory (MB)  rates  while away  mean error (bpm)  largest (bpm)  waveform lag (s)")

    def on_reading(self, reading):
        elapsed_s = reading.time_s - START_S
        if reading.heart_rate_bpm is not None:
            self.errors_bpm.append(reading.heart_rate_bpm - rate_bpm(elapsed_s))
            self.lags_s += [reading.time_s - time_s for time_s in reading.pulse_times_s[-1:]]
            self.while_away += elapsed_s % CYCLE_S > VISIT_S + 1

    def on_frame(self, frame, time_s, faces):
        if time_s - START_S >= 3600 * self.hour:
            # Without mapped libraries: the kernel may drop their pages at any time, which would hide a leak.
            _, resident, mapped, *_ = map(int, Path("/proc/self/statm").read_text().split())
            memory_mb = (resident - mapped) * resource.getpagesize() / 1e6
            print(
                f"{self.hour:4}  {memory_mb:11.1f}  {len(self.errors_bpm):5}  {self.while_away:10}  "
                f"{np.mean(self.errors_bpm):+16.3f}  {np.abs(self.errors_bpm).max():13.2f}  "
                f"{np.mean(self.lags_s):16.3f}",
                flush=True,
            )
            self.hour, self.errors_bpm, self.lags_s, self.while_away = self.hour + 1, [], [], 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=int, default=8)
    parser.add_argument("--fps", type=float, default=15)
    parser.add_argument("--model", default="lite")
    arguments = parser.parse_args()
    with Monitor(arguments.model) as monitor:
        result = play(Visitors(arguments.hours, arguments.fps), monitor, [HourlyTable()], keep_readings=False)
    print(f"{result.frames} frames; {len(result.faces)} faces in {arguments.hours * 3600 // CYCLE_S} visits")
