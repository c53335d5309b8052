import copy

import pytest
import torch

from rppg_training.networks.coarse_up_phys import SHRINK, CoarseUpPhys
from rppg_training.networks.up_phys import UpPhysConfig

CONFIG = UpPhysConfig(width=16, repeat_ends=True, batch_statistics=False)


@pytest.fixture(scope="module")
def coarse():
    """With no weight left at its first value, so that one which is not carried over shows."""
    torch.manual_seed(0)
    network = CoarseUpPhys(CONFIG).eval().requires_grad_(False)
    for weight in network.parameters():
        weight += 0.1 * torch.randn_like(weight)
    return network


@pytest.fixture(scope="module")
def enlarged(coarse):
    return coarse.enlarged().requires_grad_(False)


def test_each_enlarged_layer_does_the_coarse_ones_sums_whatever_is_in_its_spare_channels(coarse, enlarged):
    for name, block in enlarged.blocks().items():
        x = torch.randn(1, 6, block.conv.in_channels, 4, 4)
        expected = coarse.layers[name](x[:, :, : coarse.layers[name].kernel().shape[1]], None)
        if name in ("start", "loop1a"):  # these average, so they get each pixel as a square, and are read at its centre
            found = block(x.repeat_interleave(5, 3).repeat_interleave(5, 4), None)[..., 2::5, 2::5]
        else:
            found = block(x, None)
        torch.testing.assert_close(found[:, :, : expected.shape[2]], expected, atol=1e-3, rtol=1e-4)


def test_the_enlarged_attention_and_read_out_are_the_coarse_ones(coarse, enlarged):
    x = torch.randn(1, 3, CONFIG.width, 32, 32)
    for name in ("ram1", "ram2"):
        torch.testing.assert_close(enlarged.get_submodule(name)(x), coarse.get_submodule(name)(x), atol=2e-3, rtol=0)
    assert torch.equal(enlarged.end(x[..., 0, 0]), coarse.end(x[..., 0, 0]))


def test_the_coarse_network_ends_on_the_same_grid_as_the_enlarged_one(coarse, enlarged):
    def grid(network, side_px):
        shapes = []
        with network.layers["loop4b"].register_forward_hook(lambda _, __, output: shapes.append(output.shape)):
            network(255 * torch.rand(1, 8, side_px, side_px, 3))
        return shapes

    assert grid(coarse, CONFIG.crop_px // SHRINK) == grid(enlarged, CONFIG.crop_px) == [(1, 2, CONFIG.width, 8, 8)]


@torch.no_grad()
def test_training_mode_changes_neither_its_output_nor_its_statistics():
    clip, network = 255 * torch.rand(1, 8, 128, 128, 3), CoarseUpPhys(CONFIG).enlarged()
    before, expected = copy.deepcopy(network.state_dict()), network(clip)
    assert torch.equal(network.train()(clip), expected)
    assert all(torch.equal(tensor, before[name]) for name, tensor in network.state_dict().items())
