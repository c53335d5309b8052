"""Fit the confidence weights that the runtime uses for models without a calibration of their own.

python -m benchmarks.accuracy.calibrate_pos PORTRAITS
"""

import sys
from pathlib import Path

import numpy as np

from rppg_edge import open_engine
from rppg_training.recipes.calibration import CLIP_S, fit_calibration
from rppg_training.synthetic import Conditions, SyntheticClips

# Sway and flicker are left to their own guards. Half the clips have no pulse, which makes the fit wary.
CONDITIONS = Conditions(severity=0.4, pulse_share=0.5, rhythm_share=0)
FEATURES = (("bias", "snr", "rival", "drift", "length", "skin"), ("bias", "length", "skin"))


def stream(engine, frames):
    spec, row = engine.manifest.spec, engine.open_row()
    tail = spec.delay_frames + -(len(frames) + spec.delay_frames) % spec.step_frames
    steps = np.concatenate([frames, frames[[-1] * tail]]).reshape(-1, *spec.step_shape)
    pulse = np.concatenate([engine.step({row: step})[row] for step in steps])
    engine.close_row(row)
    return pulse[spec.delay_frames :][: len(frames)]


if __name__ == "__main__":
    with open_engine("pos") as pos:
        spec = pos.manifest.spec
        clips = SyntheticClips(Path(sys.argv[1]), spec, round(CLIP_S * spec.frame_rate_hz), conditions=CONDITIONS)
        batches = (clips.sample(8) for _ in range(80))
        outputs = [(*batch[:2], np.array([stream(pos, clip) for clip in batch.frames.numpy()])) for batch in batches]
        for features in FEATURES:
            print(fit_calibration(outputs, spec, features))
