"""The papers' networks in PyTorch, laid out as their authors run them. Weights are random: only time is taken."""

import torch
from torch import nn
from torch.nn import functional

from rppg_training.networks.tda_phys import TdaPhys, TdaPhysConfig

CLIP_FRAMES = 300


def contrast_phys_pass():
    """One 10 s clip in FP32, already on the GPU. UP-Phys adds two RAMs to this, so its pass is no faster."""

    def block(inputs, outputs, kernel=(3, 3, 3)):
        padding = tuple(size // 2 for size in kernel)
        return nn.Conv3d(inputs, outputs, kernel, padding=padding), nn.BatchNorm3d(outputs), nn.ELU()

    layers = [*block(3, 32, (1, 5, 5))]
    for inputs, pool in ((32, (1, 2, 2)), (64, 2), (64, 2), (64, (1, 2, 2))):
        layers += [nn.AvgPool3d(pool), *block(inputs, 64), *block(64, 64)]
    for _ in range(2):
        layers += [nn.Upsample(scale_factor=(2, 1, 1)), *block(64, 64, (3, 1, 1))]
    network = nn.Sequential(*layers, nn.AdaptiveAvgPool3d((None, 2, 2)), nn.Conv3d(64, 1, 1)).cuda().eval()
    clip = torch.rand(1, 3, CLIP_FRAMES, 128, 128, device="cuda") * 255
    axes = {"dim": (2, 3, 4), "keepdim": True}
    return _timeable(lambda: network((clip - clip.mean(**axes)) / clip.std(**axes)).mean((3, 4)))


class _PublishedTdConv(nn.Module):
    """Two convolutions, batch norm and ReLU, between transposes."""

    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, tokens):
        layer = self.layer
        volume = tokens.transpose(1, 2).contiguous().unflatten(2, layer.grid)
        neighbours = layer.conv.weight[:, :, ::2].sum((2, 3, 4), keepdim=True)
        volume = layer.conv(volume) - layer.theta * functional.conv3d(volume, neighbours)
        return layer.norm(volume).relu().flatten(2).transpose(1, 2).contiguous()


def random_tda_phys(backbone):
    with torch.device("cuda"):
        return TdaPhys(TdaPhysConfig(backbone, "random")).cuda().eval()


def tda_phys_window(backbone):
    """One window in FP16, already on the GPU, with attention written out as VideoMAE v2 has it."""
    network = random_tda_phys(backbone).half()
    network.end.float()
    for block in network.backbone.blocks:
        block.explicit_attention = True
    for layers in (network.compress, network.expand):
        for index, layer in enumerate(layers):
            layers[index] = _PublishedTdConv(layer)
    window = torch.rand(1, 16, *network.spec.step_shape[1:], device="cuda") * 255
    return _timeable(lambda: network.window_pulse(window))


def _timeable(forward):
    @torch.inference_mode()
    def run():
        forward()
        torch.cuda.synchronize()

    return run
