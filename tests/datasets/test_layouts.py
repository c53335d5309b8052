import os
import shutil

import numpy as np
import pytest

from rppg_edge.engines.manifest import StreamSpec
from rppg_edge.errors import InputError
from rppg_training.datasets import build_cache, find_recordings, hold_out, select_split
from tests.datasets import samples

SPEC = StreamSpec(30.0, 8, 1.0, 4, 0)

# dataset: (name, subject, split) of each recording, in order
EXPECTED = {
    "ubfc-rppg": [("subject9", "9", "train"), ("subject11", "11", "train"), ("subject38", "38", "test")],
    "ubfc-rppg-1": [("5-gt", "5-gt", None), ("10-gt", "10-gt", None), ("after-exercise", "after-exercise", None)],
    "pure": [("01-01", "1", "train"), ("02-03", "2", "test")],
    "mmse-hr": [("F013/T8", "F013", None), ("M020/T10", "M020", None)],
    "cohface": [("2/0", "2", "train"), ("10/3", "10", "test"), ("30/1", "30", "train")],
    "vipl-hr": [
        ("p1/v1-2/source2", "1", "train"),
        ("p1/v1/source1", "1", "train"),
        ("p7/v1/source3", "7", "unused"),
        ("p7/v2/source2", "7", "test"),
    ],
    "buaa-mihr": [
        ("Sub 01/lux 100.0", "1", "train"),
        ("Sub 02/Lux 6.3", "2", "train"),
        ("Sub 13/lux 10.0", "13", "test"),
    ],
    "mmpd": [("p2_10", "2", "train"), ("p30_0", "30", "test")],
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("datasets")
    for dataset in EXPECTED:
        getattr(samples, dataset.replace("-", "_"))(root / dataset)
    yield root
    shutil.rmtree(root)


def listed(recordings):
    return [(recording.name, recording.subject, recording.split) for recording in recordings]


@pytest.mark.parametrize("dataset", EXPECTED)
def test_each_dataset_is_recognised_sorted_and_split(root, dataset):
    recordings = find_recordings(root / dataset)
    assert {recording.dataset for recording in recordings} == {dataset}
    assert listed(recordings) == EXPECTED[dataset]


@pytest.mark.parametrize("dataset", EXPECTED)
def test_crops_and_labels_follow_true_time(root, dataset):
    for cached in build_cache(find_recordings(root / dataset), SPEC, workers=1, need_labels=True, min_seconds=7):
        assert cached.span_s[1] == pytest.approx(samples.SECONDS, abs=0.07)
        truth = samples.wave(cached.time_s)
        darkness = -cached.frames(0, len(cached))[:, 2:6, 2:6, 1].mean(axis=(1, 2))
        assert np.corrcoef(darkness, truth)[0, 1] > 0.8, cached.name
        assert np.corrcoef(cached.ppg, truth)[0, 1] > 0.99, cached.name
        if dataset in ("cohface", "buaa-mihr", "mmpd") or cached.name == "subject11":
            assert cached.heart_rate_bpm is None
        else:
            assert cached.heart_rate_bpm == pytest.approx(np.full(len(cached), samples.RATE_BPM))


def test_mmpd_gives_its_conditions_and_colour_order(root):
    (cached,) = build_cache(find_recordings(root / "mmpd/subject2"), SPEC)
    assert cached.groups == {
        "light": "LED-low",
        "motion": "Walking",
        "skin_color": "4",
        "gender": "male",
        "glasser": "False",
    }
    red, _, blue = cached.frames(0, 1)[0, 4, 2]
    assert red > blue + 10


def test_a_folder_above_or_within_a_dataset_is_recognised(root):
    assert len(find_recordings(root)) == sum(map(len, EXPECTED.values()))
    assert listed(find_recordings(root / "ubfc-rppg/DATASET_2/subject38")) == EXPECTED["ubfc-rppg"][2:]
    assert listed(find_recordings([root / "cohface/10", root / "cohface/10/3/data.avi"])) == EXPECTED["cohface"][1:2]


def test_mmse_hr_needs_no_labels_for_pre_training(root):
    recordings = find_recordings(root / "mmse-hr/T10_T11_30Subjects")
    assert build_cache(recordings, SPEC)[0].ppg is None
    with pytest.raises(InputError, match="T10: it has no labels"):
        build_cache(recordings, SPEC, need_labels=True)


def test_names_alone_do_not_make_a_dataset(tmp_path):
    for name in ("subject1/vid.avi", "3/1/data.avi", "._junk.mp4", "notes.txt", "b.MOV"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "3/loop").symlink_to(tmp_path)
    found = [(recording.dataset, recording.name) for recording in find_recordings(tmp_path)]
    assert found == [("plain", "3/1/data"), ("plain", "b"), ("plain", "subject1/vid")]


@pytest.mark.parametrize("archive", ["p1-5", "p6-10/p6-10"])
def test_vipl_hr_finds_its_folds_however_it_was_unpacked(root, tmp_path, archive, caplog):
    shutil.copytree(root / "vipl-hr/data", tmp_path / "data" / archive, copy_function=os.symlink)
    assert {each.split for each in find_recordings(tmp_path)} == {"train"}
    assert "no fold/" in caplog.text
    shutil.copytree(root / "vipl-hr/fold", tmp_path / "fold")
    assert listed(find_recordings(tmp_path / "data")) == EXPECTED["vipl-hr"]


@pytest.mark.parametrize("name", ["vid-001.avi", "vid.mp4", "Subject 38.MKV"])
def test_a_ubfc_folder_s_only_video_may_have_any_name(root, tmp_path, name):
    folder = shutil.copytree(root / "ubfc-rppg/DATASET_2/subject38", tmp_path / "subject38", copy_function=os.symlink)
    (folder / "vid.avi").rename(folder / name)
    (recording,) = find_recordings(tmp_path)
    assert (recording.dataset, recording.path.name, bool(recording.read_labels().ppg)) == ("ubfc-rppg", name, True)
    (folder / "other.mp4").touch()
    with pytest.raises(InputError, match="keep one"):
        find_recordings(tmp_path)[0].read_labels()


def test_an_empty_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match="found no recordings"):
        find_recordings(tmp_path)


def cut_in_half(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


@pytest.mark.parametrize(
    ("folder", "file", "harm", "cause"),
    [
        ("ubfc-rppg/DATASET_2", "subject9/ground_truth.txt", "unlink", "ground_truth.txt is missing"),
        ("ubfc-rppg/DATASET_2", "subject9/ground_truth.txt", "cut", "3 rows of equal length"),
        ("ubfc-rppg/DATASET_2", "subject9/vid.avi", "unlink", "no such file"),
        ("ubfc-rppg/DATASET_2", "subject9/vid.avi", "cut", "cut off"),
        ("pure/01-01", "01-01.json", "cut", "cannot read 01-01.json"),
        ("cohface", "2/0/data.hdf5", "cut", "cannot read data.hdf5"),
        ("vipl-hr/data", "p1/v1/source1/time.txt", "unlink", "time.txt is missing"),
        ("buaa-mihr", "Sub 01/lux 100.0/ABC_100.0_PPGData.mat", "cut", "cannot read ABC_100.0_PPGData.mat"),
        ("mmpd", "subject2/p2_10.mat", "cut", "copy it again"),
    ],
)
def test_a_damaged_recording_is_named_with_its_cause(root, tmp_path, folder, file, harm, cause):
    copy = shutil.copytree(root / folder, tmp_path / folder, copy_function=os.symlink)
    (copy / file).unlink()
    if harm == "cut":
        cut_in_half(shutil.copy(root / folder / file, copy / file))
    recordings = [each for each in find_recordings(copy) if each.path.is_relative_to((copy / file).parent)]
    with pytest.raises(InputError, match=f"cannot use {tmp_path}.*{cause}.*--skip-unusable"):
        build_cache(recordings, SPEC, workers=1)


def test_the_papers_split_keeps_datasets_that_have_none(root):
    recordings = find_recordings([root / "vipl-hr", root / "mmse-hr"])
    assert [each.name for each in select_split(recordings, "test")] == ["p7/v2/source2", "F013/T8", "M020/T10"]
    assert select_split(recordings, "all") == recordings
    with pytest.raises(InputError, match="--split all"):
        select_split(find_recordings(root / "vipl-hr/data/p1"), "test")


@pytest.mark.parametrize("seed", range(5))
def test_holding_out_never_shares_a_subject(root, seed):
    recordings = find_recordings(root)
    kept, held = hold_out(recordings, 0.25, seed)
    kept_subjects, held_subjects = ({(each.dataset, each.subject) for each in side} for side in (kept, held))
    assert (len(kept_subjects), len(held_subjects), len(kept + held)) == (15, 5, len(recordings))
    assert not kept_subjects & held_subjects
    assert hold_out(recordings[::-1], 0.25, seed)[1] == held[::-1]
    assert hold_out(find_recordings(root / "vipl-hr/data/p1"))[1] == []
