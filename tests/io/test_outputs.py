import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

from rppg_edge import Face, FaceSummary, Measurement, Missing, Monitor, Reading, Status, open_source
from rppg_edge.measuring.measurement import play
from rppg_edge.outputs import text
from rppg_edge.outputs.overlay import AnnotatedVideo, Overlay
from rppg_edge.outputs.plots import bar_plot, line_plot
from rppg_edge.outputs.report import write_report
from rppg_edge.streaming.guidance import OF_STATUS
from tests.io.tools import read

SVG = "{http://www.w3.org/2000/svg}"


def plotted_lines(svg):
    """The first series' unbroken lines as (x, y) arrays, in the units that the axes' own labels give."""
    root = ElementTree.fromstring(svg)
    ticks = [each for each in root.iter(f"{SVG}text") if re.fullmatch(r"-?[\d.]+", each.text or "")]
    xs = [(float(tick.get("x")), float(tick.text)) for tick in ticks if tick.get("text-anchor") == "middle"]
    ys = [(float(tick.get("y")) - 4, float(tick.text)) for tick in ticks if tick.get("text-anchor") == "end"]
    to_x, to_y = (np.poly1d(np.polyfit(*np.transpose(pairs), 1)) for pairs in (xs, ys))
    path = root.find(f"{SVG}path[@fill='none']").get("d")
    lines = [np.array(re.findall(r"([\d.]+) ([\d.]+)", line), float) for line in path.split("M")[1:]]
    return [(to_x(line[:, 0]), to_y(line[:, 1])) for line in lines]


def steady_result(seconds, rate_bpm=96.0):
    readings = []
    for second in range(1, seconds + 1):
        times_s = second - 1 + np.arange(30) / 30
        pulse = np.sin(2 * np.pi * times_s * rate_bpm / 60)
        trusted = Reading(0, second, Status.OK, rate_bpm, 0.9, pulse=tuple(pulse), pulse_times_s=tuple(times_s))
        readings.append(Reading(0, second, Status.TOO_DARK) if second == 5 else trusted)
    face = FaceSummary(0, Status.OK, rate_bpm, 0.9, readings=tuple(readings))
    return Measurement("a.mp4", 30 * seconds, seconds, "lite", "onnx-cpu", (face,))


def test_the_report_charts_the_rate_the_waveform_and_the_spectrum(tmp_path):
    write_report(steady_result(60), tmp_path / "a.html")
    page = (tmp_path / "a.html").read_text()
    rate, [(times_s, pulse)], [(rates_bpm, power)] = map(plotted_lines, re.findall(r"<svg.*?</svg>", page))
    assert [(round(x[0]), round(x[-1])) for x, _ in rate] == [(1, 4), (6, 60)]
    assert np.concatenate([y for _, y in rate]) == pytest.approx(96, abs=0.1)
    assert pulse == pytest.approx(np.sin(2 * np.pi * times_s * 96 / 60), abs=0.06)
    assert rates_bpm[power.argmax()] == pytest.approx(96, abs=0.6)
    assert not re.search(r"<script|src=|url\(|href=\"(?!data:)", page)


def test_the_report_keeps_names_as_text(tmp_path):
    name = '<script>alert("é\udce9")</script>'
    write_report(replace(steady_result(8), source=name, model=name, warnings=(name,)), tmp_path / "a.html")
    page = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert page.count("&lt;script&gt;alert(&quot;é") == 4


def test_the_report_draws_nothing_for_a_face_without_a_rate(tmp_path):
    face = FaceSummary(0, Status.TOO_DARK, readings=(Reading(0, 1.0, Status.TOO_DARK),))
    write_report(replace(steady_result(1), faces=(face,)), tmp_path / "a.html")
    page = (tmp_path / "a.html").read_text()
    assert Status.TOO_DARK.guidance in page
    assert "<svg" not in page


def test_the_report_says_who_is_who_and_what_a_dash_needs(tmp_path):
    [face] = steady_result(8).faces
    faces = (
        replace(face, box=(20, 30, 100, 100), trusted_s=90, why_missing={"rmssd_ms": Missing.TOO_SHORT}),
        replace(face, face_id=1, box=(500, 200, 100, 100), why_missing={"rmssd_ms": Missing.SIGNAL_UNCLEAR}),
    )
    write_report(replace(steady_result(8), faces=faces, size_px=(640, 480)), tmp_path / "a.html")
    _, first, second = (tmp_path / "a.html").read_text().split("<section>")
    assert "Top left, at x 70, y 80" in first and "needs longer" in first and "unclear" not in first
    assert "Right, at x 550, y 250" in second and "needs" not in second and "signal unclear" in second
    assert "<img" not in first + second


def test_the_terminal_says_why_each_vital_is_missing():
    why = {"respiration_bpm": Missing.SIGNAL_UNCLEAR} | dict.fromkeys(("rmssd_ms", "sdnn_ms"), Missing.TOO_SHORT)
    reasons = "no respiration (signal unclear), no RMSSD or SDNN (needs longer)"
    reading = Reading(0, 9.0, Status.OK, 62.0, 0.9, why_missing=why)
    assert text.describe_second(9.0, reading, OF_STATUS[Status.OK]).endswith(reasons)
    face = FaceSummary(0, Status.OK, 62.0, 0.9, lowest_bpm=61.6, highest_bpm=62.4, trusted_s=9, why_missing=why)
    assert text.describe_face(face).endswith(f"{reasons} (steady at 62 bpm over 9 s)")
    assert text.range_sentence(replace(face, highest_bpm=64)) == "From 62 to 64 bpm over 9 s."


@pytest.mark.parametrize("values", [[], [np.nan], [5.0], [1e-9, 2e-9], [-1e9, np.inf, 1e9]])
def test_a_line_plot_is_valid_svg_for_any_values(values):
    svg = line_plot({"<a>": (range(len(values)), values), "&": ([], [])}, "<x>", '"y"')
    assert "nan" not in svg
    assert "<x>" in ElementTree.fromstring(svg).itertext()


def test_bars_are_in_proportion():
    root = ElementTree.fromstring(bar_plot(["a", "<b>"], {"p50": [1, 4], "p99": [2, 0]}, "ms"))
    widths = np.array([float(bar.get("width")) for bar in root.findall(f"{SVG}rect[@x]")])
    assert widths / widths[0] == pytest.approx([1, 2, 4, 0], abs=0.01)


def green_pixels(bgr):
    return np.argwhere(np.abs(bgr.astype(int) - (153, 211, 52)).max(axis=2) < 25)


def test_the_overlay_boxes_the_face_and_never_shows_an_old_rate():
    overlay, face = Overlay(), Face(3, 300, 200, 100)
    overlay.add(Reading(3, 10.0, Status.OK, 70.0, 0.9))

    def drawn(time_s, face):
        return green_pixels(overlay.draw(np.zeros((480, 640, 3), np.uint8), time_s, [face]))

    below_label = (pixels := drawn(10.5, face))[pixels[:, 0] > 160]
    assert [*below_label.max(axis=0), below_label[:, 1].min()] == pytest.approx([250, 350, 250], abs=2)
    assert not drawn(10.5, replace(face, visible=False)).size
    assert not drawn(10.5, replace(face, face_id=4)).size
    assert not drawn(15.0, face).size


def test_the_annotated_video_has_every_frame_and_turns_green_with_a_rate(frames, clip, tmp_path):
    with open_source(clip) as source, Monitor() as monitor, AnnotatedVideo(tmp_path / "a.mp4") as video:
        play(source, monitor, [video])
    annotated = read(tmp_path / "a.mp4")
    assert [time_s for _, time_s in annotated] == pytest.approx([time_s for _, time_s in frames])
    assert len(green_pixels(annotated[30][0])) == 0
    assert len(green_pixels(annotated[-1][0])) > 200
