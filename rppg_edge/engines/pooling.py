"""Joins the calls that several threads make into one, so that cameras on one GPU fill a batch together."""

import threading
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future

from rppg_edge.support.arrays import Floats

Frames = Mapping[int, Floats]
Pulses = dict[int, Floats]


class CallPool:
    """No call waits for company: those that arrive while one runs go together in the next."""

    def __init__(self) -> None:
        self._waiting: deque[tuple[Frames, Future[Pulses]]] = deque()
        self._turn = threading.Lock()

    def call(self, frames: Frames, run: Callable[[Frames], Pulses], most_rows: int) -> Pulses:
        """Calls are joined up to `most_rows`, and never split."""
        answer: Future[Pulses] = Future()
        self._waiting.append((frames, answer))
        with self._turn:
            while not answer.done():
                self._run_next(run, most_rows)
        return answer.result()

    def _run_next(self, run: Callable[[Frames], Pulses], most_rows: int) -> None:
        calls = [self._waiting.popleft()]
        joined = dict(calls[0][0])
        while self._waiting and len(joined) + len(self._waiting[0][0]) <= most_rows:
            calls.append(self._waiting.popleft())
            joined |= calls[-1][0]
        try:
            pulses = run(joined)
        except BaseException as error:  # each caller raises it, from its own thread
            for _, answer in calls:
                answer.set_exception(error)
            if not isinstance(error, Exception):
                raise
        else:
            for frames, answer in calls:
                answer.set_result({row: pulses[row] for row in frames})
