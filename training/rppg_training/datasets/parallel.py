"""One job per recording, over several processes."""

import os
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from tqdm import tqdm

_ResultT = TypeVar("_ResultT")
_IDLE_S = 10  # then a worker exits, and leaves its memory to training
_MAX_DEFAULT_WORKERS = 8  # beyond this the disk is the limit, and each MMPD recording takes up to 3 GB


def run_each(
    job: Callable[..., _ResultT], arguments: Mapping[int, tuple[Any, ...]], workers: int | None, title: str
) -> Iterator[tuple[int, _ResultT]]:
    """Yield each key with its job's result, in order. Leaving early cancels the rest."""
    if not arguments:
        return
    import joblib

    workers = min(workers or min(joblib.cpu_count(), _MAX_DEFAULT_WORKERS), len(arguments))
    processes = {"idle_worker_timeout": _IDLE_S, "initializer": _end_with, "initargs": (os.getpid(),)}
    pool = joblib.Parallel(workers, return_as="generator", batch_size=1, max_nbytes=None, **processes)
    results = pool(joblib.delayed(job)(*each) for each in arguments.values())
    try:
        yield from tqdm(zip(arguments, results, strict=True), title, len(arguments), unit="video", disable=None)
    finally:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # joblib reports the jobs that were cancelled
            results.close()


def _end_with(parent_pid: int) -> None:
    """Make this worker exit if its parent is killed, instead of holding memory and a cache lock."""

    def watch() -> None:
        while os.name != "posix" or os.getppid() == parent_pid:  # on Windows a launcher stands between the two
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
