"""From folders of videos to a checkpoint, by either paper's recipe."""

import logging
import random
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from rppg_edge import InputError, ModelError
from rppg_training.checkpoints import load_checkpoint
from rppg_training.datasets import CachedRecording
from rppg_training.datasets.videos import Videos as Videos
from rppg_training.networks.streaming import Network
from rppg_training.networks.tda_phys import TdaPhys, TdaPhysConfig
from rppg_training.networks.up_phys import UpPhys, UpPhysConfig
from rppg_training.recipes import tda_phys, up_phys
from rppg_training.recipes.base import Recipe
from rppg_training.recipes.clips import RecordedClips, with_pulse
from rppg_training.recipes.loop import RunOptions, train
from rppg_training.recipes.paper import Schedule

log = logging.getLogger("rppg_edge")


def load_prior(source: str | Path, wanted: Mapping[str, Any]) -> UpPhys:
    """`wanted` holds those settings of the network that the user asked for."""
    prior = load_checkpoint(source)
    if not isinstance(prior, UpPhys):
        raise ModelError(f"{source} holds {prior.name}; a prior must come from `rppg-edge train up-phys`")
    for name, value in wanted.items():
        if getattr(prior.config, name) != value:
            found = getattr(prior.config, name)
            raise InputError(f"the prior {source} has {name}={found}, not {value}; pre-train one that matches")
    return prior


def train_up_phys(
    start: UpPhysConfig | UpPhys,
    videos: Videos,
    schedule: Schedule,
    options: RunOptions,
    max_videos: int | None = None,
    clip_s: float | None = None,
) -> Network:
    """`start` describes a new network, or is a prior."""
    if schedule.batch_clips < 2:
        raise InputError("the contrastive loss sets videos against each other; use a batch of 2 or more")
    seconds = clip_s or up_phys.CLIP_S

    def make_recipe(_: torch.device) -> Recipe:
        network = UpPhys(start) if isinstance(start, UpPhysConfig) else start
        recordings = _some(with_pulse(videos.load(network.spec, seconds)), max_videos, options.seed)
        clip_frames = round(seconds * network.spec.frame_rate_hz)
        clips = RecordedClips(recordings, clip_frames, schedule.batch_clips, options.seed, labelled=False)
        recipe = up_phys.UpPhysRecipe(network, clips, schedule)
        if not isinstance(start, UpPhysConfig):
            recipe.settings["prior"] = up_phys.weights_digest(network)
        return recipe

    return train(make_recipe, options)


def train_tda_phys(config: TdaPhysConfig, videos: Videos, schedule: Schedule, options: RunOptions) -> Network:
    def make_recipe(_: torch.device) -> Recipe:
        network = TdaPhys(config)
        recordings = videos.load(network.spec, tda_phys.CLIP_FRAMES / network.spec.frame_rate_hz, need_labels=True)
        recordings = with_waveform(with_pulse(recordings), videos.skip_unusable)
        clips = RecordedClips(recordings, tda_phys.CLIP_FRAMES, schedule.batch_clips, options.seed, labelled=True)
        return tda_phys.TdaPhysRecipe(network, clips, schedule)

    return train(make_recipe, options)


def _some(recordings: list[CachedRecording], count: int | None, seed: int) -> list[CachedRecording]:
    """Under one seed a smaller count is part of a larger, so that an ablation changes nothing but the number."""
    if count is None:
        return recordings
    order = random.Random(seed).sample(range(len(recordings)), len(recordings))
    if count > len(recordings):
        log.warning("Training on all %d usable videos, which are fewer than the %d asked for", len(recordings), count)
    return [recordings[index] for index in sorted(order[:count])]


def with_waveform(recordings: list[CachedRecording], skip: bool) -> list[CachedRecording]:
    for recording in recordings:
        if recording.ppg is None:
            cause = f"{recording.name} has a heart rate but no waveform, which TDA-Phys learns from"
            if not skip:
                raise InputError(f"{cause}; add a ppg column, or leave it out with --skip-unusable")
            log.warning("Skipped: %s", cause)
    return [recording for recording in recordings if recording.ppg is not None]
