"""An engine on disk: a plain TensorRT plan, and beside it a record of what it is and what it was built for."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path

from rppg_edge.engines.manifest import Manifest, require_version
from rppg_edge.errors import ModelError
from rppg_edge.support.files import OutputKind, atomic_path, starts_with

ENGINE_SUFFIXES = (".engine", ".plan", ".trt")
FORMAT_VERSION = 1


@dataclass(frozen=True)
class Target:
    """An engine runs only where all of this is the same."""

    tensorrt: str
    gpu: str
    architecture: str
    machine: str

    def __str__(self) -> str:
        return f"TensorRT {self.tensorrt} on {self.gpu} ({self.architecture}, {self.machine})"


@dataclass(frozen=True)
class EngineRecord:
    manifest: Manifest
    target: Target
    plugin_sha256: str | None  # None where the plan does not use the plugin
    step_ms: dict[str, float]  # one face's step, for each form of difference convolution that was built
    check_error: float

    def describe(self) -> str:
        cdc = "plugin" if self.plugin_sha256 else "fold"
        others = [f"--cdc {form} took {time_ms:.2f} ms" for form, time_ms in self.step_ms.items() if form != cdc]
        choice = f" with --cdc {cdc}" if others or self.plugin_sha256 else ""
        return "; ".join(
            [
                f"{self.manifest.model} in {self.manifest.precision} for {self.target}",
                f"error {self.check_error:.2g} against the known answers",
                f"{self.step_ms[cdc]:.2f} ms a step{choice}",
                *others,
            ]
        )


def record_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.json")


def write_engine(path: Path, plan: bytes | memoryview, record: EngineRecord) -> None:
    stored = asdict(record) | {"format_version": FORMAT_VERSION}
    stored["sha256"] = _digest(plan, stored)
    with atomic_path(record_path(path)) as record_scratch, atomic_path(path) as plan_scratch:
        plan_scratch.write_bytes(plan)
        record_scratch.write_text(json.dumps(stored), encoding="utf-8")


def read_engine(path: Path) -> tuple[bytes, EngineRecord]:
    """Raises ModelError for anything damaged, which TensorRT might crash on or run."""
    beside = record_path(path)
    if not path.is_file() or not beside.is_file():
        raise ModelError(f"an engine needs both {path} and {beside.name}, as `rppg-edge export` wrote them")
    try:
        stored = json.loads(beside.read_bytes())
        require_version(stored["format_version"], FORMAT_VERSION, beside)
        plan = path.read_bytes()
        if stored.pop("sha256") != _digest(plan, stored):
            raise ValueError("wrong checksum")
    except (KeyError, TypeError, ValueError) as error:
        raise ModelError(f"{path} or {beside.name} was damaged or changed after its export; export it again") from error
    manifest = Manifest.from_json(json.dumps(stored["manifest"]), beside)
    target = Target(**stored["target"])
    return plan, EngineRecord(manifest, target, stored["plugin_sha256"], stored["step_ms"], stored["check_error"])


def _digest(plan: bytes | memoryview, stored: dict[str, object]) -> str:
    digest = hashlib.sha256(plan)
    digest.update(json.dumps(stored, sort_keys=True).encode())
    return digest.hexdigest()


ENGINE_KIND = OutputKind("engine", read_engine)
RECORD_KIND = OutputKind("engine's record", starts_with(rb'\{"manifest": \{"model": '))
