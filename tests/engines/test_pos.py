import numpy as np
import pytest

from rppg_edge.engines.select import open_engine

TIME_S = np.arange(240) / 30
BLOOD = np.sin(2 * np.pi * 1.3 * TIME_S)
ABSORBED = np.array([0.002, 0.005, 0.003])


def play(frames):
    """The pulse, aligned with the frames."""
    with open_engine("pos") as engine:
        spec, row = engine.manifest.spec, engine.open_row()
        frames = np.broadcast_to(frames, (len(frames), *spec.step_shape[1:])).astype(np.float32)
        steps = frames.reshape(-1, *spec.step_shape)
        return np.concatenate([engine.step({row: step})[row] for step in steps])[spec.delay_frames :]


def test_equals_the_papers_algorithm():
    colours = np.random.default_rng(0).normal([180, 130, 100], 1, (240, 3))
    expected = np.zeros(240)
    for start in range(240 - 47):
        red, green, blue = (colours[start : start + 48] / colours[start : start + 48].mean(0)).T
        first, second = green - blue, green + blue - 2 * red
        window = first + first.std() / second.std() * second
        expected[start : start + 48] += window - window.mean()
    np.testing.assert_allclose(play(colours[:, None, None])[47:], expected[47:-47] * -100 / 48, atol=1e-3)


@pytest.mark.parametrize("skin", [(230, 190, 170), (70, 45, 35)])
def test_follows_blood_past_white_flicker_and_a_flashing_background(skin):
    flicker = 1 + 0.02 * np.sin(2 * np.pi * 2.1 * TIME_S)
    frames = np.empty((240, 24, 24, 3))
    frames[:] = (skin * (1 - BLOOD[:, None] * ABSORBED) * flicker[:, None])[:, None, None]
    frames[:, :, :5] = (np.array([20, 100, 200]) + np.outer(np.sin(2 * np.pi * 0.9 * TIME_S), [0, 20, 0]))[
        :, None, None
    ]
    assert np.corrcoef(play(frames)[47:], BLOOD[47:-47])[0, 1] > 0.98


@pytest.mark.parametrize("levels", [np.zeros(240), np.full(240, 255), 120 + BLOOD])
def test_black_white_and_grey_video_give_silence(levels):
    assert np.abs(play(levels[:, None, None, None])).max() < 1e-6
