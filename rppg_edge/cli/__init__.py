"""The `rppg-edge` command. Each subcommand is imported only when it is called."""

import gc
import os
import sys
from importlib import import_module

import click

from rppg_edge import __version__
from rppg_edge.cli.options import refuse_repeated_options
from rppg_edge.errors import BackendError, RppgError

# name: (module that defines `command`, extra that it needs, summary)
_COMMANDS = {
    "demo": ("rppg_edge.cli.demo", "", "Make a clip with a known pulse and measure it."),
    "measure": ("rppg_edge.cli.measure", "", "Read heart rate from a file, folder, camera or stream."),
    "view": ("rppg_edge.cli.view", "", "Serve a live page with video, waveform and vitals."),
    "serve": ("rppg_edge.cli.serve", "mqtt", "Run many cameras as a service, over HTTP and MQTT."),
    "record": ("rppg_edge.cli.record", "", "Save lossless video with its true timestamps."),
    "bench": ("rppg_edge.cli.bench", "", "Time each stage on this machine."),
    "doctor": ("rppg_edge.cli.doctor", "", "Check what is installed and what works."),
    "export": ("rppg_edge.cli.export", "export", "Turn a checkpoint into ONNX or a TensorRT engine."),
    "build-plugin": ("rppg_plugin.cli", "", "Compile the TensorRT plugin."),
    "build-c-api": ("rppg_capi.cli", "", "Compile the C library, with its header, CMake package and pkg-config file."),
    "synth": ("rppg_training.cli.synth", "train", "Write labelled synthetic face videos."),
    "train": ("rppg_training.cli.train", "train", "Train a model."),
    "finetune": ("rppg_training.cli.finetune", "train", "Adapt a model to a camera's footage."),
    "evaluate": ("rppg_training.cli.evaluate", "", "Score a model on labelled videos."),
}
_LEFT_OUT_WHEN_EMBEDDED = ("av", "filelock", "joblib", "tomli", "tqdm")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = import_module(_COMMANDS[cmd_name][0]).command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, _, summary) in _COMMANDS.items()])

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        ctx.meta["command"] = args[0]
        name, command, rest = super().resolve_command(ctx, args)
        if command:
            refuse_repeated_options(command, rest)
        return name, command, rest

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except ModuleNotFoundError as error:
            name = ctx.meta["command"]
            extra = _COMMANDS[name][1]
            target = f'".[{extra}]"' if extra else "."
            remedy = f"`pip install {target}` in the rppg-edge folder"
            if error.name in _LEFT_OUT_WHEN_EMBEDDED:  # installing ours again would replace the maker's OpenCV
                remedy = f"`pip install {error.name}`"
            raise BackendError(f"{name} needs the package {error.name}; run {remedy}") from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def cli() -> None:
    """Heart rate from a face."""


def main() -> None:
    # OpenCV's workers would spin between frames. This reaches child processes too, and is safer than setNumThreads.
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
    try:
        cli()
    except Exception as error:
        if os.environ.get("RPPG_EDGE_DEBUG"):
            raise
        cause = " ".join(str(error).split())
        if not isinstance(error, RppgError | OSError):
            cause = f"{type(error).__name__}: {cause} (set RPPG_EDGE_DEBUG=1 for the traceback)"
        click.echo(f"Error: {cause}", err=True)
        sys.exit(1)
    finally:
        if "triton" not in sys.modules:  # which torch loads, and which would list its frozen objects as leaks
            gc.freeze()  # or Python would search every library's objects for cycles, only to exit
