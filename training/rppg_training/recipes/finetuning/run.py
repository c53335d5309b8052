"""Fine-tune, compare with the starting weights, and write the better."""

import copy
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass

import torch

from rppg_edge import InputError
from rppg_training.checkpoints import save_checkpoint
from rppg_training.datasets import CachedRecording
from rppg_training.networks.lite import Lite
from rppg_training.networks.streaming import Network
from rppg_training.networks.tda_phys import TdaPhys
from rppg_training.networks.up_phys import UpPhys
from rppg_training.recipes import tda_phys, up_phys
from rppg_training.recipes.base import Recipe, Step
from rppg_training.recipes.clips import Clips, ClipSource, RecordedClips, describe, with_pulse
from rppg_training.recipes.finetuning import lite
from rppg_training.recipes.finetuning.comparison import Comparison, compare
from rppg_training.recipes.finetuning.labelled import labelled_pulse, labelled_rate_bpm
from rppg_training.recipes.finetuning.segments import Split, cut_segments, seen_pulse, split_footage
from rppg_training.recipes.jobs import with_waveform
from rppg_training.recipes.loop import RunOptions, train
from rppg_training.synthetic.dice import sample_at

_MOST_TRAINING_SEGMENTS = 400
_MOST_HELD_OUT_SEGMENTS = {True: 40, False: 6}  # by whether the network is lite, which costs a thousandth as much
_NO_CLEAR_PULSE = "the model finds no clear pulse in this footage to learn from; add still, well-lit faces, or --labels"
_NOT_SHOWN = "the faces show nothing of their labelled pulses; check the labels' times, and compress the video less"


@dataclass
class Outcome:
    held_out: str
    comparison: Comparison | None = None
    fault: str | None = None  # why the starting weights were written


def uses_labels(network: Network, asked: bool) -> bool:
    if asked and isinstance(network, UpPhys):
        raise InputError(f"{network.name} learns without labels; leave out --labels")
    return asked or isinstance(network, TdaPhys)


def finetune(
    start: Network,
    recordings: Sequence[CachedRecording],
    options: RunOptions,
    epochs: int = 1,
    learning_rate: float | None = None,
    labels: bool = False,
) -> Outcome | None:
    """Without `labels`, which TDA-Phys implies, it reads none but `has_pulse`.

    Under torchrun, only the process that compared the weights gets an outcome.
    """
    labels = uses_labels(start, labels)
    calibrated = isinstance(start, Lite)
    split = split_footage(with_pulse(recordings, report=False), options.seed)
    outcome = Outcome(split.description)
    most_held_out = _MOST_HELD_OUT_SEGMENTS[calibrated]
    lifeless = [recording for recording in recordings if not recording.has_pulse]
    pulse_free = cut_segments(lifeless, split.segment_frames, _MOST_TRAINING_SEGMENTS)
    cut = len(pulse_free) * 3 // 4 if calibrated else 0

    held_out = cut_segments(split.held_out, split.segment_frames, _MOST_TRAINING_SEGMENTS if labels else most_held_out)
    if labels:
        held_out = [segment for segment in held_out if labelled_rate_bpm(segment)]
        held_out = held_out[:: math.ceil(len(held_out) / most_held_out) or 1]
        if not held_out:
            raise InputError(
                f"the labels do not cover {split.description}, which would check the result; label all of it"
            )

    # A frozen backbone can weigh gigabytes, so the two networks share it.
    frozen = start.backbone.parameters() if isinstance(start, TdaPhys) else ()
    network = copy.deepcopy(start.eval(), {id(weight): weight for weight in frozen})
    recipe: Recipe
    if isinstance(network, UpPhys):
        schedule = up_phys.SCHEDULE.amended(epochs=epochs, learning_rate=learning_rate)
        recipe = up_phys.UpPhysRecipe(network, _contrasted(split, options.seed), schedule)
    elif isinstance(network, TdaPhys):
        schedule = tda_phys.SCHEDULE.amended(epochs=epochs, learning_rate=learning_rate)
        videos = with_waveform(split.training, skip=False)
        clips = RecordedClips(videos, tda_phys.CLIP_FRAMES, schedule.batch_clips, options.seed, labelled=True)
        recipe = tda_phys.TdaPhysRecipe(network, clips, schedule)
    else:
        assert isinstance(network, Lite)
        segments = cut_segments(split.training, split.segment_frames, _MOST_TRAINING_SEGMENTS)
        found = (labelled_pulse(start, each) if labels else seen_pulse(start, each, calibrated) for each in segments)
        clear = [seen for seen in found if seen]
        if not clear:
            outcome.fault = _NOT_SHOWN if labels else _NO_CLEAR_PULSE
            save_checkpoint(start, options.output)
            return outcome
        steps = epochs * lite.STEPS_PER_EPOCH
        recipe = lite.SelfTraining(network, clear, pulse_free[:cut], steps, learning_rate or lite.LEARNING_RATE)
    recipe.settings |= (
        describe(split.training) | {"prior": up_phys.weights_digest(start)} | ({"labels": True} if labels else {})
    )

    def choose(tuned: Network) -> Network:
        start.to(next(tuned.parameters()).device)
        outcome.comparison = compare(start, tuned, held_out, pulse_free[cut:][:most_held_out], calibrated, labels)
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
