import json
import shutil
from datetime import datetime, timedelta, timezone

import numpy as np
import pytest

from rppg_edge.errors import InputError
from rppg_training.datasets import LabelOptions, find_recordings
from tests.datasets import samples

# Two seconds before midnight, on a day whose number could be a month.
START = datetime(2025, 3, 4, 23, 59, 58, tzinfo=timezone(timedelta(hours=-5)))
SECONDS = np.arange(4.0)


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return samples.write_video(tmp_path_factory.mktemp("video") / "a.mp4", samples.times(10, 4))


@pytest.fixture
def folder(video, tmp_path):
    shutil.copy(video, tmp_path)
    return tmp_path


def set_start(path, start=START):
    path.write_text(json.dumps({"start_time": start.isoformat()}))


def write_log(path, header, spell, seconds=range(-20, 30)):
    """The rate is 80 at the first frame, and rises by one each second."""
    rows = (f"{spell(START + timedelta(seconds=second))},97,{80 + second}" for second in seconds)
    samples.write_lines(path, [header, *rows])


def rates(folder, **options):
    recordings = find_recordings(folder, LabelOptions(**options))
    return [recording.read_labels().heart_rate_bpm.at(SECONDS).tolist() for recording in recordings]


@pytest.mark.parametrize(
    ("header", "spell"),
    [
        ("Time,SpO2,Pulse Rate", lambda at: f"{at:%H:%M:%S}"),
        ("Time,SpO2(%),Pulse Rate(bpm)", lambda at: f'"{at:%I:%M:%S%p %b %d, %Y}"'),
        ("Date,Time,SpO2(%),PR(bpm)", lambda at: f"{at:%m/%d/%Y,%I:%M:%S %p}"),
        ("Date,Time,SpO2,PULSE", lambda at: f"{at:%d.%m.%y,%H:%M:%S}"),
        ("DateTime,SpO2,PR", lambda at: f"{at:%Y%m%d %H:%M:%S}.000"),
        ("Timestamp,SpO2,HR", lambda at: at.astimezone(timezone(timedelta(hours=5.5))).isoformat()),
        ("Timestamp,SpO2,HR", lambda at: f"{at.astimezone(timezone.utc):%Y-%m-%dT%H:%M:%SZ}"),
        ("Time,SpO2,PR", lambda at: at.timestamp()),
        ("timestamp,SpO2,PR", lambda at: round(1000 * at.timestamp())),
        ("Time (s),Time,SpO2,PR", lambda at: f"{(at - START).total_seconds() + 20},{at:%H:%M:%S}"),
    ],
)
def test_an_oximeter_s_log_is_placed_by_the_wall_clock(folder, header, spell):
    set_start(folder / "a.json")
    write_log(folder / "a.csv", header, spell)
    assert rates(folder) == [[80, 81, 82, 83]]
    assert rates(folder, offset_s=-7) == [[87, 88, 89, 90]]


@pytest.mark.parametrize(
    ("spell", "cause"),
    [
        (lambda at: f"{at + timedelta(hours=1):%H:%M:%S}", "from 2025-03-05 00:59:38 to .* --label-offset"),
        (lambda at: f"{at + timedelta(days=1):%Y-%m-%d %H:%M:%S}", "runs from 2025-03-05"),
        (lambda at: f"{at + timedelta(days=9):%Y-%m-%d %H:%M:%S}", "starts on 2025-03-13"),
        (lambda at: f"{at:%H:%M}", "line 2: time is '23:59'"),
        (lambda at: f"{at:%d mai %Y %H:%M:%S}", "line 2: the date is"),
    ],
)
def test_a_log_that_cannot_be_placed_is_refused(folder, spell, cause):
    set_start(folder / "a.json")
    write_log(folder / "a.csv", "Time,SpO2,PR", spell)
    with pytest.raises(InputError, match=cause):
        rates(folder)


def test_without_the_video_s_start_a_log_needs_an_offset_or_the_same_length(folder):
    write_log(folder / "a.csv", "Time,SpO2,PR", lambda at: f"{at:%H:%M:%S}")
    with pytest.raises(InputError, match="--label-offset"):
        rates(folder)
    assert rates(folder, offset_s=-20) == [[80, 81, 82, 83]]
    write_log(folder / "a.csv", "Time,SpO2,PR", lambda at: f"{at:%H:%M:%S}", range(4))
    assert rates(folder) == [[80, 81, 82, 83]]
    write_log(folder / "a.csv", "Time,SpO2,PR", lambda at: at - START, range(30))  # a stopwatch
    assert rates(folder) == [[80, 81, 82, 83]]


def test_columns_can_be_named(folder):
    set_start(folder / "a.json")
    write_log(folder / "a.csv", "Zeit,HR,Puls", lambda at: f"{at:%H:%M:%S}")
    assert rates(folder, rate_column="puls", time_column="Zeit") == [[80, 81, 82, 83]]
    for options in ({"rate_column": "Absent"}, {"time_column": "Absent"}):
        with pytest.raises(InputError, match="'Absent'"):
            rates(folder, **options)


def test_one_log_covers_a_session_of_videos(folder):
    shutil.copy(folder / "a.mp4", folder / "b.mp4")
    write_log(folder / "labels.csv", "Time,SpO2,Pulse Rate", lambda at: f"{at:%H:%M:%S}")
    with pytest.raises(InputError, match="names no videos"):
        rates(folder, offset_s=0)
    set_start(folder / "a.json")
    set_start(folder / "b.json", START + timedelta(seconds=10))
    assert rates(folder) == [[80, 81, 82, 83], [90, 91, 92, 93]]


def test_one_table_labels_a_folder(folder, caplog):
    (folder / "more").mkdir()
    for name in ("José.MOV", "more/a.mp4", "photo.mp4", "unlisted.mp4"):
        shutil.copy(folder / "a.mp4", folder / name)
    rows = ["File;Heart Rate;Subject;Has Pulse;light", "photo;;;no;", "a.mp4;61,5;s1;;dim", "more\\a;72;S1;TRUE;lit"]
    samples.write_lines(folder / "Labels.csv", [*rows, "jose\u0301.mov;83;s2;yes;", "typo.mp4;90;s3;;"])
    found = {}
    for each in find_recordings(folder):
        rate = each.read_labels().heart_rate_bpm
        found[each.name] = (rate and set(rate.at(SECONDS)), each.subject, each.has_pulse, each.groups)
    assert found == {
        "a": ({61.5}, "s1", True, {"light": "dim"}),
        "more/a": ({72}, "s1", True, {"light": "lit"}),
        "José": ({83}, "s2", True, {}),
        "photo": (None, "photo", False, {}),
        "unlisted": (None, "unlisted", True, {}),
    }
    assert "line 6: file is 'typo.mp4'" in caplog.text


@pytest.mark.parametrize(
    ("rows", "cause"),
    [(["a,70,", "a,80,"], "2 rows for 40 frames"), (["a,70,maybe"], "line 2: has_pulse"), (["a,7O,"], "line 2: heart")],
)
def test_a_doubtful_row_is_refused(folder, rows, cause):
    samples.write_lines(folder / "labels.csv", ["video,hr,has_pulse", *rows])
    with pytest.raises(InputError, match=cause):
        rates(folder)
