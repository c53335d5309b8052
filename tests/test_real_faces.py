"""The default path on real video. `benchmarks/accuracy/degraded.py` runs many more variants of these clips."""

import numpy as np
import pytest
from scipy.signal import periodogram

from rppg_edge import measure


@pytest.mark.parametrize(("name", "rate_bpm", "least_snr_db"), [("contact", 75.4, 6.5), ("closeup", 53, 9.6)])
def test_a_real_face_is_read(shared, name, rate_bpm, least_snr_db):
    (face,) = measure(shared / "data" / "clips" / f"{name}.mp4").faces
    assert face.heart_rate_bpm == pytest.approx(rate_bpm, abs=1.5)
    hz, power = periodogram(np.concatenate([reading.pulse for reading in face.readings]), 30, "hann", 4096)
    own = (abs(60 * hz - rate_bpm) <= 6) | (abs(60 * hz - 2 * rate_bpm) <= 12)
    band = (hz >= 0.65) & (hz <= 3.5)
    assert 10 * np.log10(power[band & own].sum() / power[band & ~own].sum()) >= least_snr_db


def test_bottles_have_no_face(shared):
    assert measure(shared / "data" / "clips" / "no-face.mp4").faces == ()
