"""Results in words, shared by the terminal, the live page and the report."""

from rppg_edge.measuring.measurement import Measurement
from rppg_edge.readings import Box, FaceSummary, Missing, Reading, Status
from rppg_edge.streaming.guidance import Guidance

# name, unit and style of each vital
VITALS = {
    "heart_rate_bpm": ("heart rate", "bpm", ".1f"),
    "confidence": ("confidence", "", ".2f"),
    "respiration_bpm": ("respiration", "breaths/min", ".1f"),
    "rmssd_ms": ("RMSSD", "ms", ".0f"),
    "sdnn_ms": ("SDNN", "ms", ".0f"),
}
_MISSING = {Missing.TOO_SHORT: "needs longer", Missing.SIGNAL_UNCLEAR: "signal unclear"}


def why_missing(vitals: Reading | FaceSummary) -> dict[str, str]:
    """By name, a few words for each vital that is missing beside a heart rate."""
    return {vital: _MISSING[reason] for vital, reason in vitals.why_missing.items()}


def why_no_rate(status: Status) -> str:
    said = "The video of this face is too short." if status is Status.TOO_SHORT else status.guidance
    return f"{said} {status.advice}".strip()


def why_no_face(result: Measurement) -> str:
    scene = {Status.TOO_DARK: " The picture is too dark.", Status.OVEREXPOSED: " The picture is overexposed."}
    return f"No face was found.{scene.get(result.scene_status, '')} {result.scene_status.advice}".strip()


def position(box: Box | None, size_px: tuple[int, int] | None) -> str:
    """As seen in the picture, such as "top left, at x 120, y 80"."""
    if not (box and size_px):
        return ""
    x_px, y_px = box[0] + box[2] / 2, box[1] + box[3] / 2
    column, row = (min(max(int(3 * px / side_px), 0), 2) for px, side_px in zip((x_px, y_px), size_px, strict=True))
    words = f"{('top', '', 'bottom')[row]} {('left', '', 'right')[column]}".strip() or "middle"
    return f"{words}, at x {x_px:.0f}, y {y_px:.0f}"


def describe_vitals(vitals: Reading | FaceSummary) -> str:
    values = ((getattr(vitals, key), *words) for key, words in VITALS.items())
    parts = [f"{name} {value:{style}} {unit}".strip() for value, name, unit, style in values if value is not None]
    reasons = why_missing(vitals)
    for reason in dict.fromkeys(reasons.values()):
        names = " or ".join(VITALS[vital][0] for vital in VITALS if reasons.get(vital) == reason)
        parts.append(f"no {names} ({reason})")
    return ", ".join(parts)


def describe_range(face: FaceSummary) -> str:
    if face.lowest_bpm is None or face.highest_bpm is None:
        return ""
    lowest_bpm, highest_bpm = round(face.lowest_bpm), round(face.highest_bpm)
    rates = f"steady at {lowest_bpm}" if lowest_bpm == highest_bpm else f"{lowest_bpm} to {highest_bpm}"
    return f"{rates} bpm over {face.trusted_s:.0f} s"


def range_sentence(face: FaceSummary) -> str:
    words = describe_range(face)
    return words and f"{f'from {words}' if words[0].isdigit() else words}.".capitalize()


def describe_second(time_s: float, reading: Reading | None, guidance: Guidance) -> str:
    said = "" if guidance.code == Status.OK else f"{guidance.text} {guidance.advice}".strip()
    if reading is None:
        found = (
            f"{'A face is left out' if guidance.status is Status.TOO_MANY_FACES else 'No face'} ({guidance.status})."
        )
    elif reading.heart_rate_bpm is None:
        breathing = "" if reading.respiration_bpm is None else f", {reading.respiration_bpm:.1f} breaths/min"
        found = f"Face {reading.face_id}: no heart rate ({reading.status}){breathing}."
    else:
        found = f"Face {reading.face_id}: {describe_vitals(reading)}{'.' if said else ''}"
    return f"{time_s:7.1f} s  {found} {said}".rstrip()


def describe_face(face: FaceSummary, where: str = "") -> str:
    notes = "; ".join(filter(None, (describe_range(face), where)))
    found = (
        f"no heart rate ({face.status}). {why_no_rate(face.status)}"
        if face.heart_rate_bpm is None
        else describe_vitals(face)
    )
    return f"Face {face.face_id}: {found}{f' ({notes})' if notes else ''}"


def describe_faces(result: Measurement) -> list[str]:
    size_px = result.size_px if len(result.faces) > 1 else None
    return [describe_face(face, position(face.box, size_px)) for face in result.faces] or [why_no_face(result)]


def describe_engine(model: str, backend: str, detector: str | None) -> str:
    return f"model {model} on {backend}{f', detector {detector}' if detector else ''}"


def describe_run(result: Measurement) -> str:
    dropped = f" ({result.dropped_frames} more dropped)" if result.dropped_frames else ""
    engine = describe_engine(result.model, result.backend, result.detector)
    return f"{result.frames} frames{dropped}, {result.duration_s:.1f} s, {engine}"


def describe(result: Measurement) -> str:
    return "\n".join([*describe_faces(result), describe_run(result)])


def printable(text: str) -> str:
    """A file's name cannot send commands to the terminal."""
    return "".join(each if each.isprintable() else "?" for each in text)
