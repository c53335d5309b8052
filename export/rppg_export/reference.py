"""What a network answers before it is exported, which is what every export is held to."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode

from rppg_edge.support.arrays import Floats
from rppg_export.clip_spec import SUM_FLOOR, VARIANCE_FLOOR, Windows
from rppg_training.networks.streaming import History, Network

_PRODUCTS = {getattr(torch.ops.aten, name).default for name in ("convolution", "mm", "addmm", "bmm")}


class HalfProducts(TorchDispatchMode):
    """Sums FP16 products in FP32 and rounds once, as a GPU does. Most CPUs have only a very slow FP16 loop."""

    def __torch_dispatch__(self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        if func in _PRODUCTS and args[0].dtype == torch.float16:
            return func(*[x.float() if isinstance(x, Tensor) else x for x in args], **(kwargs or {})).half()
        return func(*args, **(kwargs or {}))


@contextmanager
def evaluating(network: nn.Module) -> Iterator[None]:
    modes = [(module, module.training) for module in network.modules()]
    try:
        network.eval()
        yield
    finally:
        for module, training in modes:
            module.training = training


@torch.no_grad()
def play_network(network: Network, steps: Iterable[Floats]) -> Floats:
    """Stream steps of (step, H, W, 3) from a fresh state."""
    device = next(network.parameters()).device
    history, pulses = History(), []
    for frames in steps:
        pulses.append(network.step(torch.from_numpy(frames)[None].to(device), history)[0])
        history = History(history.next)
    return torch.cat(pulses).cpu().numpy()


def play_half_network(network: Network, steps: Iterable[Floats]) -> Floats:
    """As `play_network`, for FP16 layers: every activation is rounded, where ONNX Runtime's CPU would keep FP32."""
    with HalfProducts():  # type: ignore[no-untyped-call]
        return play_network(network, steps)


def play_windows(run: Callable[[Floats], Floats], windows: Windows, steps: Iterable[Floats]) -> Floats:
    """What a wrapped clip network must give, worked out on the whole stream at once and apart from its graph."""
    step, video = windows.step, np.concatenate(list(steps))
    lead = np.pad(np.arange(step), (windows.frames - step, 0), "reflect")[:-step]
    padded, pulse = np.concatenate([video[lead], video]), np.zeros(len(video) + step)
    for first in range(0, len(video), step):
        clip = _scaled(padded[first : first + windows.frames].astype(np.float64), windows.clip.input_scaling)
        clip = np.ascontiguousarray(np.einsum(f"nthwc->{windows.layout}", clip[None]), np.float32)
        answer = run(clip).ravel()[windows.skipped :].astype(np.float64)
        pulse[first : first + 2 * step] += (answer - answer.mean()) * np.hanning(4 * step + 1)[1::2]
    if windows.clip.output_kind == "difference":
        for index in range(1, len(pulse)):
            pulse[index] += windows.leak * pulse[index - 1]
    return pulse[:-step]


def _scaled(clip: Floats, scaling: str) -> Floats:
    if scaling == "standardized":
        clip = clip - clip.mean()
    elif scaling == "diff-normalized":
        clip = np.diff(clip, axis=0) / (clip[1:] + clip[:-1] + SUM_FLOOR)
    else:
        return clip / 255 if scaling == "unit" else clip
    scaled: Floats = clip / np.sqrt(clip.var() + VARIANCE_FLOOR)
    return scaled
