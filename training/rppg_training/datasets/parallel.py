"""One job per recording, over several processes."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from tqdm import tqdm

_ResultT = TypeVar("_ResultT")
_MAX_DEFAULT_WORKERS = 8  # beyond this the disk is the limit, and each MMPD recording takes up to 3 GB


def run_each(
    job: Callable[..., _ResultT], arguments: Mapping[int, tuple[Any, ...]], workers: int | None, title: str
) -> Iterator[tuple[int, _ResultT]]:
    """Yield each key with its job's result, in order. Leaving early cancels the rest."""
    if not arguments:
        return
    import joblib

    workers = min(workers or min(joblib.cpu_count(), _MAX_DEFAULT_WORKERS), len(arguments))
    pool = joblib.Parallel(workers, return_as="generator", batch_size=1, max_nbytes=None)
    results = pool(joblib.delayed(job)(*each) for each in arguments.values())
    try:
        yield from tqdm(zip(arguments, results, strict=True), title, len(arguments), unit="video", disable=None)
    finally:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # joblib reports the jobs that were cancelled
            results.close()
