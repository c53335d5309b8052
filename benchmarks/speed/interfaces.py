"""CPU time a frame through each interface, on your videos: python -m benchmarks.speed.interfaces VIDEO...

`push` and `SpotCheck` leave decoding out. `serve` and `view` play at the video's own speed, and are timed over 8 s
once they have warmed up. Needs Linux, and videos of 16 s or more.
"""

import json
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
LONGEST_LAG_S = 0.5
SHOWN_WIDTH_PX = 852  # the page's picture on a desktop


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


def watch(url: str, stays: bool, lags_s: list[float]) -> None:
    """Ask for what the page does. A file plays once it has had a viewer, who may leave again."""
    opener = build_opener(ProxyHandler({}))
    with suppress(OSError), opener.open(f"{url}events") as events:
        for line in events:
            if not stays:
                return
            if b'"kind": "frame"' not in line:
                continue
            frame = json.loads(line.removeprefix(b"data:"))
            lags_s.append(frame["sent_s"] - frame["time_s"])
            if "jpeg" not in frame:  # release 0.2.0 sends the picture unasked
                with opener.open(f"{url}picture?width={SHOWN_WIDTH_PX}") as picture:
                    picture.read()


def view_cores(video: Path, watched: bool = True, program: str | None = None) -> float:
    start = [program] if program else [sys.executable, "-m", "rppg_edge"]
    command = [*start, "view", video, "--port", "0", "--max-faces", "8"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as view:
        try:
            url = re.search(r"http://\S+", view.stdout.readline())[0]
            Thread(target=watch, args=(url, watched, lags_s := []), daemon=True).start()
            cores = cores_of(view.pid)
            if lags_s and max(lags_s) - min(lags_s) > LONGEST_LAG_S:
                raise click.ClickException("view fell behind its video, so its cost would look low; free a core")
            return cores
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
@click.option("--beside", metavar="PROGRAM", help="Also time `view` of another release's rppg-edge, with a page open.")
def main(videos: tuple[Path, ...], beside: str | None) -> None:
    columns = "Video | Decoding | `push` | `SpotCheck` | `measure` | `serve` | `view`, no page | `view`"
    print(f"| {columns} |{' The other `view` |' if beside else ''}")
    for video in videos:
        spent_s, rate_hz = in_process(video)
        cores = [serve_cores(video), view_cores(video, watched=False), view_cores(video)]
        cores += [view_cores(video, program=beside)] if beside else []
        spent_s += [each / rate_hz for each in cores]
        print(f"| {video.name} | {' | '.join(f'{1000 * seconds:.2f}' for seconds in spent_s)} |", flush=True)


if __name__ == "__main__":
    main()
