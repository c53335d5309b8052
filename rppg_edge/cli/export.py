"""`rppg-edge export`. Torch is imported only when there is a model to write."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import click

from rppg_edge.cli.options import Refusal, overwrite_option, require_outputs
from rppg_edge.engines.backends import TENSORRT
from rppg_edge.engines.clip_options import INPUT_SCALINGS, LAYOUTS, OUTPUT_KINDS
from rppg_edge.engines.cuda.engine_file import ENGINE_KIND, ENGINE_SUFFIXES, RECORD_KIND, record_path
from rppg_edge.engines.manifest import NoManifestError, read_manifest
from rppg_edge.engines.onnxruntime_loader import load_onnxruntime
from rppg_edge.engines.select import CHECKPOINT_SUFFIXES, find_model, shipped_models
from rppg_edge.support.files import OutputKind

if TYPE_CHECKING:
    from rppg_export import ExportReport

_MODEL_KIND = OutputKind("exported model", read_manifest)


@click.command()
@click.argument("source")
@click.option("-o", "path", type=click.Path(dir_okay=False, path_type=Path), help="File to write.  [required]")
@click.option(
    "--format",
    "file_format",
    type=click.Choice(["onnx", "tensorrt"]),
    help="Default: tensorrt for an output that ends in .engine, .plan or .trt, else onnx.",
)
@click.option("--precision", type=click.Choice(["fp32", "fp16"]), help="Default: fp32, or an ONNX file's own.")
@click.option(
    "--cdc",
    type=click.Choice(["fold", "plugin"]),
    help="How TensorRT runs TDA-Phys's difference convolutions. Default: the faster of those available.",
)
@click.option("--backbone-weights", metavar="FILE_OR_NAME", help="TDA-Phys's pretrained backbone, if it has moved.")
@click.option("--input", "input_scaling", type=click.Choice(INPUT_SCALINGS), help="A clip network's input scaling.")
@click.option("--output", "output_kind", metavar=f"[{'|'.join(OUTPUT_KINDS)}]", help="What a clip network gives.")
@click.option("--layout", type=click.Choice(LAYOUTS), help="Its input's axes. Default: by their sizes.")
@click.option("--window-frames", type=click.IntRange(1), help="Its input's length, if its file leaves that open.")
@click.option("--crop-px", type=click.IntRange(1), help="Its input's side, if its file leaves that open.")
@click.option("--crop-margin", type=float, help="Its crop's side over the face box's. Default: 1.5.")
@click.option("--frame-rate", "frame_rate_hz", type=float, help="The rate that it was trained at. Default: 30.")
@overwrite_option
def command(
    source: str,
    path: Path | None,
    file_format: str | None,
    precision: str | None,
    cdc: str | None,
    backbone_weights: str | None,
    overwrite: bool,
    **clip_options: Any,
) -> None:
    """Turn SOURCE into an ONNX model or a TensorRT engine, and check the result.

    SOURCE is a checkpoint from `train` or `finetune`, a shipped model's name, a Contrast-Phys state dict, or any clip
    network as plain ONNX, with --input and --output. For an engine it may also be an exported model, which needs no
    torch.
    """
    clip = {name: value for name, value in clip_options.items() if value is not None}
    if path is None and clip.get("output_kind") not in (None, *OUTPUT_KINDS):
        path = Path(clip.pop("output_kind"))  # with a file's name, --output is the long form of -o
    if path is None:
        raise click.UsageError("give the file to write, as -o NAME.onnx or -o NAME.engine")
    to_engine = _wants_engine(path, file_format)
    file = _find_source(source, to_engine, precision)
    if file.suffix.lower() in ENGINE_SUFFIXES:
        raise click.UsageError(f"{file} is already an engine; give its ONNX file or its checkpoint")
    outputs = [(path, ENGINE_KIND), (record_path(path), RECORD_KIND)] if to_engine else [(path, _MODEL_KIND)]
    require_outputs(*outputs, overwrite=overwrite, inputs=[file])
    is_onnx = file.suffix.lower() == ".onnx"
    exported = is_onnx and _has_manifest(file)
    if is_onnx and not exported:
        _require_clip_options(file, clip, backbone_weights, narrowed=precision == "fp16" and not to_engine)
    elif exported and (backbone_weights or clip or not to_engine):
        raise click.UsageError(f"{file} is already exported; give its checkpoint, or just `-o NAME.engine`")
    elif clip:
        raise click.UsageError(f"--input, --output and their like are for a clip network's ONNX file, unlike {file}")
    if cdc == "plugin" and not to_engine:
        raise click.UsageError("an ONNX file holds only standard operators; use --cdc plugin with `-o NAME.engine`")
    if cdc == "plugin" and not exported and precision != "fp16":
        raise click.UsageError("the plugin computes in fp16; add --precision fp16, or use --cdc fold")

    if not to_engine:
        click.echo(_write_model(file, path, precision, backbone_weights, clip).describe())
        return

    from rppg_edge.engines.cuda.engine_cache import export_engine
    from rppg_edge.engines.cuda.probe import require, tensorrt_problem

    require(TENSORRT, tensorrt_problem())
    # Beside the output, since the system's scratch folder is often memory, and a model may be 4 GB.
    with TemporaryDirectory(dir=path.parent, prefix=".partial-") as folder:
        model = file if exported else Path(folder) / "model.onnx"
        if not exported:
            click.echo(_write_model(file, model, precision, backbone_weights, clip).describe_error())
        click.echo(f"Wrote {path}: {export_engine(model, path, precision, cdc).describe()}")


def _has_manifest(file: Path) -> bool:
    try:
        read_manifest(file)
    except NoManifestError:
        return False
    return True


def _require_clip_options(file: Path, clip: dict[str, Any], backbone_weights: str | None, narrowed: bool) -> None:
    """Neither has a default, because a wrong guess would still run, and give wrong rates."""
    if "input_scaling" not in clip or clip.get("output_kind") not in OUTPUT_KINDS:
        raise Refusal(
            f"{file} is a network made elsewhere; say how it was trained, with "
            f"--input {'|'.join(INPUT_SCALINGS)} and --output {'|'.join(OUTPUT_KINDS)}"
        )
    if backbone_weights:
        raise Refusal(f"{file} holds all its weights; leave out --backbone-weights")
    if narrowed:
        raise Refusal("a wrapped network stays in fp32; use --precision fp16 with `-o NAME.engine`")


def _wants_engine(output: Path, file_format: str | None) -> bool:
    """`measure` tells a model's kind by its name, so the two must agree."""
    suffix = output.suffix.lower()
    to_engine = file_format == "tensorrt" if file_format else suffix in ENGINE_SUFFIXES
    if to_engine != (suffix in ENGINE_SUFFIXES) or suffix in CHECKPOINT_SUFFIXES:
        wanted = ENGINE_SUFFIXES[0] if to_engine else ".onnx"
        raise click.UsageError(f"{output} has the ending of another kind of file; use {output.with_suffix(wanted)}")
    return to_engine


def _find_source(checkpoint: str, to_engine: bool, precision: str | None) -> Path:
    """For an engine, a shipped model's ONNX file spares the need for torch, unless it has too few bits."""
    shipped = shipped_models(".onnx").get(checkpoint)
    if shipped and to_engine and (precision != "fp32" or read_manifest(shipped).precision == "fp32"):
        return shipped
    return find_model(checkpoint, ".safetensors")


def _write_model(
    file: Path, output: Path, precision: str | None, backbone_weights: str | None, clip: dict[str, Any]
) -> "ExportReport":
    from rppg_export import ClipSpec, export_clip_network, export_onnx
    from rppg_training.checkpoints import load_checkpoint

    load_onnxruntime()  # the check needs it, so say now if it cannot run
    if clip:
        spec = ClipSpec(**clip)
        click.echo(f"Wrapping {file} and checking the result against it...", err=True)
        return export_clip_network(file, output, spec)
    network = load_checkpoint(file, backbone_weights)
    click.echo(f"Exporting {network.name} and checking it against PyTorch...", err=True)
    return export_onnx(network, output, precision or "fp32")
