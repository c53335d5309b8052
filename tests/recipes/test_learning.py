"""Both recipes at a size that trains in seconds."""

import numpy as np
import pytest
import torch

from rppg_training.evaluation import predict_pulse, score_network
from rppg_training.networks.tda_phys import TdaPhys, TdaPhysConfig
from rppg_training.networks.up_phys import UpPhys, UpPhysConfig
from rppg_training.recipes.base import Step
from rppg_training.recipes.clips import RecordedClips
from rppg_training.recipes.loop import RunOptions, train
from rppg_training.recipes.paper import Schedule
from rppg_training.recipes.tda_phys import SCHEDULE, TdaPhysRecipe
from rppg_training.recipes.up_phys import UpPhysRecipe
from tests.recipes.footage import face_videos
from tests.recipes.small_run import NoiseClips


def flickering(frames, rng):
    """Light that changes at random, as much as the pulse does: a network must learn which colour to follow."""
    return frames * (1 + rng.normal(0, 0.003, (len(frames), 1, 1, 1)))


def learn(folder, network, recipe_type, clip_frames, schedule):
    """Mean absolute errors before and after, and the unseen videos."""
    crop_px, labelled = network.spec.crop_px, recipe_type is TdaPhysRecipe
    seen = face_videos(folder, range(50, 146, 12), 5, crop_px, camera=flickering)
    unseen = face_videos(folder, (60, 78, 96, 126), 10, crop_px, first_seed=100, camera=flickering)
    before_bpm = score_network(network, unseen).mae_bpm
    clips = RecordedClips(seen, clip_frames, schedule.batch_clips, 0, labelled)
    train(lambda _: recipe_type(network, clips, schedule), RunOptions(folder / "model.safetensors", device="cpu"))
    return before_bpm, score_network(network, unseen).mae_bpm, unseen


def test_up_phys_learns_the_pulse_without_labels(tmp_path):
    torch.manual_seed(0)
    network = UpPhys(UpPhysConfig(crop_px=32, width=16))
    before_bpm, after_bpm, _ = learn(tmp_path, network, UpPhysRecipe, 150, Schedule(15, 2e-3, 2, anneal=True))
    assert after_bpm < 3 < before_bpm


def test_tda_phys_learns_the_waveform(tmp_path):
    torch.manual_seed(0)
    network = TdaPhys(TdaPhysConfig("tiny", crop_px=8))
    before_bpm, after_bpm, unseen = learn(tmp_path, network, TdaPhysRecipe, 80, Schedule(4, 3e-3, 1, anneal=True))
    assert after_bpm < 3 < before_bpm
    assert np.corrcoef(predict_pulse(network, unseen[0], 0, 300), unseen[0].ppg)[0, 1] > 0.5


@pytest.mark.parametrize("sign", [1, -1])
def test_up_phys_ends_rising_with_the_blood(tmp_path, sign):
    class Brightness(UpPhys):
        def forward(self, frames):
            return self.end(frames.mean((2, 3, 4))[..., None].expand(-1, -1, 8))[..., 0]

    network, videos = Brightness(UpPhysConfig(crop_px=32, width=8)), face_videos(tmp_path, (60, 90), 4, 32)
    with torch.no_grad():
        network.end.weight.fill_(sign)
        UpPhysRecipe(network, RecordedClips(videos, 120, 2, 0, False), SCHEDULE).finish()
    assert np.corrcoef(predict_pulse(network, videos[0], 0, 120), videos[0].ppg)[0, 1] > 0.9


def test_tda_phys_adds_the_frequency_losses_after_thirty_of_fifty_epochs():
    recipe = TdaPhysRecipe(TdaPhys(TdaPhysConfig("tiny", crop_px=4)), NoiseClips(lambda step: None, 4), SCHEDULE)
    early, late = (recipe(recipe.make_batch(step), step) for step in (Step(0, 29.9 / 50, 0), Step(0, 30 / 50, 0)))
    assert early["loss"] == early["pearson"]
    assert late["loss"].item() == pytest.approx(
        (late["pearson"] + late["cross_entropy"] + late["divergence"]).item() / 2
    )
