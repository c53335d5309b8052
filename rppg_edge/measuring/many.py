"""Measures many videos, on every core or on the caller's executor."""

import logging
import os
import secrets
from collections.abc import Generator, Iterable
from concurrent.futures import Executor
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from rppg_edge.engines.base import Engine
from rppg_edge.engines.select import open_engine
from rppg_edge.errors import BackendError, InputError, ModelError, RppgError, SourceError
from rppg_edge.measuring.measurement import Measurement, play
from rppg_edge.measuring.waveform import Sample, Waveform
from rppg_edge.monitor import Monitor
from rppg_edge.sources import open_source, require_positive, require_tls_for, uses_tls
from rppg_edge.sources.folders import videos_in
from rppg_edge.sources.redaction import redact
from rppg_edge.support.workers import map_in_processes, map_on, usable_cores

Name = str | os.PathLike[str]
Outcome = tuple[Measurement, list[Sample]]


def measure_many(
    sources: Iterable[Name] | Name,
    executor: Executor | None = None,
    *,
    jobs: int | None = None,
    frame_rate_hz: float | None = None,
    limit_s: float | None = None,
    keep_readings: bool = True,
    ca_file: Name | None = None,
    verify_tls: bool = True,
    **monitor_options: Any,
) -> list[Measurement]:
    """Measure videos, and the videos below folders, in order. One that cannot be read gets a result with `error`.

    They run on `executor`, whose workers must see the same paths, or else in `jobs` processes: by default one for each
    core. A video that is named twice is measured once. Other options are `measure`'s.
    """
    opening = {"frame_rate_hz": frame_rate_hz, "ca_file": ca_file, "verify_tls": verify_tls}
    batch = Batch(monitor_options, opening, limit_s, keep_readings)
    return [result for result, _ in batch.run(find_videos(sources), executor, jobs)]


def find_videos(sources: Iterable[Name] | Name) -> list[str]:
    """Each source as it is, but a folder of videos as those. One that comes twice keeps its first name."""
    found: dict[str, str] = {}
    for source in [sources] if isinstance(sources, str | os.PathLike) else sources:
        if not isinstance(source, str | os.PathLike):
            raise InputError(f"a source is a path, not {type(source).__name__}; pass frames to measure")
        name = os.fspath(source)
        for each in [*map(str, videos_in(Path(name)) if os.path.isdir(name) else ())] or [name]:  # noqa: PTH112
            found.setdefault(os.path.realpath(each) if os.path.exists(each) else each, each)  # noqa: PTH110
    return list(found.values())


@dataclass(frozen=True)
class Batch:
    """What is done to each video. It travels to the workers."""

    monitor_options: dict[str, Any]
    opening: dict[str, Any]  # `open_source`'s options
    limit_s: float | None = None
    keep_readings: bool = True
    keep_waveform: bool = False
    token: str = field(default_factory=secrets.token_hex)  # a model's file may change between two batches

    def run(self, names: list[str], executor: Executor | None, jobs: int | None) -> Generator[Outcome, None, None]:
        require_positive(frame_rate=self.opening["frame_rate_hz"], limit=self.limit_s, number_of_jobs=jobs)
        require_tls_for(names, self.opening["ca_file"], self.opening["verify_tls"])
        if executor:
            if jobs:
                raise InputError("an executor has its own number of workers; leave out jobs")
            yield from map_on(executor, self.measure, names)
        elif self.monitor_options.get("engine") and (jobs or 1) > 1:
            raise InputError("an open engine cannot go to another process; pass model=, or a ThreadPoolExecutor")
        elif len(names) > 1 and not self.monitor_options.get("engine") and (workers := jobs or usable_cores()) > 1:
            yield from map_in_processes(self.measure, names, workers, self._crashed)
        else:
            try:
                yield from map(self.measure, names)
            finally:
                _shared_engine.cache_clear()

    def measure(self, name: str) -> Outcome:
        """A fault of the model, the backend or an option is raised, since it would be every video's."""
        options = dict(self.monitor_options)
        if not options.get("engine"):
            options["engine"] = _shared_engine(options.pop("model", "lite"), options.pop("backend", "auto"), self.token)
        opening = self.opening if uses_tls(name) else self.opening | {"ca_file": None, "verify_tls": True}
        samples: list[Sample] = []
        with Monitor(**options) as monitor:
            waveforms = [Waveform(monitor, samples.append)] if self.keep_waveform else []
            try:
                with open_source(name, **opening) as source:
                    if source.live and not self.limit_s:
                        raise SourceError(f"{source.name} has no end; give a duration (--duration, or limit_s=)")
                    source.logs_warnings = False  # they are in the result, which may be wanted on another machine
                    result = play(source, monitor, waveforms, keep_readings=self.keep_readings, limit_s=self.limit_s)
            except (ModelError, BackendError):
                raise
            except Exception as error:
                logging.getLogger("rppg_edge").debug("Cannot measure %s", redact(name), exc_info=True)
                cause = str(error) if isinstance(error, RppgError) else f"{type(error).__name__}: {error}"
                return self._failed(name, cause)
        for waveform in waveforms:
            waveform.close()
        return result, samples

    def _crashed(self, name: str) -> Outcome:
        return self._failed(name, "the process that read it crashed or ran out of memory; convert it to H.264")

    def _failed(self, name: str, cause: str) -> Outcome:
        shown = name if os.path.exists(name) else redact(name)  # noqa: PTH110
        return Measurement(shown, 0, 0.0, "", "", (), complete=False, error=" ".join(cause.split())), []


@lru_cache(maxsize=1)
def _shared_engine(model: str | Path, backend: str, token: str) -> Engine:
    """Each worker opens the model once, which takes as long as measuring a short clip."""
    return open_engine(model, backend)
