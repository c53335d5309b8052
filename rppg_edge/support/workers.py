"""Worker processes, for jobs of one video each."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import closing
from typing import Any, TypeVar

_JobT = TypeVar("_JobT")
_ResultT = TypeVar("_ResultT")
_JOBS_A_WORKER = 2  # one running and one ready, which is as many as the pool passes on at once
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def usable_cores() -> int:
    """Unlike `os.cpu_count`, this knows a container's quota."""
    from joblib import cpu_count

    return int(cpu_count())


def map_on(
    executor: Executor, function: Callable[[_JobT], _ResultT], jobs: Iterable[_JobT]
) -> Generator[_ResultT, None, None]:
    """Results in order. Leaving early cancels the rest, which not every executor's own `map` does."""
    futures = [executor.submit(function, job) for job in jobs][::-1]
    try:
        while futures:
            yield futures.pop().result()
    finally:
        for future in futures:
            future.cancel()


def map_in_processes(
    function: Callable[[_JobT], _ResultT], jobs: list[_JobT], workers: int, crashed: Callable[[_JobT], _ResultT]
) -> Generator[_ResultT, None, None]:
    """Results in order. A job that kills its process, as a decoder's crash or a lack of memory does, gets `crashed`."""
    done, alone = 0, False
    while done < len(jobs):
        # A crash takes every running job with it, so the first unfinished one is tried alone to see if it is to blame.
        batch = jobs[done : done + 1] if alone else jobs[done:]
        try:
            with closing(_map_in_pool(function, batch, workers)) as results:
                for result in results:
                    done += 1
                    yield result
        except BrokenExecutor:
            if alone:
                yield crashed(jobs[done])
                done += 1
        alone = not alone


def _map_in_pool(
    function: Callable[[_JobT], _ResultT], jobs: list[_JobT], workers: int
) -> Generator[_ResultT, None, None]:
    # The standard pool would run the caller's script again in each worker, or fork its threads.
    from joblib.externals.loky import ProcessPoolExecutor

    workers = min(workers, len(jobs))
    pool: Any = ProcessPoolExecutor(workers, initializer=_start, initargs=(os.getpid(),), env=_ONE_THREAD)
    waiting = deque(jobs)
    futures: deque[Future[_ResultT]] = deque()
    unfinished: set[Future[_ResultT]] = set()
    try:
        while waiting or futures:
            while waiting and len(unfinished) < _JOBS_A_WORKER * workers:
                futures.append(pool.submit(function, waiting.popleft()))
                unfinished.add(futures[-1])
            unfinished = wait(unfinished, return_when=FIRST_COMPLETED).not_done
            while futures and futures[0].done():
                yield futures.popleft().result()
    finally:
        # If it is killed with a job that it has not yet passed on, the pool's thread dies with a traceback.
        while not all(future.running() or future.done() for future in futures):
            time.sleep(0.001)
        pool.shutdown(kill_workers=True)


def _start(parent_pid: int) -> None:
    """Leave Ctrl-C to the parent, and exit if it is killed, instead of holding memory or a lock."""

    def watch() -> None:
        while os.name != "posix" or os.getppid() == parent_pid:  # on Windows a launcher stands between the two
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
