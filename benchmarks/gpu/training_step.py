"""Time and peak GPU memory of one training step at each paper's size. The giant's backbone is random.

python -m benchmarks.gpu.training_step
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


def measure(recipe: PaperRecipe, steps: int) -> None:
    """A first step makes the optimiser's state, so that the peaks include it."""
    step, optimizer = Step(0, 0.9, 0), recipe.cuda().make_optimizer()
    batch = Clips(*(part.cuda() for part in recipe.make_batch(step)))
    for title, precision, count in (("first step", "bf16", 1), ("bf16", "bf16", steps), ("fp32", "fp32", steps)):
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        start_s = time.perf_counter()
        for _ in range(count):
            with torch.autocast("cuda", torch.bfloat16, enabled=precision == "bf16"):
                loss = recipe(batch, step)["loss"]
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        torch.cuda.synchronize()
        step_s = (time.perf_counter() - start_s) / count
        used_gb, reserved_gb = torch.cuda.max_memory_allocated() / 1e9, torch.cuda.max_memory_reserved() / 1e9
        figures = f"{step_s:.3f} s a step, {used_gb:.1f} GB in use, {reserved_gb:.1f} GB reserved"
        print(f"{recipe.network.name}, {title}: {figures}", flush=True)


def main() -> None:
    print(torch.cuda.get_device_name(), "torch", torch.__version__)
    with torch.device("cuda"):  # a billion random weights take long on a CPU
        giant = TdaPhys(TdaPhysConfig("giant", "random"))
    measure(tda_phys.TdaPhysRecipe(giant, NoiseClips(1, tda_phys.CLIP_FRAMES, 224), tda_phys.SCHEDULE), steps=1)
    del giant
    measure(up_phys.UpPhysRecipe(UpPhys(UpPhysConfig()), NoiseClips(2, 300, 128), up_phys.SCHEDULE), steps=5)


if __name__ == "__main__":
    main()
