"""Results in words, shared by the terminal, the overlay and the report."""

from rppg_edge.measurement import Measurement
from rppg_edge.readings import FaceSummary, Reading

NO_FACE = "No face was found."


def vitals(result: Reading | FaceSummary) -> list[tuple[str, str, str]]:
    """The name, value and unit of each vital that can be trusted."""
    if result.heart_rate_bpm is None:
        return []
    rows = [
        ("heart rate", result.heart_rate_bpm, ".1f", "bpm"),
        ("confidence", result.confidence, ".2f", ""),
        ("respiration", result.respiration_bpm, ".1f", "breaths/min"),
        ("RMSSD", result.rmssd_ms, ".0f", "ms"),
        ("SDNN", result.sdnn_ms, ".0f", "ms"),
    ]
    return [(name, format(value, style), unit) for name, value, style, unit in rows if value is not None]


def describe_face(result: Reading | FaceSummary) -> str:
    found = ", ".join(" ".join(row).strip() for row in vitals(result))
    return f"Face {result.face_id}: {found or f'no heart rate ({result.status}). {result.status.guidance}'}"


def describe_run(result: Measurement) -> str:
    dropped = f" ({result.dropped_frames} more dropped)" if result.dropped_frames else ""
    return f"{result.frames} frames{dropped}, {result.duration_s:.1f} s, model {result.model} on {result.backend}"


def describe(result: Measurement) -> str:
    return "\n".join([*([describe_face(face) for face in result.faces] or [NO_FACE]), describe_run(result)])
