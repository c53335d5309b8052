"""What each GPU backend wants of the one exported graph. An engine checks the result against the known answers."""

from pathlib import Path

from rppg_edge.engines.cuda.rewrites.channels_last import move_channels_last
from rppg_edge.engines.cuda.rewrites.editor import Editor
from rppg_edge.engines.cuda.rewrites.half import compute_in_half
from rppg_edge.engines.cuda.rewrites.launches import (
    assume_active,
    assume_no_reset,
    multiply_pointwise_convolutions,
    pool_rows_and_columns,
    separate_small_biases,
)
from rppg_edge.engines.cuda.rewrites.plugin import difference_convolutions, use_plugin
from rppg_edge.engines.cuda.rewrites.transformer import fuse_attention, fuse_gelus, fuse_residual_norms
from rppg_edge.engines.manifest import read_manifest

_FOR_ONNXRUNTIME = (
    assume_active,
    fuse_attention,
    fuse_gelus,
    fuse_residual_norms,
    multiply_pointwise_convolutions,
    pool_rows_and_columns,
    move_channels_last,
    separate_small_biases,
)


def graph_for_onnxruntime(path: Path, resets: bool = True) -> bytes:
    """It ignores `active`, and may store its state in another layout, which is the same with or without `resets`."""
    # The others are written for this project's networks, whose batch is open and whose every shape is known.
    rewrites = (assume_active,) if read_manifest(path).single_row else _FOR_ONNXRUNTIME
    return Editor(path).apply(*rewrites, *([] if resets else [assume_no_reset]))


def graph_for_tensorrt(path: Path, half: bool = False, plugin: bool = False, side_file: Path | None = None) -> bytes:
    """It keeps the exported inputs and outputs, and standard operators but for the plugin's."""
    rewrites = ([compute_in_half] if half else []) + ([use_plugin] if plugin else [])
    return Editor(path).apply(*rewrites, side_file=side_file)


def has_difference_convolutions(path: Path) -> bool:
    return any(difference_convolutions(Editor(path)))
