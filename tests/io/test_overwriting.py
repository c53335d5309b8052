import json
import os
import shutil
import stat
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from rppg_edge.cli import cli
from rppg_edge.cli.options import refuse_repeated_options
from rppg_edge.errors import InputError
from rppg_edge.sources import may_be_live
from rppg_edge.support.files import OutputKind, atomic_path, check_outputs, held
from tests.io.tools import needs_gstreamer, start, write

MEASURE = ["measure", "face.mp4", "--duration", "0.2", "--model", "pos"]
LABELS = "time_s,heart_rate_bpm\n0,71\n"


@pytest.fixture
def call(clip, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(clip, "face.mp4")
    Path("out").mkdir()
    Path("face.csv").write_text(LABELS + "12,71\n")
    return lambda *arguments: CliRunner().invoke(cli, arguments, catch_exceptions=False)


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ([*MEASURE, "--csv", "b.mp4"], "b.mp4"),
        ([*MEASURE, "--csv", "b.csv"], "b.csv"),
        ([*MEASURE, "--report", "b.html"], "b.html"),
        ([*MEASURE, "--annotate", "b.mp4"], "b.mp4"),
        (["demo", "--save", "b.mp4"], "b.mp4"),
        (["bench", "--plot", "b.svg"], "b.svg"),
        (["evaluate", "--data", ".", "-o", "out"], "out/results.json"),
        (["evaluate", "--data", ".", "-o", "out"], "out/spectra.png"),
        (["train", "up-phys", "--data", ".", "-o", "b.safetensors"], "b.safetensors"),
        (["train", "lite", "--data", ".", "-o", "b.safetensors"], "b.safetensors"),
        (["train", "table", "up-phys", "--data", ".", "-o", "out"], "out/up-phys.json"),
        (["finetune", "lite", "--data", ".", "-o", "b.safetensors"], "b.safetensors"),
        (["synth", "--portraits", ".", "--clips", "1", "-o", "out"], "out/clip-0-00000.csv"),
    ],
)
def test_no_command_replaces_a_file_of_the_user(arguments, name, call):
    content = Path("face.mp4").read_bytes() if name.endswith(".mp4") else LABELS.encode()
    Path(name).write_bytes(content)
    result = call(*arguments)
    assert (result.exit_code, "--overwrite" in result.stderr) == (2, True)
    assert Path(name).read_bytes() == content


@pytest.mark.parametrize(
    ("option", "name"),
    [("--csv", "a.csv"), ("--report", "a.html"), *(("--annotate", f"a.{x}") for x in ("mp4", "mkv", "mov"))],
)
def test_an_earlier_output_is_replaced_and_keeps_its_permissions(option, name, call):
    path = Path(name)
    path.write_text(LABELS)
    path.chmod(0o640)
    assert call(*MEASURE, option, name, "--overwrite").exit_code == 3
    os.utime(path, (0, 0))
    assert call(*MEASURE, option, name).exit_code == 3
    assert path.stat().st_mtime > 0
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


def test_an_output_of_another_kind_or_with_a_column_added_is_kept(call):
    call(*MEASURE, "--annotate", "a.mp4", "--report", "a.html", "--csv", "a.csv")
    Path("a.csv").write_text(Path("a.csv").read_text().replace("\n", ",notes\n"))
    assert call("demo", "--save", "a.mp4").exit_code == 2
    assert call(*MEASURE, "--csv", "a.html").exit_code == 2
    assert call(*MEASURE, "--csv", "a.csv").exit_code == 2


@pytest.mark.parametrize("source", ["7", "rtsp://127.0.0.1/camera", "videotestsrc is-live=true ! queue"])
@pytest.mark.parametrize("option", ["--csv", "--summary", "--waveform"])
def test_a_live_run_is_refused_an_earlier_table(source, option, call):
    call(*MEASURE, option, "a.csv")
    earlier = Path("a.csv").read_text()
    result = call("measure", source, option, "a.csv")
    assert (result.exit_code, "cannot be made again" in result.stderr) == (2, True)
    assert Path("a.csv").read_text() == earlier


@pytest.mark.parametrize(
    ("source", "is_live"),
    [
        ("face.mp4", False),
        ("out", False),
        ("filesrc location=face.mp4 ! decodebin", False),
        ("uridecodebin uri=file:///face.mp4 ! queue", False),
        ("uridecodebin uri=rtsp://127.0.0.1/camera ! queue", True),
        ("filesrc location=face.mp4 ! compositor name=both v4l2src ! both.", True),
        ("/dev/null", True),
    ],
)
def test_only_what_reads_files_can_be_run_again(source, is_live, call):
    assert may_be_live(source) is is_live


@needs_gstreamer
def test_with_overwrite_a_live_run_replaces_a_log_only_once_it_has_a_face(call, rtsp_server):
    call(*MEASURE, "--csv", "a.csv")
    earlier = Path("a.csv").read_text()
    call("measure", "videotestsrc is-live=true pattern=black ! queue", *MEASURE[2:], "--csv", "a.csv", "--overwrite")
    assert Path("a.csv").read_text() == earlier
    with start("measure", rtsp_server.url, "--duration", 60, "--jsonl", "--csv", "a.csv", "--overwrite") as process:
        seen = (reading for reading in map(json.loads, process.stdout) if reading["face_id"] is not None)
        first, _ = next(seen), next(seen)
        process.kill()
    assert Path("a.csv").read_text().splitlines()[1].startswith(f"{first['time_s']:.3f},0,")


@pytest.mark.parametrize("option", ["--csv", "--summary", "--waveform"])
@pytest.mark.parametrize("sources", [["junk.mp4"], ["junk.mp4", "absent.mp4"], ["dark.mp4"], ["dark.mp4", "junk.mp4"]])
def test_a_failed_or_empty_run_leaves_a_good_table(option, sources, call, frames):
    Path("junk.mp4").write_text("junk")
    write("dark.mp4", [(0 * bgr, time_s) for bgr, time_s in frames[:3]])
    call("measure", "face.mp4", "--duration", "0.7", "--model", "pos", option, "a.csv")
    earlier, names = Path("a.csv").read_text(), set(Path().iterdir())
    assert len(earlier.splitlines()) > 1
    assert CliRunner().invoke(cli, ["measure", *sources, "--jobs", "1", option, "a.csv"]).exit_code in (1, 3)
    assert (Path("a.csv").read_text(), set(Path().iterdir())) == (earlier, names)


def test_a_file_that_is_being_written_is_refused_to_another_command(call):
    for name, arguments in {"a.mkv": ["record", "face.mp4", "-o"], "a.csv": [*MEASURE, "--csv"]}.items():
        with held(Path(name)):
            for more in ([], ["--overwrite"]):
                result = call(*arguments, name, *more)
                assert (result.exit_code, "another command is writing" in result.stderr) == (2, True)
        assert not Path(name).exists()


def test_not_even_overwrite_replaces_the_source(call):
    assert "is the source" in call(*MEASURE, "--annotate", "face.mp4", "--overwrite").stderr


def test_what_cannot_be_written_is_refused(tmp_path):
    (tmp_path / "locked").touch(0o444)
    os.mkfifo(tmp_path / "pipe")
    for name, cause in {
        "locked": "read-only",
        "pipe": "plain file",
        "a/b": "does not exist",
        "x" * 300: "too long",
    }.items():
        with pytest.raises(InputError, match=cause):
            check_outputs((tmp_path / name, OutputKind("page")), overwrite=True)
    check_outputs((tmp_path / "pipe", OutputKind("table", streamed=True)), overwrite=False)
    assert {path.name for path in tmp_path.iterdir()} == {"locked", "pipe"}


def test_a_link_stays_and_a_private_file_is_never_open_to_others(tmp_path):
    (tmp_path / "a").touch(0o600)
    (tmp_path / "link").symlink_to("a")
    with atomic_path(tmp_path / "link") as scratch:
        scratch.write_text("new")
        assert stat.S_IMODE(scratch.stat().st_mode) == 0o600
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "a").read_text() == "new"


@pytest.mark.parametrize(
    "line", ["measure a --model lite --model=pos", "train lite -o a --output b", "view --port 1 a --port 2"]
)
def test_a_repeated_option_is_refused(line):
    with pytest.raises(click.ClickException, match="given 2 times"):
        refuse_repeated_options(cli, line.split())
    refuse_repeated_options(cli, ["evaluate", "--data", "a", "--data", "b", "--json", "--json"])
