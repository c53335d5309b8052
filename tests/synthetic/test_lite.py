from dataclasses import replace

import numpy as np
import pytest
import torch
from click.testing import CliRunner

from rppg_edge import ModelError, Monitor, open_engine
from rppg_edge.engines.select import find_model
from rppg_edge.painting import painted_frames
from rppg_training.checkpoints import load_checkpoint, save_checkpoint
from rppg_training.cli.train import command
from rppg_training.networks.coarse_up_phys import CoarseUpPhys
from rppg_training.networks.streaming import History
from rppg_training.recipes.lite import LiteRecipe
from rppg_training.recipes.prior import CoarseStage, FullStage, begin_prior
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
    assert size[~batch.has_pulse].median() < 0.15


def test_the_shipped_up_phys_reads_a_pulse_through_a_monitor():
    with Monitor("up-phys") as monitor:
        readings = [each for pair in painted_frames(96, 7.5, 256, 192, 15, face_px=110) for each in monitor.push(*pair)]
    assert readings[-1].heart_rate_bpm == pytest.approx(96, abs=2)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def train(request, monkeypatch, portraits, tmp_path):
    """Runs two steps of a recipe on a few short clips."""
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("torch sees no CUDA device")
    monkeypatch.setattr(mix, "_REEL_CLIPS", 1)
    for recipe in (LiteRecipe, CoarseStage, FullStage):
        monkeypatch.setattr(recipe, "clip_frames", 32)
        monkeypatch.setattr(recipe, "reel_frames", 40)
        monkeypatch.setattr(recipe, "parts", {name: mix.Part(1, 9, 0.5) for name in recipe.parts})

    def run(*arguments):
        path = tmp_path / "trained.safetensors"
        arguments = [*arguments, "--data", portraits, "-o", path, "--max-steps", 2, "--device", request.param]
        result = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        assert not (tmp_path / "trained.run" / "clips").exists()
        return load_checkpoint(path)

    return run


@pytest.mark.parametrize("go_on", [False, True])
def test_lite_is_trained_anew_or_from_the_shipped_weights(train, footage, network, go_on):
    trained = train("lite", *["--footage", footage, "--start", "lite"] * go_on)
    *earlier, run = trained.provenance["training"]
    assert (run["steps"], run["footage_frames"] > 0, run["start_share"] > 0) == (2, go_on, go_on)
    assert earlier == network.provenance["training"] * go_on
    assert torch.allclose(trained.leave.weight, network.leave.weight, atol=0.02) == go_on
    assert "strength" in trained.calibration
    assert trained.pool.place.any()


def test_the_priors_first_stage_writes_an_up_phys_of_the_papers_size(train):
    prior = train("prior")
    assert (prior.name, prior.spec.crop_px, prior.provenance["training"][0]["steps"]) == ("up-phys", 128, 2)
    assert "strength" in prior.calibration


def test_the_priors_last_stage_goes_on_from_the_first_and_frees_every_weight(train, tmp_path):
    torch.manual_seed(0)
    first = CoarseUpPhys(replace(begin_prior(None).config, crop_px=32, width=8)).enlarged()
    save_checkpoint(first, tmp_path / "first.safetensors")
    last = train("prior", "--start", tmp_path / "first.safetensors")
    assert last.provenance["training"][0]["clip_px"] == 32
    for before, after in zip(first.blocks().values(), last.blocks().values(), strict=True):
        torch.testing.assert_close(after.conv.weight, before.conv.weight, atol=0.1, rtol=0)
    unused = first.layers["loop1b"].conv.weight == 0
    assert unused.float().mean() > 0.4
    assert (last.layers["loop1b"].conv.weight[unused] != 0).float().mean() > 0.99


def test_the_priors_last_stage_refuses_another_network():
    with pytest.raises(ModelError, match="lite was not made by `train prior`"):
        begin_prior("lite")
