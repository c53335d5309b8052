"""The Python half of the C library: it turns a caller's pointers into views, and errors into codes."""

import os
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

import numpy as np

from rppg_edge import __version__
from rppg_edge.errors import BackendError, InputError, ModelError, RppgError
from rppg_edge.frames import DEEP_GRAY_BITS, Frame, FrameData, Samples, plane_shapes
from rppg_edge.monitor import Monitor
from rppg_edge.spot_check import SpotCheck

_ERROR_CODES = {InputError: 1, ModelError: 2, BackendError: 3, ImportError: 3}  # as rppg_error in rppg_edge.h
_INTERNAL_ERROR = 4

_Numbers = tuple[int, ...]
# The pixel format, width, height, planes' addresses, strides, matrix and range of an rppg_frame.
_Layout = tuple[str | None, int, int, _Numbers, _Numbers, str | None, int]


def start(built_for: str) -> None:
    if built_for != __version__:
        raise BackendError(f"it is {__version__}, and the library was built for {built_for} by `rppg-edge build-c-api`")


def create(
    model: bytes | None, backend: bytes | None, detector: bytes | None, max_faces: int, duration_s: float | None
) -> Monitor | SpotCheck:
    named = {"model": model, "backend": backend, "detector": detector}
    options: dict[str, Any] = {name: os.fsdecode(value) for name, value in named.items() if value}
    if detector == b"none":
        options["detector"] = None
    if max_faces:
        options["max_faces"] = max_faces
    return Monitor(**options) if duration_s is None else SpotCheck(duration_s, **options)


def push(target: Monitor | SpotCheck, layout: _Layout, time_s: float, boxes: int, box_ids: int, count: int) -> object:
    """`boxes` and `box_ids` are addresses, or 0."""
    rows = _view(boxes, (count, 4), "=f8") if boxes else None
    ids = _view(box_ids, (count,), "=i8").tolist() if box_ids else None
    return target.push(_frame(layout), time_s, boxes=rows, box_ids=ids)


def describe(error: BaseException) -> tuple[int, str]:
    code = next((code for kind, code in _ERROR_CODES.items() if isinstance(error, kind)), _INTERNAL_ERROR)
    return code, str(error) if isinstance(error, RppgError) else f"{type(error).__name__}: {error}"


def _frame(layout: _Layout) -> Frame:
    pixel_format, width, height, addresses, strides, matrix, full_range = layout
    pixel_format = pixel_format or "NULL"
    planes = _planes(pixel_format, width, height, addresses, strides)
    return Frame(planes, pixel_format, matrix or "bt601", bool(full_range))


# Cameras go round a small pool of buffers. A view is only an address, and is read only when that is pushed again.
@lru_cache(maxsize=256)
def _planes(pixel_format: str, width: int, height: int, addresses: _Numbers, strides: _Numbers) -> FrameData:
    size = 2 if pixel_format in DEEP_GRAY_BITS else 1
    planes = []
    for index, shape in enumerate(plane_shapes(pixel_format, width, height)):
        inner = (size,) if len(shape) == 2 else (shape[2], 1)
        row_bytes = shape[1] * inner[0]
        address, stride = addresses[index], strides[index] or row_bytes
        if not address:
            raise InputError(
                f"planes[{index}] is NULL, and a {pixel_format} frame has that plane; point to its top row"
            )
        if abs(stride) < row_bytes:
            raise InputError(f"strides[{index}] is {stride}, but a row has {row_bytes} bytes; give strides in bytes")
        if address % size or stride % size:
            raise InputError(f"a {pixel_format} frame's address and stride must be even; copy it to aligned memory")
        planes.append(_view(address, shape, f"=u{size}", (stride, *inner)))
    return tuple(planes) if len(planes) > 1 else planes[0]


def _view(address: int, shape: _Numbers, kind: str, strides: _Numbers | None = None) -> Samples:
    """A read-only array over the caller's memory."""
    layout = {"version": 3, "data": (address, True), "shape": shape, "typestr": kind, "strides": strides}
    return np.asarray(SimpleNamespace(__array_interface__=layout))
