"""Work that threads do not speed up, such as a codec's or the tracker's, shared out among the cores."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import torch
from joblib.externals.loky import get_reusable_executor

_JobT = TypeVar("_JobT")
_ResultT = TypeVar("_ResultT")
_IDLE_S = 120  # after which a worker exits, also if the run was killed


def map_on_cores(function: Callable[[_JobT], _ResultT], jobs: Sequence[_JobT]) -> list[_ResultT]:
    """Results in order, from as many processes as torch has threads. All callers share those processes."""
    cores = torch.get_num_threads()
    if min(cores, len(jobs)) <= 1:
        return [function(job) for job in jobs]
    pool = get_reusable_executor(cores, timeout=_IDLE_S, env={"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"})
    return list(pool.map(function, jobs))
