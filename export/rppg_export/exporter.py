"""Writes a network as a step graph with its manifest, and keeps the file only if it gives PyTorch's answers."""

import gc
import json
import math
import secrets
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir

from rppg_edge import InputError, ModelError
from rppg_edge.engines.check import TOLERANCES, check_stream, play_check_stream, pulse_error
from rppg_edge.engines.manifest import METADATA_KEY, Manifest, StreamSpec, compute_checksum, read_manifest
from rppg_edge.engines.onnx_cpu import OnnxCpuEngine, open_session, usable_threads, zero_inputs
from rppg_edge.engines.state import is_state, next_of
from rppg_edge.support.arrays import Floats
from rppg_edge.support.files import atomic_path
from rppg_export.reference import evaluating, play_half_network, play_network
from rppg_export.step_graph import trace_step_graph
from rppg_training.networks.streaming import Network

_INLINE_WEIGHT_BYTES = 1 << 30  # well under the 2 GB at which an ONNX file cannot be parsed
# Streams are as long as these budgets of multiply-adds allow, up to these frames past the model's delay.
_CHECK_MACS, _CHECK_FRAMES = 100e9, 600  # played once, at export
_KNOWN_MACS, _KNOWN_FRAMES = 30e9, 64  # stored, and played each time a GPU engine starts


@dataclass(frozen=True)
class ExportReport:
    path: Path
    manifest: Manifest
    checked_frames: int
    error: float  # the worst `pulse_error`
    reference: str = "PyTorch"  # whose answers, in FP32, that is against

    def describe(self) -> str:
        manifest = self.manifest
        beside = f" and {manifest.weights_file}" if manifest.weights_file else ""
        return (
            f"Wrote {self.path}{beside}: {manifest.model}, {manifest.precision}, "
            f"delay {manifest.spec.delay_frames / manifest.spec.frame_rate_hz:.2f} s.\n{self.describe_error()}"
        )

    def describe_error(self) -> str:
        return (
            f"Error against {self.reference} over {self.checked_frames} frames: {self.error:.1e} of the pulse's size "
            f"(limit {TOLERANCES[self.manifest.precision]:.0e})."
        )


def export_onnx(network: Network, path: str | Path, precision: str = "fp32") -> ExportReport:
    """Export and verify. On any failure, whatever was at `path` stays as it was."""
    if not isinstance(network, Network):
        raise InputError(f"{type(network).__name__} is not a streaming network of ours; use export_clip_network for it")
    if precision not in TOLERANCES:
        raise InputError(f"there is no precision {precision!r}; use one of: {', '.join(TOLERANCES)}")
    path = Path(path).resolve() if Path(path).is_symlink() else Path(path)  # weights lie beside the true file
    replaced_weights = None
    with suppress(ModelError):
        replaced_weights = read_manifest(path).weights_file
    # A name of its own for each export's weights makes renaming the model the one step that changes anything.
    weights = path.with_name(f"{path.stem}.{secrets.token_hex(4)}.weights")
    try:
        with atomic_path(path) as scratch:
            manifest, expected = write_step_graph(network, scratch, precision, weights.name)
            error = _verify(network, scratch, manifest, expected)
    except BaseException:
        weights.unlink(missing_ok=True)
        raise
    if replaced_weights and replaced_weights.startswith(f"{path.stem}.") and replaced_weights.endswith(".weights"):
        path.with_name(Path(replaced_weights).name).unlink(missing_ok=True)
    return ExportReport(path, manifest, len(expected), error)


def write_step_graph(network: Network, path: Path, precision: str, weights_name: str) -> tuple[Manifest, Floats]:
    """Write the file without verifying it. Also returns PyTorch's answer to the long check stream."""
    model, macs_per_frame = trace_step_graph(network.for_export(precision == "fp16"))
    weight_bytes = sum(value.const_value.nbytes for value in model.graph.initializers.values() if value.const_value)
    weights_file = weights_name if weight_bytes > _INLINE_WEIGHT_BYTES else None
    ir.save(model, path, format="protobuf", external_data=weights_file)
    del model
    gc.collect()  # the graph's cycles may hold gigabytes of weights

    spec = network.spec
    frame_count = _stream_length(spec, _CHECK_MACS / max(macs_per_frame, 1), _CHECK_FRAMES)
    with evaluating(network):
        expected = play_network(network, check_stream(spec, frame_count))
    if not np.isfinite(expected).all():
        raise ModelError(f"{network.name} gives NaN or infinity in PyTorch; its training diverged, so train it again")
    known_count = _stream_length(spec, _KNOWN_MACS / max(macs_per_frame, 1), _KNOWN_FRAMES)
    manifest = Manifest(
        network.name,
        spec,
        precision,
        dict(network.calibration),
        # A figure that training could not compute may be NaN, which JSON lacks.
        json.loads(json.dumps(network.provenance), parse_constant=lambda _: None),
        macs_per_frame=macs_per_frame,
        weights_file=weights_file,
    )
    return append_manifest(path, manifest, expected[:known_count]), expected


def append_manifest(path: Path, manifest: Manifest, known_pulse: Floats) -> Manifest:
    """Complete the manifest with the known answers and the checksum, and add it to the file."""
    answers = tuple(float(f"{value:.9g}") for value in known_pulse)
    manifest = replace(manifest, known_pulse=answers, checksum=compute_checksum(path, manifest.weights_file))
    # Protobuf merges messages that follow one another, so the graph need not be written again.
    entry = onnx.StringStringEntryProto(key=METADATA_KEY, value=manifest.to_json())
    with path.open("ab") as file:
        file.write(onnx.ModelProto(metadata_props=[entry]).SerializeToString())
    return manifest


def _stream_length(spec: StreamSpec, affordable_frames: float, most_frames: int) -> int:
    """Whole steps, and at least one past the delay, by which time every piece of state has been used."""
    frames = spec.delay_frames + max(spec.step_frames, min(affordable_frames - spec.delay_frames, most_frames))
    return math.ceil(frames / spec.step_frames) * spec.step_frames


def _verify(network: Network, path: Path, manifest: Manifest, expected: Floats) -> float:
    with OnnxCpuEngine(path) as engine:
        errors = {"in ONNX Runtime": pulse_error(play_check_stream(engine, len(expected)), expected)}
    first = _play_beside_idle_row(path, manifest.spec)
    errors["beside an idle face"] = pulse_error(np.concatenate([first, expected[len(first) :]]), expected)
    if manifest.precision == "fp16":
        rounded = play_half_network(network.for_export(True), check_stream(manifest.spec, len(expected)))
        errors["with FP16 activations"] = pulse_error(rounded, expected)
    limit = TOLERANCES[manifest.precision]
    for where, error in errors.items():
        if error > limit:
            remedy = "export it in fp32" if manifest.precision == "fp16" else "please report this"
            raise ModelError(
                f"{manifest.model} differs from PyTorch {where} (error {error:.2g}, limit {limit:.2g}), "
                f"so nothing was written; {remedy}"
            )
    return max(errors.values())


def _play_beside_idle_row(path: Path, spec: StreamSpec) -> Floats:
    """One step of two rows on stale state: the reset row must ignore it, and the inactive row must keep it."""
    session = open_session(path, usable_threads(), rows=2)
    inputs = zero_inputs(session)
    states = [name for name in inputs if is_state(name)]
    for name in states:
        inputs[name] += 3
    inputs["frames"][1] = next(check_stream(spec, spec.step_frames))
    inputs["active"][1] = inputs["reset"][1] = True
    pulse, *following = session.run(["pulse", *(next_of(name) for name in states)], inputs)
    kept = all((state[0] == 3).all() for state in following)
    return np.asarray(pulse[1] if kept else pulse[1] * np.nan)
