"""The manual's links, commands and snippets."""

import re
import shlex
from importlib.util import find_spec
from pathlib import Path

import click
import numpy as np
import pytest

from rppg_edge import Monitor
from rppg_edge.cli import cli
from rppg_edge.painting import painted_frames
from rppg_edge.sources.writer import VideoWriter

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in (ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md")))}
RATE_BPM = 84


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page].read_text(), re.S)


def anchors(path):
    prose = re.sub(r"```.*?```", "", path.read_text(), flags=re.S)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in re.findall(r"^#+ (.*)", prose, re.M)}


@pytest.mark.parametrize("page", PAGES)
def test_links_and_benchmarks_exist(page):
    text = PAGES[page].read_text()
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        path = PAGES[page].parent / target if target else PAGES[page]
        assert path.exists(), target
        assert not anchor or anchor in anchors(path), f"{target}#{anchor}"
    for module in re.findall(r"python -m ((?:benchmarks|rppg_training)\.[a-z_.]+[a-z])", text):
        assert find_spec(module), module


def test_every_command_has_the_options_that_are_shown():
    lines = [line for page in PAGES for block in blocks(page, "sh") for line in block.replace("\\\n", "").splitlines()]
    commands = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("rppg-edge ")]
    assert len(commands) > 30
    for words in commands:
        command = cli
        while isinstance(command, click.Group):
            command = command.get_command(click.Context(command), words.pop(0))
        values, extra, _ = command.make_parser(click.Context(command)).parse_args(words)
        assert not extra, words
        for option in command.params:
            if isinstance(option.type, click.Choice) and isinstance(values.get(option.name), str):
                assert values[option.name] in option.type.choices, words


@pytest.fixture(scope="module")
def camera():
    return list(painted_frames(RATE_BPM, 8, 256, 192, 15, face_px=90))


@pytest.fixture(scope="module")
def folder(camera, tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    (folder / "videos").mkdir()
    with VideoWriter(folder / "video.mp4", "libx264rgb", 0) as writer:
        for frame, time_s in camera:
            writer.write(frame, time_s)
    (folder / "videos/ann.mp4").hardlink_to(folder / "video.mp4")
    (folder / "videos/ann.csv").write_text(f"heart_rate_bpm\n{RATE_BPM}\n")
    return folder


@pytest.mark.parametrize(
    ("page", "index"), [("README.md", 0), ("sdk.md", 0), ("sdk.md", 1), ("embedding.md", 0), ("cli.md", 0)]
)
def test_a_snippet_prints_the_rate(page, index, camera, folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    exec(blocks(page, "python")[index], {"camera": camera})
    numbers = map(float, re.findall(r"\d+\.\d+", capsys.readouterr().out.splitlines()[-1]))
    assert pytest.approx(RATE_BPM, abs=1) in numbers


def test_the_spot_check_s_snippets_guide_the_person(camera, capsys):
    progress = []
    check, guide = blocks("spot-check.md", "python")
    exec(check.replace("duration_s=30", "duration_s=7"), {"camera": camera, "show": lambda x, _: progress.append(x)})
    assert progress[-1] == 1
    assert float(capsys.readouterr().out.split()[0]) == pytest.approx(RATE_BPM, abs=1)
    exec(guide, {"camera": camera})
    assert capsys.readouterr().out.splitlines()[-1].startswith("ok ok")


def test_the_evaluation_s_snippet_scores_a_folder(folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    exec(blocks("evaluation.md", "python")[0], {})
    assert list(map(float, capsys.readouterr().out.split())) == pytest.approx([0, 1], abs=0.7)


def test_the_snippets_for_planes_and_for_a_detector_run(camera):
    sizes = {"height": 48, "width": 64, "luma_stride": 80, "chroma_stride": 80, "time_s": 0.0}
    planes = dict.fromkeys("uv", np.zeros((24, 32), np.uint8)) | dict.fromkeys(
        ("luma_buffer", "chroma_buffer"), bytes(4000)
    )
    with Monitor() as monitor:
        exec(blocks("embedding.md", "python")[1], sizes | planes | {"np": np, "monitor": monitor})
    names = {"Monitor": Monitor, "my_network": lambda _: [[83, 51, 90, 90]]}
    exec(blocks("faces.md", "python")[0], names)
    names["monitor"].push(*camera[0])
    assert (names["monitor"].detector_name, len(names["monitor"].faces)) == ("MyDetector", 1)
