"""What the two papers' recipes share: epochs over clips of videos that have a pulse."""

from dataclasses import dataclass, replace
from typing import Any

from rppg_training.networks.streaming import Network
from rppg_training.recipes.base import Recipe, Step
from rppg_training.recipes.clips import Clips, ClipSource


@dataclass(frozen=True)
class Schedule:
    epochs: int
    learning_rate: float
    batch_clips: int
    anneal: bool = False  # neither paper does; a short run at a high rate needs it

    def amended(self, **changes: Any) -> "Schedule":
        """A copy with those changes that are not None."""
        return replace(self, **{name: value for name, value in changes.items() if value is not None})


class PaperRecipe(Recipe):
    def __init__(self, network: Network, clips: ClipSource, schedule: Schedule) -> None:
        super().__init__()
        self.network, self.clips, self.schedule = network, clips, schedule
        self.total_steps = schedule.epochs * clips.steps_per_epoch
        self.prefetch_steps = clips.prefetch_steps
        self.settings = {"recipe": network.name, "learning_rate": schedule.learning_rate, "anneal": schedule.anneal}
        self.settings |= clips.settings

    def learning_rate_scale(self, progress: float) -> float:
        return 1 - progress if self.schedule.anneal else 1.0

    def make_batch(self, step: Step) -> Clips:
        return self.clips.draw(step)
