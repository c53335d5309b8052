"""Small charts as SVG text, which need no plotting library and stand alone or inside a page."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from html import escape

import numpy as np

from rppg_edge.support.arrays import Floats

Values = Sequence[float] | Floats
ToPixels = Callable[[float], float]

_COLOURS = ("#e11d48", "#2563eb", "#059669", "#d97706", "#7c3aed", "#0891b2")
_WIDTH, _RIGHT, _TOP, _BOTTOM = 760, 16, 30, 40
_TICK_PX = 45  # room for a label


def line_plot(
    series: Mapping[str, tuple[Values, Values]],
    x_label: str,
    y_label: str,
    *,
    x_range: tuple[float, float] | None = None,
    y_range: tuple[float, float] | None = None,
    width: int = _WIDTH,
    height: int = 220,
    marks: Callable[[ToPixels, ToPixels], str] | None = None,
) -> str:
    """Named (x, y) lines. A NaN breaks a line, and a point between two breaks shows as a dot.

    `marks` gives SVG to draw under the lines, from the functions that place an x and a y.
    """
    lines = [(np.asarray(x, float), np.asarray(y, float)) for x, y in series.values()]
    x_low, x_high = x_range or _extent([x for x, _ in lines])
    y_low, y_high = y_range or _extent([y for _, y in lines])
    left, right, bottom = 44, width - _RIGHT, height - _BOTTOM
    parts = [_text(4, 14, y_label, "start"), *_x_axis(x_low, x_high, left, right, bottom, x_label)]
    for tick in _ticks(y_low, y_high, 4):
        y_px = np.interp(tick, (y_low, y_high), (bottom, _TOP))
        parts += [_rule(left, y_px, right, y_px), _text(left - 8, y_px + 4, f"{tick:g}", "end")]
    place_x = partial(np.interp, xp=(x_low, x_high), fp=(left, right))
    place_y = partial(np.interp, xp=(y_low, y_high), fp=(bottom, _TOP))
    if marks:
        parts.append(marks(lambda x: float(place_x(x)), lambda y: float(place_y(y))))
    for index, (x, y) in enumerate(lines):
        xs_px, ys_px = np.ravel(place_x(x)), np.ravel(place_y(y))
        path, drawing = [], False
        for point in zip(xs_px.tolist(), ys_px.tolist(), strict=True):
            was_drawing, drawing = drawing, math.isfinite(sum(point))
            if drawing:
                path.append(("L{:.1f} {:.1f}" if was_drawing else "M{:.1f} {:.1f}h0").format(*point))
        parts.append(
            f'<path d="{"".join(path)}" fill="none" stroke="{_colour(index)}" stroke-width="2" '
            'stroke-linecap="round" stroke-linejoin="round"/>'
        )
    return _svg([*parts, _legend(list(series), right)], width, height, f"{y_label} against {x_label}")


def bar_plot(labels: Sequence[str], series: Mapping[str, Values], x_label: str) -> str:
    """Horizontal bars from zero: one group for each label, with one bar for each named series."""
    bar_px, gap_px = 14, 12
    left = 16 + 7 * max(map(len, labels))
    group_px = bar_px * len(series) + gap_px
    bottom = _TOP + group_px * len(labels)
    high = 1.1 * max(float(max(values)) for values in series.values()) or 1.0
    parts = _x_axis(0.0, high, left, _WIDTH - _RIGHT, bottom, x_label)
    for row, label in enumerate(labels):
        parts.append(_text(left - 8, _TOP + group_px * (row + 0.5) + 4, label, "end"))
        for index, values in enumerate(series.values()):
            top = _TOP + group_px * row + gap_px / 2 + bar_px * index
            length = values[row] / high * (_WIDTH - _RIGHT - left)
            parts += [
                f'<rect x="{left}" y="{top}" width="{length:.1f}" height="{bar_px - 2}" fill="{_colour(index)}"/>',
                _text(left + length + 4, top + bar_px - 4, f"{float(f'{values[row]:.3g}'):g}", "start"),
            ]
    return _svg([*parts, _legend(list(series), _WIDTH - _RIGHT)], _WIDTH, bottom + _BOTTOM, x_label)


def _extent(arrays: Sequence[Floats]) -> tuple[float, float]:
    finite = np.concatenate([values[np.isfinite(values)] for values in arrays])
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    return (low, high) if high > low else (low - 1, high + 1)


def _ticks(low: float, high: float, most: int) -> list[float]:
    least_step = (high - low) / most
    decade = 10.0 ** math.floor(math.log10(least_step))
    step = next(decade * factor for factor in (1, 2, 5, 10) if decade * factor >= least_step)
    return [step * index for index in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _x_axis(low: float, high: float, left: int, right: int, bottom: int, label: str) -> list[str]:
    parts = [_text((left + right) / 2, bottom + 34, label, "middle")]
    for tick in _ticks(low, high, min((right - left) // _TICK_PX, 10)):
        x_px = np.interp(tick, (low, high), (left, right))
        parts += [_rule(x_px, _TOP, x_px, bottom), _text(x_px, bottom + 16, f"{tick:g}", "middle")]
    return parts


def _legend(names: Sequence[str], right: int) -> str:
    entries = "".join(
        f'<tspan dx="14" fill="{_colour(index)}">&#9632; {escape(name)}</tspan>' for index, name in enumerate(names)
    )
    return f'<text x="{right}" y="14" text-anchor="end">{entries}</text>' if len(names) > 1 else ""


def _colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def _rule(x1: float, y1: float, x2: float, y2: float) -> str:
    return f'<path d="M{x1:.1f} {y1:.1f}L{x2:.1f} {y2:.1f}" stroke="#e5e7eb"/>'


def _text(x: float, y: float, text: str, anchor: str) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'


def _svg(parts: Sequence[str], width: int, height: int, title: str) -> str:
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" role="img" '
        f'aria-label="{escape(title)}" font-family="system-ui, sans-serif" font-size="12" fill="#4b5563">'
        f'<rect width="100%" height="100%" fill="#fff"/>{"".join(parts)}</svg>'
    )


def relative_spectrum(
    pulse: Floats, rate_hz: float, band_bpm: tuple[float, float], window_s: float = math.inf
) -> tuple[Floats, Floats]:
    """Rates in bpm, and their power relative to the peak, averaged over Hann windows that overlap by half."""
    length = round(min(len(pulse), window_s * rate_hz))
    size = max(round(120 * rate_hz), 4 * length)  # bins of 0.5 bpm or less
    power = np.zeros(size // 2 + 1)
    for window in np.lib.stride_tricks.sliding_window_view(pulse, length)[:: length // 2]:
        power += np.abs(np.fft.rfft(window * np.hanning(length), size)) ** 2
    rates_bpm = 60 * np.fft.rfftfreq(size, 1 / rate_hz)
    band = (rates_bpm >= band_bpm[0]) & (rates_bpm <= band_bpm[1])
    return rates_bpm[band], power[band] / power[band].max()
