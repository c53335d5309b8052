"""Exports a clip network made elsewhere, from its ONNX file or its PyTorch module, as a checked step graph."""

import hashlib
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
import torch
from onnxscript import opset18, optimizer
from torch import Tensor, nn

from rppg_edge import InputError, ModelError
from rppg_edge.engines.check import TOLERANCES, check_stream, play_check_stream, pulse_error
from rppg_edge.engines.manifest import Manifest
from rppg_edge.engines.onnx_cpu import OnnxCpuEngine, open_session, usable_threads
from rppg_edge.support.arrays import Floats
from rppg_edge.support.files import atomic_path
from rppg_export.clip_graph import count_macs, wrap_in_windows
from rppg_export.clip_spec import ClipSpec, Windows
from rppg_export.exporter import ExportReport, append_manifest
from rppg_export.reference import evaluating, play_windows
from rppg_export.simplify import clear_notes
from rppg_export.step_graph import OPSET, quiet_exporter

_IR_VERSION = 10  # the newest that every supported ONNX Runtime reads
_CHECKED_STEPS = 3  # by the third, no window holds anything of the stream's start

RunClip = Callable[[Floats], Floats]


def export_clip_network(network: nn.Module | str | Path, path: str | Path, clip: ClipSpec) -> ExportReport:
    """Wrap and verify. The pulse is the network's first output. On any failure, `path` stays as it was."""
    path = Path(path)
    if isinstance(network, nn.Module):
        name, source, judge = type(network).__name__, {}, "PyTorch"
        layout, shape = clip.input_shape((None,) * 5, name)
        run = _module_runner(network)
        samples = _count_samples(run, layout, shape, name)
        model = _trace(network, shape)
    else:
        file = Path(network)
        if path.exists() and file.exists() and path.samefile(file):
            raise InputError(f"{path} is the source; give the output another name")
        model = _load(file)
        name, judge = file.stem, file.name
        source = {"file": file.name, "sha256": hashlib.sha256(file.read_bytes()).hexdigest()}
        layout, shape = clip.input_shape(_declared_shape(model, file), str(file))
        run = _file_runner(file)
        samples = _count_samples(run, layout, shape, str(file))

    windows = Windows(clip, layout, shape, samples)
    spec = windows.spec
    expected = play_windows(run, windows, check_stream(spec, _CHECKED_STEPS * spec.step_frames))
    if not np.isfinite(expected).all() or not expected.any():
        raise ModelError(
            f"{name} gives a constant, NaN or infinity for a clip; check its weights and its input scaling"
        )
    inner = _with_fixed_shapes(model, shape, name)
    settings = replace(clip, layout=layout, window_frames=shape[layout.index("t")], crop_px=spec.crop_px)
    manifest = Manifest(
        name,
        spec,
        provenance={"wrapped": source | asdict(settings)},
        macs_per_frame=count_macs(inner) // spec.step_frames,
        single_row=True,
    )
    with atomic_path(path) as scratch:
        # Types and shapes on every value, which the conversion to FP16 reads.
        scratch.write_bytes(onnx.shape_inference.infer_shapes(wrap_in_windows(inner, windows)).SerializeToString())
        manifest = append_manifest(scratch, manifest, expected)
        with OnnxCpuEngine(scratch) as engine:
            error = pulse_error(play_check_stream(engine, len(expected)), expected)
        if error > TOLERANCES["fp32"]:
            raise ModelError(
                f"wrapped, {name} differs from {judge} (error {error:.2g}, limit {TOLERANCES['fp32']:.2g}), so nothing "
                "was written; it must give the same answer each time, without dropout or other random numbers"
            )
    return ExportReport(path, manifest, len(expected), error, judge)


def _count_samples(run: RunClip, layout: str, shape: tuple[int, ...], origin: str) -> int:
    frames = shape[layout.index("t")]
    try:
        answer = run(np.zeros(shape, np.float32))
    except Exception as error:  # a stranger's network may raise anything
        raise ModelError(f"{origin} cannot take {shape} as {layout} ({_brief(error)}); check the sizes") from error
    if answer.size not in (frames, frames - 1) or answer.size not in answer.shape:
        raise ModelError(
            f"{origin} gives {answer.shape} for {frames} frames; its first output must be one sample a frame"
        )
    return answer.size


def _brief(error: Exception) -> str:
    while isinstance(error.__cause__, Exception):
        error = error.__cause__
    return " ".join(str(error).split())[:300] or type(error).__name__


def _load(file: Path) -> onnx.ModelProto:
    try:
        return onnx.load(file, format="protobuf")
    except Exception as error:  # protobuf's and onnx's share no other base
        raise ModelError(f"cannot read {file} as ONNX ({_brief(error)}); copy it again, with any side file") from error


def _clip_inputs(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    weights = {tensor.name for tensor in model.graph.initializer}  # old exporters list these as inputs too
    return [entry for entry in model.graph.input if entry.name not in weights]


def _declared_shape(model: onnx.ModelProto, file: Path) -> tuple[int | None, ...]:
    inputs = _clip_inputs(model)
    if len(inputs) != 1 or not model.graph.output:
        raise ModelError(f"{file} has {len(inputs)} inputs; a clip network takes only the clip")
    tensors = [entry.type.tensor_type for entry in (inputs[0], model.graph.output[0])]
    if any(tensor.elem_type != onnx.TensorProto.FLOAT for tensor in tensors):
        raise ModelError(f"{file} does not take and give float32; export it in FP32, and narrow the engine instead")
    return tuple(axis.dim_value if axis.dim_value > 0 else None for axis in tensors[0].shape.dim)


def _file_runner(file: Path) -> RunClip:
    session = open_session(file, usable_threads())
    output, name = session.get_outputs()[0].name, session.get_inputs()[0].name
    return lambda clip: np.asarray(session.run([output], {name: clip})[0])


class _FirstOutput(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, clip: Tensor) -> Tensor:
        answer = self.network(clip)
        if isinstance(answer, dict):
            answer = list(answer.values())
        first: Tensor = answer if isinstance(answer, Tensor) else answer[0]
        return first


def _device(network: nn.Module) -> torch.device:
    return next(network.parameters(), torch.empty(0)).device


def _module_runner(network: nn.Module) -> RunClip:
    def run(clip: Floats) -> Floats:
        with evaluating(network), torch.no_grad():
            return np.asarray(_FirstOutput(network)(torch.from_numpy(clip).to(_device(network))).cpu())

    return run


def _adaptive_average_pool(x: Any, output_size: Any) -> Any:
    """Many pulse networks end in one, and torch's exporter has no translation for it."""
    sides = list(x.shape)[2:]
    if any(side % size for side, size in zip(sides, output_size, strict=True)):
        raise ValueError(f"an adaptive pool from {sides} to {output_size} has uneven cells")
    kernel = [side // size for side, size in zip(sides, output_size, strict=True)]
    return opset18.AveragePool(x, kernel_shape=kernel, strides=kernel)


def _trace(network: nn.Module, shape: tuple[int, ...]) -> onnx.ModelProto:
    aten = torch.ops.aten
    pools = (aten.adaptive_avg_pool3d.default, aten._adaptive_avg_pool3d.default)
    try:
        with evaluating(network), quiet_exporter():
            program = torch.onnx.export(
                _FirstOutput(network).eval(),
                (torch.zeros(shape, device=_device(network)),),
                dynamo=True,
                verbose=False,
                opset_version=OPSET,
                custom_translation_table=dict.fromkeys(pools, _adaptive_average_pool),
            )
    except torch.onnx.OnnxExporterError as error:
        name = type(network).__name__
        raise ModelError(f"torch cannot export {name} ({_brief(error)}); rewrite that part, or give ONNX") from error
    assert program is not None
    return program.model_proto


def _with_fixed_shapes(model: onnx.ModelProto, shape: tuple[int, ...], name: str) -> ir.Model:
    """One input and one output, shape arithmetic folded away, and names that cannot clash with the wrapper's."""
    clip = onnx.helper.make_tensor_value_info(_clip_inputs(model)[0].name, onnx.TensorProto.FLOAT, shape)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    del model.graph.input[:], model.graph.output[1:], model.graph.value_info[:], model.metadata_props[:]
    model.graph.input.append(clip)
    model.ir_version = _IR_VERSION
    if next(entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")) < OPSET:
        try:
            model = onnx.version_converter.convert_version(model, OPSET)
        except Exception as error:  # its C++ raises several kinds
            raise ModelError(f"{name}'s operators are too old ({_brief(error)}); export it at opset {OPSET}") from error
    with quiet_exporter():
        model = optimizer.optimize(onnx.shape_inference.infer_shapes(model, data_prop=True))
    inner = ir.from_proto(onnx.compose.add_prefix(onnx.shape_inference.infer_shapes(model, data_prop=True), "clip."))
    clear_notes(inner)
    return inner
