"""The service as a whole: its cameras, their engines, the broker and the HTTP server."""

import logging
import time
from collections.abc import Iterable
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Lock
from typing import TYPE_CHECKING

from rppg_edge import __version__
from rppg_edge.errors import RppgError
from rppg_edge.service import home_assistant
from rppg_edge.service.cameras import Camera, Record, Run
from rppg_edge.service.checks import EngineChoices, check_cameras
from rppg_edge.service.config import Config, read_config
from rppg_edge.service.endpoints import Endpoints, check_http
from rppg_edge.service.engines import EngineChoice, SharedEngine
from rppg_edge.service.processes import Keeper

if TYPE_CHECKING:
    from rppg_edge.service.mqtt import Publisher

_STATE_PERIOD_S = 1.0

_log = logging.getLogger(__name__)


class Service:
    """Making one checks the whole configuration and takes the port. `run` does the rest."""

    def __init__(self, config: Config) -> None:
        self.stop = Event()
        self.cameras: dict[str, Camera] = {}  # replaced whole, so that other threads can read it
        self._config = config
        self._run = Run(self._publish)
        self._engines: dict[EngineChoice, SharedEngine] = {}
        self._engine_numbers = count()
        self._changing, self._started = Lock(), Event()
        self._publisher = _publisher_for(config)
        check_http(config.http)
        self._choices = check_cameras(config, list(config.cameras), {})
        self._endpoints = Endpoints(config.http, self)

    def run(self) -> None:
        """Measure and serve until `stop` is set."""
        with ExitStack() as stack:
            self._sockets = Path(stack.enter_context(TemporaryDirectory(prefix="rppg-edge-")))
            if self._publisher:
                self._tell_home_assistant(dict.fromkeys(self._config.cameras, False))  # over what the last run left
                stack.enter_context(self._publisher)
            stack.callback(self._end)
            self._switch_to(self._config, self._choices)
            self._started.set()
            stack.enter_context(self._endpoints)
            _log.info("Serving the page, readings, health and metrics at %s", self._endpoints.url)
            while not self.stop.wait(_STATE_PERIOD_S - time.monotonic() % _STATE_PERIOD_S):
                self._publish_states()

    def reload(self, path: Path) -> None:
        """Take the file's cameras, and leave those that are unchanged running. A mistake changes nothing."""
        self._started.wait()
        try:
            config = read_config(path)
            _publisher_for(config)
            check_http(config.http)
            unchanged = self._unchanged(config)
            changed = [name for name in config.cameras if name not in unchanged]
            known: EngineChoices = {key: choice for key, choice in self._choices.items() if choice in self._engines}
            choices = check_cameras(config, changed, known)
        except (RppgError, OSError, ModuleNotFoundError) as error:
            _log.error("%s was not reloaded, and the old settings stay: %s", path, error)
            return
        for table in ("http", "mqtt"):
            if getattr(config, table) != getattr(self._config, table):
                _log.warning("The change to [%s] needs a restart of the service", table)
        with self._changing:
            if self.stop.is_set():
                return
            removed = len(self.cameras.keys() - config.cameras.keys())
            self._choices = choices
            self._switch_to(config, choices)
        _log.info(
            "Reloaded %s: %d new or changed, %d removed, %d unchanged", path, len(changed), removed, len(unchanged)
        )

    def health(self) -> Record:
        cameras = {name: camera.health() for name, camera in self.cameras.items()}
        broker = self._publisher.health() if self._publisher else None
        reasons = [
            f"{name}: {camera['error'] or 'it is starting'}"
            for name, camera in cameras.items()
            if camera["fault"] or camera["state"] not in ("running", "ended")
        ]
        if broker and not broker["connected"]:
            reasons.append(f"MQTT: {broker['error'] or 'it is connecting'}")
        return {
            "status": "degraded" if reasons else "ok",
            "reasons": reasons,
            "version": __version__,
            "run_id": self._run.run_id,
            "cameras": cameras,
            "engines": [engine.health() for engine in self._engines.values()],
            "mqtt": broker,
        }

    def _unchanged(self, config: Config) -> dict[str, Camera]:
        return {name: camera for name, camera in self.cameras.items() if camera.settings == config.cameras.get(name)}

    def _switch_to(self, config: Config, choices: EngineChoices) -> None:
        kept = self._unchanged(config)
        _end_all(camera for name, camera in self.cameras.items() if name not in kept)  # which frees their devices
        wanted = {name: choices.get((camera.model, camera.backend)) for name, camera in config.cameras.items()}
        _end_all(engine for choice, engine in self._engines.items() if choice not in wanted.values())
        self._engines = {choice: self._engine(choice, config) for choice in dict.fromkeys(wanted.values()) if choice}
        cameras = {}
        for name, choice in wanted.items():
            cameras[name] = kept.get(name) or Camera(name, config, self._run, choice and self._engines[choice])
            if name not in kept:
                cameras[name].start()
        self.cameras = cameras

    def _engine(self, choice: EngineChoice, config: Config) -> SharedEngine:
        if not (engine := self._engines.get(choice)):
            engine = SharedEngine(choice, self._sockets / str(next(self._engine_numbers)), config.hide)
            engine.start()
        return engine

    def _end(self) -> None:
        self.stop.set()
        with self._changing:
            _end_all(self.cameras.values())
            _end_all(self._engines.values())

    def _publish(self, topic: str, record: Record) -> None:
        if self._publisher:
            self._publisher.publish(topic, record)

    def _publish_states(self) -> None:
        cameras = self.cameras
        for name, camera in cameras.items():
            self._publish(f"{name}/state", camera.state())
        self._tell_home_assistant({name: camera.health()["state"] == "running" for name, camera in cameras.items()})

    def _tell_home_assistant(self, working: dict[str, bool]) -> None:
        if self._publisher and self._config.mqtt and self._config.mqtt.home_assistant:
            self._publisher.retain(home_assistant.retained_messages(self._publisher.prefix, working))


def _publisher_for(config: Config) -> "Publisher | None":
    if not config.mqtt:
        return None
    from rppg_edge.service.mqtt import Publisher

    return Publisher(config.mqtt, config.folder)


def _end_all(keepers: Iterable[Keeper]) -> None:
    ending = list(keepers)
    for keeper in ending:
        keeper.stop()
    for keeper in ending:
        keeper.join()
