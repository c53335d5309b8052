"""The papers' tables. Each row is trained, then scored on its dataset's test split under the papers' protocol."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from rppg_edge import InputError
from rppg_edge.support.files import atomic_path
from rppg_training.checkpoints import load_checkpoint
from rppg_training.datasets import find_recordings
from rppg_training.evaluation import Scores, score_network
from rppg_training.evaluation.published import PUBLISHED
from rppg_training.networks.tda_phys import TdaPhysConfig
from rppg_training.networks.up_phys import UpPhysConfig
from rppg_training.recipes import tda_phys, up_phys
from rppg_training.recipes.jobs import Videos, load_prior, train_tda_phys, train_up_phys
from rppg_training.recipes.options import RunOptions, is_main_process

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Row:
    name: str
    changes: Mapping[str, Any] = field(default_factory=dict)  # to the network's configuration
    prior_videos: int | None = None
    ablation_mae_bpm: Mapping[str, float] = field(default_factory=dict)  # the paper's, by dataset

    def published_mae_bpm(self, dataset: str) -> float | None:
        headline = (result.mae_bpm for result in PUBLISHED.get(dataset, ()) if result.method.lower() == self.name)
        return next(headline, self.ablation_mae_bpm.get(dataset))


_CONTRAST_PHYS, _UP_PHYS, _TDA_PHYS = Row("contrast-phys", {"ram": False}), Row("up-phys", {}, 100), Row("tda-phys")
TABLES = {
    "up-phys": (_CONTRAST_PHYS, _UP_PHYS),
    "up-phys-ablation": (
        _CONTRAST_PHYS,
        Row("ram", {}, None, {"ubfc-rppg": 0.58}),
        Row("prior-25", {"ram": False}, 25, {"ubfc-rppg": 0.50}),
        Row("prior-50", {"ram": False}, 50),
        Row("prior-100", {"ram": False}, 100, {"ubfc-rppg": 0.33}),
        _UP_PHYS,
    ),
    "tda-phys": (_TDA_PHYS,),
    "tda-phys-ablation": (
        Row("adapters-0", {"adapters": 0}, None, {"cohface": 6.86, "ubfc-rppg": 8.32}),
        Row("adapters-4", {"adapters": 4}),
        Row("adapters-8", {"adapters": 8}),
        Row("no-overlap", {"overlap": False}),
        _TDA_PHYS,
    ),
}


@dataclass(frozen=True)
class Result:
    dataset: str
    row: str
    scores: Scores
    published_mae_bpm: float | None


@dataclass(frozen=True)
class Table:
    """Finished rows stay in the folder, so that repeating the command goes on where it stopped."""

    name: str
    config: UpPhysConfig | TdaPhysConfig
    videos: Videos  # each of its folders gets rows of its own
    prior_data: tuple[Path, ...]
    test_data: tuple[Path, ...]  # for a folder with no split of its own
    schedule_changes: Mapping[str, Any]
    options: RunOptions  # the folder of its output holds everything

    def run(self) -> Iterator[Result]:
        """Under torchrun, only the main process yields results."""
        if isinstance(self.config, UpPhysConfig) and not self.prior_data:
            raise InputError("UP-Phys starts from a prior; give the videos to pre-train on with --prior-data")
        datasets = [self._dataset_in(folder) for folder in self.videos.data]
        if len(set(datasets)) < len(datasets):
            raise InputError("two of the --data folders are of one kind; make a table for each")
        self._claim_folder()
        for dataset, folder in zip(datasets, self.videos.data, strict=True):
            videos = replace(self.videos, data=(folder,))
            test_videos = replace(videos, data=self.test_data or videos.data, split="test")
            for row in TABLES[self.name]:
                options = self._options(f"{dataset}-{row.name}")
                if not options.output.exists():
                    self._train(row, videos, options)
                if is_main_process():
                    on_gpu = options.device != "cpu" and torch.cuda.is_available()
                    network = load_checkpoint(options.output).to("cuda" if on_gpu else "cpu")
                    scores = score_network(network, test_videos.load(network.spec, 0, need_labels=True))
                    yield Result(dataset, row.name, scores, row.published_mae_bpm(dataset))

    def _train(self, row: Row, videos: Videos, options: RunOptions) -> None:
        config = replace(self.config, **row.changes)
        if isinstance(config, TdaPhysConfig):
            train_tda_phys(config, videos, tda_phys.SCHEDULE.amended(**self.schedule_changes), options)
            return
        schedule = up_phys.SCHEDULE.amended(**self.schedule_changes)
        if row.prior_videos is None:
            train_up_phys(config, videos, schedule, options)
            return
        prior = self._options(f"prior-{row.prior_videos}{'-ram' if config.ram else ''}")
        if not prior.output.exists():
            train_up_phys(config, replace(videos, data=self.prior_data), schedule, prior, row.prior_videos)
        train_up_phys(load_prior(prior.output, {}), videos, up_phys.SCHEDULE_AFTER_PRIOR, options)

    def _options(self, stem: str) -> RunOptions:
        return replace(self.options, output=self.options.output.with_stem(stem))

    def _dataset_in(self, folder: Path) -> str:
        recordings = find_recordings([folder])
        if any(recording.split is None for recording in recordings) and not self.test_data:
            raise InputError(f"{folder} has no test split; give other videos to score on with --test-data")
        return recordings[-1].dataset

    def _claim_folder(self) -> None:
        """Rows that were trained another way must not pass for this table's."""
        folders = {"data": self.videos.data, "prior_data": self.prior_data}
        settings = {
            "format_version": FORMAT_VERSION,
            "network": asdict(self.config),
            "schedule": self.schedule_changes,
            "videos": [self.videos.split, self.videos.detector],
            **{name: [str(path.resolve()) for path in paths] for name, paths in folders.items()},
            **{name: getattr(self.options, name) for name in ("seed", "max_steps", "max_minutes", "precision")},
        }
        path, text = self.options.output.with_name("settings.json"), json.dumps(settings, indent=1, sort_keys=True)
        if path.exists() and path.read_text("utf-8") != text:
            raise InputError(f"{path.parent} holds rows with other settings (see {path.name}); choose another folder")
        with atomic_path(path) as scratch:
            scratch.write_text(text, "utf-8")
