import json
import shutil
from datetime import datetime, timedelta, timezone

import numpy as np
import pytest

from rppg_edge.errors import InputError
from rppg_edge.outputs.tables import READING_COLUMNS, SUMMARY_COLUMNS, WAVEFORM_COLUMNS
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
        (
            "Year,Month,Day,Hour,Minute,Second,SpO2,PR\n-,-,-,-,-,-,-,-",
            lambda at: ",".join(map(str, at.timetuple()[:6])),
        ),
        ("Date,Hour,Min,Sec,ms,AM/PM,SpO2,PR", lambda at: f"{at:%d/%m/%Y,%I,%M,%S,0,%p}"),
        ("Day,Month,Year,Time,SpO2,PR", lambda at: f"{at:%d,%b,%Y,%H:%M:%S}"),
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


def test_a_date_is_not_taken_for_its_mirror_image(folder):
    set_start(folder / "a.json")
    for date in ("2025-04-03", "3 April 2025"):
        write_log(folder / "a.csv", "Date,Time,SpO2,PR", lambda at, date=date: f"{date},{at:%H:%M:%S}", range(-9, 1))
        with pytest.raises(InputError, match=f"starts on {date}"):
            rates(folder)


@pytest.mark.parametrize("columns", [READING_COLUMNS, WAVEFORM_COLUMNS, SUMMARY_COLUMNS, ("note", *READING_COLUMNS)])
@pytest.mark.parametrize("separator", ",;")
def test_what_measure_writes_is_never_a_label(folder, columns, separator, caplog):
    rows = [
        separator.join(columns),
        *(separator.join([str(second)] + ["99"] * (len(columns) - 1)) for second in range(4)),
    ]
    samples.write_lines(folder / "a.csv", rows)
    samples.write_lines(folder / "labels.csv", ["video,HR,Puls", "a,61,62"])
    assert rates(folder) == [[61] * 4]
    assert rates(folder, rate_column="Puls") == [[62] * 4]
    assert "a.csv was written by `rppg-edge measure`" in caplog.text
    (folder / "a.csv").replace(folder / "labels.csv")
    assert find_recordings(folder)[0].read_labels().reference is None


def write_polar_flow(path, first_s, count, above=True):
    start = START + timedelta(seconds=first_s)
    title = ["Name,Sport,Date,Start time,Duration,Average heart rate (bpm),HR max,"]
    title.append(f'"Ann\nLee",OTHER_INDOOR,{start:%d-%m-%Y,%H:%M:%S},00:{count // 60:02}:{count % 60:02},99,190,')
    rows = (f"{'' if at else 1},00:{at // 60:02}:{at % 60:02},{max(80 + first_s + at, 30)},0.0," for at in range(count))
    samples.write_lines(path, [*(title if above else ()), "Sample rate,Time,HR (bpm),Speed (km/h),", *rows])


@pytest.mark.parametrize("name", ["a.csv", "labels.csv"])
def test_polar_flow_s_start_is_read_from_above_its_table(folder, name):
    write_polar_flow(folder / name, -20, 30)
    with pytest.raises(InputError, match="the video's start is unknown"):
        rates(folder)
    assert rates(folder, offset_s=-20) == [[80, 81, 82, 83]]
    set_start(folder / "a.json")
    assert rates(folder) == [[80, 81, 82, 83]]
    write_polar_flow(folder / name, -86_400, 30)
    with pytest.raises(InputError, match="runs from 2025-03-03 23:59:58"):
        rates(folder)


@pytest.mark.parametrize("count", [40, 90, 900])  # the video has 40 frames
def test_a_stopwatch_log_that_is_much_longer_than_its_video_needs_an_offset(folder, count):
    set_start(folder / "a.json")
    write_polar_flow(folder / "a.csv", -20, count, above=False)
    with pytest.raises(InputError, match=f"stopwatch log of {count - 1} s.*--label-offset"):
        rates(folder)
    assert rates(folder, offset_s=-20) == [[80, 81, 82, 83]]


@pytest.mark.parametrize("spell", [lambda at: f"{at:%H:%M:%S}", lambda at: (at - START).seconds])
def test_a_log_with_as_many_rows_as_frames_is_not_spread_over_them_against_its_own_times(folder, spell):
    write_log(folder / "a.csv", "Zeit,SpO2,PR", spell, range(40))
    with pytest.raises(InputError, match="'zeit' looks like one"):
        rates(folder)
    write_log(folder / "a.csv", "Time,SpO2,PR", spell, range(40))
    with pytest.raises(InputError, match="--label-offset"):
        rates(folder)


@pytest.mark.parametrize(("heading", "step"), [("Frame #", 1), ("", 1), ("t", 0.1), ("t", 100), ("timestamp", 100)])
def test_a_row_for_each_frame_may_have_a_count_or_times_that_agree(folder, heading, step):
    samples.write_table(folder / "a.csv", **{heading: step * np.arange(40), "hr": 80 + np.arange(40) / 10})
    assert rates(folder) == [pytest.approx([80, 81, 82, 83])]


def test_polar_sensor_logger_s_text_file_is_read_and_notes_are_not(folder, caplog):
    set_start(folder / "a.json")
    rows = [
        f"{START + timedelta(seconds=at):%Y-%m-%dT%H:%M:%S}.000;{80 + at}" + ";12,1" * (at % 2) for at in range(-9, 9)
    ]
    samples.write_lines(folder / "a.txt", ["Phone timestamp;HR [bpm];HRV [ms];Breathing interval [rpm];", *rows])
    assert rates(folder) == [[80, 81, 82, 83]]
    samples.write_lines(folder / "a.csv", ["hr", 70])
    with pytest.raises(InputError, match=r"a\.csv and a\.txt each hold labels"):
        rates(folder)
    samples.write_lines(folder / "a.txt", ["Ann wore glasses."])
    assert rates(folder) == [[70] * 4]
    assert "Took no labels from" in caplog.text


@pytest.mark.parametrize("name", ["a.csv", "labels.csv"])
@pytest.mark.parametrize(
    ("above", "below"),
    [
        (["-,-,-"], []),
        (["hh:mm:ss,%,1/min", "--------,----,----"], []),
        ([], ["Average,97,200"]),
        ([], [",4850,200"]),
        ([], ["", "Min,97,60", "Max,97,200", "Exported 2025-03-05 00:10:00 by Ox, Inc, with, commas"]),
    ],
)
def test_units_totals_and_remarks_are_no_samples(folder, name, above, below):
    set_start(folder / "a.json")
    rows = [f"{START + timedelta(seconds=at):%H:%M:%S},97,{80 + at}" for at in range(4)]
    samples.write_lines(folder / name, ["Time,SpO2,PR", *above, *rows, *below])
    assert find_recordings(folder)[0].read_labels().heart_rate_bpm.values.tolist() == [80, 81, 82, 83]


@pytest.mark.parametrize(("above", "below"), [(["-,---"], []), ([], ["Mean,200"]), (["#,bpm"], ["End"])])
def test_units_and_totals_do_not_shift_rows_without_times(folder, above, below):
    samples.write_lines(folder / "a.csv", ["frame,hr", *above, *(f"{at},{80 + at / 10}" for at in range(40)), *below])
    assert rates(folder) == [[80, 81, 82, 83]]


@pytest.mark.parametrize("first", [f"{START.timestamp() - 2:.6f}", "2025-03-05 04:59:56"])
def test_empatica_s_rate_and_waveform_are_read_and_its_other_files_refused(folder, first):
    set_start(folder / "a.json")
    samples.write_lines(folder / "a.csv", [first, "1.000000", *(f"{78 + at}.00" for at in range(20))])
    assert rates(folder) == [[80, 81, 82, 83]]
    samples.write_lines(folder / "a.csv", [first, "64.000000", *samples.wave(samples.times(64, 9) - 2).round(4)])
    assert find_recordings(folder)[0].read_labels().ppg.at(SECONDS) == pytest.approx(samples.wave(SECONDS), abs=1e-3)
    samples.write_lines(folder / "a.csv", [first, "4.000000", *["33.5"] * 40])  # the skin's temperature
    with pytest.raises(InputError, match=r"HR\.csv"):
        rates(folder)


@pytest.mark.parametrize(
    ("spell", "cause"),
    [
        (lambda at: 0.58686 + (at - START) / timedelta(days=1), "fraction of a day"),
        (lambda at: 45720.58686 + (at - START) / timedelta(days=1), "fraction of a day"),
        (lambda at: f"{at:%H.%M.%S}", "has dots.*write colons"),
        (lambda at: f"{at:%d.%m.%Y %H.%M.%S}", "has dots.*write colons"),
        (lambda at: f"{at.timestamp():.2E}", "the same time"),
    ],
)
def test_times_that_a_spreadsheet_has_changed_are_refused_with_that_cause(folder, spell, cause):
    write_log(folder / "a.csv", "Time,SpO2,PR", spell)
    for _ in range(2):
        with pytest.raises(InputError, match=cause):
            rates(folder)
        set_start(folder / "a.json")
