"""Trains both face networks on the same windows."""

import copy
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rppg_edge.support.files import atomic_path
from rppg_training.recipes.faces.clutter import draw_clutter, draw_prop
from rppg_training.recipes.faces.negatives import Negatives
from rppg_training.recipes.faces.networks import LAYERS, FaceNetwork, write_weights
from rppg_training.recipes.faces.pictures import Picture, drawn_heads
from rppg_training.recipes.faces.windows import Faces, film, pose_faces, vary_negatives

_FACES, _NEGATIVES = 56, 40  # in a batch
_SHARES = (0.7, 0.27, 0.03)  # of portraits, footage and drawn heads: the footage has few people
_PROPS, _CLUTTER_SCENES = 4000, 400
_MINE_EVERY = 5
_SAVE_EVERY = 500
_PEAK_RATE, _WARM_UP_STEPS = 4e-3, 200
_FACE_UNDER_COVER, _NONE_OVER_COVER = 0.4, 0.7  # between these shares of cover, either answer will do


def train(
    portraits: list[Picture], footage: list[Picture], backgrounds: list[Picture], out: Path, steps: int
) -> Iterator[str]:
    """Write `out`/faces.npz now and then, and yield a line each time. Resumes from `out`/state.pt."""
    torch.manual_seed(0)
    networks = nn.ModuleDict({name: FaceNetwork(name) for name in LAYERS})
    networks.to(memory_format=torch.channels_last)
    average = copy.deepcopy(networks)
    optimizer = torch.optim.AdamW(networks.parameters(), weight_decay=0.05, fused=True)
    parts: dict[str, nn.Module | torch.optim.Optimizer] = {"live": networks, "average": average, "adam": optimizer}
    first = 0
    if (out / "state.pt").is_file():
        state = torch.load(out / "state.pt", weights_only=True)
        first = state["step"]
        for name, part in parts.items():
            part.load_state_dict(state[name])
    torch.manual_seed(first)
    random = np.random.default_rng(first)

    groups = portraits, footage, drawn_heads()
    canvases = torch.from_numpy(np.stack([picture.canvas() for group in groups for picture in group]))
    odds = torch.cat([torch.full((len(g),), share / len(g)) for g, share in zip(groups, _SHARES, strict=True)])
    props = torch.from_numpy(np.stack([draw_prop(random) for _ in range(min(_PROPS, 10 * steps))]))
    clutter = [Picture(draw_clutter(random, 320), []) for _ in range(min(_CLUTTER_SCENES, steps))]
    negatives = Negatives([portraits, portraits, footage, backgrounds, backgrounds, clutter], random)

    losses = []
    for step in range(first, steps):
        if (step - first) % _MINE_EVERY == 0:
            negatives.mine(networks)
        windows, slots = negatives.draw(_NEGATIVES + _FACES)
        chosen, worn = torch.multinomial(odds, _FACES, replacement=True), props[torch.randint(len(props), slots.shape)]
        colours = torch.multinomial(torch.tensor([0.1, 0.55, 0.35]), _FACES, replacement=True)  # red is like infrared
        faces = pose_faces(canvases[chosen, colours, None], windows[_NEGATIVES:], worn[_NEGATIVES:])
        pixels = film(torch.cat([faces.levels, vary_negatives(windows[:_NEGATIVES], worn[:_NEGATIVES])]))
        close = networks["close"](pixels).flatten(1)
        scan = networks["scan"](functional.avg_pool2d(pixels.float(), 2).round()).flatten(1)
        negatives.rate(slots[:_NEGATIVES], close[_FACES:, 0].detach())
        loss = torch.stack([_loss(close, faces), _loss(scan, faces)])
        optimizer.zero_grad()
        (loss @ torch.tensor([1.0, 6.0, 2.0])).sum().backward()
        optimizer.param_groups[0]["lr"] = _PEAK_RATE * min((step + 1) / _WARM_UP_STEPS, 1, 1.5 * (1 - step / steps))
        optimizer.step()
        losses.append(loss.detach())
        if step % 10 == 0:
            for kept, live in zip(average.state_dict().values(), networks.state_dict().values(), strict=True):
                kept.copy_(kept.lerp(live, max(0.04, math.exp(-step / 100))) if kept.is_floating_point() else live)
        if (step + 1) % _SAVE_EVERY == 0 or step + 1 == steps:
            with atomic_path(out / "state.pt") as scratch:
                torch.save({"step": step + 1} | {name: part.state_dict() for name, part in parts.items()}, scratch)
            write_weights(average, out / "faces.npz")
            close_loss, scan_loss = torch.stack(losses).mean(0).double().numpy().round(3)
            yield f"step {step + 1}: losses of face, pose and cover: close {close_loss}, scan {scan_loss}"
            losses = []


def _loss(answers: Tensor, faces: Faces) -> Tensor:
    """Of the verdict, the pose and the cover. The faces come first in the batch."""
    count = len(faces.poses)
    covered = functional.pad(faces.covered_share, (0, len(answers) - count), value=1.0)
    is_face = (covered < _FACE_UNDER_COVER).float()
    certain = is_face + (covered > _NONE_OVER_COVER)
    verdict = functional.binary_cross_entropy_with_logits(answers[:, 0], is_face, certain)
    pose = functional.smooth_l1_loss(answers[:count, 1:5], faces.poses, reduction="none", beta=0.02).mean(1)
    cover = functional.smooth_l1_loss(answers[:count, 5], faces.covered_share, beta=0.1)
    return torch.stack([verdict, (pose * (covered[:count] < _NONE_OVER_COVER)).mean(), cover])
