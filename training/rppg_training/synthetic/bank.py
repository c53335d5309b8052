"""Clips that are made once, kept on disk, and drawn many times over."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from tqdm import tqdm

from rppg_edge.support.files import atomic_path
from rppg_training.synthetic.clips import ClipBatch
from rppg_training.synthetic.dice import Dice, sample_at

_STEPS_PER_LEVEL = 128  # in 16 bits: far finer than a crop's noise
_SLOWEST_PLAY = 0.75
_AS_MADE_CHANCE = 0.25  # the rest are retimed, so that no clip's pulse can be learned by heart
_BACKWARDS_CHANCE = 0.15


class ClipBank:
    def __init__(self, make_reel: Callable[[int], ClipBatch], reels: int, folder: Path) -> None:
        """Reels that `folder` already holds are not made again."""
        folder.mkdir(parents=True, exist_ok=True)

        def reel(number: int) -> dict[str, Tensor]:
            path = folder / f"{number}.safetensors"
            if not path.exists():
                batch = make_reel(number)
                steps = (batch.frames * _STEPS_PER_LEVEL).round().short().contiguous()
                with atomic_path(path) as scratch:
                    save_file({"frames": steps.cpu(), "pulse": batch.pulse.cpu()}, scratch)
            return load_file(path)

        # A reel has clips for several cores, so these threads keep the workers busy while other reels are drawn.
        with ThreadPoolExecutor(math.ceil(torch.get_num_threads() / 2)) as pool:
            made = list(tqdm(pool.map(reel, range(reels)), folder.name, reels, disable=None))
        self._clips = [clip for each in made for clip in zip(each["frames"], each["pulse"], strict=True)]

    def sample(self, dice: Dice, count: int) -> tuple[Tensor, Tensor]:
        """Frames (B, count, H, W, C) and pulses (B, count), each mirrored or not, and played at its own speed."""
        clips = [self._clips[index] for index in dice.index(len(self._clips)).tolist()]
        frames = torch.stack([steps.to(dice.device) for steps, _ in clips])
        pulses = torch.stack([pulse for _, pulse in clips])
        mirrored = dice.chance(0.5).bool()
        frames[mirrored] = frames[mirrored].flip(3)

        last = pulses.shape[1] - 1
        retimed = 1 - dice.chance(_AS_MADE_CHANCE, 1)
        speed = dice.log_uniform((_SLOWEST_PLAY, last / (count - 1)), 1) ** retimed
        first = (dice.share(1) * (last - speed * (count - 1))).floor().clamp(min=0)
        positions = first + speed * torch.arange(count, device=dice.device)
        positions = torch.lerp(positions, last - positions, dice.chance(_BACKWARDS_CHANCE, 1))
        levels = frames.float().div_(_STEPS_PER_LEVEL)
        return sample_at(levels, positions), sample_at(pulses.to(dice.device), positions)
