"""`rppg-edge bench`."""

import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from rppg_edge.cli.options import OutputFile, detector_option, engine_options, overwrite_option, require_outputs
from rppg_edge.errors import BackendError, InputError
from rppg_edge.support.files import OutputKind, atomic_path, starts_with

_PLOT = OutputKind("plot from bench", starts_with(rb'<svg [^>]*aria-label="ms a call: '))
_SIZES = {"480p": "640x480", "720p": "1280x720", "1080p": "1920x1080", "4k": "3840x2160"}
_INPUTS = ("h264", "bgr", "rgb", "bgra", "rgba", "nv12", "nv21", "i420", "yuyv", "gray")
_UNTRAINED = ("tda-phys-tiny", "tda-phys-small", "tda-phys-base", "tda-phys-giant")


def _size(context: click.Context, parameter: click.Parameter, text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,5})x(\d{1,5})", _SIZES.get(text.lower(), text.lower()))
    if not match:
        raise click.BadParameter(f"give WIDTHxHEIGHT, or one of {', '.join(_SIZES)}")
    return int(match[1]), int(match[2])


@click.command(
    epilog=f"--model also takes a checkpoint, or {', '.join(_UNTRAINED)}, which are timed on random weights. "
    "Exporting these needs the export extra."
)
@click.argument("video", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@engine_options
@click.option("--precision", type=click.Choice(["fp32", "fp16"]), help="By default the model file's own, or fp32.")
@detector_option
@click.option("--size", default="720p", show_default=True, callback=_size, help=f"WxH, {', '.join(_SIZES)}.")
@click.option("--faces", type=click.IntRange(0, 256), default=1, show_default=True, help="How many are in view.")
@click.option("--face-px", type=click.IntRange(1), help="A face's size. By default up to half the shorter side.")
@click.option(
    "--input",
    "input_format",
    type=click.Choice(_INPUTS),
    default="h264",
    show_default=True,
    help="A file to decode, or a camera's pixel format.",
)
@click.option("--seconds", type=click.IntRange(1, 3600), default=30, show_default=True, help="Of video to time.")
@click.option(
    "--cameras",
    type=click.IntRange(1, 256),
    help="Run this many streams at once, as `serve` would, and report how many keep up and their latency.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object instead of the table.")
@click.option("--plot", "plot_path", type=OutputFile(".svg"), help="Also draw the stages' times in this SVG file.")
@overwrite_option
def command(
    video: Path | None,
    model: str,
    backend: str,
    precision: str | None,
    detector: str,
    size: tuple[int, int],
    faces: int,
    face_px: int | None,
    input_format: str,
    seconds: int,
    cameras: int | None,
    as_json: bool,
    plot_path: Path | None,
    overwrite: bool,
) -> None:
    """Time each stage on this machine, on your own VIDEO or else on drawn faces."""
    from rppg_edge.bench import table
    from rppg_edge.bench.run import Settings, run_bench
    from rppg_edge.bench.scene import Scene

    given = click.get_current_context().get_parameter_source
    if video and any(given(name) is not click.core.ParameterSource.DEFAULT for name in ("size", "faces", "face_px")):
        raise click.UsageError("--size, --faces and --face-px describe the drawn scene; leave them out with a VIDEO")
    require_outputs((plot_path, _PLOT), overwrite=overwrite)
    try:
        scene = Scene(*size, faces, face_px)
    except InputError as error:
        raise click.UsageError(str(error)) from error
    with TemporaryDirectory() as folder:
        runnable = _runnable(model, backend, precision, Path(folder))
        click.echo(f"Warming up, then timing {seconds} s of video...", err=True)
        settings = Settings(scene, runnable, backend, detector, input_format, seconds, video=video)
        report = run_bench(replace(settings, cameras=cameras, live_s=seconds) if cameras else settings)
    click.echo(json.dumps(report) if as_json else table.as_text(report))
    if plot_path:
        with atomic_path(plot_path) as scratch:
            scratch.write_text(table.as_svg(report), encoding="utf-8")


def _runnable(model: str, backend: str, precision: str | None, folder: Path) -> str:
    """The model as `Monitor` takes it, exported into `folder` if there is no such file yet."""
    from rppg_edge.engines.cuda import probe
    from rppg_edge.engines.manifest import read_manifest
    from rppg_edge.engines.select import CHECKPOINT_SUFFIXES, CLASSICAL_MODELS, WEIGHTS_DIR, find_model

    shipped = model in {path.stem for path in WEIGHTS_DIR.glob("*.onnx")}
    untrained = model in _UNTRAINED
    if not untrained and Path(model).suffix.lower() not in CHECKPOINT_SUFFIXES:
        if precision is None:
            return model
        if model in CLASSICAL_MODELS or find_model(model).suffix != ".onnx":
            raise InputError(f"the precision of {model} is fixed; leave out --precision")
        if read_manifest(find_model(model)).precision == precision:
            return model
        if not shipped:
            raise InputError(f"{model} is not {precision}; give its checkpoint, or leave out --precision")

    probe.require(backend, probe.backend_problem(backend))  # before the slow export
    click.echo(f"Exporting {model}{' with random weights' if untrained else ''}...", err=True)
    path = str(folder / "model.onnx")
    arguments = "random" if untrained else "trained", model, path, precision or "fp32"
    exporter = subprocess.run([sys.executable, "-m", "rppg_export.timing", *arguments], capture_output=True, text=True)
    if exporter.returncode:
        cause = exporter.stderr.strip().rpartition("\n")[2] or "it was killed, most likely for lack of memory"
        remedy = '; run `pip install ".[export]"` in the rppg-edge folder' if "ModuleNotFoundError" in cause else ""
        raise BackendError(f"cannot export {model}: {cause}{remedy}")
    return path
