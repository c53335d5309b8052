import hashlib
import json
import shutil

import cv2
import pytest
from click.testing import CliRunner

from rppg_edge import __version__
from rppg_edge.cli import cli
from rppg_edge.engines.select import WEIGHTS_DIR
from rppg_edge.errors import InputError
from rppg_training.checkpoints import save_checkpoint
from rppg_training.cli.evaluate import command
from rppg_training.networks.lite import Lite
from tests.datasets import samples

RATES_BPM = {"a": 60, "b": 85, "c $x^$": 110}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    for name, rate_bpm in RATES_BPM.items():
        samples.write_plain(folder, name, rate_bpm, 12, light="dim" if name == "a" else "bright", seed=rate_bpm)
    samples.write_plain(folder, "photograph", None, 12)
    return folder


def run(*arguments, model="pos"):
    arguments = ["--model", model, "--workers", 1, *arguments]
    result = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout) if "--json" in arguments else result.stdout


@pytest.mark.parametrize("protocol", ["clips", "whole-video", "stream"])
def test_pos_reads_the_painted_rates(folder, protocol):
    report = run("--data", folder, "--protocol", protocol, "--json")
    assert (report["format_version"], report["protocol"]) == (1, protocol)
    rates_bpm = {video["name"]: video["heart_rate_bpm"] for video in report["videos"] if video["has_pulse"]}
    assert rates_bpm == pytest.approx(RATES_BPM, abs=2)
    overall = report["overall"]
    assert overall["mae_bpm"] < 1 and overall["r"] > 0.99 and overall["snr_db"] > 0 and overall["macc"] > 0.7
    assert overall["coverage"] > (0.3 if protocol == "stream" else 0.99)
    assert (overall["pulse_free_videos"], overall["pulse_free_videos_with_rate"]) == (1, 0)
    counts = {key: {value: each["videos"] for value, each in group.items()} for key, group in report["groups"].items()}
    assert counts == {"light": {"bright": 2, "dim": 1}}


def test_wrong_labels_and_false_rates_show(folder, tmp_path):
    for name in ("mislabelled", "not-a-photograph"):
        shutil.copy(folder / "a.mp4", tmp_path / f"{name}.mp4")
    shutil.copy(folder / "b.csv", tmp_path / "mislabelled.csv")
    shutil.copy(folder / "photograph.json", tmp_path / "not-a-photograph.json")
    report = run("--data", tmp_path, "--json")
    assert report["protocol"] == "stream"
    assert report["overall"]["mae_bpm"] == pytest.approx(25, abs=1)
    assert report["overall"]["snr_db"] < -5
    assert report["overall"]["pulse_free_videos_with_rate"] == 1


def test_a_table_that_measure_wrote_does_not_outrank_the_labels(folder, tmp_path):
    video = shutil.copy(folder / "a.mp4", tmp_path)
    (tmp_path / "labels.csv").write_text("video,hr\na,97\n")
    assert CliRunner().invoke(cli, ["measure", video, "--model", "pos", "--csv", f"{tmp_path}/a.csv"]).exit_code == 0
    assert run("--data", tmp_path, "--json")["overall"]["mae_bpm"] == pytest.approx(37, abs=1)


def test_the_table_json_and_plots_are_written(folder, tmp_path):
    run("--data", folder / "a.mp4", "--protocol", "clips", "-o", tmp_path / "new")  # earlier results are replaced
    table = run("--data", folder, "--protocol", "clips", "--group-by", "seed", "-o", tmp_path / "new")
    rows = {line.split()[0]: line.split()[1:] for line in table.splitlines() if line}
    assert rows["b"][:4] == ["85.0", "85.0", "0.00", "0.00"]
    assert rows["by"][0] == "seed"
    assert "No limits of agreement" in table and "95% limits" not in table
    assert "Errors by seed" in (tmp_path / "new/report.html").read_text()
    assert "Pulse-free videos that got a rate: 0 of 1" in table
    assert list(json.loads((tmp_path / "new/results.json").read_text())["groups"]["seed"]) == ["60", "85", "110"]
    for name in ("bland-altman", "waveforms", "spectra"):
        picture = cv2.imread(str(tmp_path / "new" / f"{name}.png")).astype(int)
        assert (picture[..., 2] - picture[..., 0] > 40).sum() > 30  # the measured values, in red


def test_several_models_are_compared(folder, tmp_path):
    data = "--data", folder / "a.mp4", "--data", folder / "b.mp4", "--protocol", "clips"
    *_, headings, first, second = run(*data, "--model", "chrom", "-o", tmp_path).splitlines()
    reports = json.loads((tmp_path / "results.json").read_text())["models"]
    assert [report["model"] for report in reports] == [first.split()[0], second.split()[0]] == ["pos", "chrom"]
    assert reports[0] == run(*data, "--json")
    assert "95% limits" in headings and second.endswith(" -")  # two readings give none
    assert all(f"<h2>{name}</h2>" in (tmp_path / "report.html").read_text() for name in ("pos", "chrom"))
    assert (tmp_path / "2-chrom/bland-altman.png").exists()


def test_a_known_dataset_is_scored_on_its_test_split_beside_the_papers(tmp_path):
    samples.ubfc_rppg(tmp_path)
    report = run("--data", tmp_path, "--json")
    assert (report["protocol"], [video["name"] for video in report["videos"]]) == ("clips", ["subject38"])
    assert report["videos"][0]["heart_rate_bpm"] == pytest.approx(samples.RATE_BPM, abs=1)
    assert report["published"]["ubfc-rppg"]["differences"] == []
    table = " ".join(run("--data", tmp_path, "--split", "all").split())
    assert "UP-Phys in the UP-Phys paper 0.18 0.45" in table
    assert "outside the test split" in table


@pytest.mark.parametrize("protocol", ["clips", "stream"])
def test_a_video_without_labels_stops_the_run_unless_skipped(folder, tmp_path, protocol):
    samples.write_video(tmp_path / "bare.mp4", samples.times(30, 1))
    arguments = "--data", tmp_path, "--data", folder / "a.mp4", "--protocol", protocol, "--json"
    with pytest.raises(InputError, match=r"bare\.mp4: it has no labels"):
        run(*arguments)
    report = run(*arguments, "--skip-unusable")
    assert (list(report["skipped"]), report["overall"]["videos"]) == (["bare"], 1)


@pytest.mark.parametrize("protocol", ["whole-video", "stream"])
def test_a_checkpoint_is_scored_without_exporting_it(folder, tmp_path, protocol):
    network = Lite()
    network.leave.weight.data.zero_()
    network.leave.bias.data.zero_()
    save_checkpoint(network, tmp_path / "silent.safetensors")
    arguments = "--data", folder / "a.mp4", "--protocol", protocol, "--backend", "torch-cpu", "-o", tmp_path, "--json"
    report = run(*arguments, model=tmp_path / "silent.safetensors")
    assert (report["backend"], report["overall"]["coverage"], report["overall"]["mae_bpm"]) == ("torch-cpu", 0, None)
    known = report["provenance"]
    assert known["model_sha256"] == hashlib.sha256((tmp_path / "silent.safetensors").read_bytes()).hexdigest()
    assert (known["version"], known["options"]["protocol"], known["options"]["split"]) == (
        __version__,
        protocol,
        "test",
    )
    assert known["model_sha256"] in (tmp_path / "report.html").read_text()


def test_a_real_face_against_its_finger_sensor(shared):
    (video,) = run("--data", shared / "data/clips/contact.mp4", "--protocol", "clips", "--json")["videos"]
    assert video["windows"][0]["padded_reference_bpm"] == pytest.approx(75.4, abs=1)
    assert video["padded_mae_bpm"] < 2


@pytest.mark.parametrize("protocol", ["whole-video", "stream"])
def test_a_checkpoint_scores_like_its_exported_model(folder, protocol):
    arguments = "--data", folder / "b.mp4", "--protocol", protocol, "--json"
    exported = run(*arguments, model="lite")["overall"]
    checkpoint = run(*arguments, "--backend", "torch-cpu", model=WEIGHTS_DIR / "lite.safetensors")["overall"]
    assert exported["mae_bpm"] < 2
    assert checkpoint == pytest.approx(exported, abs=0.02)
