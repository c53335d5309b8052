"""What each camera setting costs, imitated on two real faces.

python -m benchmarks.accuracy.camera_settings CLIPS    # the folder with contact.mp4 and closeup.mp4
"""

from collections import defaultdict
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import cv2
import numpy as np

from benchmarks.accuracy.clips import REAL_BPM, expose, read
from rppg_edge import Monitor, open_engine
from rppg_edge.sources.writer import VideoWriter
from rppg_edge.vitals.spectrum import snr_db

WRONG_BPM = 5
SETTLING_S = 1.5


def hunt(frames, spread):
    """About once a second the camera settles on new gains, within `spread` (BGR) of the first."""
    random, gain, target = np.random.default_rng(0), np.ones(3), np.ones(3)
    for frame, time_s in frames:
        if random.random() < 1 / 30:
            target = 1 + random.uniform(-1, 1) * np.array(spread)
        gain += (target - gain) / 4
        yield cv2.transform(frame, np.diag(gain)), time_s


def denoise(frames, share):
    """A recursive filter on 8-bit frames, which lets through `share` of each small change and all of a large one."""
    held = None
    for frame, time_s in frames:
        if held is not None:
            moved = cv2.absdiff(frame, held).max(axis=2, keepdims=True) > 12
            frame = np.where(moved, frame, cv2.addWeighted(frame, share, held, 1 - share, 0))
        yield (held := frame), time_s


def sharpen(frames):
    return ((cv2.addWeighted(frame, 2, cv2.GaussianBlur(frame, (0, 0), 1.5), -1, 0), t) for frame, t in frames)


def move_away(frames, face_px, wanted_px):
    """The face gets fewer pixels, each as noisy as before."""
    scale = wanted_px / face_px
    return expose((cv2.resize(frame, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), t) for frame, t in frames)


def compress(frames, codec, crf, kbit_s=None):
    # A rate factor this fine always asks for more than the cap, so the cap sets the rate, as in a camera.
    cap = {"maxrate": f"{kbit_s}k", "bufsize": f"{kbit_s}k", "preset": "veryfast", "bf": "0", "g": "60"}
    with TemporaryDirectory() as folder:
        with VideoWriter(path := Path(folder) / "clip.mkv", codec, crf, options=cap if kbit_s else None) as writer:
            for frame, time_s in frames:
                writer.write(frame, time_s)
        yield from read(path)


def settings(face_px):
    return {
        "As recorded": iter,
        "Exposure hunts by 10%": partial(hunt, spread=(0.1, 0.1, 0.1)),
        "White balance hunts by 3%": partial(hunt, spread=(0.03, 0, -0.03)),
        "Temporal denoising, mild": partial(denoise, share=0.5),
        "Temporal denoising, strong": partial(denoise, share=0.2),
        "Sharpening": sharpen,
        "A quarter of the level, with noise": partial(expose, gain=0.25, noise_levels=3),
        "Overexposed by 60%": partial(expose, gain=1.6, noise_levels=0.5),
        **{f"Face {px} px wide": partial(move_away, face_px=face_px, wanted_px=px) for px in (100, 50)},
        **{f"{30 // n} fps": lambda frames, n=n: frames[::n] for n in (2, 3)},
        "MJPEG": partial(compress, codec="mjpeg", crf=24),
        **{f"H.264, {k} kbit/s": partial(compress, codec="libx264", crf=10, kbit_s=k) for k in (2000, 500, 150)},
    }


def score(frames, true_bpm):
    """The rates given, the SNR in dB of all that the model gave, trusted or not, and the face's width."""
    pulses = defaultdict(list)
    with open_engine() as engine:
        step, spec = engine.step, engine.manifest.spec

        def recording_step(crops):
            for row, pulse in (results := step(crops)).items():
                pulses[row].extend(pulse)
            return results

        engine.step = recording_step
        with Monitor(engine=engine, max_faces=1) as monitor:
            readings = [reading for frame, time_s in frames for reading in monitor.push(frame, time_s)]
            readings += monitor.flush()
    pulse = np.array(max(pulses.values(), key=len, default=[]))[round(SETTLING_S * spec.frame_rate_hz) :]
    snr = snr_db(pulse, spec.frame_rate_hz, true_bpm) if len(pulse) > 5 * spec.frame_rate_hz else np.nan
    rates_bpm = np.array([reading.heart_rate_bpm for reading in readings if reading.heart_rate_bpm])
    return rates_bpm, snr, next((reading.box[2] for reading in readings if reading.box), None)


@click.command()
@click.argument("clips", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(clips):
    cv2.setNumThreads(0)
    rows = defaultdict(list)
    for name, true_bpm in REAL_BPM.items():
        frames = list(read(clips / f"{name}.mp4"))
        face_px = score(frames[:45], true_bpm)[2]
        click.echo(f"{name}: {frames[0][0].shape[1]}x{frames[0][0].shape[0]}, face {face_px:.0f} px", err=True)
        for setting, change in settings(face_px).items():
            rates_bpm, snr, _ = score(change(frames), true_bpm)
            rows[setting].append((snr, len(rates_bpm), int((abs(rates_bpm - true_bpm) > WRONG_BPM).sum())))
    click.echo(f"| Setting | {' | '.join(f'SNR, {name}' for name in REAL_BPM)} | Rates given | Wrong |")
    click.echo("|---" * (3 + len(REAL_BPM)) + "|")
    for setting, results in rows.items():
        snrs, given, wrong = zip(*results, strict=True)
        click.echo(f"| {setting} | {' | '.join(f'{snr:.1f}' for snr in snrs)} | {sum(given)} | {sum(wrong)} |")


if __name__ == "__main__":
    main()
