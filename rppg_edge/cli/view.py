"""`rppg-edge view`."""

import time
from typing import Any

import click

from rppg_edge.cli.options import MeasuringCommand, engine_options, face_options, source_options


@click.command(cls=MeasuringCommand)
@source_options
@engine_options
@face_options
@click.option("--host", default="127.0.0.1", show_default=True, help="Any but loopback puts the page on the network.")
@click.option("--port", type=click.IntRange(0, 65535), default=8642, show_default=True, help="0 takes a free one.")
def command(
    source: str,
    frame_rate_hz: float | None,
    limit_s: float | None,
    timeout_s: float,
    host: str,
    port: int,
    **monitor_options: Any,
) -> None:
    """Serve a live page for SOURCE, with video, waveform, vitals and guidance, until Ctrl-C.

    SOURCE is as for `measure`. A file plays at its own speed, and the page then shows its result.
    """
    from rppg_edge.cli.console import Console, attended
    from rppg_edge.measurement import play
    from rppg_edge.monitor import Monitor
    from rppg_edge.outputs.text import describe
    from rppg_edge.outputs.view.feed import Feed, RealTime
    from rppg_edge.outputs.view.server import ViewServer
    from rppg_edge.sources import open_source

    with (
        open_source(source, frame_rate_hz=frame_rate_hz, timeout_s=timeout_s) as frames,
        Monitor(**monitor_options) as monitor,
    ):
        feed = Feed(frames.name, monitor.engine.manifest.model, monitor.engine.backend)
        console = Console(frames, show_readings=False)
        with ViewServer(feed, host, port) as server, attended(frames):
            console.print(f"Open {server.url} in a browser. Ctrl-C stops.")
            result = play(frames, monitor, [RealTime(frames), feed], keep_readings=False, limit_s=limit_s)
            feed.finish(result)
            console.print(describe(result))
            while limit_s is None and not frames.stopped:
                time.sleep(0.2)
    console.exit(result)
