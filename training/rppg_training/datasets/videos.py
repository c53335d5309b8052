"""The folders that a training command was given, as cached crops."""

import logging
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from rppg_edge import InputError
from rppg_edge.engines.manifest import StreamSpec
from rppg_training.datasets.build import build_cache, why_unusable
from rppg_training.datasets.cache import CachedRecording
from rppg_training.datasets.layouts import find_recordings
from rppg_training.datasets.splits import select_split

log = logging.getLogger("rppg_edge")


@dataclass(frozen=True)
class Videos:
    data: tuple[Path, ...]
    split: str = "train"
    cache_dir: Path | None = None
    detector: str = "auto"
    workers: int | None = None
    skip_unusable: bool = False

    def load(self, spec: StreamSpec, min_seconds: float, need_labels: bool = False) -> list[CachedRecording]:
        """A recording shorter than `min_seconds` is unusable, except in MMSE-HR, where some always are."""
        cached: list[CachedRecording] = []
        recordings = select_split(find_recordings(self.data), self.split)
        for may_be_short, group in groupby(recordings, lambda recording: recording.dataset == "mmse-hr"):
            cached += build_cache(
                list(group),
                spec,
                self.cache_dir,
                detector=self.detector,
                workers=self.workers,
                skip_unusable=self.skip_unusable,
                need_labels=need_labels,
                min_seconds=0 if may_be_short else min_seconds,
            )
        kept = [recording for recording in cached if not why_unusable(recording, need_labels, min_seconds)]
        if not kept:
            raise InputError(f"no video has {min_seconds:g} s of a tracked face; add longer ones")
        if len(kept) < len(cached):
            log.warning("Left out %d MMSE-HR sequences shorter than %g s", len(cached) - len(kept), min_seconds)
        return kept
