"""`rppg-edge build-plugin`."""

from pathlib import Path

import click

from rppg_edge.cli.options import overwrite_option, require_outputs
from rppg_edge.engines.cuda.plugin.library import PLUGIN_FILE
from rppg_edge.support.files import OutputKind
from rppg_plugin.build import KERNEL_FILE, KERNEL_HEADER, build_kernel, build_plugin

# Both libraries export this function, and the header declares it.
_BUILT = OutputKind("build of the kernel", lambda path: b"rppg_tdconv_workspace_bytes" in path.read_bytes())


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
@overwrite_option
def command(
    output: Path | None, archs: tuple[str, ...], tensorrt_root: Path | None, kernel_only: bool, overwrite: bool
) -> None:
    """Compile the TensorRT plugin for TDA-Phys's difference convolution, and print its path.

    `rppg-edge export` and the tensorrt backend find it from then on. It needs nvcc and CMake, but no GPU.
    """
    if output and output.is_dir():
        names = (KERNEL_FILE, KERNEL_HEADER) if kernel_only else (PLUGIN_FILE,)
        require_outputs(*((output / name, _BUILT) for name in names), overwrite=overwrite)
    if not kernel_only:
        click.echo(build_plugin(output, archs, tensorrt_root))
    elif output:
        click.echo(build_kernel(output, archs))
    else:
        raise click.UsageError("--kernel-only needs -o, the folder to put the library in")
