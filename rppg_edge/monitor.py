"""The SDK's front door: frames in, readings out."""

import math
from collections.abc import Sequence
from numbers import Real
from pathlib import Path

from numpy.typing import ArrayLike

from rppg_edge.arrays import Pixels
from rppg_edge.engines.base import Engine
from rppg_edge.engines.select import open_engine
from rppg_edge.errors import InputError
from rppg_edge.face_stream import FaceStream
from rppg_edge.faces.crop import crop_face
from rppg_edge.faces.face import Face
from rppg_edge.faces.tracker import FaceTracker
from rppg_edge.frames import Frame
from rppg_edge.readings import Reading, Status
from rppg_edge.resampling import LONGEST_GAP_S
from rppg_edge.vitals.context import ContextSampler

# Timestamps are rounded, so a reading may fall due a hair after the frame that should carry it.
_EARLY_S = 0.002


class Monitor:
    """Reads the vitals of the faces in one camera's frames. Use each monitor from one thread at a time.

    `engine`, from `open_engine`, replaces `model` and `backend`; monitors may share one, and its opener closes it.
    """

    def __init__(
        self,
        model: str | Path = "lite",
        backend: str = "auto",
        detector: str | Path = "cascade",
        max_faces: int = 4,
        engine: Engine | None = None,
    ) -> None:
        self._tracker = FaceTracker(detector, max_faces)
        self.engine = engine or open_engine(model, backend)
        self.engine.prepare(max_faces)  # or the stream would stall when a second face arrives
        self.faces: list[Face] = []  # where they were in the last frame
        self._owns_engine = engine is None
        self._streams: dict[int, FaceStream] = {}
        self._contexts = ContextSampler()
        self._time_s = -math.inf
        self._origin_s = 0.0
        self._closed = False

    def push(
        self, frame: Pixels | Frame, time_s: float, pixel_format: str = "bgr", boxes: ArrayLike | None = None
    ) -> list[Reading]:
        """Take a frame and its capture time, and return the readings that became due: one per face per second.

        `boxes`, rows of x, y, width and height in pixels, replace the detector for this frame.
        """
        if self._closed:
            raise InputError("this Monitor is closed; make a new one")
        if not isinstance(time_s, Real) or not math.isfinite(time_s):
            raise InputError(f"time_s is {time_s!r}; pass the frame's capture time as a finite number of seconds")
        time_s = float(time_s)
        picture = frame if isinstance(frame, Frame) else Frame(frame, pixel_format)

        readings = []
        if time_s <= self._time_s:
            if self._time_s - time_s <= LONGEST_GAP_S:
                return []  # repeated or out of order
            readings = self._forget(self._time_s)
        self.faces = self._track(picture, time_s, boxes)
        self._time_s = time_s
        present = {face.face_id for face in self.faces}
        readings += self._end([face_id for face_id in self._streams if face_id not in present], time_s)
        if self.faces:
            self._crop(picture, time_s)
            self._infer()
            readings += self._read(time_s + _EARLY_S)
        return readings

    def flush(self) -> list[Reading]:
        """End the source: give each face a last reading that covers its last frames, then start afresh."""
        for stream in self._streams.values():
            stream.pad()
        self._infer()
        readings = self._read(math.inf)
        self._forget(self._time_s)
        return readings

    def close(self) -> None:
        self._forget(self._time_s)
        if self._owns_engine and not self._closed:
            self.engine.close()
        self._closed = True

    def __enter__(self) -> "Monitor":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _track(self, frame: Frame, time_s: float, boxes: ArrayLike | None) -> list[Face]:
        return self._tracker.update(frame, time_s, boxes)

    def _crop(self, frame: Frame, time_s: float) -> None:
        spec, size_px = self.engine.manifest.spec, (frame.width, frame.height)
        contexts = self._contexts.sample(frame, self.faces, time_s)
        if not self._streams:
            self._origin_s = time_s
        for face in self.faces:
            if face.face_id not in self._streams:
                self._streams[face.face_id] = FaceStream(self.engine, face, time_s, self._origin_s, size_px)
            stream = self._streams[face.face_id]
            stream.face = face
            if face.visible:
                crop = crop_face(frame, face, spec.crop_px, spec.crop_margin)
                stream.add(crop, contexts[face.face_id], time_s, size_px)

    def _infer(self) -> None:
        while ready := [stream for stream in self._streams.values() if stream.has_step]:
            pulses = self.engine.step({stream.row: stream.take_step() for stream in ready})
            for stream in ready:
                stream.reader.add_pulse(pulses[stream.row])

    def _read(self, due_by_s: float) -> list[Reading]:
        due = (stream for stream in self._streams.values() if stream.due_s <= due_by_s and stream.read_s < self._time_s)
        return [stream.read(self._time_s) for stream in due]

    def _end(self, face_ids: Sequence[int], time_s: float) -> list[Reading]:
        for face_id in face_ids:
            self._streams.pop(face_id).close()
        return [Reading(face_id, time_s, Status.NO_FACE) for face_id in face_ids]

    def _forget(self, time_s: float) -> list[Reading]:
        self._tracker.reset()
        self.faces, self._time_s = [], -math.inf
        return self._end(list(self._streams), time_s)
