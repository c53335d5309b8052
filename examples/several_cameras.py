"""Watch several cameras with one copy of the model: a thread and a Monitor each, and one shared engine.

python examples/several_cameras.py 0 rtsp://camera.local/stream video.mp4
"""

import sys
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack

from rppg_edge import Engine, Monitor, Source, open_engine, open_source


def watch(source: Source, engine: Engine) -> None:
    with Monitor(engine=engine) as monitor:
        for frame, time_s in source:
            for reading in monitor.push(frame, time_s):
                if reading.heart_rate_bpm is not None:
                    sys.stdout.write(f"{source.name}, face {reading.face_id}: {reading.heart_rate_bpm:.1f} bpm\n")


def main(names: list[str]) -> None:
    with ExitStack() as stack:
        engine = stack.enter_context(open_engine())
        sources = [stack.enter_context(open_source(name)) for name in names]
        threads = stack.enter_context(ThreadPoolExecutor(len(sources)))
        try:
            for job in as_completed([threads.submit(watch, source, engine) for source in sources]):
                job.result()
        finally:  # on Ctrl-C or an error, let the other threads end
            for source in sources:
                source.stop()


if __name__ == "__main__":
    main(sys.argv[1:] or ["0"])
