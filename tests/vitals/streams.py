"""A face's stream at the level of crops, for a model that passes on whatever it is told to."""

import numpy as np

from rppg_edge import Face
from rppg_edge.engines.manifest import Manifest, StreamSpec
from rppg_edge.vitals.context import BACKDROP, CELLS, CHANGED, CONTEXT_SIZE, FRAME_INTERVAL, POSE, SHOULDERS
from rppg_edge.vitals.policy import UNIT_PULSE
from rppg_edge.vitals.reader import VitalsReader

BLOOD_RGB = np.float32([0.43, 1, 0.69])
Y, X = (np.indices((24, 24)).reshape(2, -1) - 11.5) * 1.35 / 24
HEAD = np.hypot(X / 0.5, (Y + 0.08) / 0.72) < 1
_EYES = (np.abs(np.abs(X) - 0.18) < 0.12) & (np.abs(Y + 0.14) < 0.09)
SKIN = (np.hypot(X / 0.42, Y / 0.52) < 1) & ~_EYES
_NOISE = np.random.default_rng(0).standard_normal(200_000, np.float32)


def seconds(count):
    return np.arange(round(30 * count)) / 30


def tone(rate_bpm, times_s, cycles=0.0):
    return np.sin(2 * np.pi * (rate_bpm * times_s / 60 + cycles))


def wave(beats):
    return np.sin(2 * np.pi * beats) + 0.35 * np.sin(4 * np.pi * beats)


def bumps(beats_s, times_s, heights=1.0, width_s=0.12):
    pulse = (heights * np.exp(-(((times_s[:, None] - beats_s) / width_s) ** 2))).sum(1)
    return 2.5 * (pulse - pulse.mean())


def read(
    output,
    blood=None,
    *,
    room_lamp=0.0,
    head=(0, 0),
    shoulders=(0, 0),
    scene=(0, 0),
    roll_rad=0.0,
    seen=None,
    frame_rate_hz=30,
    every_s=1,
):
    """The readings. `blood` darkens the skin by 0.3% and is by default the output.

    `room_lamp` (N, cells, 3) is a share of the light. Motion is (x, y) in face sizes, along the body's own axes.
    """
    count = len(output)
    picture = np.where(SKIN[:, None], (190, 140, 120), np.where(HEAD[:, None], (40, 35, 30), 100)).astype(np.float32)
    crops = np.float32(output if blood is None else blood)[:, None, None] * (-0.003 * BLOOD_RGB * SKIN[:, None]).astype(
        "f"
    )
    crops = (crops + 1) * picture
    noise = np.lib.stride_tricks.sliding_window_view(_NOISE, 1728 + 160)
    noise = noise[np.random.default_rng(1).integers(len(noise), size=count)]
    crops = (crops + 0.2 * noise[:, :1728].reshape(crops.shape)).clip(0, 255)
    contexts = np.zeros((count, CONTEXT_SIZE), np.float32)
    contexts[:, POSE] = (320, 240, 100, roll_rad) + noise[:, -4:] * (0.01, 0.01, 0.01, 1e-4)
    contexts[:, SHOULDERS] = 1e-4 * noise[:, -10:-4]
    moved_px = 100 * (head[0] + 1j * head[1]) * np.exp(1j * roll_rad)
    contexts[:, 0] += moved_px.real
    contexts[:, 1] += moved_px.imag
    contexts[:, CHANGED] = 0.8
    for axis in (0, 1):
        contexts[:, BACKDROP][:, 2 * axis : 2 * axis + 2] += np.reshape(scene[axis], (-1, 1))
        contexts[:, SHOULDERS][:, 3 * axis : 3 * axis + 3] += np.reshape(shoulders[axis], (-1, 1))
    contexts[:, FRAME_INTERVAL] = 1 / frame_rate_hz
    room = 100 * (1 + room_lamp) + 0.2 * noise[:, 1728:1872].reshape(count, 48, 3)
    contexts[:, CELLS] = room.clip(0, 255).reshape(count, -1)

    manifest = Manifest("test", StreamSpec(30.0, 24, 1.35, 30, 0), calibration=UNIT_PULSE)
    reader, readings = VitalsReader(manifest, (640, 480)), []
    seen = np.ones(count, bool) if seen is None else seen
    for end in range(30, count + 1, 30):
        step = slice(end - 30, end)
        reader.add_frames(crops[step], contexts[step], (end - 1) / 30, seen[step])
        reader.add_pulse(output[step] + 0.02 * noise[step, -11])
        if end % (30 * every_s) == 0:
            readings.append(reader.read(Face(0, 320, 240, 100), end / 30))
    return readings


def rates(readings):
    return [reading.heart_rate_bpm for reading in readings if reading.heart_rate_bpm is not None]


def breaths(readings):
    return [reading.respiration_bpm for reading in readings if reading.respiration_bpm is not None]
