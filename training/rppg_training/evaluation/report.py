"""An evaluation's results, as JSON and as a table."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import date
from functools import cached_property, partial
from itertools import pairwise, zip_longest
from typing import Any

from rppg_edge import __version__
from rppg_edge.outputs.text import printable
from rppg_edge.sources.folders import natural_key
from rppg_edge.support.files import OutputKind, starts_with
from rppg_training.evaluation.agreement import FEWEST_ANSWERS, FEWEST_SUBJECTS
from rppg_training.evaluation.doubt import DOUBT_RULE
from rppg_training.evaluation.published import PUBLISHED
from rppg_training.evaluation.scores import Scores, VideoResult, Window, mean, only, score

FORMAT_VERSION = 1
PROTOCOLS = {
    "clips": "disjoint 30 s clips, as in Contrast-Phys and UP-Phys",
    "whole-video": "one rate per video, as in rPPG-Toolbox",
    "stream": "the Monitor's readings, one a second",
}
NO_LIMITS = (
    f"No limits of agreement: they need at least {FEWEST_ANSWERS} answers, from {FEWEST_SUBJECTS} or more subjects"
)
_MAX_GROUP_VALUES = 12
_BAND_EDGES_BPM = (0, 60, 80, 100, 120, float("inf"))
_HEADINGS = (
    "reference",
    "measured",
    "MAE",
    "RMSE",
    "r",
    "bias",
    "within 3",
    "within 5",
    "SNR dB",
    "coverage",
    "false rate",
)
PLOT_MARK = "rppg-edge evaluate"
PLOT = OutputKind("plot from evaluate", starts_with(rb"\x89PNG.*Software\0" + PLOT_MARK.encode()))
PLOT_NAMES = ("bland-altman.png", "waveforms.png", "spectra.png")


@dataclass(frozen=True)
class Report:
    model: str
    backend: str
    protocol: str
    videos: Sequence[VideoResult]
    skipped: Mapping[str, str]  # name: cause
    beyond_test: Sequence[str] = ()  # datasets of which more than the test split was scored
    detector: str | None = None
    model_sha256: str | None = None  # of its file
    options: Mapping[str, object] = field(default_factory=dict)  # those that can change a figure
    day: date = field(default_factory=date.today)

    @cached_property
    def overall(self) -> Scores:
        return score(self.videos)

    @cached_property
    def without_doubtful(self) -> Scores | None:
        """None unless a stream was held against a waveform, since nothing else is checked for doubt."""
        checked = any(window.doubtful is not None for video in self.videos for window in video.windows)
        return score(only(self.videos, lambda window: not window.doubtful)) if checked else None

    @property
    def provenance(self) -> dict[str, Any]:
        about = {"version": __version__, "model_sha256": self.model_sha256, "date": self.day.isoformat()}
        return about | {"options": dict(self.options)}

    def rate_bands(self) -> dict[str, list[VideoResult]]:
        """The videos, cut down to their windows in each band of reference rates that has any."""
        bands: dict[str, list[VideoResult]] = {}
        for low, high in pairwise(_BAND_EDGES_BPM):
            name = f"under {high}" if not low else f"{low} or more" if high == float("inf") else f"{low} to {high}"
            videos = only(self.videos, partial(_in_band, low, high))
            bands[name] = [video for video in videos if video.windows]
        return {name: videos for name, videos in bands.items() if videos}

    def subjects(self) -> dict[str, list[VideoResult]]:
        """The videos with a pulse. Two datasets may each have a subject of one name."""
        several = len({video.dataset for video in self.videos}) > 1
        subjects = defaultdict(list)
        for video in (video for video in self.videos if video.has_pulse):
            subjects[f"{video.dataset}: {video.subject}" if several else video.subject].append(video)
        return {name: subjects[name] for name in sorted(subjects, key=_value_order)}

    def grouped(self, keys: Sequence[str] = ()) -> dict[str, dict[str, list[VideoResult]]]:
        """The videos by each key and value. Without `keys`: every key that has a few values, some of them shared."""
        groups: dict[str, dict[str, list[VideoResult]]] = defaultdict(lambda: defaultdict(list))
        for video in self.videos:
            for key, value in {"dataset": video.dataset, "subject": video.subject, **video.groups}.items():
                groups[key][value].append(video)
        keys = keys or [
            key
            for key, values in groups.items()
            if key != "subject" and 1 < len(values) <= _MAX_GROUP_VALUES and max(map(len, values.values())) > 1
        ]
        return {key: {value: groups[key][value] for value in sorted(groups[key], key=_value_order)} for key in keys}

    def to_dict(self, group_by: Sequence[str] = ()) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "model": self.model,
            "backend": self.backend,
            "protocol": self.protocol,
            "detector": self.detector,
            "provenance": self.provenance,
            "overall": asdict(self.overall),
            "without_doubtful": asdict(self.without_doubtful) if self.without_doubtful else None,
            "rate_bands": {name: asdict(score(videos)) for name, videos in self.rate_bands().items()},
            "groups": {
                key: {value: asdict(score(videos)) for value, videos in values.items()}
                for key, values in self.grouped(group_by).items()
            },
            "published": {
                dataset: {
                    "ours": asdict(score(videos)),
                    "papers": [asdict(result) for result in PUBLISHED[dataset]],
                    "differences": self.differences(dataset),
                }
                for dataset, videos in self.known_datasets().items()
            },
            "videos": [_video_dict(video) for video in self.videos],
            "skipped": dict(self.skipped),
        }

    def to_table(self, group_by: Sequence[str] = ()) -> str:
        rows: list[Sequence[str]] = [
            (f"{self.model} on {self.backend}{f', detector {self.detector}' if self.detector else ''}",)
        ]
        rows += [(f"Protocol {self.protocol}: {PROTOCOLS[self.protocol]}. Rates and errors are in bpm.",), ()]
        rows.append(("video", *_HEADINGS))
        rows += [_row(video.name, [video]) for video in self.videos]
        for key, values in self.grouped(group_by).items():
            rows += [(), (f"by {key}", *_HEADINGS)]
            rows += [_row(f"{value} ({len(videos)})", videos) for value, videos in values.items()]
        for dataset, videos in self.known_datasets().items():
            rows += [(), (dataset, *_HEADINGS), _row("ours", videos)]
            for paper in PUBLISHED[dataset]:
                figures = (cell(value, ".2f") for value in (paper.mae_bpm, paper.rmse_bpm, paper.r))
                rows.append((f"{paper.method} in the {paper.paper} paper", "", "", *figures))
            rows += [(f"Not like for like: {difference}.",) for difference in self.differences(dataset)]
        rows += [(), ("", *_HEADINGS), _row(f"overall ({len(self.videos)})", self.videos)]
        return _align(rows + [(line,) for line in self._footnotes()])

    def known_datasets(self) -> dict[str, list[VideoResult]]:
        datasets = [dataset for dataset in PUBLISHED if any(video.dataset == dataset for video in self.videos)]
        return {dataset: [video for video in self.videos if video.dataset == dataset] for dataset in datasets}

    def differences(self, dataset: str) -> list[str]:
        conditions = {
            "the papers' figures go with --protocol clips": self.protocol != "clips",
            "ours includes videos outside the test split": dataset in self.beyond_test,
            "ours leaves out skipped recordings": bool(self.skipped),
        }
        return [text for text, holds in conditions.items() if holds]

    def _footnotes(self) -> list[str]:
        overall, lines = self.overall, []
        unit = "seconds" if self.protocol == "stream" else "windows"
        doubted = f"Without the {overall.doubtful_windows} doubtful {unit}"
        for title, scores in ((f"All {unit}", overall), (doubted, self.without_doubtful)):
            if scores and scores.windows:
                lines += [
                    f"{title}:",
                    f"  {unit} within 3 bpm: {share(scores.answers_within_3_bpm, scores.windows)}",
                    f"  answers over 5 bpm off: {share(scores.answers_over_5_bpm, scores.answers)}",
                    f"  MAE {cell(scores.mae_bpm, '.2f')}, RMSE {cell(scores.rmse_bpm, '.2f')}",
                ]
                if scores.limits_of_agreement_bpm:
                    counts = f"{scores.answers} answers for {scores.subjects} subjects"
                    lines.append(f"  95% limits of agreement: {_limits(scores)}, from {counts}")
        if self.without_doubtful:
            lines.append(DOUBT_RULE)
        if overall.subjects and not overall.limits_of_agreement_bpm:
            lines.append(NO_LIMITS)
        if overall.padded_mae_bpm is not None:
            lines.append(f"With zero padding: MAE {overall.padded_mae_bpm:.2f}, RMSE {overall.padded_rmse_bpm:.2f}")
        if overall.macc is not None:
            lines.append(f"Waveforms: r {overall.waveform_r:.2f}, or {overall.macc:.2f} at the best shift and sign")
        if overall.pulse_free_videos:
            count = f"{overall.pulse_free_videos_with_rate} of {overall.pulse_free_videos}"
            lines.append(f"Pulse-free videos that got a rate: {count}")
        return lines + [f"Skipped {name}: {cause}" for name, cause in self.skipped.items()]


def comparison_table(reports: Sequence[Report]) -> str:
    rows: list[Sequence[str]] = [("model", *_HEADINGS, "95% limits")]
    rows += [(*_row(report.model, report.videos), _limits(report.overall)) for report in reports]
    return _align(rows)


def share(count: int, total: int) -> str:
    return f"{count / total:.1%} ({count} of {total})" if total else "- (0 of 0)"


def _in_band(low_bpm: float, high_bpm: float, window: Window) -> bool:
    return low_bpm <= window.reference_bpm < high_bpm


def _limits(scores: Scores) -> str:
    return "{:+.2f} to {:+.2f}".format(*scores.limits_of_agreement_bpm) if scores.limits_of_agreement_bpm else "-"


def _value_order(value: str) -> tuple[float, list[str | int]]:
    return float(value) if value.removeprefix("-").replace(".", "", 1).isdecimal() else 0.0, natural_key(value)


def _mean_rates_bpm(videos: Sequence[VideoResult]) -> tuple[float | None, float | None]:
    """Reference and measured, over the same windows."""
    windows = [window for video in videos for window in video.windows]
    windows = [window for window in windows if window.heart_rate_bpm is not None] or windows
    return mean(window.reference_bpm for window in windows), mean(window.heart_rate_bpm for window in windows)


def _video_dict(video: VideoResult) -> dict[str, Any]:
    about = {name: getattr(video, name) for name in ("name", "dataset", "subject", "groups", "has_pulse")}
    if not video.has_pulse:
        return about | {"false_readings": video.false_readings}
    rates = dict(zip(("reference_bpm", "heart_rate_bpm"), _mean_rates_bpm([video]), strict=True))
    scores = {name: value for name, value in asdict(score([video])).items() if "videos" not in name}
    return about | rates | scores | {"windows": [asdict(window) for window in video.windows]}


def _row(title: str, videos: Sequence[VideoResult]) -> tuple[str, ...]:
    scores = score(videos)
    return (
        title,
        *(cell(rate_bpm, ".1f") for rate_bpm in _mean_rates_bpm(videos)),
        *(cell(value, ".2f") for value in (scores.mae_bpm, scores.rmse_bpm, scores.r)),
        cell(scores.bias_bpm, "+.2f"),
        *(cell(share, ".0%") for share in (scores.within_3_bpm, scores.within_5_bpm)),
        cell(scores.snr_db, ".1f"),
        cell(scores.coverage, ".0%"),
        f"{scores.pulse_free_videos_with_rate} of {scores.pulse_free_videos}" if scores.pulse_free_videos else "",
    )


def cell(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def _align(rows: Sequence[Sequence[str]]) -> str:
    """A row of one cell is a line of text. Control characters in names cannot reach the terminal."""
    rows = [[printable(cell) for cell in row] or [""] for row in rows]
    first, *widths = (
        max(map(len, column)) for column in zip_longest(*(row for row in rows if len(row) > 1), fillvalue="")
    )
    lines = (
        row[0].ljust(first) + "".join(cell.rjust(width + 2) for cell, width in zip(row[1:], widths, strict=False))
        for row in rows
    )
    return "\n".join(line.rstrip() for line in lines)
