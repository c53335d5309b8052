"""What every live source shares: a reader thread, a short queue, reconnecting, and a check of its clock."""

import time
from abc import abstractmethod
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing
from threading import Condition, Thread

from rppg_edge.errors import RppgError, SourceError
from rppg_edge.frames import Frame
from rppg_edge.sources.base import Source
from rppg_edge.sources.clock_watch import ClockWatch, scheduled_s
from rppg_edge.sources.redaction import redact

_QUEUE_FRAMES = 30  # rides out a network burst or a slow model step
_QUEUE_PX = 32_000_000
_FIRST_RETRY_S = 0.25
_LONGEST_RETRY_S = 4.0
POLL_S = 0.2  # how soon a wait notices `stop`


class LiveSource(Source):
    """Connects when iteration starts. Failing to get a first frame is an error; any later failure is retried."""

    live = True
    _clock_remedy = "correct the camera, or give its true frame rate (--fps, or frame_rate_hz=)"

    def __init__(self, description: str, timeout_s: float, frame_rate_hz: float | None = None) -> None:
        super().__init__(redact(description))
        self._timeout_s, self._frame_rate_hz = timeout_s, frame_rate_hz
        self._queue: deque[tuple[Frame, float]] = deque()
        self._changed = Condition()
        self._reader = Thread(target=self._read, name="rppg-edge source", daemon=True)
        self._watch = ClockWatch(self._worked_s)
        self._ended = False
        self._failure: Exception | None = None

    @abstractmethod
    def _connect(self) -> Generator[tuple[Frame, float], None, None]:
        """One connection's frames, on its own clock. Raises SourceError if it breaks; returns if the source is over."""

    def _worked_s(self) -> dict[str, float]:
        """How long each thread that could hold this connection's frames up has worked on them."""
        return scheduled_s("thread-self")

    def _frames(self) -> Iterator[tuple[Frame, float]]:
        self._reader.start()
        while not self.stopped:
            with self._changed:
                if not self._changed.wait_for(lambda: self._queue or self._ended, POLL_S):
                    continue
                if not self._queue:
                    break
                item = self._queue.popleft()
                self._changed.notify_all()
            yield item
        if self._failure:
            raise self._failure

    def close(self) -> None:
        super().close()
        if self._reader.is_alive():
            self._reader.join(1.0)  # one that waits on a silent peer ends by itself, at its timeout
        self._queue.clear()

    def _read(self) -> None:
        try:
            self._read_connections()
        except Exception as error:
            self._failure = error
        finally:
            with self._changed:
                self._ended = True
                self._changed.notify_all()

    def _read_connections(self) -> None:
        time_s = 0.0
        arrived_s: float | None = None  # when the last frame came, by this machine's clock
        retry_s = _FIRST_RETRY_S
        while not self.stopped:
            offset_s = None
            try:
                with closing(self._connect()) as frames:
                    for index, (frame, stamp_s) in enumerate(frames):
                        now_s = time.monotonic()
                        if self._frame_rate_hz:
                            stamp_s = index / self._frame_rate_hz
                        if offset_s is None:  # a new connection has a new clock: keep the outage's true length
                            outage_s = 0.0 if arrived_s is None else now_s - arrived_s
                            offset_s, retry_s = time_s + outage_s - stamp_s, _FIRST_RETRY_S
                            self._watch.restart()
                            if arrived_s is not None:
                                self.warn(f"reconnected after {outage_s:.1f} s")
                        time_s, arrived_s = stamp_s + offset_s, now_s
                        if self.live:
                            self._check_clock(time_s, now_s)
                        frame.clock_is_wrong = self.clock_is_wrong
                        self._put(frame, time_s)
                        if self.stopped:
                            break
                return
            except RppgError as error:
                if self.stopped:
                    return
                if arrived_s is None:
                    raise SourceError(f"cannot read {self.name}: {error}") from None
                if not self.live:
                    self.warn(f"ended early: {error}")
                    return
                if offset_s is not None:
                    self.warn(f"lost ({error}); reconnecting")
            self._stop.wait(retry_s)
            retry_s = min(2 * retry_s, _LONGEST_RETRY_S)

    def _check_clock(self, time_s: float, arrived_s: float) -> None:
        self._watch.add(time_s, arrived_s)
        fault, was_wrong = self._watch.fault, self.clock_is_wrong
        self.clock_is_wrong = fault is not None
        if fault and not was_wrong:
            times = "the frame rate that was given makes its clock" if self._frame_rate_hz else "its timestamps"
            self.warn(
                f"wrong clock: {times} run at {fault.speed:.2f} of real time, so no rate is given; about "
                f"{fault.frame_rate_hz:.1f} frames come each second; {self._clock_remedy}"
            )
        elif was_wrong and not fault:
            self.warn("its clock keeps real time again")

    def _put(self, frame: Frame, time_s: float) -> None:
        room = min(max(_QUEUE_PX // (frame.width * frame.height), 2), _QUEUE_FRAMES)
        with self._changed:
            while len(self._queue) >= room and not self.stopped:
                if self.live:
                    self._queue.popleft()
                    self.dropped_frames += 1
                else:  # a pipeline that plays a file can wait, and so loses nothing
                    self._changed.wait(POLL_S)
            self._queue.append((frame, time_s))
            self._changed.notify_all()
