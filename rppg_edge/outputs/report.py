"""One self-contained HTML page for a measurement: no script, and nothing to fetch."""

from html import escape
from pathlib import Path

import numpy as np

from rppg_edge.arrays import Floats
from rppg_edge.files import OutputKind, atomic_path, starts_with
from rppg_edge.measurement import FORMAT_VERSION, Measurement
from rppg_edge.outputs import text
from rppg_edge.outputs.plots import line_plot
from rppg_edge.readings import FaceSummary

REPORT = OutputKind("report", starts_with(rb'<!doctype html>.*<meta name="generator" content="rppg-edge report '))
_WAVEFORM_S = 20.0  # more would hide the beats
_GAP_S = 0.25
_SPECTRUM_BPM = (30.0, 210.0)
_STYLE = """
body { margin: 0 auto; max-width: 820px; padding: 32px 16px; font: 15px/1.5 system-ui, sans-serif;
       color: #111827; background: #f3f4f6; }
h1 { margin: 0; font-size: 26px; } h2 { margin: 0; font-size: 18px; } h3 { margin: 24px 0 4px; font-size: 15px; }
p { margin: 4px 0; color: #4b5563; overflow-wrap: anywhere; }
section { margin: 20px 0; padding: 20px 28px; border-radius: 12px; background: #fff; break-inside: avoid; }
dl { display: flex; flex-wrap: wrap; gap: 8px 40px; margin: 12px 0; }
dt, small { font-size: 13px; font-weight: 400; color: #6b7280; }
dd { margin: 0; font-size: 32px; font-weight: 600; line-height: 1.1; } dl div:first-child dd { color: #e11d48; }
.warning { margin-top: 12px; padding: 8px 14px; border-radius: 8px; color: #78350f; background: #fef3c7; }
"""


def write_report(result: Measurement, path: Path) -> None:
    warnings = "".join(f'<p class="warning">{escape(warning)}</p>' for warning in result.warnings)
    faces = "".join(map(_face_section, result.faces)) or f"<section>{text.NO_FACE}</section>"
    page = f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="generator" content="rppg-edge report {FORMAT_VERSION}"><link rel="icon" href="data:,">
<title>Heart rate: {escape(result.source)}</title><style>{_STYLE}</style></head>
<body><h1>Heart rate report</h1><p>{escape(result.source)}<br>{escape(text.describe_run(result))}</p>
{warnings}{faces}<p><small>Made by rppg-edge, which is not a medical device.</small></p></body></html>
"""
    try:
        with atomic_path(path) as scratch:
            scratch.write_text(page, encoding="utf-8", errors="replace")
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


def _face_section(face: FaceSummary) -> str:
    tiles = "".join(
        f"<div><dt>{name}</dt><dd>{value} <small>{unit}</small></dd></div>" for name, value, unit in text.vitals(face)
    )
    parts = [f"<dl>{tiles}</dl>" if tiles else f'<p class="warning">No heart rate. {face.status.guidance}</p>']
    statuses = [reading.status for reading in face.readings]
    counts = ", ".join(f"{statuses.count(status)} {status.replace('_', ' ')}" for status in dict.fromkeys(statuses))
    parts.append(f"<p>Readings, one a second: {counts or 'none'}.</p>")
    if face.heart_rate_bpm is not None:
        parts += [_rate_chart(face), *_pulse_charts(face)]
    return f"<section><h2>Face {face.face_id}</h2>{''.join(parts)}</section>"


def _rate_chart(face: FaceSummary) -> str:
    times_s = [reading.time_s for reading in face.readings]
    rates_bpm = np.array([reading.heart_rate_bpm for reading in face.readings], float)
    known_bpm = np.array([*rates_bpm, face.heart_rate_bpm], float)
    y_range = (np.nanmin(known_bpm) - 8, np.nanmax(known_bpm) + 8)
    return "<h3>Rate over time</h3>" + line_plot({"rate": (times_s, rates_bpm)}, "time (s)", "bpm", y_range=y_range)


def _pulse_charts(face: FaceSummary) -> list[str]:
    times_s = np.array([time_s for reading in face.readings for time_s in reading.pulse_times_s])
    pulse = np.array([value for reading in face.readings for value in reading.pulse])
    if len(pulse) < 2:
        return []
    longest = max(np.split(np.arange(len(pulse)), np.flatnonzero(np.diff(times_s) > _GAP_S) + 1), key=len)
    times_s, pulse = times_s[longest], pulse[longest] - pulse[longest].mean()
    shown = times_s <= times_s[0] + _WAVEFORM_S
    waveform = {"pulse": (times_s[shown], pulse[shown] / np.abs(pulse[shown]).max())}
    spectrum = {"power": _spectrum(pulse, (len(pulse) - 1) / (times_s[-1] - times_s[0]))}
    return [
        "<h3>Waveform <small>from the longest trusted stretch</small></h3>",
        line_plot(waveform, "time (s)", "blood volume, relative", y_range=(-1.0, 1.0)),
        "<h3>Spectrum <small>of that whole stretch</small></h3>",
        line_plot(spectrum, "rate (bpm)", "power, relative", x_range=_SPECTRUM_BPM, y_range=(0.0, 1.0)),
    ]


def _spectrum(pulse: Floats, rate_hz: float) -> tuple[Floats, Floats]:
    """Rates in bpm, and their power relative to the peak, averaged over windows to keep a long stretch's plot small."""
    length = min(len(pulse), round(_WAVEFORM_S * rate_hz))
    windows = np.lib.stride_tricks.sliding_window_view(pulse, length)[:: length // 2]
    size = round(120 * rate_hz)  # bins of 0.5 bpm
    power = np.zeros(size // 2 + 1)
    for window in windows:
        power += np.abs(np.fft.rfft(window * np.hanning(length), size)) ** 2
    rates_bpm = 60 * np.fft.rfftfreq(size, 1 / rate_hz)
    band = (rates_bpm >= _SPECTRUM_BPM[0]) & (rates_bpm <= _SPECTRUM_BPM[1])
    return rates_bpm[band], power[band] / power[band].max()
