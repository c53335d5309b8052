"""Small networks whose every layer matters to the answer, and clips to play through them."""

import torch
from torch import nn

from rppg_export.reference import play_network
from rppg_training.networks.tda_phys import TdaPhys, TdaPhysConfig
from rppg_training.networks.up_phys import UpPhys, UpPhysConfig


def noise_clip(frame_count, side_px, rows=1, seed=0):
    return torch.rand(rows, frame_count, side_px, side_px, 3, generator=torch.Generator().manual_seed(seed)) * 255


def stream(network, clip):
    return torch.from_numpy(play_network(network, (step.numpy() for step in clip.split(network.spec.step_frames))))


@torch.no_grad()
def settled(network):
    """Fresh batch norms do nothing, and let the signal fade to a constant; so give them statistics and gains."""
    for module in network.modules():
        if isinstance(module, nn.BatchNorm1d | nn.BatchNorm3d):
            module.momentum = None
            module.weight.uniform_(0.5, 1.5)
            module.bias.uniform_(-0.3, 0.3)
    network.train()(noise_clip(32, network.spec.crop_px, rows=2))
    return network.eval()


def small_up_phys(**options):
    torch.manual_seed(0)
    return settled(UpPhys(UpPhysConfig(**{"crop_px": 32, "width": 8} | options)))


def tiny_tda_phys(**options):
    torch.manual_seed(0)
    return settled(TdaPhys(TdaPhysConfig("tiny", **options)))


def steady_clip(frame_count, side_px):
    """Every frame shuffles the same pixels, so running statistics equal the whole clip's."""
    generator = torch.Generator().manual_seed(1)
    pixels = noise_clip(1, side_px).reshape(-1, 3)
    orders = [torch.randperm(len(pixels), generator=generator) for _ in range(frame_count)]
    return pixels[torch.stack(orders)].reshape(frame_count, side_px, side_px, 3)
