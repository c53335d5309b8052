"""SOAP (Vyas and others, 2024): Adam along the principal axes of each weight matrix's gradients."""

from collections.abc import Iterable

import torch
from torch import Tensor

_MEAN_DECAY, _SQUARE_DECAY, _AXES_DECAY = 0.93, 0.99, 0.99
_STEPS_PER_AXES = 20
_TINY = 1e-12


class Soap(torch.optim.Optimizer):
    """For small networks: it keeps two square matrices for each weight."""

    def __init__(self, weights: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(weights, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None:
                    change = _change(self.state[weight], weight.grad.reshape(len(weight), -1))
                    weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(change.view_as(weight), alpha=group["lr"])


def _change(state: dict[str, Tensor], gradient: Tensor) -> Tensor:
    rows, columns = gradient @ gradient.T, gradient.T @ gradient
    if not state:
        state |= {"step": torch.zeros(()), "mean": 0 * gradient, "square": 0 * gradient}
        state |= {"rows": 0 * rows, "columns": 0 * columns}
    step = int(state["step"])
    state["step"] += 1
    for name, outer in (("rows", rows), ("columns", columns)):
        state[name].lerp_(outer, 1 - _AXES_DECAY)
        if step < _STEPS_PER_AXES // 4 or step % _STEPS_PER_AXES == 0:
            state[f"{name}_axes"] = torch.linalg.eigh(state[name].double()).eigenvectors.float()
    left, right = state["rows_axes"], state["columns_axes"]
    mean = left.T @ state["mean"].lerp_(gradient, 1 - _MEAN_DECAY) @ right / (1 - _MEAN_DECAY ** (step + 1))
    square = state["square"].lerp_((left.T @ gradient @ right).square(), 1 - _SQUARE_DECAY)
    # Just after the axes move, a mean can be large where the squares are still small.
    return left @ (mean / (square / (1 - _SQUARE_DECAY ** (step + 1)) + _TINY**2).sqrt()).clamp(-1, 1) @ right.T
