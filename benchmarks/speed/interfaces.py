"""CPU time a frame through each interface, on your videos: python -m benchmarks.speed.interfaces VIDEO...

`push` and `SpotCheck` leave decoding out. `view`, with one page open, and `serve` play at the video's own speed, and
are timed over 8 s once they have warmed up. Needs Linux, and videos of 16 s or more.
"""

import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from urllib.request import ProxyHandler, build_opener

import click

from benchmarks.systems.programs import Service, descendants
from rppg_edge import Monitor, SpotCheck, measure, open_source

WARM_UP_S, TIMED_S = 6, 8


def in_process(video: Path) -> tuple[list[float], float]:
    """Seconds a frame of decoding, `push`, `SpotCheck` and `measure`; and the frame rate."""
    spent_s = [0.0, 0.0, 0.0]
    with open_source(video) as source, Monitor(max_faces=8) as monitor, SpotCheck(3600, max_faces=8) as check:
        start_s = time.process_time()
        for frame, time_s in source:
            for column, reader in enumerate((monitor, check), 1):
                before_s = time.thread_time()
                reader.push(frame, time_s)
                spent_s[column] += time.thread_time() - before_s
        spent_s[0] = time.process_time() - start_s - sum(spent_s)
    start_s = time.process_time()
    result = measure(video, max_faces=8)
    spent_s.append(time.process_time() - start_s)
    return [seconds / result.frames for seconds in spent_s], result.frames / result.duration_s


def cores_of(pid: int) -> float:
    def cpu_s() -> float:
        stats = (Path(f"/proc/{each}/stat").read_text().rpartition(")")[2].split() for each in family)
        return sum(int(fields[11]) + int(fields[12]) for fields in stats) / os.sysconf("SC_CLK_TCK")

    time.sleep(WARM_UP_S)
    family = [pid, *descendants(pid)]
    start_s = cpu_s()
    time.sleep(TIMED_S)
    return (cpu_s() - start_s) / TIMED_S


def view_cores(video: Path) -> float:
    def watch(url: str) -> None:
        with suppress(OSError), build_opener(ProxyHandler({})).open(f"{url}events") as events:
            while events.read(1 << 16):
                pass

    command = [sys.executable, "-m", "rppg_edge", "view", video, "--port", "0", "--max-faces", "8"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as view:
        try:
            Thread(target=watch, args=re.findall(r"http://\S+", view.stdout.readline()), daemon=True).start()
            return cores_of(view.pid)
        finally:
            view.kill()


def serve_cores(video: Path) -> float:
    with TemporaryDirectory() as folder:
        service = Service(Path(folder), f"[cameras.one]\nsource = '{video.resolve()}'\nmax_faces = 8")
        try:
            return cores_of(service.process.pid)
        finally:
            service.kill()


@click.command(help=__doc__)
@click.argument("videos", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
def main(videos: tuple[Path, ...]) -> None:
    print("| Video | Decoding | `push` | `SpotCheck` | `measure` | `serve` | `view` |")
    for video in videos:
        spent_s, rate_hz = in_process(video)
        spent_s += [serve_cores(video) / rate_hz, view_cores(video) / rate_hz]
        print(f"| {video.name} | {' | '.join(f'{1000 * seconds:.2f}' for seconds in spent_s)} |", flush=True)


if __name__ == "__main__":
    main()
