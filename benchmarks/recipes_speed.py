"""Time and peak GPU memory of one training step at each paper's size. The giant's backbone is random.

python benchmarks/recipes_speed.py
"""

import time

import torch

from rppg_training.networks.tda_phys import TdaPhys, TdaPhysConfig
from rppg_training.networks.up_phys import UpPhys, UpPhysConfig
from rppg_training.recipes import tda_phys, up_phys
from rppg_training.recipes.base import Step
from rppg_training.recipes.clips import Clips
from rppg_training.recipes.paper import PaperRecipe


class NoiseClips:
    steps_per_epoch = 1
    prefetch_steps = 0

    def __init__(self, clips: int, frames: int, side_px: int) -> None:
        self._shape = (clips, frames, side_px, side_px, 3)
        self.settings: dict[str, object] = {}

    def draw(self, step: Step) -> Clips:
        return Clips(255 * torch.rand(self._shape), torch.randn(self._shape[:2]), torch.full(self._shape[:1], 72.0))


def measure(recipe: PaperRecipe, precision: torch.dtype, steps: int) -> tuple[float, float, float]:
    """Seconds a step after a first one, and the most gigabytes in use and reserved, optimiser state included."""
    step, optimizer = Step(0, 0.9, 0), recipe.make_optimizer()
    batch = recipe.make_batch(step)
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    for count in (1, steps):
        start_s = time.perf_counter()
        for _ in range(count):
            with torch.autocast("cuda", precision, enabled=precision != torch.float32):
                loss = recipe(batch, step)["loss"]
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        torch.cuda.synchronize()
    step_s = (time.perf_counter() - start_s) / steps
    return step_s, torch.cuda.max_memory_allocated() / 1e9, torch.cuda.max_memory_reserved() / 1e9


def main() -> None:
    print(torch.cuda.get_device_name(), "torch", torch.__version__)
    torch.set_default_device("cuda")
    giant = TdaPhys(TdaPhysConfig("giant", "random"))
    recipes = [
        (tda_phys.TdaPhysRecipe(giant, NoiseClips(1, tda_phys.CLIP_FRAMES, 224), tda_phys.SCHEDULE), 1),
        (up_phys.UpPhysRecipe(UpPhys(UpPhysConfig()), NoiseClips(2, 300, 128), up_phys.SCHEDULE), 5),
    ]
    del giant
    while recipes:  # so that each is freed before the next is measured
        recipe, steps = recipes.pop(0)
        for precision in (torch.bfloat16, torch.float32):
            step_s, used_gb, reserved_gb = measure(recipe, precision, steps)
            figures = f"{step_s:.3f} s a step, {used_gb:.1f} GB in use, {reserved_gb:.1f} GB reserved"
            print(f"{recipe.network.name} {precision}: {figures}", flush=True)


if __name__ == "__main__":
    main()
