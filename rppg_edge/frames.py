"""A checked, copy-free view of one video frame, in any supported pixel format."""

import cv2
import numpy as np

from rppg_edge.errors import InputError
from rppg_edge.sampling.base import Sampler
from rppg_edge.sampling.host import HostSampler
from rppg_edge.sampling.planes import LUMA_WEIGHTS, Plane, rgb_matrix
from rppg_edge.sampling.planes import Samples as Samples
from rppg_edge.support.arrays import Pixels

MAX_SIDE_PX = 8192

FrameData = Samples | tuple[Samples, ...]

# The bits that are in use, from the lowest up, in each uint16.
DEEP_GRAY_BITS = {"gray10": 10, "gray12": 12, "gray14": 14, "gray16": 16}

_SHAPES = {
    "bgr": "(height, width, 3)",
    "rgb": "(height, width, 3)",
    "bgra": "(height, width, 4)",
    "rgba": "(height, width, 4)",
    "nv12": "(height * 3 / 2, width), with even height and width",
    "nv21": "(height * 3 / 2, width), with even height and width",
    "i420": "(height * 3 / 2, width), with even height and width",
    "yuyv": "(height, width, 2) or (height, width * 2), with even width",
    "uyvy": "(height, width, 2) or (height, width * 2), with even width",
    "gray": "(height, width)",
}
PIXEL_FORMATS = tuple(_SHAPES)  # of 8 bits
_KNOWN_FORMATS = (*PIXEL_FORMATS, *DEEP_GRAY_BITS)
_SEPARATE_SHAPES = {
    "nv12": "(height, width) and (height / 2, width / 2, 2)",
    "nv21": "(height, width) and (height / 2, width / 2, 2)",
    "i420": "(height, width) and twice (height / 2, width / 2)",
}
_CHROMA_ORDER = {"nv12": "uv", "nv21": "vu"}

_INTERLEAVED = ("bgr", "rgb", "bgra", "rgba")


class Frame:
    """Pixels and their format. It shares the caller's memory and never writes to it.

    `data` is one array, or for nv12, nv21 and i420 a tuple of planes that may lie apart and have their own strides.
    `matrix` and `full_range` say how YUV is read.
    """

    __slots__ = ("clock_is_wrong", "full_range", "height", "matrix", "planes", "sampler", "width")

    def __init__(
        self, data: FrameData, pixel_format: str = "bgr", matrix: str = "bt601", full_range: bool = False
    ) -> None:
        _require_format(pixel_format)
        if isinstance(data, tuple) and pixel_format in _SEPARATE_SHAPES:
            planes = _separate(data, pixel_format)
        else:
            planes = _joined(data, pixel_format)
        self._adopt(planes, matrix, full_range)

    @classmethod
    def from_planes(cls, y: Pixels, u: Pixels, v: Pixels, matrix: str = "bt601", full_range: bool = False) -> "Frame":
        """A decoder's 4:2:0, 4:2:2 or 4:4:4 planes, of any size."""
        y, u, v = (_checked(plane) for plane in (y, u, v))
        if y.ndim == 2 and u.shape == v.shape:
            for x_span, y_span in ((2, 2), (2, 1), (1, 1)):
                if u.shape == (-(-y.shape[0] // y_span), -(-y.shape[1] // x_span)):
                    frame = cls.__new__(cls)
                    chroma = Plane(u, "u", x_span, y_span), Plane(v, "v", x_span, y_span)
                    frame._adopt((Plane(y, "y"), *chroma), matrix, full_range)
                    return frame
        raise InputError(f"planes of shapes {y.shape}, {u.shape} and {v.shape} are not 4:2:0, 4:2:2 or 4:4:4")

    def _adopt(self, planes: tuple[Plane, ...], matrix: str, full_range: bool) -> None:
        if matrix not in LUMA_WEIGHTS:
            raise InputError(f"unknown colour matrix {matrix!r}; use bt601 or bt709")
        self.height: int = planes[0].pixels.shape[0]
        self.width: int = planes[0].pixels.shape[1]
        _require_size(self.width, self.height)
        self.planes = planes
        self.matrix, self.full_range = matrix, full_range
        self.sampler: Sampler = HostSampler(planes, matrix, full_range)
        self.clock_is_wrong = False  # a live source sets this while its timestamps do not keep real time

    def to_bgr(self, longest_side_px: int = MAX_SIDE_PX) -> Pixels:
        """A new (height, width, 3) picture of the whole frame, for display. A larger one is shrunk to fit."""
        scale, full = longest_side_px / max(self.width, self.height), []
        for plane in self.planes:
            pixels = np.ascontiguousarray(plane.pixels if plane.white == 255 else plane.gray(plane.pixels))
            if scale < 1:
                size = round(self.width * scale) or 1, round(self.height * scale) or 1
                pixels = np.asarray(cv2.resize(pixels, size))
            elif plane.x_span_px > 1:
                size = pixels.shape[1] * plane.x_span_px, pixels.shape[0] * plane.y_span_px
                pixels = np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_NEAREST))
            full.append(pixels[: self.height, : self.width])
        channels = "".join(plane.channels for plane in self.planes)
        if channels == "bgr":
            return full[0].copy()
        merged = full[0] if len(full) == 1 else cv2.merge(full)
        return np.asarray(cv2.transform(merged, rgb_matrix(channels, self.matrix, self.full_range)[::-1]))


def plane_shapes(pixel_format: str, width: int, height: int) -> list[tuple[int, ...]]:
    """The shape of each plane of a frame, for callers that have only memory."""
    _require_format(pixel_format)
    _require_size(width, height)
    if pixel_format in _SEPARATE_SHAPES:
        chroma = (height + 1) // 2, (width + 1) // 2
        return [(height, width), *([(*chroma, 2)] if pixel_format in _CHROMA_ORDER else [chroma, chroma])]
    if pixel_format.startswith("gray"):
        return [(height, width)]
    return [(height, width, len(pixel_format) if pixel_format in _INTERLEAVED else 2)]


def _require_format(pixel_format: str) -> None:
    if pixel_format not in _KNOWN_FORMATS:
        raise InputError(f"unknown pixel format {pixel_format!r}; use one of {', '.join(_KNOWN_FORMATS)}")


def _require_size(width: int, height: int) -> None:
    if not (0 < width <= MAX_SIDE_PX and 0 < height <= MAX_SIDE_PX):
        raise InputError(f"the frame is {width}x{height} pixels; each side must be 1 to {MAX_SIDE_PX}, so resize it")


def _checked(data: object, dtype: type = np.uint8) -> Samples:
    if not isinstance(data, np.ndarray):
        raise InputError(f"a frame is a NumPy array, not {type(data).__name__}; check that the capture succeeded")
    if data.dtype != dtype:
        raise InputError(
            f"a frame in this format has dtype {np.dtype(dtype)}, not {data.dtype}; "
            "scale and convert it, or pass its true pixel_format"
        )
    return data


def _joined(data: object, pixel_format: str) -> tuple[Plane, ...]:
    if pixel_format == "gray" and isinstance(data, np.ndarray) and data.dtype == np.uint16:
        pixel_format = "gray16"
    bits = DEEP_GRAY_BITS.get(pixel_format)
    samples, layout = _checked(data, np.uint16 if bits else np.uint8), "gray" if bits else pixel_format
    planes = _split(samples, layout)
    if not planes:
        raise InputError(
            f"a {pixel_format} frame has shape {_SHAPES[layout]}, not {samples.shape}; "
            "reshape it or pass its true pixel_format"
        )
    if not bits:
        return planes
    white = (1 << bits) - 1
    # Bits that lie at the top of each word would be read as a white picture. A few pixels tell.
    if bits < 16 and (largest := samples[::32, ::32].max(initial=0)) > white:
        raise InputError(f"a {pixel_format} frame runs up to {white}, but this one holds {largest}; try gray16")
    return (Plane(planes[0].pixels, "l", white=white),)


def _separate(data: tuple[Samples, ...], pixel_format: str) -> tuple[Plane, ...]:
    shapes = [_checked(plane).shape for plane in data]
    if shapes and len(shapes[0]) == 2:
        rows, columns = (shapes[0][0] + 1) // 2, (shapes[0][1] + 1) // 2
        order = _CHROMA_ORDER.get(pixel_format)
        if order and shapes[1:] in ([(rows, columns, 2)], [(rows, columns * 2)]):
            return Plane(data[0], "y"), Plane(data[1].reshape(rows, columns, 2), order, 2, 2)
        if not order and shapes[1:] == [(rows, columns)] * 2:
            return Plane(data[0], "y"), Plane(data[1], "u", 2, 2), Plane(data[2], "v", 2, 2)
    raise InputError(
        f"{pixel_format} planes have shapes {_SEPARATE_SHAPES[pixel_format]}, not {shapes}; "
        "cut off their padding by slicing, or pass their true pixel_format"
    )


def _split(data: Samples, pixel_format: str) -> tuple[Plane, ...]:
    """Views of the planes, or none if the shape is wrong for the format."""
    if pixel_format in _INTERLEAVED:
        if data.ndim != 3 or data.shape[2] != len(pixel_format):
            return ()
        if data.shape[2] == 3 and data.strides[2] < 0:  # OpenCV would copy `image[..., ::-1]`
            return (Plane(data[..., ::-1], pixel_format[::-1]),)
        return (Plane(data, pixel_format),)
    if data.ndim == 3 and data.shape[2] == 1:
        data = data[..., 0]
    if pixel_format in ("yuyv", "uyvy"):
        if data.ndim == 2 and data.shape[1] % 2 == 0:
            data = data.reshape(data.shape[0], data.shape[1] // 2, 2)
        if data.ndim != 3 or data.shape[2] != 2 or data.shape[1] % 2:
            return ()
        channels, byte = ("ya", 1) if pixel_format == "yuyv" else ("ay", 0)
        return Plane(data, channels), Plane(data[:, ::2, byte], "u", 2), Plane(data[:, 1::2, byte], "v", 2)
    if data.ndim != 2:
        return ()
    if pixel_format == "gray":
        return (Plane(data, "l"),)
    height, width = data.shape[0] // 3 * 2, data.shape[1]
    if data.shape[0] % 3 or width % 2:
        return ()
    luma, chroma = Plane(data[:height], "y"), data[height:]
    if order := _CHROMA_ORDER.get(pixel_format):
        return luma, Plane(chroma.reshape(height // 2, width // 2, 2), order, 2, 2)
    if max(height, width) > MAX_SIDE_PX:  # refused by the caller, before the reshape below can copy a padded frame
        return (luma,)
    u, v = chroma.reshape(2, height // 2, width // 2)
    return luma, Plane(u, "u", 2, 2), Plane(v, "v", 2, 2)
