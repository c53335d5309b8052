"""Clips that are too slow to make at each step: those that go through a codec, and those cut from footage."""

import random
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch import Tensor

from rppg_training.synthetic import ranges
from rppg_training.synthetic.camera import draw_track
from rppg_training.synthetic.clips import ClipBatch, SyntheticClips
from rppg_training.synthetic.codecs import encode_and_decode
from rppg_training.synthetic.cores import map_on_cores
from rppg_training.synthetic.dice import TIMELINE_HZ, Dice, sample_at
from rppg_training.synthetic.render import Shot, View
from rppg_training.synthetic.scene import Scene
from rppg_training.synthetic.takes import Take, paint, play
from rppg_training.synthetic.tiles import FRAMES_AT_ONCE, TILE_FACES, TILE_PX, cut_crops


class Reels:
    """Makes a few clips at a time, which depend only on their reel's number and the seed of `clips`."""

    def __init__(self, clips: SyntheticClips, takes: list[Take], reel_clips: int) -> None:
        self._clips, self._takes, self._reel_clips = clips, takes, reel_clips
        self._view = View(clips.portraits, TILE_PX, TILE_FACES)

    def compressed_portraits(self, reel: int) -> ClipBatch:
        dice, scene, times_s = self._clips.stage(self._reel_clips, 6 * reel + 1)
        at = self._view.grid.expand(dice.clips, -1, -1)
        shot = Shot(dice, self._view, scene, at, torch.zeros_like(scene.head), self._clips.conditions)
        noise_levels = dice.log_uniform(ranges.CODEC_NOISE_LEVELS)
        parts = [shot.frames(part_s, noise_levels).round_().byte() for part_s in times_s.split(FRAMES_AT_ONCE, 1)]
        track = sample_at(draw_track(dice, scene), times_s * TIMELINE_HZ)
        return self._compress(dice, scene, times_s, torch.cat(parts, 1), track)

    def compressed_footage(self, reel: int) -> ClipBatch:
        """The pulse is painted before the codec, which takes its colour as it takes a real one's."""
        dice, scene, times_s = self._clips.stage(self._reel_clips, 6 * reel + 3)
        tiles, track = self._play(dice, scene, times_s)
        blood = sample_at(scene.blood, times_s * TIMELINE_HZ)
        rgb = paint(dice, tiles.float(), blood, self._clips.conditions.darkness)
        rgb.addcmul_(dice.normal(*rgb.shape[1:]), dice.log_uniform(ranges.CODEC_NOISE_LEVELS, 1, 1, 1, 1))
        return self._compress(dice, scene, times_s, rgb.clamp_(0, 255).round_().byte(), track)

    def bare_footage(self, reel: int) -> ClipBatch:
        """Without a pulse, and with the skin as a fourth channel. Crops are linear, so one can be painted later."""
        dice, scene, times_s = self._clips.stage(self._reel_clips, 6 * reel + 5)
        crops = cut_crops(*self._play(dice, scene, times_s), self._clips.spec, dice)
        batch = self._clips.label(dice, scene, crops, times_s)
        return ClipBatch(batch.frames, 0 * batch.pulse, torch.nan * batch.heart_rate_bpm, batch.has_pulse & False)

    def _play(self, dice: Dice, scene: Scene, times_s: Tensor) -> tuple[Tensor, Tensor]:
        tiles, track = play(dice, self._takes, times_s.shape[1])
        return tiles, track + sample_at(draw_track(dice, scene) - scene.head, times_s * TIMELINE_HZ)

    def _compress(self, dice: Dice, scene: Scene, times_s: Tensor, tiles: Tensor, track: Tensor) -> ClipBatch:
        crops = cut_crops(_through_codecs(tiles, dice.index(1 << 30).tolist()), track, self._clips.spec, dice)
        return self._clips.label(dice, scene, crops, times_s)


def _through_codecs(videos: Tensor, seeds: Sequence[int]) -> Tensor:
    """The videos reach the workers as files, since one pipe could not keep many cores busy."""
    with TemporaryDirectory() as folder:
        paths = [Path(folder, f"{number}.npy") for number in range(len(videos))]
        for path, video in zip(paths, videos.contiguous(), strict=True):
            np.save(path, video.cpu().numpy())
        map_on_cores(_through_a_codec, list(zip(paths, seeds, strict=True)))
        return torch.stack([torch.from_numpy(np.load(path)).to(videos.device) for path in paths])


def _through_a_codec(job: tuple[Path, int]) -> None:
    path, seed = job
    encode_and_decode(np.load(path, "r+"), random.Random(seed))
