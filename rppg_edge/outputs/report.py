"""One self-contained HTML page for a measurement: no script, and nothing to fetch."""

import base64
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from html import escape
from pathlib import Path

import cv2
import numpy as np

from rppg_edge.faces.face import Face
from rppg_edge.frames import Frame
from rppg_edge.measuring.measurement import FORMAT_VERSION, Measurement, Observer
from rppg_edge.outputs import text
from rppg_edge.outputs.plots import line_plot, relative_spectrum
from rppg_edge.readings import FaceSummary, Reading, Status
from rppg_edge.support.files import OutputKind, atomic_path, starts_with

REPORT = OutputKind("report", starts_with(rb'<!doctype html>.*<meta name="generator" content="rppg-edge report '))
_WAVEFORM_S = 10.0  # more would hide the beats
_GAP_S = 0.25
_SPECTRUM_BPM, _SPECTRUM_WINDOW_S = (30.0, 210.0), 20.0
_CHART_PX = 330  # a phone's width, so that no screen shrinks the text
_PORTRAIT_PX = 160
_STYLE = """
body { margin: 0 auto; max-width: 1160px; padding: 32px min(2vw, 16px); font: 15px/1.5 system-ui, sans-serif;
       color: #111827; background: #f3f4f6; }
h1 { margin: 0; font-size: 26px; } h2 { margin: 0; font-size: 18px; } h3 { margin: 16px 0 4px; font-size: 15px; }
p { margin: 4px 0; color: #4b5563; overflow-wrap: anywhere; }
section { margin: 20px 0; padding: 20px min(3vw, 28px); border-radius: 12px; background: #fff; break-inside: avoid; }
dl { display: flex; flex-wrap: wrap; gap: 8px 36px; margin: 12px 0; }
dt, small { font-size: 13px; font-weight: 400; color: #4b5563; }
dd { margin: 0; font-size: 32px; font-weight: 600; line-height: 1.1; } dl div:first-child dd { color: #e11d48; }
.warning { margin-top: 12px; padding: 8px 14px; border-radius: 8px; color: #78350f; background: #fef3c7; }
.charts { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(330px, 100%), 1fr)); gap: 0 24px; }
header { display: flex; gap: 14px; align-items: center; }
header img, header svg { flex: none; height: 64px; max-width: 40%; border-radius: 6px; }
"""


class Portraits(Observer):
    """One small picture of each face, from when it is first read."""

    def __init__(self) -> None:
        self.jpegs: dict[int, bytes] = {}
        self._due: list[Reading] = []

    def on_reading(self, reading: Reading) -> None:
        if reading.box and reading.face_id not in self.jpegs:
            self._due.append(reading)

    def on_frame(self, frame: Frame, time_s: float, faces: Sequence[Face]) -> None:
        for reading in self._due:
            x, y, width, height = (round(value) for value in reading.box or ())
            part = frame.to_bgr()[max(y, 0) : max(y + height, 0), max(x, 0) : max(x + width, 0)]
            if part.size:
                size = max(round(_PORTRAIT_PX * part.shape[1] / part.shape[0]), 1), _PORTRAIT_PX
                small = cv2.resize(part, size, interpolation=cv2.INTER_AREA)
                self.jpegs[reading.face_id] = cv2.imencode(".jpg", small)[1].tobytes()
        self._due.clear()


def write_report(result: Measurement, path: Path, portraits: Mapping[int, bytes] | None = None) -> None:
    warnings = "".join(f'<p class="warning">{escape(warning)}</p>' for warning in result.warnings)
    faces = "".join(_face_section(face, result, (portraits or {}).get(face.face_id)) for face in result.faces)
    page = f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="generator" content="rppg-edge report {FORMAT_VERSION}"><link rel="icon" href="data:,">
<title>Heart rate: {escape(result.source)}</title><style>{_STYLE}</style></head>
<body><h1>Heart rate report</h1><p>{escape(result.source)}<br>{escape(text.describe_run(result))}</p>
{warnings}{faces or f"<section>{text.why_no_face(result)}</section>"}
<p><small>Made by rppg-edge, which is not a medical device.</small></p></body></html>
"""
    try:
        with atomic_path(path) as scratch:
            scratch.write_text(page, encoding="utf-8", errors="replace")
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


def _face_section(face: FaceSummary, result: Measurement, jpeg: bytes | None) -> str:
    seen_s = [reading.time_s for reading in face.readings if reading.status is not Status.NO_FACE]
    facts = [text.position(face.box, result.size_px), seen_s and f"read from {seen_s[0]:.0f} to {seen_s[-1]:.0f} s"]
    picture = f'<img alt="" src="data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}">' if jpeg else ""
    where = "; ".join(fact for fact in facts if isinstance(fact, str) and fact).capitalize()
    parts = [f"<header>{picture}{_place(face, result)}<div><h2>Face {face.face_id}</h2><p>{where}</p></div></header>"]
    if face.heart_rate_bpm is None:
        parts.append(f'<p class="warning">No heart rate. {text.why_no_rate(face.status)}</p>')
    else:
        parts.append(f"<dl>{''.join(_tile(face, vital) for vital in text.VITALS)}</dl>")
    statuses = Counter(reading.status for reading in face.readings)
    counts = ", ".join(f"{count} {status.replace('_', ' ')}" for status, count in statuses.items())
    parts.append(f"<p>{text.range_sentence(face)} Readings, one a second: {counts or 'none'}.</p>")
    if face.heart_rate_bpm is not None:
        charts = "".join(f"<div>{chart}</div>" for chart in (_rate_chart(face), *_pulse_charts(face)))
        parts.append(f'<div class="charts">{charts}</div>')
    return f"<section>{''.join(parts)}</section>"


def _tile(face: FaceSummary, vital: str) -> str:
    (name, unit, style), value = text.VITALS[vital], getattr(face, vital)
    shown, note = ("&ndash;", text.why_missing(face).get(vital, "")) if value is None else (f"{value:{style}}", unit)
    return f"<div><dt>{name}</dt><dd>{shown} <small>{note}</small></dd></div>"


def _place(face: FaceSummary, result: Measurement) -> str:
    """The frame as a blank, with this face's box on it."""
    if len(result.faces) < 2 or not (face.box and result.size_px):
        return ""
    (x, y, width, height), (frame_width, frame_height) = face.box, result.size_px
    return (
        f'<svg viewBox="0 0 {frame_width} {frame_height}" role="img" aria-label="Where the face is">'
        f'<rect width="100%" height="100%" fill="#e5e7eb"/>'
        f'<rect x="{x}" y="{y}" width="{width}" height="{height}" rx="{width / 4:.1f}" fill="#e11d48"/></svg>'
    )


def _rate_chart(face: FaceSummary) -> str:
    times_s = [reading.time_s for reading in face.readings]
    rates_bpm = np.array([reading.heart_rate_bpm for reading in face.readings], float)
    known_bpm = np.array([*rates_bpm, face.heart_rate_bpm], float)
    y_range = (np.nanmin(known_bpm) - 8, np.nanmax(known_bpm) + 8)
    return "<h3>Rate over time</h3>" + _chart({"rate": (times_s, rates_bpm)}, "time (s)", "bpm", y_range=y_range)


def _pulse_charts(face: FaceSummary) -> list[str]:
    times_s = np.array([time_s for reading in face.readings for time_s in reading.pulse_times_s])
    pulse = np.array([value for reading in face.readings for value in reading.pulse])
    if len(pulse) < 2:
        return []
    longest = max(np.split(np.arange(len(pulse)), np.flatnonzero(np.diff(times_s) > _GAP_S) + 1), key=len)
    times_s, pulse = times_s[longest], pulse[longest] - pulse[longest].mean()
    shown = times_s <= times_s[0] + _WAVEFORM_S
    waveform = {"pulse": (times_s[shown], pulse[shown] / np.abs(pulse[shown]).max())}
    rate_hz = (len(pulse) - 1) / (times_s[-1] - times_s[0])
    spectrum = {"power": relative_spectrum(pulse, rate_hz, _SPECTRUM_BPM, _SPECTRUM_WINDOW_S)}
    return [
        "<h3>Waveform <small>from the longest trusted part</small></h3>"
        + _chart(waveform, "time (s)", "blood volume, relative", y_range=(-1.0, 1.0)),
        "<h3>Spectrum <small>of that whole part</small></h3>"
        + _chart(spectrum, "rate (bpm)", "power, relative", x_range=_SPECTRUM_BPM, y_range=(0.0, 1.0)),
    ]


_chart = partial(line_plot, width=_CHART_PX, height=200)
