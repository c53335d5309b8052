"""The retained messages by which Home Assistant finds a camera, and knows whether it works."""

import hashlib
import json
import re
from collections.abc import Mapping
from functools import cache
from typing import Any

from rppg_edge import __version__

_EXPIRY_S = 5  # states come each second; this hides the last one should they stop without a word


def _vital(name: str, unit: str, icon: str) -> dict[str, Any]:
    measured = {"state_class": "measurement", "suggested_display_precision": 0}
    return {"name": name, "unit_of_measurement": unit, "icon": f"mdi:{icon}"} | measured


# By the state's key. A template renders null as "None", which means unknown; an empty text would keep the last value.
_ENTITIES = {
    "present": ("binary_sensor", {"name": "Presence", "device_class": "occupancy"}),
    "status": ("sensor", {"name": "Status", "icon": "mdi:information-outline"}),
    "heart_rate_bpm": ("sensor", _vital("Heart rate", "bpm", "heart-pulse")),
    "respiration_bpm": ("sensor", _vital("Respiration", "breaths/min", "lungs")),
    "rmssd_ms": ("sensor", _vital("RMSSD", "ms", "heart-flash")),
    "sdnn_ms": ("sensor", _vital("SDNN", "ms", "heart-flash")),
}
_PRESENCE = "{{ None if value_json.present is none else 'ON' if value_json.present else 'OFF' }}"


def retained_messages(prefix: str, working: Mapping[str, bool]) -> dict[str, str]:
    """Payloads by topic, for cameras by name."""
    messages: dict[str, str] = {}
    for camera, works in working.items():
        messages |= _announcements(prefix, camera) | {f"{prefix}/{camera}/available": "online" if works else "offline"}
    return messages


@cache
def _announcements(prefix: str, camera: str) -> dict[str, str]:
    # An id may hold few characters, so a hash keeps "bed 1" and "bed.1" apart.
    path = f"{prefix}/{camera}"
    device_id = f"{re.sub(r'[^A-Za-z0-9-]+', '_', path)[-60:]}_{hashlib.sha256(path.encode()).hexdigest()[:8]}"
    shared = {
        "state_topic": f"{path}/state",
        "availability": [{"topic": f"{prefix}/available"}, {"topic": f"{path}/available"}],
        "availability_mode": "all",
        "expire_after": _EXPIRY_S,
        "device": {"identifiers": [device_id], "name": camera, "model": "rppg-edge", "sw_version": __version__},
        "origin": {"name": "rppg-edge", "sw_version": __version__},
    }
    messages = {}
    for key, (component, entity) in _ENTITIES.items():
        template = _PRESENCE if key == "present" else f"{{{{ value_json.{key} }}}}"
        own = {"unique_id": f"{device_id}_{key}", "value_template": template}
        messages[f"homeassistant/{component}/{device_id}/{key}/config"] = json.dumps(entity | own | shared)
    return messages
