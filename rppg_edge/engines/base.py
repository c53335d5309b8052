"""The one interface behind which every model and backend runs."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TypeVar

from rppg_edge.engines.manifest import Manifest
from rppg_edge.support.arrays import Floats

_EngineT = TypeVar("_EngineT", bound="Engine")


class Engine(ABC):
    """Streams any number of faces, one row each. Safe to share between threads and cameras."""

    manifest: Manifest
    backend: str

    @abstractmethod
    def open_row(self) -> int:
        """Take a row, which starts afresh from the first frame that it is given."""

    @abstractmethod
    def close_row(self, row: int) -> None:
        """Give a row back."""

    @abstractmethod
    def step(self, frames: Mapping[int, Floats]) -> dict[int, Floats]:
        """Advance the named rows in one call; the others keep their state.

        Each row's frames are RGB, 0-255, (step, H, W, 3), as float32 or uint8. Each result is (step,), and is the
        caller's own.
        """

    @property
    def widest_batch(self) -> int:
        """The most rows that are computed together."""
        return 1

    def prepare(self, row_count: int) -> None:  # noqa: B027 - only GPU engines have anything to do
        """Do now any slow set-up that calls of up to this many rows would need."""

    def reserve(self, row_count: int) -> None:
        """Prepare for one more caller with up to this many rows, whose calls a GPU may join to the others'."""
        self.prepare(row_count)

    def release(self, row_count: int) -> None:  # noqa: B027
        """Undo a `reserve`."""

    @abstractmethod
    def close(self) -> None:
        """Free what the engine holds."""

    def __enter__(self: _EngineT) -> _EngineT:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
