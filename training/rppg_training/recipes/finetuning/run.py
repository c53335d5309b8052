"""Fine-tune, compare with the starting weights, and write the better."""

import copy
from collections.abc import Sequence
from dataclasses import asdict, dataclass

import torch

from rppg_edge.errors import ModelError
from rppg_training.checkpoints import save_checkpoint
from rppg_training.datasets import CachedRecording
from rppg_training.networks.lite import Lite
from rppg_training.networks.streaming import Network
from rppg_training.networks.up_phys import UpPhys
from rppg_training.recipes import up_phys
from rppg_training.recipes.base import Recipe, Step
from rppg_training.recipes.clips import Clips, ClipSource, RecordedClips, describe, with_pulse
from rppg_training.recipes.finetuning import lite
from rppg_training.recipes.finetuning.comparison import Comparison, compare
from rppg_training.recipes.finetuning.footage import SeenPulse, Split, cut_segments, split_footage
from rppg_training.recipes.loop import RunOptions, train
from rppg_training.synthetic.dice import sample_at

_MOST_TRAINING_SEGMENTS = 400
_MOST_HELD_OUT_SEGMENTS = {True: 40, False: 6}  # by whether the network is lite, which costs a thousandth as much


@dataclass
class Outcome:
    held_out: str
    comparison: Comparison | None = None
    fault: str | None = None  # why the starting weights were written


def require_tunable(network: Network) -> None:
    if not isinstance(network, Lite | UpPhys):
        raise ModelError(f"{network.name} learns only from labels; fine-tune lite or a UP-Phys checkpoint instead")


def finetune(
    start: Network,
    recordings: Sequence[CachedRecording],
    options: RunOptions,
    epochs: int = 1,
    learning_rate: float | None = None,
) -> Outcome | None:
    """Reads no label but `has_pulse`. Under torchrun, only the process that compared the weights gets an outcome."""
    require_tunable(start)
    calibrated = isinstance(start, Lite)
    split = split_footage(with_pulse(recordings, report=False), options.seed)
    outcome = Outcome(split.description)
    most_held_out = _MOST_HELD_OUT_SEGMENTS[calibrated]
    lifeless = [recording for recording in recordings if not recording.has_pulse]
    pulse_free = cut_segments(lifeless, split.segment_frames, _MOST_TRAINING_SEGMENTS)
    cut = len(pulse_free) * 3 // 4 if calibrated else 0

    network = copy.deepcopy(start.eval())
    recipe: Recipe
    if isinstance(network, UpPhys):
        schedule = up_phys.SCHEDULE.amended(epochs=epochs, learning_rate=learning_rate)
        recipe = up_phys.UpPhysRecipe(network, _contrasted(split, options.seed), schedule)
    else:
        assert isinstance(network, Lite)
        segments = cut_segments(split.training, split.segment_frames, _MOST_TRAINING_SEGMENTS)
        clear = [seen for segment in segments if (seen := SeenPulse(start, segment, calibrated)).clear]
        if not clear:
            outcome.fault = "the model finds no clear pulse in this footage to learn from; add still, well-lit faces"
            save_checkpoint(start, options.output)
            return outcome
        steps = epochs * lite.STEPS_PER_EPOCH
        recipe = lite.SelfTraining(network, clear, pulse_free[:cut], steps, learning_rate or lite.LEARNING_RATE)
    recipe.settings |= describe(split.training) | {"prior": up_phys.weights_digest(start)}

    def choose(tuned: Network) -> Network:
        start.to(next(tuned.parameters()).device)
        held_out = cut_segments(split.held_out, split.segment_frames, most_held_out)
        outcome.comparison = compare(start, tuned, held_out, pulse_free[cut:][:most_held_out], calibrated)
        outcome.fault = outcome.comparison.fault()
        if outcome.fault:
            return start
        tuned.provenance["training"][-1]["comparison"] = asdict(outcome.comparison)
        return tuned

    train(lambda device: recipe, options, choose)
    return outcome if outcome.comparison else None


def _contrasted(split: Split, seed: int) -> ClipSource:
    usable = [video for video in split.training if cut_segments([video], split.segment_frames, 1)]
    if len(usable) == 1:
        return _OneVideo(usable, split.segment_frames, 1, seed, labelled=False)
    return RecordedClips(usable, split.segment_frames, up_phys.SCHEDULE.batch_clips, seed, labelled=False)


class _OneVideo(RecordedClips):
    """The loss needs two hearts that differ, so the second is the first, slowed down."""

    def draw(self, step: Step) -> Clips:
        clip = super().draw(step)
        positions = torch.arange(clip.frames.shape[1]) * torch.tensor([[1.0], [0.75]])
        frames, ppg, heart_rate_bpm = (torch.cat([part, part]) for part in clip)
        return Clips(sample_at(frames, positions), ppg, heart_rate_bpm)
