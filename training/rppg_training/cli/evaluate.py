"""`rppg-edge evaluate`."""

import json
import re
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import click

from rppg_edge.cli.options import overwrite_option, require_outputs
from rppg_edge.engines.backends import BACKENDS
from rppg_edge.support.files import OutputKind, atomic_path, starts_with
from rppg_training.datasets import LabelOptions, find_recordings, select_split
from rppg_training.datasets.options import data_options
from rppg_training.datasets.splits import SPLITS
from rppg_training.evaluation.evaluate import TORCH_BACKENDS, evaluate, require_model
from rppg_training.evaluation.page import PAGE, write_page
from rppg_training.evaluation.report import FORMAT_VERSION, PLOT, PLOT_NAMES, PROTOCOLS, comparison_table

_RESULTS = OutputKind("result of evaluate", starts_with(rb'{"format_version": \d+, "models?": .*"protocol": '))
_LONGEST_OFFSET_S = 1e9


@click.command()
@data_options
@click.option(
    "--model",
    "models",
    multiple=True,
    default=["lite"],
    show_default=True,
    help="A checkpoint, an ONNX file, a shipped name, pos or chrom. Repeat it to compare models.",
)
@click.option(
    "--protocol",
    type=click.Choice(list(PROTOCOLS)),
    help="How rates are taken.  [default: clips for a known dataset, stream for a plain folder]",
)
@click.option("--split", type=click.Choice(SPLITS), default="test", show_default=True, help="Of a dataset with one.")
@click.option("--label-column", metavar="HEADING", help="The column that holds the sensor's rate.")
@click.option("--time-column", metavar="HEADING", help="The column that holds its times.")
@click.option(
    "--label-offset",
    "offset_s",
    type=click.FloatRange(-_LONGEST_OFFSET_S, _LONGEST_OFFSET_S),
    metavar="SECONDS",
    help="Add this to the labels' times: -8 if the sensor's clock is 8 s fast, or it answers 8 s late.",
)
@click.option("--backend", type=click.Choice([*BACKENDS, *TORCH_BACKENDS]), default="auto", show_default=True)
@click.option("--backbone-weights", metavar="FILE_OR_NAME", help="TDA-Phys's pretrained backbone, if it has moved.")
@click.option("--group-by", multiple=True, metavar="KEY", help="Group by this key only. May be repeated.")
@click.option("--ignore-boxes", is_flag=True, help="Detect faces even where the labels give their boxes.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of the table.")
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, writable=True, path_type=Path),
    help="A folder for report.html, results.json, and the Bland-Altman, waveform and spectrum plots.",
)
@overwrite_option
def command(
    data: tuple[Path, ...],
    cache_dir: Path | None,
    detector: str,
    workers: int | None,
    skip_unusable: bool,
    models: tuple[str, ...],
    protocol: str | None,
    split: str,
    label_column: str | None,
    time_column: str | None,
    offset_s: float | None,
    backend: str,
    backbone_weights: str | None,
    group_by: tuple[str, ...],
    ignore_boxes: bool,
    as_json: bool,
    output: Path | None,
    overwrite: bool,
) -> None:
    """Score models on labelled videos: error, bias, limits of agreement and coverage."""
    found = find_recordings(data, LabelOptions(label_column, time_column, offset_s))
    recordings = [replace(each, use_boxes=not ignore_boxes) for each in select_split(found, split)]
    keys = {"dataset", "subject"}.union(*(each.groups for each in recordings))
    # MMPD's conditions are known only once its files are read.
    if (unknown := set(group_by) - keys) and all(each.dataset != "mmpd" for each in recordings):
        known = ", ".join(sorted(keys))
        raise click.BadParameter(f"no recording has {min(unknown)!r}; use one of: {known}", param_hint="--group-by")
    for model in models:  # or a slip in the last name would show only after the others' runs
        require_model(model)
    plot_folders = _prepare(output, models, overwrite) if output else []

    run = partial(evaluate, backend=backend, backbone_weights=backbone_weights, detector=detector, cache_dir=cache_dir)
    reports = [run(recordings, model, protocol, workers=workers, skip_unusable=skip_unusable) for model in models]
    options: dict[str, object] = {"data": list(map(str, data)), "split": split, "ignore_boxes": ignore_boxes}
    options |= {"label_column": label_column, "time_column": time_column, "label_offset_s": offset_s}
    reports = [replace(report, options={**options, **report.options}) for report in reports]
    documents = [report.to_dict(group_by) for report in reports]
    tables = [report.to_table(group_by) for report in reports]
    if len(reports) > 1:
        documents = [{"format_version": FORMAT_VERSION, "models": documents}]
        tables.append(comparison_table(reports))
    document = json.dumps(documents[0], allow_nan=False)
    click.echo(document if as_json else "\n\n".join(tables))
    if not output:
        return
    with atomic_path(output / "results.json") as scratch:
        scratch.write_text(document + "\n")
    write_page(reports, output / "report.html", group_by)
    if plot_folders:
        from rppg_training.evaluation.plots import write_plots

        for report, folder in zip(reports, plot_folders, strict=True):
            write_plots(report, folder)
    plots = ", with the plots," if plot_folders else ", without PNG plots, which need `pip install matplotlib`,"
    click.echo(f"Wrote report.html and results.json{plots} to {output}", err=True)


def _prepare(output: Path, models: tuple[str, ...], overwrite: bool) -> list[Path]:
    """Make and check the folder for each model's plots; none without Matplotlib."""
    names = [f"{number}-{re.sub(r'[^A-Za-z0-9-]+', '_', Path(model).stem)}" for number, model in enumerate(models, 1)]
    folders = [] if not find_spec("matplotlib") else [output] if len(models) == 1 else [output / name for name in names]
    for folder in (output, *folders):
        folder.mkdir(parents=True, exist_ok=True)
    plots = [(folder / name, PLOT) for folder in folders for name in PLOT_NAMES]
    require_outputs((output / "results.json", _RESULTS), (output / "report.html", PAGE), *plots, overwrite=overwrite)
    return folders
