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
from rppg_edge.support.files import OutputKind, atomic_path, check_outputs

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
