import copy

import torch
from torch.nn import functional

from rppg_training.networks.coarse_up_phys import SHRINK, CoarseUpPhys
from rppg_training.networks.up_phys import UpPhysConfig

CONFIG = UpPhysConfig(width=16, repeat_ends=True, batch_statistics=False)


def flushing_patches(frames=40):
    """Smooth patches of colour, each with a faint rhythm of its own, that fade to the mean colour at the rim."""
    torch.manual_seed(0)
    waves = (torch.arange(frames)[:, None, None, None] * 0.4 + torch.randn(3, 4, 4)).sin()
    patches = functional.pad(torch.randn(3, 4, 4) * 40 + waves * 0.5, (1, 1, 1, 1))
    return 128 + functional.interpolate(patches, CONFIG.crop_px, mode="bicubic")


def as_clip(pictures):
    return pictures.permute(0, 2, 3, 1)[None]


@torch.no_grad()
def test_the_enlarged_network_gives_what_the_coarse_one_does_on_the_shrunken_clip():
    pictures, coarse = flushing_patches(), CoarseUpPhys(CONFIG)
    expected = coarse(as_clip(functional.avg_pool2d(pictures, SHRINK)))[0, 12:-12]
    pulse = coarse.enlarged()(as_clip(pictures))[0, 12:-12]
    assert (pulse - expected).std() < 0.35 * expected.std()  # pooling a finer grid blurs a little more


@torch.no_grad()
def test_training_mode_changes_neither_its_output_nor_its_statistics():
    clip, network = as_clip(flushing_patches(8)), CoarseUpPhys(CONFIG).enlarged()
    before, expected = copy.deepcopy(network.state_dict()), network(clip)
    assert torch.equal(network.train()(clip), expected)
    assert all(torch.equal(tensor, before[name]) for name, tensor in network.state_dict().items())
