"""Accuracy and refusals of `measure` on clips whose answer is known.

python -m benchmarks.accuracy.degraded DATA [--model M] [--only REGEX] [--keep DIR]

DATA holds `clips/contact.mp4`, `clips/closeup.mp4` and `portraits/`.
"""

import re
import tempfile
from collections import defaultdict
from pathlib import Path

import click
import numpy as np

from benchmarks.accuracy.clips import JUMP_S, REAL_BPM, all_cases
from rppg_edge import measure
from rppg_edge.vitals.spectrum import snr_db


def rated(result):
    return [reading for face in result.faces for reading in face.readings if reading.heart_rate_bpm is not None]


def report_rates(group, results):
    errors_bpm = np.array([abs((result.heart_rate_bpm or np.nan) - case.rate_bpm) for case, result in results])
    running_bpm = np.array([abs(r.heart_rate_bpm - case.rate_bpm) for case, result in results for r in rated(result)])
    first_s = [rated(result)[0].time_s for _, result in results if rated(result)]
    print(
        f"{group}: {len(results)} clips, {(errors_bpm <= 3).sum()} within 3 bpm, {np.isnan(errors_bpm).sum()} without"
        f" a rate, worst {np.nanmax([0, *errors_bpm]):.2f} bpm; {(running_bpm > 5).sum()} of {len(running_bpm)} running"
        f" readings over 5 bpm off; first rate after {np.median(first_s):.1f} s, at worst {max(first_s):.1f} s"
    )
    for (case, result), error_bpm in zip(results, errors_bpm, strict=True):
        if not error_bpm <= 3:
            print(f"  {case.name}: {result.heart_rate_bpm}, {', '.join(face.status for face in result.faces)}")


def report_photographs(results):
    readings = sum(r.status != "warming_up" for _, result in results for face in result.faces for r in face.readings)
    print(
        f"photographs: {sum(result.heart_rate_bpm is not None for _, result in results)} of {len(results)} with a"
        f" summary rate; {sum(len(rated(result)) for _, result in results)} of {readings} running readings with one"
    )


def report_jumps(results):
    followed_s = [
        next((r.time_s for r in rated(result) if abs(r.heart_rate_bpm - case.rate_bpm) <= 3), np.inf) - JUMP_S
        for case, result in results
    ]
    print(f"jump from 70 to 110 bpm: followed after at most {max(followed_s):.1f} s in {len(results)} clips")


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--model", default="lite")
@click.option("--people", default=4, help="How many unseen portraits.")
@click.option("--only", default="", help="Only clips whose group and name match.")
@click.option("--keep", type=click.Path(exists=True, file_okay=False, path_type=Path), help="Keep and reuse the clips.")
def main(data, model, people, only, keep):
    for name, rate_bpm in REAL_BPM.items():
        result = measure(data / "clips" / f"{name}.mp4", model=model)
        pulse = np.array([value for reading in rated(result) for value in reading.pulse])
        snr = f", SNR {snr_db(pulse, 30, rate_bpm):.1f} dB over {len(pulse) / 30:.1f} s" if len(pulse) else ""
        print(f"{name}: {result.heart_rate_bpm} bpm for {rate_bpm}{snr}")

    groups = defaultdict(list)
    for case in all_cases(data, people):
        if re.search(only, f"{case.group}-{case.name}"):
            with tempfile.TemporaryDirectory() as scratch:
                groups[case.group].append((case, measure(case.write(keep or Path(scratch)), model=model)))
    for group, results in groups.items():
        if group == "photograph":
            report_photographs(results)
        elif group == "jump":
            report_jumps(results)
        else:
            report_rates(group, results)


if __name__ == "__main__":
    main()
