"""`rppg-edge export`. Torch is imported only when there is a checkpoint to trace."""

from pathlib import Path
from tempfile import TemporaryDirectory

import click

from rppg_edge.cli.options import overwrite_option, require_outputs
from rppg_edge.engines.backends import TENSORRT
from rppg_edge.engines.cuda.engine_file import ENGINE_KIND, ENGINE_SUFFIXES, RECORD_KIND, record_path
from rppg_edge.engines.manifest import read_manifest
from rppg_edge.engines.select import CHECKPOINT_SUFFIXES, find_model, shipped_models
from rppg_edge.files import OutputKind

_MODEL_KIND = OutputKind("exported model", read_manifest)


@click.command()
@click.argument("checkpoint")
@click.option("-o", "--output", required=True, type=click.Path(dir_okay=False, path_type=Path), help="File to write.")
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
@overwrite_option
def command(
    checkpoint: str,
    output: Path,
    file_format: str | None,
    precision: str | None,
    cdc: str | None,
    backbone_weights: str | None,
    overwrite: bool,
) -> None:
    """Turn CHECKPOINT into an ONNX model or a TensorRT engine, and check the result.

    CHECKPOINT is a file from `train` or `finetune`, a shipped model's name, or a Contrast-Phys state dict.
    For an engine it may also be an exported ONNX file, which needs no torch.
    """
    to_engine = _wants_engine(output, file_format)
    source = _find_source(checkpoint, to_engine, precision)
    exported = source.suffix.lower() == ".onnx"
    if source.suffix.lower() in ENGINE_SUFFIXES:
        raise click.UsageError(f"{source} is already an engine; give its ONNX file or its checkpoint")
    outputs = [(output, ENGINE_KIND), (record_path(output), RECORD_KIND)] if to_engine else [(output, _MODEL_KIND)]
    require_outputs(*outputs, overwrite=overwrite, inputs=[source])
    if exported and (backbone_weights or not to_engine):
        raise click.UsageError(f"{source} is already exported; give its checkpoint, or just `-o NAME.engine`")
    if cdc == "plugin" and not to_engine:
        raise click.UsageError("an ONNX file holds only standard operators; use --cdc plugin with `-o NAME.engine`")
    if cdc == "plugin" and not exported and precision != "fp16":
        raise click.UsageError("the plugin computes in fp16; add --precision fp16, or use --cdc fold")

    if not to_engine:
        _export_checkpoint(source, output, precision, backbone_weights)
        return

    from rppg_edge.engines.cuda.engine_cache import export_engine
    from rppg_edge.engines.cuda.probe import require, tensorrt_problem

    require(TENSORRT, tensorrt_problem())
    # Beside the output, since the system's scratch folder is often memory, and a model may be 4 GB.
    with TemporaryDirectory(dir=output.parent, prefix=".partial-") as folder:
        model = source if exported else Path(folder) / "model.onnx"
        if not exported:
            _export_checkpoint(source, model, precision, backbone_weights, keep=False)
        click.echo(f"Wrote {output}: {export_engine(model, output, precision, cdc).describe()}")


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


def _export_checkpoint(
    source: Path, output: Path, precision: str | None, backbone_weights: str | None, keep: bool = True
) -> None:
    from rppg_export import export_onnx
    from rppg_training.checkpoints import load_checkpoint

    network = load_checkpoint(source, backbone_weights)
    click.echo(f"Exporting {network.name} and checking it against PyTorch...", err=True)
    report = export_onnx(network, output, precision or "fp32")
    click.echo(report.describe() if keep else report.describe_error())
