"""A validation report for a reviewer: one HTML page, with no script, no face and nothing to fetch."""

import json
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from pathlib import Path

from rppg_edge.support.files import OutputKind, atomic_path, starts_with
from rppg_training.evaluation import charts
from rppg_training.evaluation.agreement import Interval
from rppg_training.evaluation.doubt import DOUBT_RULE
from rppg_training.evaluation.published import PUBLISHED
from rppg_training.evaluation.report import FORMAT_VERSION, NO_LIMITS, PROTOCOLS, Report, cell, share
from rppg_training.evaluation.scores import Scores, VideoResult, score

PAGE = OutputKind("report of evaluate", starts_with(rb'<!doctype html>.*name="generator" content="rppg-edge evaluate '))
_STYLE = """
body { margin: 0 auto; max-width: 920px; padding: 32px 16px; font: 15px/1.5 system-ui, sans-serif; color: #111827; }
h1 { margin: 0; font-size: 26px; } h2 { margin: 40px 0 8px; font-size: 21px; border-bottom: 2px solid #111827; }
h3 { margin: 28px 0 4px; font-size: 17px; break-after: avoid; } p, figcaption { margin: 6px 0; color: #374151; }
h2, p, dd, figcaption { overflow-wrap: anywhere; }
dl { display: grid; grid-template-columns: max-content 1fr; gap: 2px 20px; } dt { color: #4b5563; } dd { margin: 0; }
.scroll { overflow-x: auto; } table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: 4px 8px; text-align: right; border-bottom: 1px solid #d1d5db; } td { white-space: nowrap; }
thead th { vertical-align: bottom; font-size: 13px; }
tbody th { font-weight: 400; } th:first-child { text-align: left; }
figure { margin: 12px 0; break-inside: avoid; } .wide { min-width: 600px; }
.charts { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(380px, 100%), 1fr)); gap: 0 24px; }
.key { margin-right: 14px; display: inline-block; } footer { margin-top: 40px; font-size: 13px; color: #4b5563; }
"""
_HEADINGS = ("Subjects", "Windows answered", "MAE", "RMSE", "Bias", "Windows within 3 bpm", "Answers over 5 bpm off")


def write_page(reports: Sequence[Report], path: Path, group_by: Sequence[str] = ()) -> None:
    models = _figures("Model", ((each.model, each.videos) for each in reports)) if len(reports) > 1 else ""
    page = f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="generator" content="rppg-edge evaluate {FORMAT_VERSION}"><link rel="icon" href="data:,">
<title>Heart rate validation</title><style>{_STYLE}</style></head>
<body><h1>Heart rate validation</h1>
<p>Each window of video compares the measured rate with a contact sensor's. A window is answered if the model gave a
rate. Errors are measured minus reference, in beats per minute (bpm), over the answered windows. MAE is their mean
size, RMSE their root mean square, and the bias their mean. A window without an answer is not within 3 bpm.</p>
{models}{"".join(_model(report, group_by) for report in reports)}
<footer>Made by rppg-edge, which is not a medical device.</footer></body></html>
"""
    with atomic_path(path) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="replace")


def _model(report: Report, group_by: Sequence[str]) -> str:
    parts = [f"<h2>{escape(report.model)}</h2>", _provenance(report)]
    if report.overall.windows:
        parts += [_overall(report), _bland_altman(report), "<h3>Errors by rate</h3>"]
        parts.append(_figures("Reference (bpm)", report.rate_bands().items()))
        for key, values in report.grouped(group_by).items():
            parts += [f"<h3>Errors by {escape(key)}</h3>", _figures(key, values.items())]
        parts += [*_published(report), _videos(report)]
    if pulse_free := [video for video in report.videos if not video.has_pulse]:
        rated = share(report.overall.pulse_free_videos_with_rate, len(pulse_free))
        parts += ["<h3>Videos without a pulse</h3>", f"<p>Videos that got a rate: {rated}.</p>"]
        parts.append(_table(("Video", "Readings with a rate"), [(v.name, str(v.false_readings)) for v in pulse_free]))
    if report.skipped:
        parts += [f"<h3>Videos that were left out ({len(report.skipped)})</h3>", _facts(report.skipped)]
    return f"<section>{''.join(parts)}</section>"


def _provenance(report: Report) -> str:
    known = report.provenance
    given = {name: value for name, value in known["options"].items() if value is not None}
    options = (f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in given.items())
    return _facts(
        {
            "Version": f"rppg-edge {known['version']}",
            "Model SHA-256": known["model_sha256"] or "none: this method has no weights",
            "Date": known["date"],
            "Protocol": f"{report.protocol}: {PROTOCOLS[report.protocol]}",
            "Backend": report.backend,
            "Detector": str(report.detector),
            "Options": ", ".join(options),
        }
    )


def _overall(report: Report) -> str:
    def column(scores: Scores) -> dict[str, str]:
        of_answers, lower_and_upper = f" (n = {scores.answers})", scores.limit_intervals_bpm or (None, None)
        lower_bpm, upper_bpm = scores.limits_of_agreement_bpm or (None, None)
        return {
            "Videos, and subjects with an answer": f"{scores.videos}, {scores.subjects}",
            "Windows answered": share(scores.answers, scores.windows),
            "Windows within 3 bpm": share(scores.answers_within_3_bpm, scores.windows),
            "Answers within 3 bpm": share(scores.answers_within_3_bpm, scores.answers),
            "Answers over 5 bpm off": share(scores.answers_over_5_bpm, scores.answers),
            "MAE": cell(scores.mae_bpm, ".2f") + of_answers,
            "RMSE": cell(scores.rmse_bpm, ".2f") + of_answers,
            "Pearson's r": cell(scores.r, ".3f") + of_answers,
            "Bias [95% interval]": _estimate(scores.bias_bpm, scores.bias_interval_bpm) + of_answers,
            "Lower limit of agreement": _estimate(lower_bpm, lower_and_upper[0]) + of_answers,
            "Upper limit of agreement": _estimate(upper_bpm, lower_and_upper[1]) + of_answers,
        }

    columns, notes = {"All windows": column(report.overall)}, []
    if sure := report.without_doubtful:
        columns[f"Without the {report.overall.doubtful_windows} doubtful windows"] = column(sure)
        notes.append(f"{DOUBT_RULE} The plots and tables below include the doubtful windows.")
    if not report.overall.limits_of_agreement_bpm:
        notes.append(f"{NO_LIMITS}.")
    rows = [(name, *(each[name] for each in columns.values())) for name in columns["All windows"]]
    return "<h3>Results</h3>" + _table(("", *columns), rows) + "".join(f"<p>{escape(note)}</p>" for note in notes)


def _bland_altman(report: Report) -> str:
    subjects, overall = report.subjects(), report.overall
    if not overall.answers:
        return "<h3>Bland-Altman plot</h3><p>No window got a rate.</p>"
    windows = {name: [window for video in videos for window in video.windows] for name, videos in subjects.items()}
    keys = "".join(
        f'<span class="key"><span style="color: {charts.subject_colour(index)}">&#9679;</span> {escape(name)}</span>'
        for index, name in enumerate(subjects)
    )
    caption = f"Each point is one of {overall.answers} answers, coloured by its subject. The solid line is the bias."
    if overall.limits_of_agreement_bpm:
        caption += (
            " The dashed lines are the 95% limits of agreement for repeated measurements (Bland and Altman, 2007), and"
            " the grey bands are the 95% confidence intervals of the three lines."
        )
    if overall.doubtful_windows:
        caption += " Hollow points are doubtful windows."
    return (
        f'<h3>Bland-Altman plot, by subject</h3><figure><div class="scroll"><div class="wide">'
        f"{charts.bland_altman(windows, overall)}</div></div><figcaption>{keys}<br>{caption}</figcaption></figure>"
        + _figures("Subject", subjects.items())
    )


def _published(report: Report) -> Iterable[str]:
    for dataset, videos in report.known_datasets().items():
        ours = score(videos)
        figures = [(f"This run (n = {ours.answers})", ours.mae_bpm, ours.rmse_bpm)]
        figures += [(f"{p.method} in the {p.paper} paper", p.mae_bpm, p.rmse_bpm) for p in PUBLISHED[dataset]]
        yield f"<h3>Published results on {dataset}</h3>"
        yield _table(("", "MAE", "RMSE"), [(name, cell(mae, ".2f"), cell(rmse, ".2f")) for name, mae, rmse in figures])
        yield "".join(f"<p>Not like for like: {escape(each)}.</p>" for each in report.differences(dataset))


def _videos(report: Report) -> str:
    figures = []
    for video in (video for video in report.videos if video.windows):
        scores = score([video])
        facts = f"MAE {cell(scores.mae_bpm, '.2f')}, {scores.answers} of {scores.windows} windows answered"
        facts += f", {scores.doubtful_windows} doubtful" if scores.doubtful_windows else ""
        chart = charts.rates_over_time(video, streamed=report.protocol == "stream")
        figures.append(f"<figure><figcaption><b>{escape(video.name)}</b><br>{facts}</figcaption>{chart}</figure>")
    shaded = " Doubtful windows are shaded." if report.overall.doubtful_windows else ""
    return (
        f"<h3>Rate against reference, for each video</h3><p>The measured line breaks where there was no answer.{shaded}"
        f'</p><div class="charts">{"".join(figures)}</div>'
    )


def _figures(heading: str, groups: Iterable[tuple[str, Sequence[VideoResult]]]) -> str:
    rows = [
        (
            name,
            str(scores.subjects),
            share(scores.answers, scores.windows),
            cell(scores.mae_bpm, ".2f"),
            cell(scores.rmse_bpm, ".2f"),
            cell(scores.bias_bpm, "+.2f"),
            share(scores.answers_within_3_bpm, scores.windows),
            share(scores.answers_over_5_bpm, scores.answers),
        )
        for name, scores in ((name, score(videos)) for name, videos in groups)
    ]
    return _table((heading, *_HEADINGS), rows)


def _estimate(value_bpm: float | None, interval_bpm: Interval | None) -> str:
    return cell(value_bpm, "+.2f") + (" [{:+.2f} to {:+.2f}]".format(*interval_bpm) if interval_bpm else "")


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    head = "".join(f"<th>{escape(heading)}</th>" for heading in headings)
    body = "".join(
        f'<tr><th scope="row">{escape(name)}</th>{"".join(f"<td>{escape(each)}</td>" for each in cells)}</tr>'
        for name, *cells in rows
    )
    return f'<div class="scroll"><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>'


def _facts(facts: Mapping[str, str]) -> str:
    return "<dl>" + "".join(f"<dt>{escape(name)}</dt><dd>{escape(fact)}</dd>" for name, fact in facts.items()) + "</dl>"
