"""`rppg-edge build-c-api`."""

from pathlib import Path

import click

from rppg_capi.build import build_c_api
from rppg_edge.cli.options import overwrite_option


@click.command("build-c-api")
@click.option(
    "-o",
    "--output",
    "prefix",
    type=click.Path(file_okay=False, path_type=Path),
    required=True,
    help="The folder to put include/ and lib/ in.",
)
@overwrite_option
def command(prefix: Path, overwrite: bool) -> None:
    """Compile the C library for this Python environment, and install it if it starts.

    The header, a CMake package and a pkg-config file come with it. It needs CMake, a C++17 compiler, and
    Python's headers and shared library.
    """
    build_c_api(prefix, overwrite)
    folder = prefix.resolve()
    click.echo(f"Built. Use -DCMAKE_PREFIX_PATH={folder}, or PKG_CONFIG_PATH={folder / 'lib' / 'pkgconfig'}")
