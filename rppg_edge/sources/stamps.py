"""Timestamps as files hold them: in any unit, and now and then far from where they belong."""

from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice
from typing import TypeVar

_FrameT = TypeVar("_FrameT")

_JUMP_S = 0.25  # longer than the interval at any frame rate that can show a pulse
_LONGEST_RUN = 8  # of stray frames; this many are held back after each jump
_ALONE_S = 10.0  # a first or last frame has one neighbour, and may truly be held for some seconds
_UNIX_TIMES_S = (10**9, 4 * 10**9)  # the years 2001 to 2096


def unix_units_per_s(stamp: float) -> int | None:
    """Whether a number is a Unix time in seconds, ms, us or ns."""
    return next(
        (per_s for per_s in (1, 10**3, 10**6, 10**9) if _UNIX_TIMES_S[0] <= stamp / per_s < _UNIX_TIMES_S[1]), None
    )


def mend_stray_times(
    frames: Iterator[tuple[_FrameT, float]], warn: Callable[[str], None]
) -> Iterator[tuple[_FrameT, float]]:
    """Put frames whose times lie far from their neighbours' between them. A jump that lasts is kept."""
    ahead = deque(islice(frames, 3))
    strays = 0
    if len(ahead) == 3:
        (frame, first_s), (_, second_s), (_, third_s) = ahead
        if 0 < third_s - second_s <= _JUMP_S and not -_JUMP_S <= second_s - first_s <= _ALONE_S:
            ahead[0], strays = (frame, 2 * second_s - third_s), 1
    last_s, step_s = ahead[0][1] if ahead else 0.0, 0.0
    while item := ahead.popleft() if ahead else next(frames, None):
        frame, time_s = item
        if abs(time_s - last_s) > _JUMP_S:
            ahead.extend(islice(frames, _LONGEST_RUN - len(ahead)))
            time_s = _fitting_time_s(time_s, last_s, step_s, [later_s for _, later_s in ahead])
            strays += time_s != item[1]
        last_s, step_s = time_s, time_s - last_s
        yield frame, time_s
    if strays:
        warn(f"{strays} frame(s) had a stray timestamp, and were timed by their neighbours")


def _fitting_time_s(time_s: float, last_s: float, step_s: float, following_s: list[float]) -> float:
    for steps, later_s in enumerate(following_s, 2):
        if 0 < later_s - last_s <= steps * _JUMP_S and not last_s <= time_s <= later_s:
            return last_s + (later_s - last_s) / steps
    if not following_s and 0 < step_s <= _JUMP_S and not 0 < time_s - last_s <= _ALONE_S:
        return last_s + step_s
    return time_s
