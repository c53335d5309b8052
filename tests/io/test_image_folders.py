import cv2
import numpy as np
import pytest

from rppg_edge import SourceError, measure, open_source
from tests.io.tools import RATE_BPM, face_frames, read


def fill(folder, names):
    """Each picture's brightness is its place in `names`."""
    for index, name in enumerate(names):
        (folder / name).write_bytes(cv2.imencode(".png", np.full((8, 8, 3), index, np.uint8))[1])
    return folder


def test_a_folder_gives_its_rate_at_the_rate_in_its_names(tmp_path):
    for bgr, time_s in face_frames(11, frame_rate_hz=20):
        cv2.imwrite(str(tmp_path / f"Image{1_392_643_993 * 10**9 + round(time_s * 1e9)}.bmp"), bgr)
    assert measure(tmp_path).heart_rate_bpm == pytest.approx(RATE_BPM, abs=1)


@pytest.mark.parametrize(
    "stems",
    [
        ["1700000000.96", "1700000001", "1700000001.1"],
        ["cam2_1700000000960_rgb", "cam2_1700000001000_rgb", "cam2_1700000001100_rgb"],
        ["1700000000960000-7", "1700000001000000-8", "1700000001100000-9"],
        ["é960ms", "é1000ms", "é1100ms"],
        ["0.96s", "1s", "1.1s"],
    ],
)
def test_timestamps_in_names(stems, tmp_path):
    frames = read(fill(tmp_path, [f"{stem}.PNG" for stem in stems]))
    assert [bgr[0, 0, 0] for bgr, _ in frames] == [0, 1, 2]
    assert [time_s for _, time_s in frames] == pytest.approx([0, 0.04, 0.14])


@pytest.mark.parametrize(
    "pattern", ["{}", "frame_{:05d}", "take_1700000000_{}", "30s_clip_{}", "20250101_12000{}", "2025010112000{}"]
)
def test_counters_and_dates_are_not_taken_for_timestamps(pattern, tmp_path):
    with pytest.raises(SourceError, match="--fps"):
        open_source(fill(tmp_path, [f"{pattern.format(index)}.png" for index in range(4)]))


@pytest.mark.parametrize(
    ("stems", "places"),
    [
        (["f8", "f9", "f10", "f11"], [0, 1, 2, 3]),
        (["f8", "f9", "f10", "f13"], [0, 1, 2, 5]),
        (["0", "2", "4", "6"], [0, 1, 2, 3]),
        (["a", "b", "c", "d"], [0, 1, 2, 3]),
    ],
)
def test_a_given_rate_counts_frames_in_natural_order_and_keeps_gaps(stems, places, tmp_path):
    frames = read(fill(tmp_path, [f"{stem}.png" for stem in stems]), frame_rate_hz=10)
    assert [(bgr[0, 0, 0], time_s) for bgr, time_s in frames] == [(i, place / 10) for i, place in enumerate(places)]


def test_stray_files_are_ignored_and_damaged_pictures_reported(tmp_path):
    fill(tmp_path, ["0.png", "3.png"])
    for name, text in {"1.png": "", "2.png": "junk", "._0.png": "junk", "notes.txt": "junk"}.items():
        (tmp_path / name).write_text(text)
    with open_source(tmp_path, frame_rate_hz=10) as source:
        assert [time_s for _, time_s in source] == [0, 0.3]
    assert "skipped 2 damaged" in source.warnings[0]
