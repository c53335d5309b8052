"""The stages of a frame's work, for whoever wants to time them."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

StageTimer = Callable[[str], AbstractContextManager[object]]  # takes detect, track, crop, engine or vitals

_NOTHING = nullcontext()


def untimed(stage: str) -> AbstractContextManager[object]:
    return _NOTHING
