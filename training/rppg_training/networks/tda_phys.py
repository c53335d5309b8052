"""TDA-Phys: a frozen VideoMAE v2 that temporal difference adapters turn into a pulse network."""

import copy
import logging
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from rppg_edge import InputError, ModelError
from rppg_edge.engines.manifest import StreamSpec
from rppg_training.networks.streaming import History, Network
from rppg_training.networks.tdconv import TdConv
from rppg_training.networks.videomae import SIZES, TUBELET_FRAMES, WINDOW_FRAMES, Block, VideoMae
from rppg_training.networks.videomae_weights import (
    DEFAULT_WEIGHTS,
    RANDOM,
    load_backbone,
    locate_weights,
    resolve_source,
)

_HALF_WINDOW = WINDOW_FRAMES // 2
_WINDOWS_AT_ONCE = 19  # outside training: a long clip then needs no more memory than a training clip
_SCALINGS = ("paper", "imagenet", "centred")

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TdaPhysConfig:
    """None takes the backbone's default, and the network's own `config` has every value filled in."""

    backbone: str = "giant"
    backbone_weights: str | None = None  # a file, a folder, a Hugging Face name, or "random"
    backbone_sha256: str | None = None  # if given, the weights must match, and nothing is downloaded
    adapters: int = 10
    overlap: bool = True
    theta: float = 0.7
    side_width: int | None = None
    head_widths: tuple[int, ...] | None = None
    pixel_scaling: str | None = None
    crop_px: int | None = None
    crop_margin: float = 1.1
    frame_rate_hz: float = 30.0

    def __post_init__(self) -> None:
        if self.backbone not in SIZES:
            raise InputError(f"there is no backbone {self.backbone!r}; use one of: {', '.join(SIZES)}")
        if self.adapters != 0 and not 2 <= self.adapters <= 10:
            raise InputError(f"TDA-Phys takes 0 adapters, or 2 to 10, not {self.adapters}")
        if self.pixel_scaling not in (None, *_SCALINGS):
            raise InputError(f"there is no pixel scaling {self.pixel_scaling!r}; use one of: {', '.join(_SCALINGS)}")
        patch_px = SIZES[self.backbone].patch_px
        if self.crop_px is not None and (self.crop_px <= 0 or self.crop_px % patch_px):
            raise InputError(f"{self.backbone} needs a crop that is a multiple of {patch_px} px, not {self.crop_px}")


class TdaPhys(Network):
    name = "tda-phys"
    config_type = TdaPhysConfig
    config: TdaPhysConfig

    def __init__(self, config: TdaPhysConfig) -> None:
        super().__init__()
        tiny = config.backbone == "tiny"
        size = replace(SIZES[config.backbone], crop_px=config.crop_px or SIZES[config.backbone].crop_px)
        source = resolve_source(config.backbone_weights or DEFAULT_WEIGHTS[config.backbone])
        if source == RANDOM:
            _log.warning("The %s backbone has random weights: it is not a pretrained VideoMAE v2.", config.backbone)
            self.backbone, sha256 = VideoMae(size), None
        else:
            path = locate_weights(source, download=config.backbone_sha256 is None)
            self.backbone, sha256 = load_backbone(config.backbone, size, path)
            if config.backbone_sha256 not in (None, sha256):
                raise ModelError(
                    f"{source} is not the backbone that these adapters were trained on (its SHA-256 starts "
                    f"{sha256[:12]}, not {str(config.backbone_sha256)[:12]}); give that one with --backbone-weights"
                )
        self.backbone.requires_grad_(False)
        # The name of a local file is enough to know it by; its folders are the user's own business.
        shown = source if source.startswith("hf://") else Path(source).name
        self.provenance["backbone"] = {"size": config.backbone, "weights": shown, "sha256": sha256}

        side_width = config.side_width or (16 if tiny else 128)
        head_widths = ((64,) if tiny else (1024, 256)) if config.head_widths is None else config.head_widths
        self.config = replace(
            config,
            backbone_weights=source,
            backbone_sha256=sha256,
            side_width=side_width,
            head_widths=head_widths,
            pixel_scaling=config.pixel_scaling or ("centred" if tiny else "paper"),
            crop_px=size.crop_px,
        )
        stride = _HALF_WINDOW if config.overlap else WINDOW_FRAMES
        self.spec = StreamSpec(config.frame_rate_hz, size.crop_px, config.crop_margin, stride, WINDOW_FRAMES - stride)
        self.recompute_blocks = not tiny  # trades a second forward pass of the last blocks for their activations

        # The first adapter only compresses and the last only expands, so ten adapters are nine of each. The paper says
        # that its last one compresses, but its count of parameters has room for only these eighteen and the head.
        count, grid = max(config.adapters - 1, 0), self.backbone.grid
        self.compress = nn.ModuleList(TdConv(size.width, side_width, grid, config.theta) for _ in range(count))
        self.expand = nn.ModuleList(TdConv(side_width, size.width, grid, config.theta) for _ in range(count))
        widths = (size.width, *head_widths)
        self.head = nn.Sequential(*(layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())))
        self.end = nn.Linear(widths[-1], TUBELET_FRAMES)

    def forward(self, frames: Tensor) -> Tensor:
        rows, count = frames.shape[:2]
        stride = self.spec.step_frames
        if missing := max(WINDOW_FRAMES - count, -count % stride):
            frames = torch.cat([frames, frames[:, -1:].expand(-1, missing, -1, -1, -1)], 1)
        windows = frames.unfold(1, WINDOW_FRAMES, stride).permute(0, 1, 5, 2, 3, 4)
        # In training, batch norm must see all the windows together.
        parts = [windows] if self.training else windows.split(max(1, _WINDOWS_AT_ONCE // rows), 1)
        pulses = torch.cat([self.window_pulse(part.flatten(0, 1)).unflatten(0, (rows, -1)) for part in parts], 1)
        if self.config.overlap:
            early, late = pulses.chunk(2, 2)
            pulses = torch.cat([early[:, :1], (late[:, :-1] + early[:, 1:]) * 0.5, late[:, -1:]], 1)
        return pulses.flatten(1)[:, :count]

    def step(self, frames: Tensor, history: History) -> Tensor:
        if not self.config.overlap:
            return self.window_pulse(frames)
        still = frames[:, :1].expand(-1, _HALF_WINDOW, -1, -1, -1)
        history.store("frames", frames)
        early, late = self.window_pulse(torch.cat([history.recall("frames", still), frames], 1)).chunk(2, 1)
        history.store("half_window", late)
        return (history.recall("half_window", early) + early) * 0.5

    def window_pulse(self, windows: Tensor) -> Tensor:
        """(B, 16, H, W, 3) to (B, 16)."""
        with torch.autocast(windows.device.type, enabled=False):  # the pulse is smaller than a step of bfloat16
            tokens = self.backbone.embed(self._scale(windows).to(self.backbone.positions.dtype))
            side = self.compress[0](tokens) if self.compress else None
        for index, block in enumerate(self.backbone.blocks, start=len(self.expand) - len(self.backbone.blocks)):
            # Up to the first expansion nothing here needs a gradient, so autograd keeps no activations.
            recompute = self.recompute_blocks and tokens.requires_grad
            tokens = checkpoint(block, tokens, use_reentrant=False) if recompute else block(tokens)
            if index >= 0:
                tokens = tokens + self.expand[index](side)
                if index + 1 < len(self.compress):
                    side = self.compress[index + 1](tokens)
        features = self.head(self.backbone.norm(tokens))
        with torch.autocast(windows.device.type, enabled=False):
            # The last layer is linear, so the spatial mean can come before it.
            pulse: Tensor = self.end(features.float().unflatten(1, (self.backbone.grid[0], -1)).mean(2))
        return pulse.flatten(1)

    def for_export(self, half: bool) -> "TdaPhys":
        dtype = torch.float16 if half else torch.float32
        # Shared rather than copied where the type stays: the giant's weights are 4 GB.
        frozen = {id(weight): nn.Parameter(weight.to(dtype), False) for weight in self.backbone.parameters()}
        network = copy.deepcopy(self, frozen).eval()
        for module in network.modules():
            if isinstance(module, TdConv):
                module.fold()
            elif isinstance(module, Block):
                module.explicit_attention = True
        nn.ModuleList([network.backbone, network.compress, network.expand, network.head]).to(dtype)
        return network.requires_grad_(False)

    def _scale(self, windows: Tensor) -> Tensor:
        if self.config.pixel_scaling == "paper":
            return (windows - 127.5) / 128
        if self.config.pixel_scaling == "imagenet":
            mean, deviation = windows.new_tensor([0.485, 0.456, 0.406]), windows.new_tensor([0.229, 0.224, 0.225])
            return (windows / 255 - mean) / deviation
        # A random backbone has no features to lose, and learns far sooner from each pixel's change alone.
        still = windows.mean(1, keepdim=True)
        return ((windows - still) / (still + 4) * 40).tanh() * 8
