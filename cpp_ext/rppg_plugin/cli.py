"""`rppg-edge build-plugin`."""

from pathlib import Path

import click

from rppg_plugin.build import build_kernel, build_plugin


@click.command("build-plugin")
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    help="Also put the library in this folder, for your own TensorRT program.",
)
@click.option(
    "--arch",
    "archs",
    multiple=True,
    help="Compute capability, such as 87 for Orin. Repeat it or use commas.  [default: all from 80 on]",
)
@click.option(
    "--tensorrt-root",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A TensorRT folder with include/NvInferRuntime.h.  [default: the system's]",
)
@click.option("--kernel-only", is_flag=True, help="Build just the kernel's C library, without TensorRT. Needs -o.")
def command(output: Path | None, archs: tuple[str, ...], tensorrt_root: Path | None, kernel_only: bool) -> None:
    """Compile the TensorRT plugin for TDA-Phys's difference convolution, and print its path.

    `rppg-edge export` and the tensorrt backend find it from then on. It needs nvcc and CMake, but no GPU.
    """
    if not kernel_only:
        click.echo(build_plugin(output, archs, tensorrt_root))
    elif output:
        click.echo(build_kernel(output, archs))
    else:
        raise click.UsageError("--kernel-only needs -o, the folder to put the library in")
