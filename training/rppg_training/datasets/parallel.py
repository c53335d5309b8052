"""One job per recording, over several processes."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from functools import partial
from typing import Any, TypeVar

from tqdm import tqdm

from rppg_edge.support.workers import map_in_processes, usable_cores

_ResultT = TypeVar("_ResultT")
_MAX_DEFAULT_WORKERS = 8  # beyond this the disk is the limit, and each MMPD recording takes up to 3 GB
_CRASHED = "the process that read it crashed or ran out of memory; convert it to H.264, or lower --workers"


def run_each(
    job: Callable[..., _ResultT | str], arguments: Mapping[int, tuple[Any, ...]], workers: int | None, title: str
) -> Iterator[tuple[int, _ResultT | str]]:
    """Yield each key with its job's result or why it has none, in order. Leaving early cancels the rest."""
    if not arguments:
        return
    workers = min(workers or min(usable_cores(), _MAX_DEFAULT_WORKERS), len(arguments))
    calls: list[Callable[[], _ResultT | str]] = [partial(job, *each) for each in arguments.values()]
    results = (
        (call() for call in calls) if workers == 1 else map_in_processes(_call, calls, workers, lambda _: _CRASHED)
    )
    with closing(results):
        yield from tqdm(zip(arguments, results, strict=True), title, len(arguments), unit="video", disable=None)


def _call(function: Callable[[], Any]) -> Any:
    return function()
