"""What a step graph says about itself, so that the runtime needs to know no architecture."""

import json
import math
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, BinaryIO

from rppg_edge.engines.protobuf import walk
from rppg_edge.errors import ModelError

FORMAT_VERSION = 1
METADATA_KEY = "rppg_edge.manifest"
BATCH_AXIS = "batch"
# Under this many multiply-adds a frame, waking a thread or a GPU costs about as much as it saves.
SMALL_MODEL_MACS = 20_000_000

# Field numbers in ONNX's ModelProto and in its key-value entries.
_GRAPH, _METADATA, _KEY, _VALUE = 7, 14, 1, 2
_CHUNK_BYTES = 1 << 22


class NoManifestError(ModelError):
    """A whole ONNX file that `rppg-edge export` did not write."""


@dataclass(frozen=True)
class StreamSpec:
    """How a network wants its frames, and when it answers."""

    frame_rate_hz: float
    crop_px: int
    crop_margin: float  # the crop's side over the face box's side
    step_frames: int
    delay_frames: int  # output sample n belongs to input frame n - delay_frames

    def __post_init__(self) -> None:
        counts = (self.crop_px - 1, self.step_frames - 1, self.delay_frames)
        sizes = (self.frame_rate_hz, self.crop_margin)
        if not all(isinstance(n, int) and n >= 0 for n in counts) or not all(0 < x < math.inf for x in sizes):
            raise ValueError(f"impossible {self}")

    @property
    def step_shape(self) -> tuple[int, int, int, int]:
        """Of one row's frames in one call."""
        return (self.step_frames, self.crop_px, self.crop_px, 3)


@dataclass(frozen=True)
class Manifest:
    model: str
    spec: StreamSpec
    precision: str = "fp32"
    # Logistic weights by feature name, read by the trust code. Empty where the output's size means nothing.
    calibration: dict[str, float] = field(default_factory=dict)
    provenance: dict[str, Any] = field(default_factory=dict)
    known_pulse: tuple[float, ...] = ()  # the right output for the seeded check stream
    macs_per_frame: int = 0  # multiply-adds, by which a backend and its threads are chosen
    weights_file: str | None = None  # the name of the file beside this one, for weights past ONNX's 2 GB
    checksum: int | None = None  # see `compute_checksum`
    single_row: bool = False  # its batch must be one: a network made elsewhere may mix or fix its rows
    format_version: int = FORMAT_VERSION

    def to_json(self) -> str:
        return json.dumps(asdict(self), allow_nan=False)

    @classmethod
    def from_json(cls, text: str | bytes, origin: Path) -> "Manifest":
        """Keys that this release does not know are ignored: a change that matters raises the version."""
        try:
            stored = json.loads(text)
            require_version(stored["format_version"], FORMAT_VERSION, origin)
            values = {entry.name: stored[entry.name] for entry in fields(cls) if entry.name in stored}
            values["spec"] = StreamSpec(**{entry.name: stored["spec"][entry.name] for entry in fields(StreamSpec)})
            values["known_pulse"] = tuple(map(float, stored["known_pulse"]))
            values["calibration"] = {name: float(weight) for name, weight in dict(stored["calibration"]).items()}
            return cls(**values)
        except (KeyError, TypeError, ValueError) as error:
            raise ModelError(f"{origin} has a damaged manifest ({error!r}); export it again") from error


def require_version(stored: int, newest: int, origin: Path) -> None:
    if stored > newest:
        raise ModelError(f"{origin} has format {stored}, and this release reads up to {newest}; upgrade rppg-edge")


def read_manifest(path: str | Path) -> Manifest:
    """Read an exported model's manifest, seeking past its graph and weights."""
    path = Path(path)
    if not path.is_file():
        raise ModelError(f"there is no model file at {path}; check the path")
    with path.open("rb") as file:
        try:
            for number, size in _sized_fields(file, path.stat().st_size):
                if number == _METADATA:
                    entry = {part: file.read(length) for part, length in _sized_fields(file, file.tell() + size)}
                    if entry.get(_KEY) == METADATA_KEY.encode():
                        return Manifest.from_json(entry.get(_VALUE, b""), path)
        except ValueError as error:
            raise ModelError(f"{path} is cut short or is not an ONNX file; make one with `rppg-edge export`") from error
    raise NoManifestError(
        f"{path} has no rppg-edge manifest; if it is a clip network, wrap it with "
        "`rppg-edge export FILE -o model.onnx --input ... --output ...`"
    )


def compute_checksum(path: Path, weights_file: str | None) -> int:
    """CRC-32 of the serialised graph and then of the weights file. Metadata is left out, as it holds the result."""
    checksum = 0
    with path.open("rb") as file:
        for number, size in _sized_fields(file, path.stat().st_size):
            if number == _GRAPH:
                checksum = _extend_checksum(checksum, file, size)
    if weights_file:
        weights = path.parent / Path(weights_file).name
        if not weights.is_file():
            raise ModelError(f"{path} keeps its weights in {weights.name}, which is missing; copy the two together")
        with weights.open("rb") as file:
            checksum = _extend_checksum(checksum, file, weights.stat().st_size)
    return checksum


def require_intact(path: Path, manifest: Manifest) -> None:
    """Damaged weights would still load and run, and give wrong numbers."""
    try:
        intact = manifest.checksum is None or manifest.checksum == compute_checksum(path, manifest.weights_file)
    except ValueError:
        intact = False
    if not intact:
        raise ModelError(f"{path} was damaged or changed after its export; copy or export it again")


def require_step_inputs(shapes: Mapping[str, Sequence[int]], manifest: Manifest, path: Path) -> None:
    if tuple(shapes.get("frames", ()))[1:] != manifest.spec.step_shape or not {"active", "reset"} <= set(shapes):
        raise ModelError(f"{path} is not the step graph that its manifest describes; export it again")


def _extend_checksum(checksum: int, file: BinaryIO, size: int) -> int:
    for done in range(0, size, _CHUNK_BYTES):
        checksum = zlib.crc32(file.read(min(_CHUNK_BYTES, size - done)), checksum)
    return checksum


def _sized_fields(file: BinaryIO, end: int) -> Iterator[tuple[int, int]]:
    """Each length-delimited field's number and size, with `file` at its start."""
    for rank, (number, size, sized) in enumerate(walk(file, end)):
        if rank > 10_000:  # a model has a handful; this ends the walk through a large foreign file
            raise ValueError("not an ONNX message")
        if sized:
            yield number, size
