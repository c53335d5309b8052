import json

import pytest
from click.testing import CliRunner

from rppg_edge.cli import cli
from rppg_edge.errors import InputError, ModelError
from rppg_training.checkpoints import load_checkpoint
from rppg_training.cli import synth, train
from rppg_training.networks.videomae import SIZES
from rppg_training.recipes import tables
from rppg_training.synthetic.portraits import SPLITS
from rppg_training.synthetic.videos import CODECS
from tests.datasets.samples import mmse_hr, times, ubfc_rppg, write_plain, write_table

QUICK = ("--workers", 1, "--max-steps", 1, "--device", "cpu")
SMALL_UP_PHYS = ("--crop-px", 32, "--clip-seconds", 4, *QUICK)
SMALL_TDA_PHYS = ("--backbone", "tiny", "--crop-px", 4, *QUICK)


def run(*arguments, exit_codes=(0,)):
    result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code in exit_codes, result.output
    return result.stdout


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    for name, rate_bpm in (("slow", 60), ("fast", 96), ("photograph", None)):
        write_plain(folder, name, rate_bpm)
    return folder


@pytest.fixture
def output(tmp_path):
    return tmp_path / "model.safetensors"


def test_the_choices_that_help_lists_are_those_that_exist():
    assert (set(train.BACKBONES), set(train.TABLE_NAMES)) == (set(SIZES), set(tables.TABLES))
    assert (set(synth.CODEC_NAMES), set(synth.SPLIT_NAMES)) == (set(CODECS), set(SPLITS))


def test_a_plain_folder_goes_through_train_finetune_export_and_measure(videos, output):
    tuned, exported = output.with_stem("tuned"), output.with_suffix(".onnx")
    run("train", "up-phys", "--data", videos, "-o", output, *SMALL_UP_PHYS)
    report = run("finetune", output, "--data", videos, "-o", tuned, *QUICK)
    run("export", tuned, "-o", exported)
    measured = json.loads(run("measure", videos / "slow.mp4", "--model", exported, "--json", exit_codes=(0, 3)))

    assert load_checkpoint(output).provenance["training"][0]["videos"] == 2
    assert "Held out: 1 video" in report
    assert "SNR of the pulse" in report
    assert (measured["model"], measured["frames"], len(measured["faces"])) == ("up-phys", 240, 1)


def test_finetune_says_so_and_succeeds_when_it_keeps_the_starting_weights(videos, output):
    report = run("finetune", "lite", "--data", videos, "-o", output, "--learning-rate", 1, *QUICK)
    assert f"Wrote the starting weights to {output}" in report


def test_a_prior_is_trained_on_several_folders_and_keeps_its_network(videos, output, tmp_path):
    write_plain(more := tmp_path / "more", "third")
    run("train", "up-phys", "--no-ram", "--data", videos, "--data", more, "-o", output, *SMALL_UP_PHYS)
    again = ("train", "up-phys", "--data", videos, "--data", more, "-o", output, "--clip-seconds", 4, *QUICK)
    run(*again, "--prior", output, exit_codes=(2,))
    run(*again, "--prior", output, "--overwrite", "--max-videos", 2)

    network = load_checkpoint(output)
    assert network.name == "contrast-phys"
    assert [(each["videos"], "prior" in each) for each in network.provenance["training"]] == [(3, False), (2, True)]
    with pytest.raises(InputError, match="crop_px=32, not 64"):
        run(*again, "--prior", output, "--overwrite", "--crop-px", 64)
    with pytest.raises(ModelError, match="holds lite"):
        run(*again, "--prior", "lite", "--overwrite")


def test_tda_phys_takes_its_ablations_and_needs_a_waveform(videos, output, tmp_path):
    write_table(
        write_plain(more := tmp_path / "more", "rate-only").with_suffix(".csv"),
        time_s=times(30),
        heart_rate_bpm=75 + 0 * times(30),
    )
    command = ("train", "tda-phys", "--data", videos, "--data", more, "-o", output, *SMALL_TDA_PHYS)
    with pytest.raises(InputError, match="rate-only has a heart rate but no waveform"):
        run(*command)
    run(*command, "--skip-unusable", "--adapters", 4, "--no-overlap")
    config = load_checkpoint(output).config
    assert (config.adapters, config.overlap) == (4, False)


def test_a_table_trains_each_row_once_and_shows_the_paper_beside_it(tmp_path):
    ubfc_rppg(data := tmp_path / "ubfc")
    command = ("train", "table", "tda-phys-ablation", "--data", data, "-o", tmp_path / "rows", *SMALL_TDA_PHYS)
    table = run(*command)
    written = {path: path.stat().st_mtime_ns for path in (tmp_path / "rows").glob("*.safetensors")}

    rows = {cells[1]: cells[-1] for cells in map(str.split, table.splitlines()[1:])}
    assert rows == {"adapters-0": "8.32", "adapters-4": "-", "adapters-8": "-", "no-overlap": "-", "tda-phys": "1.55"}
    assert sorted(load_checkpoint(path).config.adapters for path in written) == [0, 4, 8, 10, 10]
    assert run(*command) == table
    assert written == {path: path.stat().st_mtime_ns for path in written}
    with pytest.raises(InputError, match="other settings"):
        run(*command, "--seed", 1)


def test_the_up_phys_table_pre_trains_on_other_videos(videos, tmp_path, monkeypatch):
    monkeypatch.setattr(tables.up_phys, "CLIP_S", 4)
    for name, rate_bpm in (("a", 60), ("b", 96), ("c", 75)):
        write_plain(tmp_path / "prior", name, rate_bpm)
    write_plain(tmp_path / "test", "unseen")
    command = ("train", "table", "up-phys", "--data", videos, "--prior-data", tmp_path / "prior", "--crop-px", 32)
    with pytest.raises(InputError, match="no test split"):
        run(*command, "-o", tmp_path / "rows", *QUICK)
    run(*command, "-o", tmp_path / "rows", "--test-data", tmp_path / "test", *QUICK)

    baseline, full = (
        load_checkpoint(tmp_path / f"rows/plain-{row}.safetensors") for row in ("contrast-phys", "up-phys")
    )
    assert [each["videos"] for each in baseline.provenance["training"]] == [2]
    assert [each["videos"] for each in full.provenance["training"]] == [3, 2]
    assert (baseline.config.ram, full.config.ram) == (False, True)
    assert [row["scores"]["videos"] for row in json.loads((tmp_path / "rows/up-phys.json").read_text())["rows"]] == [
        1,
        1,
    ]


def test_only_mmse_hr_may_have_sequences_that_are_too_short(videos, output, tmp_path):
    mmse_hr(short := tmp_path / "mmse-hr")
    command = ("train", "up-phys", "-o", output, "--crop-px", 32, *QUICK)
    with pytest.raises(InputError, match=r"10\.00 s are needed"):
        run(*command, "--data", videos)
    for name in "ab":
        write_plain(tmp_path / "long", name, seconds=11)
    run(*command, "--data", short, "--data", tmp_path / "long")
    assert load_checkpoint(output).provenance["training"][0]["datasets"] == ["plain"]
