"""`rppg-edge view`."""

import time
from contextlib import ExitStack
from typing import Any

import click

from rppg_edge.cli.options import POSITIVE, MeasuringCommand, engine_options, face_options, source_options

_CHECK_S = 30.0
_LONGEST_WAIT_S = 10.0  # for a viewer, when --duration promises that the command will end


@click.command(cls=MeasuringCommand)
@click.argument("source")
@source_options
@engine_options
@face_options
@click.option("--spot-check", is_flag=True, help="Guide one person at a time to one result, as a kiosk does.")
@click.option(
    "--check-seconds", "check_s", type=POSITIVE, metavar="SECONDS", help=f"Of a spot check.  [default: {_CHECK_S:g}]"
)
@click.option("--host", default="127.0.0.1", show_default=True, help="Any but loopback puts the page on the network.")
@click.option("--port", type=click.IntRange(0, 65535), default=8642, show_default=True, help="0 takes a free one.")
def command(
    source: str,
    opening: dict[str, Any],
    limit_s: float | None,
    spot_check: bool,
    check_s: float | None,
    host: str,
    port: int,
    **monitor_options: Any,
) -> None:
    """Serve a live page for SOURCE, with video, waveform, vitals and guidance, until Ctrl-C.

    SOURCE is as for `measure`. A file waits for the page to be opened, plays at its own speed, and ends on its result.
    """
    if check_s and not spot_check:
        raise click.UsageError("--check-seconds needs --spot-check")

    from rppg_edge.cli.console import Console, attended
    from rppg_edge.measuring.measurement import play
    from rppg_edge.monitor import Monitor
    from rppg_edge.outputs import text
    from rppg_edge.outputs.view.feed import Feed, RealTime
    from rppg_edge.outputs.view.kiosk import Kiosk
    from rppg_edge.outputs.view.server import ViewServer
    from rppg_edge.sources import open_source
    from rppg_edge.spot_check import SpotCheck

    with ExitStack() as stack:
        frames = stack.enter_context(open_source(source, **opening))
        console, kiosk = Console(frames), None
        if spot_check:
            check = stack.enter_context(SpotCheck(check_s or _CHECK_S, **monitor_options))
            kiosk = Kiosk(check, frames, console.print)
        monitor = kiosk or stack.enter_context(Monitor(**monitor_options))
        engine = text.describe_engine(monitor.engine.manifest.model, monitor.engine.backend, monitor.detector_name)
        feed = Feed(frames, engine, kiosk, monitor_options["region"])
        server = stack.enter_context(ViewServer(feed, host, port))
        stack.enter_context(attended(frames))
        console.print(f"Open {server.url} in a browser. Ctrl-C stops.")
        pace = RealTime(frames, feed.watched, _LONGEST_WAIT_S if limit_s else None)
        result = play(frames, monitor, [feed, pace], keep_readings=False, limit_s=limit_s)
        if kiosk:
            console.print("\n".join([*kiosk.unfinished(), text.describe_run(result)]))
        else:
            console.print(text.describe(result))
        feed.finish(result, stays=limit_s is not None and not frames.stopped)
        while limit_s is None and not frames.stopped:
            time.sleep(0.2)
        feed.close()
    console.exit(kiosk.has_result if kiosk else result.heart_rate_bpm is not None)
