"""`rppg-edge evaluate`."""

import json
from dataclasses import replace
from pathlib import Path

import click

from rppg_edge.cli.options import overwrite_option, require_outputs
from rppg_edge.engines.backends import BACKENDS
from rppg_edge.files import OutputKind, atomic_path, starts_with
from rppg_training.datasets import find_recordings, select_split
from rppg_training.datasets.options import data_options
from rppg_training.datasets.splits import SPLITS
from rppg_training.evaluation.evaluate import TORCH_BACKENDS, evaluate
from rppg_training.evaluation.report import PROTOCOLS

_RESULTS = OutputKind("result of evaluate", starts_with(rb'{"format_version": \d+, "model": .*"protocol": '))


@click.command()
@data_options
@click.option("--model", default="lite", show_default=True, help="A checkpoint, an ONNX file, a shipped name or pos.")
@click.option(
    "--protocol",
    type=click.Choice(list(PROTOCOLS)),
    help="How rates are taken.  [default: clips for a known dataset, stream for a plain folder]",
)
@click.option("--split", type=click.Choice(SPLITS), default="test", show_default=True, help="Of a dataset with one.")
@click.option("--backend", type=click.Choice([*BACKENDS, *TORCH_BACKENDS]), default="auto", show_default=True)
@click.option("--backbone-weights", metavar="FILE_OR_NAME", help="TDA-Phys's pretrained backbone, if it has moved.")
@click.option("--group-by", multiple=True, metavar="KEY", help="Group by this key only. May be repeated.")
@click.option("--ignore-boxes", is_flag=True, help="Detect faces even where the labels give their boxes.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of the table.")
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, writable=True, path_type=Path),
    help="A folder for results.json and the Bland-Altman, waveform and spectrum plots.",
)
@overwrite_option
def command(
    data: tuple[Path, ...],
    cache_dir: Path | None,
    detector: str,
    workers: int | None,
    skip_unusable: bool,
    model: str,
    protocol: str | None,
    split: str,
    backend: str,
    backbone_weights: str | None,
    group_by: tuple[str, ...],
    ignore_boxes: bool,
    as_json: bool,
    output: Path | None,
    overwrite: bool,
) -> None:
    """Score a model on labelled videos: MAE, RMSE, r, SNR and coverage."""
    recordings = [replace(each, use_boxes=not ignore_boxes) for each in select_split(find_recordings(data), split)]
    keys = {"dataset", "subject"}.union(*(each.groups for each in recordings))
    # MMPD's conditions are known only once its files are read.
    if (unknown := set(group_by) - keys) and all(each.dataset != "mmpd" for each in recordings):
        known = ", ".join(sorted(keys))
        raise click.BadParameter(f"no recording has {min(unknown)!r}; use one of: {known}", param_hint="--group-by")
    if output:
        from rppg_training.evaluation.plots import PLOT, PLOT_NAMES, write_plots

        output.mkdir(parents=True, exist_ok=True)
        plots = [(output / name, PLOT) for name in PLOT_NAMES]
        require_outputs((output / "results.json", _RESULTS), *plots, overwrite=overwrite)
    report = evaluate(
        recordings,
        model,
        protocol,
        backend=backend,
        backbone_weights=backbone_weights,
        detector=detector,
        cache_dir=cache_dir,
        workers=workers,
        skip_unusable=skip_unusable,
    )
    document = json.dumps(report.to_dict(group_by), allow_nan=False)
    click.echo(document if as_json else report.to_table(group_by))
    if output:
        with atomic_path(output / "results.json") as scratch:
            scratch.write_text(document + "\n")
        write_plots(report, output)
        click.echo(f"Wrote results.json and three plots to {output}", err=True)
