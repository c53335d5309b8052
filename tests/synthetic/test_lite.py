import numpy as np
import pytest
import torch
from click.testing import CliRunner

from rppg_edge import open_engine
from rppg_edge.engines.select import find_model
from rppg_training.checkpoints import load_checkpoint
from rppg_training.cli.train import command
from rppg_training.networks.streaming import History
from rppg_training.recipes import painted
from rppg_training.recipes.calibration import fit_calibration
from rppg_training.recipes.lite import LiteRecipe
from rppg_training.recipes.prior import PriorRecipe
from rppg_training.synthetic import Conditions, SyntheticClips, mix


@pytest.fixture(scope="module")
def network():
    return load_checkpoint("lite")


@pytest.fixture(scope="module")
def batch(portraits, network):
    return SyntheticClips(portraits, network.spec, 200, conditions=Conditions(0.2, pulse_share=0.5)).sample(16)


def test_the_shipped_graph_streams_what_the_shipped_checkpoint_computes_at_once(network, batch):
    frames = batch.frames[0].contiguous()
    with torch.no_grad():
        whole = network.step(frames[None], History())[0]
    with open_engine("lite") as engine:
        row = engine.open_row()
        streamed = np.concatenate(
            [engine.step({row: step.numpy()})[row] for step in frames.split(network.spec.step_frames)]
        )
        assert engine.manifest.calibration == network.calibration
    np.testing.assert_allclose(streamed, whole, atol=5e-3)
    assert find_model("lite").stat().st_size < 2_000_000


def test_the_output_is_large_with_a_pulse_and_small_without(network, batch):
    with torch.no_grad():
        size = network(batch.frames).std(1)
    assert size[batch.has_pulse].median() > 0.7
    assert size[~batch.has_pulse].median() < 0.25


def test_calibration_learns_that_strong_outputs_are_the_right_ones(network):
    rng = np.random.default_rng(0)
    has_pulse = torch.arange(40) % 2 == 0
    truth = torch.sin(torch.arange(390) * torch.linspace(0.2, 0.6, 40)[:, None]) * has_pulse[:, None]
    outputs = [(torch.full((40, 390, 24, 24, 3), 100.0), truth, truth.numpy() + rng.normal(0, 0.2, truth.shape))]
    weights = fit_calibration(outputs, network.spec, ["bias", "strength"])
    assert weights["bias"] + 0.1 * weights["strength"] < -2
    assert weights["bias"] + 1.0 * weights["strength"] > 2


@pytest.fixture
def small(monkeypatch):
    monkeypatch.setattr(painted, "_CALIBRATION_CLIPS", 1)
    monkeypatch.setattr(painted, "CLIP_S", 4.5)
    monkeypatch.setattr(mix, "_REEL_CLIPS", 1)
    monkeypatch.setattr(mix.Mix.__init__, "__defaults__", (40,))
    for recipe in (LiteRecipe, PriorRecipe):
        monkeypatch.setattr(recipe, "clip_frames", 32)
        monkeypatch.setattr(recipe, "parts", {name: mix.Part(1, 9, 0.5) for name in recipe.parts})


@pytest.mark.parametrize("go_on", [False, True])
def test_the_recipe_writes_a_calibrated_checkpoint(portraits, footage, network, tmp_path, small, go_on):
    path = tmp_path / "lite.safetensors"
    arguments = ["lite", "--data", portraits, "-o", path, "--max-steps", 2, "--device", "cpu"]
    arguments += ["--footage", footage, "--start", "lite"] * go_on
    result = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    trained = load_checkpoint(path)
    *earlier, run = trained.provenance["training"]
    assert (run["steps"], run["footage_frames"] > 0) == (2, go_on)
    assert earlier == network.provenance["training"] * go_on
    assert torch.allclose(trained.leave.weight, network.leave.weight, atol=0.02) == go_on
    assert np.isfinite(trained.calibration["strength"])
    assert trained.pool.place.any()
    assert not (tmp_path / "lite.run" / "clips").exists()


def test_the_prior_is_written_as_a_calibrated_up_phys_of_the_paper_s_size(portraits, tmp_path, small):
    arguments = ["prior", "--data", portraits, "-o", tmp_path / "prior.safetensors", "--max-steps", 2]
    result = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    prior = load_checkpoint(tmp_path / "prior.safetensors")
    assert (prior.name, prior.spec.crop_px, prior.provenance["training"][0]["steps"]) == ("up-phys", 128, 2)
    assert np.isfinite(prior.calibration["strength"])
