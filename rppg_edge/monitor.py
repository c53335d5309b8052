"""The SDK's front door: frames in, readings out."""

from collections.abc import Callable, Collection, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from numpy.typing import ArrayLike

from rppg_edge.engines.backends import NUMPY
from rppg_edge.engines.base import Engine
from rppg_edge.engines.manifest import SMALL_MODEL_MACS, Manifest
from rppg_edge.engines.select import open_engine
from rppg_edge.errors import InputError
from rppg_edge.faces.boxes import faces_of_boxes
from rppg_edge.faces.crop import crop_faces
from rppg_edge.faces.detectors import DetectorChoice
from rppg_edge.faces.face import Face
from rppg_edge.faces.region import checked_region
from rppg_edge.faces.tracker import FaceTracker
from rppg_edge.frames import Frame, FrameData
from rppg_edge.readings import BoxId, Reading, Status
from rppg_edge.streaming.clock import StreamClock, Tick
from rppg_edge.streaming.face_stream import EARLY_S, FaceStream, Look, PulseListener, first_due_s
from rppg_edge.streaming.freezing import FreezeWatch
from rppg_edge.support.stages import StageTimer, untimed
from rppg_edge.support.threads import blas_on_this_thread
from rppg_edge.vitals.context import ContextSampler
from rppg_edge.vitals.reader import VitalsReader

_LONGEST_WAIT_S = 0.15  # for a frame with time to look around; a slow camera may have none


class Monitor:
    """Reads the vitals of the faces in one camera's frames. Use each monitor from one thread at a time.

    `engine`, from `open_engine`, replaces `model` and `backend`; monitors may share one, and its opener closes it.
    `timer` takes a stage's name, and gives a context manager in which that stage runs.
    `region` is x, y, width and height in shares of the frame; only faces centred in it are measured.
    """

    def __init__(
        self,
        model: str | Path = "lite",
        backend: str = "auto",
        detector: DetectorChoice | None = "auto",
        max_faces: int = 4,
        engine: Engine | None = None,
        timer: StageTimer = untimed,
        region: Sequence[float] | None = None,
    ) -> None:
        self.region = checked_region(region)
        self._timed = timer
        self._tracker = FaceTracker(detector, max_faces, timer, self.region)
        self.detector_name = self._tracker.detector_name  # of the one that runs; None if boxes replace it
        self.engine = engine or open_engine(model, backend)
        self.engine.reserve(max_faces)  # or the stream would stall when a second face arrives
        keeps_blas_busy = self.engine.backend == NUMPY and self.engine.manifest.macs_per_frame >= SMALL_MODEL_MACS
        self._serial = nullcontext() if keeps_blas_busy else blas_on_this_thread()
        self.faces: list[Face] = []  # where they were in the last frame
        self.on_pulse: PulseListener | None = None  # gets every sample, trusted or not
        self.make_reader: Callable[[Manifest, tuple[int, int]], VitalsReader] = VitalsReader
        self._owns_engine, self._max_faces = engine is None, max_faces
        self._streams: dict[int, FaceStream] = {}
        self._contexts = ContextSampler()
        self._clock, self._freeze = StreamClock(), FreezeWatch()
        self._origin_s = self._looked_s = 0.0
        self._closed = self._clock_is_wrong = False

    @property
    def left_out(self) -> list[Face]:
        """Faces in view that get no reading for now, because `max_faces` others are being read."""
        return self._tracker.left_out

    @property
    def strangers(self) -> list[Face]:
        """Unknown faces that have come where a followed one is out of sight. They have no id yet."""
        return self._tracker.strangers

    def push(
        self,
        frame: FrameData | Frame,
        time_s: float,
        pixel_format: str = "bgr",
        boxes: ArrayLike | None = None,
        box_ids: Collection[BoxId] | None = None,
    ) -> list[Reading]:
        """Take a frame and its capture time, and return the readings that became due: one per face per second.

        `boxes`, rows of x, y, width and height in pixels, replace the detector for this frame. `box_ids` name
        the person in each; they come back on the readings, and a changed one means another person.
        """
        if self._closed:
            raise InputError("this Monitor is closed; make a new one")
        picture = frame if isinstance(frame, Frame) else Frame(frame, pixel_format)
        faces_of_boxes(boxes, picture, box_ids)  # a frame that is refused must change nothing
        with self._serial:
            return self._push(picture, time_s, boxes, box_ids)

    def _push(
        self, picture: Frame, time_s: float, boxes: ArrayLike | None, box_ids: Collection[BoxId] | None
    ) -> list[Reading]:
        previous_s = self._clock.time_s
        tick = self._clock.tick(time_s)
        if tick is Tick.STALE:
            return []
        readings = self._forget(previous_s) if tick is Tick.REWOUND else []
        time_s, self._clock_is_wrong = self._clock.time_s, picture.clock_is_wrong
        interval_s = min(abs(time_s - previous_s), 1.0)
        with self._timed("track"):
            self._tracker.follow(picture, time_s, boxes, box_ids)
            waited = abs(time_s - self._looked_s) >= _LONGEST_WAIT_S
            if waited or not (self._streams and all(stream.is_busy_at(time_s) for stream in self._streams.values())):
                self._looked_s = time_s
                self._tracker.look_around(picture)
            self.faces = self._tracker.faces
        present = {face.face_id for face in self.faces}
        readings += self._end([face_id for face_id in self._streams if face_id not in present], time_s)
        if not self.faces:
            return readings
        with self._timed("crop"):
            self._crop(picture, time_s)
            self._infer()
        for stream in self._streams.values():
            if stream.due_s <= time_s + EARLY_S:
                readings.append(self._read(stream))
                if time_s >= stream.gives_way_s:
                    self._tracker.give_way(stream.face.face_id)
            elif stream.wants_preparing(time_s, interval_s):
                with self._timed("vitals"):
                    stream.prepare()
        return readings

    def flush(self) -> list[Reading]:
        """End the source: give each face a last reading that covers its last frames, then start afresh."""
        for stream in self._streams.values():
            stream.pad()
        # The last frame's own reading lacks the samples that the model had yet to answer for.
        just_read = {face_id for face_id, stream in self._streams.items() if stream.read_s == self._clock.time_s}
        with self._serial:
            self._infer()
            readings = [self._read(stream) for stream in self._streams.values()]
        self._forget(self._clock.time_s)
        self._clock.reset()
        return [reading for reading in readings if reading.pulse or reading.face_id not in just_read]

    def close(self) -> None:
        self._forget(self._clock.time_s)
        if not self._closed:
            self.engine.release(self._max_faces)
            if self._owns_engine:
                self.engine.close()
        self._closed = True

    def __enter__(self) -> "Monitor":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _crop(self, frame: Frame, time_s: float) -> None:
        spec = self.engine.manifest.spec
        contexts = self._contexts.sample(frame, self.faces, time_s)
        self._freeze.update(frame, self.faces, time_s)
        if not self._streams:
            self._origin_s = time_s
        for face in self.faces:
            if face.face_id not in self._streams:
                make_reader = partial(self.make_reader, self.engine.manifest, self._contexts.size_px)
                due_s = first_due_s(time_s, self._streams.values())
                self._streams[face.face_id] = FaceStream(self.engine, face, time_s, due_s, self._origin_s, make_reader)
            stream = self._streams[face.face_id]
            stream.face, stream.is_stalled = face, self._freeze.is_stalled(face.face_id)
        changing = [stream.face for stream in self._streams.values() if not stream.is_stalled]
        for face_id, crop in crop_faces(frame, changing, spec).items():
            self._streams[face_id].add(Look(crop, contexts[face_id]), time_s)

    def _infer(self) -> None:
        while ready := [stream for stream in self._streams.values() if stream.has_step]:
            steps = {stream.row: stream.take_step() for stream in ready}
            with self._timed("engine"):
                pulses = self.engine.step(steps)
            for stream in ready:
                stream.add_pulse(pulses[stream.row], self.on_pulse)

    def _read(self, stream: FaceStream) -> Reading:
        with self._timed("vitals"):
            return stream.read(self._clock.time_s, self._camera_fault(stream))

    def _camera_fault(self, stream: FaceStream) -> Status | None:
        if self._clock_is_wrong:
            return Status.WRONG_CLOCK
        if self._freeze.is_frozen:
            return Status.FROZEN_PICTURE
        return Status.FRAME_RATE_TOO_LOW if self._clock.is_slow(stream.first_s) else None

    def _end(self, face_ids: Sequence[int], time_s: float) -> list[Reading]:
        ended = [self._streams.pop(face_id) for face_id in face_ids]
        for stream in ended:
            stream.close()
        return [Reading(stream.face.face_id, time_s, Status.NO_FACE, box_id=stream.face.box_id) for stream in ended]

    def _forget(self, time_s: float) -> list[Reading]:
        self._tracker.reset()
        self.faces = []
        return self._end(list(self._streams), time_s)
