import numpy as np
import pytest
from scipy import signal

from rppg_edge.engines.select import open_engine

TIME_S = np.arange(240) / 30
BLOOD = np.sin(2 * np.pi * 1.3 * TIME_S)
ABSORBED = np.array([0.002, 0.005, 0.003])


def play(frames, method="pos"):
    """The pulse, aligned with the frames."""
    with open_engine(method) as engine:
        spec, row = engine.manifest.spec, engine.open_row()
        frames = np.broadcast_to(frames, (len(frames), *spec.step_shape[1:])).astype(np.float32)
        steps = frames.reshape(-1, *spec.step_shape)
        return np.concatenate([engine.step({row: step})[row] for step in steps])[spec.delay_frames :]


def test_pos_equals_the_papers_algorithm():
    colours = np.random.default_rng(0).normal([180, 130, 100], 1, (240, 3))
    expected = np.zeros(240)
    for start in range(240 - 47):
        red, green, blue = (colours[start : start + 48] / colours[start : start + 48].mean(0)).T
        first, second = green - blue, green + blue - 2 * red
        window = first + first.std() / second.std() * second
        expected[start : start + 48] += window - window.mean()
    np.testing.assert_allclose(play(colours[:, None, None])[47:], expected[47:-47] * -100 / 48, atol=1e-3)


def test_chrom_agrees_with_the_papers_algorithm():
    """As usually written: a Butterworth filter, and Hann windows that overlap by half."""
    noise = np.random.default_rng(0).normal(0, 0.3, (240, 3))
    colours = (180, 130, 100) * (1 - BLOOD[:, None] * ABSORBED + 0.01 * np.sin(12 * TIME_S)[:, None]) + noise
    band, expected = signal.butter(3, (40 / 60, 4), "bandpass", fs=30), np.zeros(240)
    for start in range(0, 240 - 47, 24):
        red, green, blue = (colours[start : start + 48] / colours[start : start + 48].mean(0)).T
        x, y = signal.filtfilt(*band, [3 * red - 2 * green, 1.5 * red + green - 1.5 * blue], method="gust")
        expected[start : start + 48] += (x - x.std() / y.std() * y) * signal.get_window("hann", 48)
    pulse = play(colours[:, None, None], "chrom")[47:]
    assert np.corrcoef(pulse, expected[47:-47])[0, 1] > 0.97
    assert pulse.std() == pytest.approx(100 * expected[47:-47].std(), rel=0.15)


@pytest.mark.parametrize("method", ["pos", "chrom"])
@pytest.mark.parametrize("skin", [(230, 190, 170), (70, 45, 35)])
def test_follows_blood_past_white_flicker_and_a_flashing_background(skin, method):
    flicker = 1 + 0.02 * np.sin(2 * np.pi * 2.1 * TIME_S)
    frames = np.empty((240, 24, 24, 3))
    frames[:] = (skin * (1 - BLOOD[:, None] * ABSORBED) * flicker[:, None])[:, None, None]
    frames[:, :, :5] = (np.array([20, 100, 200]) + np.outer(np.sin(2 * np.pi * 0.9 * TIME_S), [0, 20, 0]))[
        :, None, None
    ]
    assert np.corrcoef(play(frames, method)[47:], BLOOD[47:-47])[0, 1] > 0.98


@pytest.mark.parametrize("method", ["pos", "chrom"])
@pytest.mark.parametrize("levels", [np.zeros(240), np.full(240, 255), 120 + BLOOD])
def test_black_white_and_grey_video_give_silence(levels, method):
    assert np.abs(play(levels[:, None, None, None], method)).max() < 1e-6
