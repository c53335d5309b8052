"""What a network answers in PyTorch, which is what every export is held to."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from rppg_edge.arrays import Floats
from rppg_training.networks.streaming import History, Network

_PRODUCTS = {getattr(torch.ops.aten, name).default for name in ("convolution", "mm", "addmm", "bmm")}


class HalfProducts(TorchDispatchMode):
    """Sums FP16 products in FP32 and rounds once, as a GPU does. Most CPUs have only a very slow FP16 loop."""

    def __torch_dispatch__(self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        if func in _PRODUCTS and args[0].dtype == torch.float16:
            return func(*[x.float() if isinstance(x, Tensor) else x for x in args], **(kwargs or {})).half()
        return func(*args, **(kwargs or {}))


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
