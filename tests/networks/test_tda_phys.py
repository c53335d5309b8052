import pytest
import torch
from torch.nn import functional

from rppg_edge.errors import InputError
from rppg_training.networks.tda_phys import TdaPhys, TdaPhysConfig
from rppg_training.networks.tdconv import TdConv
from rppg_training.networks.videomae import SIZES, VideoMae
from tests.networks.samples import noise_clip, stream, tiny_tda_phys


def count(weights):
    return sum(weight.numel() for weight in weights)


def test_the_giant_has_the_papers_size():
    with torch.device("meta"):
        network = TdaPhys(TdaPhysConfig("giant", backbone_weights="random"))
    assert count(weight for weight in network.parameters() if weight.requires_grad) == 89_322_242
    assert round(count(network.parameters()) / 1e9, 2) == 1.10


@pytest.mark.parametrize(("name", "published"), [("giant", 1_011_610_752), ("base", 86_227_200), ("small", 21_879_936)])
def test_backbones_have_the_published_size(name, published):
    size = SIZES[name]
    with torch.device("meta"):
        key_biases = size.depth * size.width  # stored here as zeros
        assert count(VideoMae(size).parameters()) - key_biases == published


@torch.no_grad()
def test_folded_and_two_convolution_differences_agree():
    torch.manual_seed(0)
    layer, tokens = TdConv(5, 7, (4, 3, 6), theta=0.7).double(), torch.randn(2, 72, 5).double()
    layer.norm.bias.normal_()
    layer(tokens * 3 + 1)
    volume, weight = tokens.transpose(1, 2).reshape(2, 5, 4, 3, 6), layer.eval().conv.weight
    neighbours = (weight[:, :, 0] + weight[:, :, 2]).sum((2, 3))[..., None, None, None]
    difference = functional.conv3d(volume, weight, padding=1) - 0.7 * functional.conv3d(volume, neighbours)
    expected = layer.norm(difference).relu().flatten(2).transpose(1, 2)
    torch.testing.assert_close(layer(tokens), expected, atol=1e-12, rtol=0)
    layer.fold()
    torch.testing.assert_close(layer(tokens), expected, atol=1e-12, rtol=0)


@torch.no_grad()
@pytest.mark.parametrize("adapters", [0, 4, 8, 10])
def test_adapters_sit_after_the_embedding_and_the_last_blocks(adapters):
    network, window = tiny_tda_phys(adapters=adapters, pixel_scaling="paper"), noise_clip(16, 16)
    compress, expand = list(network.compress), list(network.expand)
    x = network.backbone.embed((window - 127.5) / 128)
    side = compress.pop(0)(x) if adapters else None
    for number, block in enumerate(network.backbone.blocks, start=1):
        x = block(x)
        if number > 9 - (adapters - 1):
            x = x + expand.pop(0)(side)
            side = compress.pop(0)(x) if number < 9 else None
    assert not compress and not expand
    per_token = network.end(network.head(network.backbone.norm(x)))
    torch.testing.assert_close(network(window), per_token.reshape(8, 16, 2).mean(1).reshape(1, 16))


@torch.no_grad()
@pytest.mark.parametrize(("overlap", "length", "windows"), [(True, 160, 19), (True, 184, 22), (False, 160, 10)])
def test_each_frame_is_the_mean_of_the_windows_that_cover_it(overlap, length, windows):
    network, clip = tiny_tda_phys(overlap=overlap, adapters=2), noise_clip(length, 16)
    total, cover = torch.zeros(length), torch.zeros(length)
    for start in torch.arange(windows) * (8 if overlap else 16):
        total[start : start + 16] += network.window_pulse(clip[:, start : start + 16])[0]
        cover[start : start + 16] += 1
    torch.testing.assert_close(network(clip)[0], total / cover)
    assert [network(clip[:, :odd]).shape[1] for odd in (5, 37)] == [5, 37]


@torch.no_grad()
@pytest.mark.parametrize("options", [{}, {"overlap": False, "pixel_scaling": "imagenet"}])
def test_streaming_equals_the_clip_after_the_stated_delay(options):
    network, clip = tiny_tda_phys(**options), noise_clip(48, 16)
    whole, delay = network(clip)[0], network.spec.delay_frames
    for form in (network, network.for_export(half=False)):
        torch.testing.assert_close(stream(form, clip[0])[2 * delay :], whole[delay : 48 - delay])


def test_exporting_leaves_the_network_as_it_was():
    network = tiny_tda_phys().train()
    before = {key: tensor.clone() for key, tensor in network.state_dict().items()}
    for half in (False, True):
        network.for_export(half)
    torch.testing.assert_close(network.state_dict(), before, atol=0, rtol=0)
    assert network.training and network.end.weight.requires_grad


def test_training_reaches_every_adapter_and_keeps_nothing_of_the_early_blocks():
    network, clip = tiny_tda_phys(adapters=4).train(), noise_clip(24, 16)
    tracked = []
    for block in network.backbone.blocks:
        block.register_forward_hook(lambda module, inputs, output: tracked.append(output.requires_grad))
    with torch.autocast("cpu", torch.bfloat16):
        pulse = network(clip)
    pulse.square().sum().backward()
    assert tracked == [False] * 7 + [True] * 2
    assert pulse.dtype == torch.float32
    for name, weight in network.named_parameters():
        assert weight.grad is None if name.startswith("backbone.") else weight.grad.abs().sum() > 0


def test_recomputing_blocks_changes_no_gradient():
    gradients = []
    for recompute in (False, True):
        network = tiny_tda_phys(adapters=4).train()
        network.recompute_blocks = recompute
        network(noise_clip(24, 16)).square().sum().backward()
        gradients.append([weight.grad for weight in network.parameters() if weight.requires_grad])
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("options", [{"backbone": "huge"}, {"adapters": 1}, {"crop_px": 100}, {"pixel_scaling": "x"}])
def test_impossible_settings_are_refused(options):
    with pytest.raises(InputError):
        TdaPhysConfig(**options)
