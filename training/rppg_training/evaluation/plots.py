"""Bland-Altman, waveform and spectrum plots of a report."""

from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rppg_edge.outputs.plots import relative_spectrum
from rppg_edge.support.arrays import Floats
from rppg_edge.support.files import atomic_path
from rppg_training.evaluation.estimators import band_pass, waveform_correlations
from rppg_training.evaluation.report import PLOT_MARK, Report
from rppg_training.evaluation.scores import Trace, score

_SPECTRUM_BPM = (36, 240)
_OURS, _REFERENCE = "#c0392b", "#34495e"
_SHOWN_S = 10
_MAX_LAG_S = 0.5


def write_plots(report: Report, folder: Path) -> None:
    """Write bland-altman.png, waveforms.png and spectra.png."""
    examples = _examples(report)
    # A name may hold a $, which is not mathematics.
    with rc_context({"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}):
        figures = {"bland-altman": _bland_altman(report)}
        for name, draw in (("waveforms", _draw_waveform), ("spectra", _draw_spectrum)):
            count = max(len(examples), 1)
            figure = figures[name] = Figure((9, 0.6 + 2.4 * count), layout="constrained")
            panels = figure.subplots(count, squeeze=False)[:, 0]
            for axes, (title, trace) in zip(panels, examples, strict=False):
                draw(axes, trace)
                axes.set_title(title, loc="left", fontsize=10)
                axes.legend(loc="upper right", ncols=2, fontsize=8, frameon=False)
            if not examples:
                _say_empty(panels[0])
        for name, figure in figures.items():
            figure.suptitle(f"{Path(report.model).name}, protocol {report.protocol}")
            with atomic_path(folder / f"{name}.png") as scratch:
                figure.savefig(scratch, dpi=120, metadata={"Software": PLOT_MARK})


def _examples(report: Report) -> list[tuple[str, Trace]]:
    """The best, median and worst video by MAE, so that the plots cannot flatter."""
    ranked = [(score([video]).mae_bpm or 0.0, video.name, video.trace) for video in report.videos if video.trace]
    ranked.sort(key=lambda each: each[0])
    places = {len(ranked) // 2: "Median", len(ranked) - 1: "Worst", 0: "Best"} if ranked else {}
    return [
        (f"{places[place]} of {len(ranked)}: {name} (MAE {mae_bpm:.1f} bpm)", trace)
        for place, (mae_bpm, name, trace) in enumerate(ranked)
        if place in places
    ]


def _bland_altman(report: Report) -> Figure:
    figure = Figure((8, 5), layout="constrained")
    axes = figure.subplots()
    windows = [window for video in report.videos for window in video.windows]
    pairs = [(each.heart_rate_bpm, each.reference_bpm) for each in windows if each.heart_rate_bpm is not None]
    if not pairs:
        _say_empty(axes)
        return figure
    ours_bpm, reference_bpm = np.array(pairs).T
    errors_bpm = ours_bpm - reference_bpm
    axes.scatter((ours_bpm + reference_bpm) / 2, errors_bpm, s=18, color=_OURS, alpha=0.5, linewidths=0)
    bias_bpm = errors_bpm.mean()
    axes.axhline(bias_bpm, color=_REFERENCE, lw=1, label=f"bias {bias_bpm:+.2f}")
    if limits_bpm := report.overall.limits_of_agreement_bpm:
        low_bpm, high_bpm = limits_bpm
        axes.axhline(low_bpm, color=_REFERENCE, lw=1, ls="--", label=f"95% limits {low_bpm:+.2f} to {high_bpm:+.2f}")
        axes.axhline(high_bpm, color=_REFERENCE, lw=1, ls="--")
    axes.set(xlabel="Mean of measured and reference (bpm)", ylabel="Measured minus reference (bpm)")
    axes.set_title(
        f"{len(pairs)} of {len(windows)} windows got a rate, from {report.overall.subjects} subject(s)",
        loc="left",
        fontsize=10,
    )
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure


def _draw_waveform(axes: Axes, trace: Trace) -> None:
    count = min(len(trace.pulse), round(_SHOWN_S * trace.rate_hz))
    time_s = trace.window.start_s + np.arange(count) / trace.rate_hz
    if trace.reference is not None:  # a finger's pulse leads or lags the face's
        lags = np.arange(-round(_MAX_LAG_S * trace.rate_hz), round(_MAX_LAG_S * trace.rate_hz) + 1)
        lag_s = lags[waveform_correlations(trace.pulse, trace.reference, trace.rate_hz)[lags].argmax()] / trace.rate_hz
        shown = _standardised(trace.reference, trace.rate_hz)[:count]
        axes.plot(time_s + lag_s, shown, color=_REFERENCE, lw=1, label=f"reference, moved {1000 * lag_s:+.0f} ms")
    axes.plot(time_s, _standardised(trace.pulse, trace.rate_hz)[:count], color=_OURS, lw=1.3, label="measured")
    axes.set(xlabel="Time (s)", ylabel="Standard deviations")
    axes.set_ylim(top=1.4 * axes.get_ylim()[1])


def _draw_spectrum(axes: Axes, trace: Trace) -> None:
    for name, pulse, rate_bpm, colour in (
        ("reference", trace.reference, trace.window.reference_bpm, _REFERENCE),
        ("measured", trace.pulse, trace.window.heart_rate_bpm or 0.0, _OURS),
    ):
        axes.axvline(rate_bpm, ymax=0.85, color=colour, lw=1, ls=":", label=f"{name} {rate_bpm:.1f} bpm")
        if pulse is not None:
            spectrum = relative_spectrum(band_pass(pulse, trace.rate_hz), trace.rate_hz, _SPECTRUM_BPM)
            axes.plot(*spectrum, color=colour, lw=1.2)
    axes.set(xlabel="Rate (bpm)", ylabel="Relative power", xlim=_SPECTRUM_BPM, ylim=(0, 1.25))


def _standardised(pulse: Floats, rate_hz: float) -> Floats:
    filtered = band_pass(pulse, rate_hz)
    return filtered / float(filtered.std())


def _say_empty(axes: Axes) -> None:
    axes.set_axis_off()
    axes.text(0.5, 0.5, "No window got a rate.", ha="center", transform=axes.transAxes)
