import json

import numpy as np
import pytest
import torch

from rppg_edge.errors import InputError
from rppg_training.checkpoints import load_checkpoint
from rppg_training.networks.streaming import History
from rppg_training.networks.up_phys import Ram, UpPhys, UpPhysConfig
from tests.networks.samples import noise_clip, small_up_phys, steady_clip, stream


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


@pytest.mark.parametrize(("ram", "count"), [(True, 861_873), (False, 858_497)])
def test_has_the_papers_size(ram, count):
    assert sum(weight.numel() for weight in UpPhys(UpPhysConfig(ram=ram)).parameters()) == count


@pytest.mark.parametrize("length", [32, 35])
def test_the_authors_checkpoint_gives_the_authors_output(shared, length):
    expected = np.array(json.loads((shared / "models/contrast_phys_expected.json").read_text())[str(length)])
    clip = np.random.RandomState(length).uniform(0, 255, (1, 3, length, 128, 128)).astype(np.float32)
    network = load_checkpoint(shared / "models/contrast_phys_ubfc.pt")
    block = network.block(torch.from_numpy(clip).permute(0, 2, 3, 4, 1).contiguous())[0].numpy()
    assert np.abs(block - expected).max() < 1e-4 * np.abs(expected).max()


@pytest.mark.parametrize("gate", ["F", "G"])
def test_ram_follows_its_equations(gate):
    torch.manual_seed(0)
    ram, clip = Ram(6, gate).double().eval(), torch.randn(1, 2, 6, 5, 5).double()
    ram.norm.running_mean.normal_()

    def linear(layer, x):
        return layer.weight[..., 0].numpy() @ x + layer.bias.numpy()[:, None]

    def gate_of(layer, profile):
        z = (linear(ram.squeeze, profile) - ram.norm.running_mean.numpy()[:, None]) / np.sqrt(1 + 1e-5)
        return 1 / (1 + np.exp(-linear(layer, np.where(z > 0, z, np.expm1(z)))))

    for f, result in zip(clip[0].numpy(), ram(clip)[0].numpy(), strict=True):
        a, b = (np.exp(peaks) / np.exp(peaks).sum(1, keepdims=True) for peaks in (f.max(2), f.max(1)))
        g = f + np.einsum("ch,cw->chw", a, b)
        gates = np.einsum("ch,cw->chw", gate_of(ram.rows, g.mean(2)), gate_of(ram.columns, g.mean(1)))
        np.testing.assert_allclose(result, (g if gate == "G" else f) * gates, atol=1e-12)


@pytest.mark.parametrize("options", [{"ram": False}, {}, {"ram_gate": "G", "crop_px": 64}])
def test_streaming_equals_the_clip_away_from_its_ends(options):
    network = small_up_phys(**options)
    clip = steady_clip(96, network.spec.crop_px)
    whole, delay = network(clip[None])[0], network.spec.delay_frames
    for form in (network, network.for_export(half=False)):
        assert (stream(form, clip)[delay + 28 :] - whole[28:-delay]).abs().max() < 1e-3 * whole.std()


def test_later_frames_never_change_earlier_outputs():
    network, clip = small_up_phys(), noise_clip(64, 32)[0]
    before, after = stream(network, clip), stream(network, torch.cat([clip[:40], clip[40:] / 2]))
    assert torch.equal(before[:40], after[:40])
    assert not torch.allclose(before[40:], after[40:])


def test_running_statistics_are_those_of_all_frames_so_far_and_then_forget():
    network, history = small_up_phys(frame_rate_hz=4.0), History()  # ten seconds are ten steps
    clip = noise_clip(40, 32) * torch.linspace(0.2, 1, 40)[:, None, None, None]
    for frames in clip.split(4, 1):
        network.step(frames, history := History(history.next))
    torch.testing.assert_close(history.next["mean"].flatten(), clip.mean((0, 1, 2, 3)))
    torch.testing.assert_close(history.next["variance"].flatten(), clip.var((0, 1, 2, 3)), rtol=1e-4, atol=0)
    for _ in range(60):
        network.step(torch.full((1, 4, 32, 32, 3), 200.0), history := History(history.next))
    assert (history.next["mean"] - 200).abs().max() < 0.5


@pytest.mark.parametrize("length", [4, 5, 6, 7, 33])
def test_any_length_of_black_video_gives_a_finite_block(length):
    with torch.autocast("cpu", torch.bfloat16):
        block = small_up_phys().block(torch.zeros(2, length, 32, 32, 3))
    assert (block.shape, block.dtype) == ((2, 5, length), torch.float32)
    assert block.isfinite().all()


@pytest.mark.parametrize("options", [{"crop_px": 48}, {"ram_gate": "H"}])
def test_impossible_settings_are_refused(options):
    with pytest.raises(InputError):
        UpPhysConfig(**options)
