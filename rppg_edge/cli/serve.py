"""`rppg-edge serve`."""

import logging
import signal
from pathlib import Path
from queue import SimpleQueue
from threading import Thread

import click

from rppg_edge.cli.options import MeasuringCommand, Refusal


@click.command(cls=MeasuringCommand)
@click.argument("path", metavar="CAMERAS.toml", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def command(path: Path) -> None:
    """Measure every camera in CAMERAS.toml until Ctrl-C or SIGTERM, with readings over HTTP and MQTT.

    \b
    [mqtt]                # optional
    url = "mqtt://broker.local"
    [cameras.door]
    source = "rtsp://admin:${DOOR_PASSWORD}@camera.local/stream"

    It serves its page, /readings, /health and /metrics on 127.0.0.1:8643. A mistake in the file gives exit status 2.
    SIGHUP reloads the file.
    """
    reloads: SimpleQueue[Path] = SimpleQueue()
    signal.signal(signal.SIGHUP, lambda *_: reloads.put(path))
    # The children inherit the block from the first of them, so a SIGHUP that is sent to the whole group ends none.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
    from rppg_edge.service.config import ConfigError, read_config
    from rppg_edge.service.server import Service

    try:
        service = Service(read_config(path))
    except ConfigError as error:
        raise Refusal(f"{path}: {error}") from None
    finally:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGHUP])
    logging.basicConfig(format="%(message)s")
    logging.getLogger("rppg_edge").setLevel(logging.INFO)
    for number in (signal.SIGINT, signal.SIGTERM):
        # From a thread, because the handler may interrupt the main thread while it holds the event's lock.
        signal.signal(number, lambda *_: Thread(target=service.stop.set).start())

    def reload_on_request() -> None:
        while True:
            service.reload(reloads.get())

    Thread(target=reload_on_request, name="rppg-edge reload", daemon=True).start()
    service.run()
