"""How a clip network made elsewhere wants its frames, and what its answer means."""

import math
from dataclasses import dataclass

from rppg_edge import InputError, ModelError
from rppg_edge.engines.clip_options import INPUT_SCALINGS, LAYOUTS, OUTPUT_KINDS
from rppg_edge.engines.manifest import StreamSpec

_SHORTEST_WINDOW_FRAMES = 4
_LEAK_HZ = 0.2  # a sum of differences forgets below this, a third of the slowest pulse, so that it cannot drift

# Keep black or still video finite, and are too small to change any other.
SUM_FLOOR, VARIANCE_FLOOR = 1e-7, 1e-12


@dataclass(frozen=True, kw_only=True)
class ClipSpec:
    """None is read from an ONNX file's input shape. A module needs every value."""

    input_scaling: str
    output_kind: str
    layout: str | None = None
    window_frames: int | None = None
    crop_px: int | None = None
    crop_margin: float = 1.5
    frame_rate_hz: float = 30.0

    def __post_init__(self) -> None:
        for name, value, allowed in (
            ("input scaling", self.input_scaling, INPUT_SCALINGS),
            ("output kind", self.output_kind, OUTPUT_KINDS),
            ("layout", self.layout or LAYOUTS[0], LAYOUTS),
        ):
            if value not in allowed:
                raise InputError(f"there is no {name} {value!r}; use one of: {', '.join(allowed)}")
        for name in ("window_frames", "crop_px", "crop_margin", "frame_rate_hz"):
            if (size := getattr(self, name)) is not None and not 0 < size < math.inf:
                raise InputError(f"{name} must be a positive number, not {size}")

    def input_shape(self, declared: tuple[int | None, ...], origin: str) -> tuple[str, tuple[int, ...]]:
        """The layout and the shape of one clip, given the network's own sizes, with None where it takes any."""
        layouts = [name for name in LAYOUTS if len(declared) == 5 and declared[name.index("c")] in (3, None)]
        layouts = [name for name in layouts if self.layout in (name, None)]
        if not layouts:
            raise ModelError(f"{origin} takes {declared}, which is not an RGB clip in {self.layout or 'any layout'}")
        if len(layouts) > 1:
            layouts = [name for name in layouts if declared[name.index("c")] == 3]
        if len(layouts) != 1:
            raise InputError(f"{origin} does not show where its colours are; give --layout (layout=)")
        sizes = dict(zip(layouts[0], declared, strict=True))
        if sizes["n"] not in (1, None):
            raise ModelError(f"{origin} takes batches of {sizes['n']}; export it with a batch of one, or of any size")
        frames = _agree(origin, "--window-frames", self.window_frames, sizes["t"])
        side_px = _agree(origin, "--crop-px", self.crop_px, sizes["h"], sizes["w"])
        if frames < _SHORTEST_WINDOW_FRAMES:
            raise InputError(f"a window of {frames} frames is too short to overlap; it needs {_SHORTEST_WINDOW_FRAMES}")
        return layouts[0], tuple({"n": 1, "c": 3, "t": frames}.get(axis, side_px) for axis in layouts[0])


def _agree(origin: str, option: str, *sizes: int | None) -> int:
    known = sorted({size for size in sizes if size is not None})
    if len(known) != 1:
        found = f"it cannot be both {known[0]} and {known[-1]} (crops are square)" if known else "give it"
        name = option[2:].replace("-", "_")
        raise InputError(f"{origin} needs one value for {option} ({name}=); {found}")
    return known[0]


@dataclass(frozen=True)
class Windows:
    """Half-overlapping windows over a stream. Each step completes one, and answers for the older half of it."""

    clip: ClipSpec
    layout: str
    shape: tuple[int, ...]  # of the network's input
    samples: int  # that it gives: one a frame, or one fewer if it takes differences itself

    @property
    def frames(self) -> int:
        """That a window needs: differences take one more than there are of them."""
        return self.shape[self.layout.index("t")] + (self.clip.input_scaling == "diff-normalized")

    @property
    def step(self) -> int:
        return self.samples // 2

    @property
    def skipped(self) -> int:
        """An odd window's first sample is not used."""
        return self.samples % 2

    @property
    def leak(self) -> float:
        return math.exp(-2 * math.pi * _LEAK_HZ / self.clip.frame_rate_hz)

    @property
    def spec(self) -> StreamSpec:
        # A difference leads from its frame to the next, so their sum belongs to the next.
        delay = self.frames - self.step - self.skipped - (self.clip.output_kind == "difference")
        side_px = self.shape[self.layout.index("h")]
        return StreamSpec(float(self.clip.frame_rate_hz), side_px, float(self.clip.crop_margin), self.step, delay)
