"""The Python half of the C library: it turns a caller's pointers into views, and errors into codes."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from types import SimpleNamespace
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from rppg_edge import __version__
from rppg_edge.errors import BackendError, InputError, ModelError, RppgError
from rppg_edge.faces.face import Face
from rppg_edge.frames import DEEP_GRAY_BITS, Frame, FrameData, Samples, plane_shapes
from rppg_edge.monitor import Monitor
from rppg_edge.readings import Reading, Status
from rppg_edge.spot_check import SpotCheck, SpotCheckState
from rppg_edge.streaming.guidance import OF_STATUS, Guidance, Guide

_ERROR_CODES = {InputError: 1, ModelError: 2, BackendError: 3, ImportError: 3}  # as rppg_error in rppg_edge.h
_INTERNAL_ERROR = 4

_ReaderT = TypeVar("_ReaderT", Monitor, SpotCheck)
_Numbers = tuple[int, ...]
# The pixel format, width, height, planes' addresses, strides, matrix and range of an rppg_frame.
_Layout = tuple[str | None, int, int, _Numbers, _Numbers, str | None, int]


def start(built_for: str) -> None:
    if built_for != __version__:
        raise BackendError(f"it is {__version__}, and the library was built for {built_for} by `rppg-edge build-c-api`")


class Answer(NamedTuple):
    """What api.cpp copies into its structs."""

    readings: Sequence[Reading]
    faces: Sequence[Face]
    guidance: Guidance
    left_out_count: int = 0
    state: SpotCheckState | None = None


class _Handle(ABC, Generic[_ReaderT]):
    def __init__(self, make: Callable[..., _ReaderT]) -> None:
        self._make: Callable[..., _ReaderT] = make
        self._reader: _ReaderT = make()

    def set_region(self, *region: float) -> None:
        earlier, self._reader = self._reader, self._make(region=region)
        earlier.close()

    def push(self, layout: _Layout, time_s: float, boxes: int, box_ids: int, count: int) -> Answer:
        """`boxes` and `box_ids` are addresses, or 0."""
        rows = _view(boxes, (count, 4), "=f8") if boxes else None
        ids = _view(box_ids, (count,), "=i8").tolist() if box_ids else None
        return self._push(_frame(layout), time_s, boxes=rows, box_ids=ids)

    @abstractmethod
    def _push(self, frame: Frame, time_s: float, **boxes: Any) -> Answer: ...

    def close(self) -> None:
        self._reader.close()


class _MonitorHandle(_Handle[Monitor]):
    def __init__(self, make: Callable[..., Monitor]) -> None:
        super().__init__(make)
        self._guide = Guide()

    def set_region(self, *region: float) -> None:
        super().set_region(*region)
        self._guide = Guide()

    def _push(self, frame: Frame, time_s: float, **boxes: Any) -> Answer:
        readings = self._reader.push(frame, time_s, **boxes)
        faces, left_out = self._reader.faces, self._reader.left_out
        return Answer(readings, faces, self._guide.update(frame, time_s, faces, readings, left_out), len(left_out))

    def flush(self) -> Answer:
        return Answer(self._reader.flush(), (), OF_STATUS[Status.NO_FACE])


class _CheckHandle(_Handle[SpotCheck]):
    def _push(self, frame: Frame, time_s: float, **boxes: Any) -> Answer:
        return self._answer(self._reader.push(frame, time_s, **boxes))

    def flush(self) -> Answer:
        return self._answer(self._reader.flush())

    def reset(self) -> None:
        self._reader.reset()

    def _answer(self, state: SpotCheckState) -> Answer:
        guidance = Guidance(state.code, state.status, state.guidance, state.advice)
        return Answer(state.readings, self._reader.faces, guidance, state=state)


def create(
    model: bytes | None, backend: bytes | None, detector: bytes | None, max_faces: int, duration_s: float | None
) -> _MonitorHandle | _CheckHandle:
    named = {"model": model, "backend": backend, "detector": detector}
    options: dict[str, Any] = {name: os.fsdecode(value) for name, value in named.items() if value}
    if detector == b"none":
        options["detector"] = None
    if max_faces:
        options["max_faces"] = max_faces
    if duration_s is None:
        return _MonitorHandle(partial(Monitor, **options))
    return _CheckHandle(partial(SpotCheck, duration_s, **options))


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
