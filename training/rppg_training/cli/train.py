"""`rppg-edge train`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from rppg_edge.cli.options import overwrite_option, require_outputs
from rppg_edge.support.files import OutputKind, atomic_path, starts_with
from rppg_training.cli.options import POSITIVE, loop_options, run_options, stacked, video_options
from rppg_training.datasets.videos import Videos
from rppg_training.recipes.options import RunOptions, is_main_process

# What needs torch is imported when a command runs, so that `--help` works on the bare install.
BACKBONES = ("tiny", "small", "base", "giant")
TABLE_NAMES = ("up-phys", "up-phys-ablation", "tda-phys", "tda-phys-ablation")
_FOLDER = click.Path(exists=True, path_type=Path)
_SCORES = OutputKind("table of scores", starts_with(rb'{\s*"format_version": \d+,\s*"rows": '))
_SCHEDULE = ("epochs", "learning_rate", "batch_clips", "anneal")
_COLUMNS = {"MAE": "mae_bpm", "RMSE": "rmse_bpm", "r": "r", "Padded MAE": "padded_mae_bpm", "SNR dB": "snr_db"}

_paper_options = stacked(
    click.option("--epochs", type=click.IntRange(1), help="This and the next two default to the paper's."),
    click.option("--learning-rate", type=POSITIVE),
    click.option("--batch", "batch_clips", type=click.IntRange(1), help="Clips a step, in each process."),
    click.option("--anneal", is_flag=True, help="Lower the learning rate to zero over the run."),
    click.option("--crop-px", type=click.IntRange(1, 1024), help="The face crop's side, if not the paper's."),
    click.option("--frame-rate", "frame_rate_hz", type=click.FloatRange(10, 120), help="The model's.  [default: 30]"),
)
_backbone_options = stacked(
    click.option("--backbone", type=click.Choice(BACKBONES), help="tiny has random weights.  [default: giant]"),
    click.option("--backbone-weights", help="A file, a Hugging Face name, or random.  [default: the published ones]"),
)
_painted_options = stacked(
    click.option("--data", type=_FOLDER, required=True, help="A folder of portrait pictures."),
    click.option("--footage", type=click.Path(exists=True, file_okay=False, path_type=Path), help="Videos of faces."),
    click.option("--pulses", type=_FOLDER, multiple=True, help="A folder of real pulses, as .npz files."),
)
_contrastive_options = stacked(
    click.option("--prior", help="Start from this checkpoint, or from up-phys, and train for one epoch."),
    click.option("--max-videos", type=click.IntRange(2), help="Use only this many, chosen by the seed."),
    click.option("--clip-seconds", type=click.FloatRange(4, 60), help="[default: 10]"),
)


@click.group(context_settings={"show_default": True})
def command() -> None:
    """Train a model. Repeat a killed command to resume it."""


@command.command("up-phys")
@video_options
@run_options
@_paper_options
@_contrastive_options
@click.option("--no-ram", is_flag=True, help="Leave out the attention modules, which gives Contrast-Phys.")
def _up_phys(no_ram: bool, **values: Any) -> None:
    """UP-Phys, without labels."""
    _train_contrastive(ram=False if no_ram else None, **values)


@command.command("contrast-phys")
@video_options
@run_options
@_paper_options
@_contrastive_options
def _contrast_phys(**values: Any) -> None:
    """Contrast-Phys, without labels."""
    _train_contrastive(ram=False, **values)


@command.command("tda-phys")
@video_options
@run_options
@_paper_options
@_backbone_options
@click.option("--adapters", type=click.IntRange(0, 10), default=10, help="The paper compares 0, 4, 8 and 10.")
@click.option("--overlap/--no-overlap", default=True, help="Whether windows overlap by half.")
@click.option("--pixel-scaling", type=click.Choice(["paper", "imagenet", "centred"]), help="[default: paper]")
def _tda_phys(videos: Videos, options: RunOptions, **values: Any) -> None:
    """TDA-Phys, from videos with a contact waveform."""
    from rppg_training.networks.tda_phys import TdaPhysConfig
    from rppg_training.recipes import tda_phys
    from rppg_training.recipes.jobs import train_tda_phys

    schedule = tda_phys.SCHEDULE.amended(**_take(values, _SCHEDULE))
    train_tda_phys(TdaPhysConfig(**_given(values)), videos, schedule, options)
    _report(options.output)


@command.command("lite")
@_painted_options
@click.option("--start", help="Go on from this checkpoint, or from lite.")
@run_options
def _lite(data: Path, footage: Path | None, pulses: tuple[Path, ...], start: str | None, options: RunOptions) -> None:
    """The default model, on pulses painted on portraits and on footage."""
    from rppg_training.recipes.lite import LiteRecipe, begin_lite
    from rppg_training.recipes.loop import train
    from rppg_training.recipes.painted import Materials

    train(lambda device: LiteRecipe(begin_lite(start), Materials(data, footage, pulses), device, options), options)
    _report(options.output)


@command.command("prior")
@_painted_options
@click.option("--start", help="Run the last stage, from this checkpoint of the first or from up-phys.")
@run_options
def _prior(data: Path, footage: Path | None, pulses: tuple[Path, ...], start: str | None, options: RunOptions) -> None:
    """A prior for UP-Phys, on the same painted pulses as lite.

    The first stage, which made the shipped up-phys, trains a 16 px stand-in with labels and writes it as the 128 px
    network. The last stage, with --start, trains all the weights at 128 px. On a CPU that would take days.
    """
    from rppg_training.recipes.loop import train
    from rppg_training.recipes.painted import Materials
    from rppg_training.recipes.prior import CoarseStage, FullStage, begin_prior

    stage = CoarseStage if start is None else FullStage
    train(lambda device: stage(begin_prior(start), Materials(data, footage, pulses), device, options), options)
    _report(options.output)


@command.command("table")
@click.argument("name", type=click.Choice(TABLE_NAMES))
@video_options
@click.option("--prior-data", type=_FOLDER, multiple=True, help="The videos that UP-Phys pre-trains on.")
@click.option("--test-data", type=_FOLDER, multiple=True, help="Score on these, not on the test split of --data.")
@click.option("-o", "--output", type=click.Path(file_okay=False, path_type=Path), required=True, help="A folder.")
@loop_options
@_paper_options
@_backbone_options
@overwrite_option
def _table(
    name: str, videos: Videos, prior_data: tuple[Path, ...], test_data: tuple[Path, ...], output: Path, **values: Any
) -> None:
    """Train and score every row of one of the papers' tables."""
    from rppg_training.networks.tda_phys import TdaPhysConfig
    from rppg_training.networks.up_phys import UpPhysConfig
    from rppg_training.recipes.tables import Table

    config_type = UpPhysConfig if name.startswith("up-phys") else TdaPhysConfig
    if config_type is UpPhysConfig and (values["backbone"] or values["backbone_weights"]):
        raise click.UsageError("only TDA-Phys has a backbone")
    output.mkdir(parents=True, exist_ok=True)
    require_outputs((output / f"{name}.json", _SCORES), overwrite=values.pop("overwrite"))
    options = RunOptions(output / "row.safetensors", **_take(values, tuple(RunOptions.__dataclass_fields__)))
    changes = _take(values, _SCHEDULE)
    results = []
    for result in Table(name, config_type(**_given(values)), videos, prior_data, test_data, changes, options).run():
        results.append(result)
        with atomic_path(output / f"{name}.json") as scratch:
            scratch.write_text(json.dumps({"format_version": 1, "rows": [asdict(row) for row in results]}, indent=1))
    if results:
        click.echo(f"{'Dataset':12}{'Row':15}" + "".join(f"{title:>11}" for title in (*_COLUMNS, "Paper MAE")))
    for result in results:
        figures = [*(getattr(result.scores, score) for score in _COLUMNS.values()), result.published_mae_bpm]
        cells = "".join(f"{'-' if figure is None else format(figure, '.2f'):>11}" for figure in figures)
        click.echo(f"{result.dataset:12}{result.row:15}{cells}")


def _train_contrastive(
    videos: Videos,
    options: RunOptions,
    prior: str | None,
    max_videos: int | None,
    clip_seconds: float | None,
    **values: Any,
) -> None:
    from rppg_training.networks.up_phys import UpPhysConfig
    from rppg_training.recipes import up_phys
    from rppg_training.recipes.jobs import load_prior, train_up_phys

    schedule = (up_phys.SCHEDULE_AFTER_PRIOR if prior else up_phys.SCHEDULE).amended(**_take(values, _SCHEDULE))
    config = _given(values)
    start = load_prior(prior, config) if prior else UpPhysConfig(**config)
    train_up_phys(start, videos, schedule, options, max_videos, clip_seconds)
    _report(options.output)


def _take(values: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    return {name: values.pop(name) for name in names if name in values}


def _given(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _report(checkpoint: Path) -> None:
    if is_main_process():
        click.echo(f"Wrote {checkpoint}")
