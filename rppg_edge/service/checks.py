"""Tries the cameras' settings before any is used, in a child, so that no model or GPU context stays in the service."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from rppg_edge.engines.select import find_model, open_engine
from rppg_edge.engines.sharing import is_worth_sharing
from rppg_edge.errors import BackendError, ModelError, RppgError, SourceError
from rppg_edge.monitor import Monitor
from rppg_edge.service.config import CameraConfig, Config, ConfigError
from rppg_edge.service.engines import EngineChoice
from rppg_edge.service.processes import Parent, start_child
from rppg_edge.service.worker import open_camera

# By a camera's `model` and `backend`. None where each camera opens its own engine.
EngineChoices = dict[tuple[str, str], EngineChoice | None]


def check_cameras(config: Config, names: list[str], known: EngineChoices) -> EngineChoices:
    """Raise for the first setting that could never work. A camera that is merely absent is no mistake.

    Engines that are `known` are not opened again: a small GPU has no room for a second context.
    """
    choices, waiting = dict(known), list(names)
    cameras = {name: config.cameras[name] for name in names}
    with start_child(_check, cameras, config.folder, choices) as child, suppress(OSError):
        while waiting:
            message, _ = child.channel.receive()
            if message["kind"] == "failure":
                raise ConfigError(config.hide(message["text"]))
            if message["kind"] == "checked":
                camera = cameras[waiting.pop(0)]
                choices[camera.model, camera.backend] = message["shared"] and EngineChoice(*message["shared"])
    if waiting:
        raise BackendError(
            f"cameras.{waiting[0]}: opening its model and detector crashed with status {child.exit_code}; "
            "try them with `rppg-edge measure`"
        )
    return choices


def _check(parent: Parent, cameras: Mapping[str, CameraConfig], folder: Path, choices: EngineChoices) -> None:
    os.chdir(folder)
    detectors = set()
    for name, camera in cameras.items():
        _check_source(name, camera)
        if (camera.model, camera.backend) not in choices:
            with _blaming(name, "backend", ModelError, "model"), open_engine(camera.model, camera.backend) as engine:
                path = is_worth_sharing(engine) and str(find_model(camera.model).resolve())
                choices[camera.model, camera.backend] = EngineChoice(path, engine.backend) if path else None
        if camera.detector not in detectors:
            detectors.add(camera.detector)
            with _blaming(name, "detector"):
                Monitor("pos", detector=camera.detector or "auto").close()
        parent.send("checked", shared=choices[camera.model, camera.backend])


def _check_source(name: str, camera: CameraConfig) -> None:
    """Opens it with one more option each time, to find the one to blame. No live source connects on opening."""
    source, tried = str(camera.source), CameraConfig(camera.source)
    if camera.fps and source.startswith(("/dev/video", "/dev/v4l/")):  # which may be unplugged for now
        raise ConfigError(f"cameras.{name}.fps: a webcam keeps its own time; leave the key out")
    absent = () if "://" in source else (SourceError, OSError)
    for key in ("source", "verify_tls", "ca_file", "fps"):
        if key == "source" or getattr(camera, key) != getattr(tried, key):
            tried = replace(tried, **{key: getattr(camera, key)})
            with _blaming(name, key), suppress(*absent):
                if not Path(source).is_fifo():  # opening one would wait for its writer
                    open_camera(tried).close()


@contextmanager
def _blaming(name: str, key: str, kind: type[RppgError] | None = None, other_key: str = "") -> Iterator[None]:
    try:
        yield
    except RppgError as error:
        raise ConfigError(f"cameras.{name}.{other_key if type(error) is kind else key}: {error}") from None
