"""The validation report's charts, as SVG text."""

from collections.abc import Mapping, Sequence
from html import escape

import numpy as np

from rppg_edge.outputs.plots import ToPixels, line_plot
from rppg_training.evaluation.scores import Scores, VideoResult, Window

_INK, _SHADE = "#111827", "#6b7280"
_MARGIN_BPM = 3
_LARGEST_GAP_S = 1.5  # between the ends of a stream's windows


def subject_colour(index: int) -> str:
    """Steps of the golden angle keep neighbours apart, however many there are."""
    return f"hsl({(350 + 137.5 * index) % 360:.0f} 75% {(42, 32)[index % 2]}%)"


def bland_altman(subjects: Mapping[str, Sequence[Window]], scores: Scores) -> str:
    """A point for each answer, in its subject's colour. There must be one."""
    points = [
        (index, name, (each.heart_rate_bpm + each.reference_bpm) / 2, each.heart_rate_bpm - each.reference_bpm, each)
        for index, (name, windows) in enumerate(subjects.items())
        for each in windows
        if each.heart_rate_bpm is not None
    ]
    limits_bpm = scores.limits_of_agreement_bpm or ()
    intervals_bpm = [scores.bias_interval_bpm, *scores.limit_intervals_bpm] if scores.limit_intervals_bpm else []
    x_range = _range([point[2] for point in points])
    y_range = _range([0, *(point[3] for point in points), *limits_bpm])

    def marks(x: ToPixels, y: ToPixels) -> str:
        left, right = map(x, x_range)
        parts = [_shade(left, right, y(each[1]), y(each[0])) for each in intervals_bpm if each]
        for index, name, mean_bpm, error_bpm, window in points:
            colour = subject_colour(index)
            paint = f'fill="none" stroke="{colour}"' if window.doubtful else f'fill="{colour}" fill-opacity=".6"'
            parts.append(
                f'<circle cx="{x(mean_bpm):.1f}" cy="{y(error_bpm):.1f}" r="3" {paint}>'
                f"<title>{escape(name)}, {window.stop_s:.0f} s</title></circle>"
            )
        for level_bpm, dashes in ((scores.bias_bpm or 0, "none"), *((limit, "6 4") for limit in limits_bpm)):
            parts.append(f'<path d="M{left} {y(level_bpm):.1f}H{right}" stroke="{_INK}" stroke-dasharray="{dashes}"/>')
        return "".join(parts)

    labels = "mean of measured and reference (bpm)", "measured minus reference (bpm)"
    return line_plot({}, *labels, x_range=x_range, y_range=y_range, height=400, marks=marks)


def rates_over_time(video: VideoResult, streamed: bool) -> str:
    """A stream's rate is drawn at the end of its window, and a clip's across it. Doubtful windows are shaded."""
    rows: list[tuple[float, float | None, float | None]] = []
    for window in video.windows:
        if rows and (not streamed or window.stop_s - rows[-1][0] > _LARGEST_GAP_S):
            rows.append((window.stop_s, None, None))
        times_s = (window.stop_s,) if streamed else (window.start_s, window.stop_s)
        rows += [(time_s, window.heart_rate_bpm, window.reference_bpm) for time_s in times_s]
    time_s, measured_bpm, reference_bpm = np.array(rows, float).T
    y_range = _range([*measured_bpm, *reference_bpm])

    def marks(x: ToPixels, y: ToPixels) -> str:
        ends_s = (window.stop_s for window in video.windows if window.doubtful)
        return "".join(_shade(x(end_s - 0.5), x(end_s + 0.5), y(y_range[1]), y(y_range[0])) for end_s in ends_s)

    series = {"measured": (time_s, measured_bpm), "reference": (time_s, reference_bpm)}
    x_range = (0.0, float(time_s.max()))
    return line_plot(series, "time (s)", "bpm", x_range=x_range, y_range=y_range, width=400, height=200, marks=marks)


def _range(values_bpm: Sequence[float]) -> tuple[float, float]:
    return float(np.nanmin(values_bpm)) - _MARGIN_BPM, float(np.nanmax(values_bpm)) + _MARGIN_BPM


def _shade(left: float, right: float, top: float, bottom: float) -> str:
    return (
        f'<rect x="{left:.1f}" y="{top:.1f}" width="{right - left:.1f}" height="{bottom - top:.1f}" '
        f'fill="{_SHADE}" fill-opacity=".16"/>'
    )
