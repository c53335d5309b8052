"""The service's health in Prometheus's text format."""

import json
from collections.abc import Iterable
from typing import Any

CONTENT_TYPE = "text/plain; version=0.0.4"

# A key of a camera's or the broker's health: (metric, help)
_OF_CAMERA = {
    "up": ("camera_up", "Whether frames are coming."),
    "faulty": ("camera_fault", "Whether it is overloaded, or its picture is frozen, or its clock is wrong."),
    "faces": ("faces", "Faces in view."),
    "lag_s": ("camera_lag_seconds", "How far measuring has fallen behind the camera."),
    "frames": ("frames_total", "Frames measured."),
    "dropped_frames": ("dropped_frames_total", "Frames that were not taken in time."),
    "restarts": ("camera_restarts_total", "Restarts of the camera's process."),
    "cpu_s": ("camera_cpu_seconds_total", "CPU time of the camera's process."),
}
_OF_BROKER = {
    "connected": ("mqtt_connected", "Whether the broker is connected."),
    "published": ("mqtt_published_total", "Messages sent to the broker."),
    "dropped": ("mqtt_dropped_total", "Messages dropped because the broker was down or slow."),
}

_Sample = tuple[dict[str, str], float]


def format_metrics(health: dict[str, Any]) -> str:
    cameras = {
        name: camera | {"up": camera["state"] == "running", "faulty": bool(camera["fault"])}
        for name, camera in health["cameras"].items()
    }
    families = [
        _family(metric, meaning, (({"camera": name}, camera[key]) for name, camera in cameras.items()))
        for key, (metric, meaning) in _OF_CAMERA.items()
    ]
    readings = (
        ({"camera": name, "status": status}, count)
        for name, camera in cameras.items()
        for status, count in camera["readings"].items()
    )
    families.append(_family("readings_total", "Readings, by status.", readings))
    if broker := health["mqtt"]:
        families += [_family(metric, meaning, [({}, broker[key])]) for key, (metric, meaning) in _OF_BROKER.items()]
    return "".join(families)


def _family(metric: str, meaning: str, samples: Iterable[_Sample]) -> str:
    name = f"rppg_edge_{metric}"
    lines = [f"# HELP {name} {meaning}", f"# TYPE {name} {'counter' if name.endswith('_total') else 'gauge'}"]
    for labels, value in samples:
        # For printable text, JSON's escapes are Prometheus's.
        pairs = ",".join(f"{key}={json.dumps(text, ensure_ascii=False)}" for key, text in labels.items())
        lines.append(f"{name}{pairs and '{' + pairs + '}'} {value + 0}")
    return "\n".join(lines) + "\n"
