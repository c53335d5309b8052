import numpy as np
import pytest

from rppg_edge.errors import InputError
from rppg_training.datasets import find_recordings
from rppg_training.datasets.labels import heart_rate_signal, ppg_signal
from rppg_training.datasets.tables import read_columns
from tests.datasets import samples

NAMES = {"time_s": "time_s", "ppg": "ppg"}
TIME_S = samples.times(30, 2)


@pytest.mark.parametrize(
    "text",
    [
        "time_s,ppg\n0,-1.5\n0.25,1200\n",
        "\ufefftime_s,ppg\r\n0,-1.5\r\n\r\n0.25,1.2e3\r\n,\r\n",
        "time_s,ppg\r0,-1.5\r  \r0.25,1200",
        'PPG\n\nExported,2024\nTime (s), PPG ,note,\n0, \N{MINUS SIGN}1.5,a,\n0.25, 1200,"b\nc",\n',
        'time_s,ppg\ns,mV\n0,-1.5\n0.25,"1,200.0"\n',
        "time_s;ppg\n0;-1,5\n0,25;1.200,0\n",
        "time_s;ppg\n0;-1,5\n0,25;1\N{NO-BREAK SPACE}200,0\n",
        "sep=;\nppg;time_s\n-1,5;0\n1200;0,25\n",
        '"time_s"\t"ppg"\n"0"\t"-1.5"\n"0.25"\t"1200"\n',
        'time_s,ppg\n0,"-1,5"\n"0,25",1200\n',
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    (tmp_path / "a.csv").write_bytes(text.encode())
    columns = read_columns(tmp_path / "a.csv", NAMES)
    assert {name: values.tolist() for name, values in columns.items()} == {"time_s": [0, 0.25], "ppg": [-1.5, 1200]}


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "it is empty"),
        (b"0,1\n1,2\n", "no header with any of time_s, ppg"),
        ("time_s,ppg\n0,1\n".encode("utf-16"), "UTF-8"),
        (b"time_s,ppg\n", "no rows"),
        (b"ppg,PPG\n1,2\n", "two columns for ppg"),
        (b"title\ntime_s,ppg\n0 s,1\n", "line 3: time_s is '0 s'"),
        (b"time_s,ppg\n0,1\n,2\n", "line 3: time_s is ''"),
        (b"time_s,ppg\n0,inf\n", "line 2: ppg is 'inf'"),
        (b"ppg\n1,5\n", "line 2 has 2 cells under 1 headings"),
        (b"time_s;ppg\n0;987\n1;1,234\n", "line 3: ppg is '1,234', where the comma"),
        (b"time_s;ppg\n0,5;987\n1;1.234\n", "line 2: time_s is '0,5', where the comma"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_line(tmp_path, data, cause):
    (tmp_path / "a.csv").write_bytes(data)
    with pytest.raises(InputError, match=cause):
        read_columns(tmp_path / "a.csv", NAMES, complete=["time_s"])


def test_short_holes_are_bridged_and_long_ones_are_not():
    time_s = np.arange(100) / 20
    values = np.where((time_s == 1) | ((time_s > 2) & (time_s < 3)), np.nan, time_s)
    got = ppg_signal(time_s, values).at(np.array([-1, -0.05, 1, 2, 2.5, 3, 5, 6]))
    np.testing.assert_allclose(got, [np.nan, 0, 1, 2, np.nan, 3, 4.95, np.nan])
    assert heart_rate_signal(time_s, np.zeros(100)) is None


@pytest.fixture
def video(tmp_path):
    return samples.write_video(tmp_path / "a.mp4", TIME_S)


def played(video, **columns):
    if columns:
        samples.write_table(video.with_suffix(".CSV"), **columns)
    (recording,) = find_recordings(video.parent)
    labels = recording.read_labels()
    _, time_s, boxes = zip(*recording.play(labels), strict=True)
    return labels, np.array(time_s), boxes


def test_rows_without_times_follow_the_frames_of_an_uneven_video(tmp_path):
    time_s = np.delete(TIME_S, range(10, 40, 2))
    video = samples.write_video(tmp_path / "a.mp4", time_s)
    labels, frame_times_s, _ = played(video, ppg=samples.wave(time_s), ecg=time_s)
    np.testing.assert_allclose(frame_times_s, time_s, atol=1e-4)
    np.testing.assert_allclose(labels.ppg.at(time_s), samples.wave(time_s), atol=1e-3)


def test_a_time_for_each_frame_overrides_a_wrong_header(video):
    labels, frame_times_s, _ = played(video, time_ms=1.7e12 + 1500 * TIME_S, ppg=samples.wave(1.5 * TIME_S))
    np.testing.assert_allclose(frame_times_s, 1.5 * TIME_S, atol=1e-4)
    np.testing.assert_allclose(labels.ppg.at(frame_times_s), samples.wave(frame_times_s), atol=1e-3)


@pytest.mark.parametrize("decimals", [1, 2])
def test_rounded_times_do_not_replace_the_videos_own(video, decimals):
    _, frame_times_s, _ = played(video, time_s=TIME_S.round(decimals), ppg=samples.wave(TIME_S))
    np.testing.assert_allclose(frame_times_s, TIME_S, atol=1e-4)


def test_a_sensor_keeps_its_own_rate_and_start(video):
    time_s = samples.times(125, 3) - 0.4
    labels, frame_times_s, _ = played(video, time_s=time_s, ppg=samples.wave(time_s))
    np.testing.assert_allclose(labels.ppg.at(frame_times_s), samples.wave(TIME_S), atol=5e-3)


def test_one_rate_labels_the_whole_video(video):
    labels, frame_times_s, _ = played(video, heart_rate_bpm=[64])
    assert set(labels.heart_rate_bpm.at(frame_times_s)) == {64}


def test_boxes_reach_their_frames(video):
    x = [index if index != 5 else "" for index in range(60)]
    _, _, boxes = played(video, x=x, y=[2] * 60, width=[30] * 60, height=[40] * 60)
    assert [box.tolist() for box in boxes[4:7]] == [[[4, 2, 30, 40]], [], [[6, 2, 30, 40]]]


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"ppg": range(200)}, "200 rows for 60 frames; add a time_s column"),
        ({"time_s": TIME_S, "ecg": TIME_S}, "no values under ppg"),
        ({"time_s": TIME_S, "ppg": [3] * 60}, "flat"),
        ({"time_s": 1000 * TIME_S, "ppg": TIME_S}, "unit of its times"),
        ({"time_s": 1000 * TIME_S, "heart_rate_bpm": [70] * 60}, "unit of its times"),
        ({"time_s": 1.7e9 + samples.times(50, 9), "ppg": range(450)}, "seconds from the first frame"),
        ({"time_s": TIME_S[::-1], "ppg": TIME_S}, "time runs backward"),
        ({"time_s": 1000 * TIME_S[:58], "heart_rate_bpm": [70] * 58}, "spans 1900 s and its video 2.0 s"),
        ({"time": [0, 1000, 2000], "PR": [70] * 3}, "unit of its times"),
        ({"time_s": TIME_S, "Pulse": 100 + 60 * samples.wave(TIME_S)}, "swings like a waveform"),
        ({"heart_rate_bpm": [1.2] * 60}, "give beats per minute"),
        ({"x": [1], "y": [1], "width": [1]}, "lacks height"),
    ],
)
def test_labels_that_do_not_fit_the_video_are_refused(video, columns, cause):
    with pytest.raises(InputError, match=cause):
        played(video, **columns)


def test_the_sidecar_gives_subject_pulse_and_groups(video):
    video.with_suffix(".json").write_text('{"format_version": 1, "has_pulse": false, "subject": 7, "tone": 5, "l": []}')
    (recording,) = find_recordings(video)
    assert (recording.subject, recording.has_pulse, recording.groups) == ("7", False, {"tone": "5"})


@pytest.mark.parametrize("text", ['{"Subject": 7, "Has_Pulse": false}', '{"SUBJECT ": "7", "hasPulse": false}'])
def test_the_sidecar_s_keys_count_however_they_are_spelled(video, text):
    video.with_suffix(".json").write_text(text)
    (recording,) = find_recordings(video)
    assert (recording.subject, recording.has_pulse, recording.groups) == ("7", False, {})


@pytest.mark.parametrize(
    "text",
    [
        "{",
        "[]",
        '{"subject": 1, "Subject": 2}',
        '{"start_time": "noon"}',
        '{"has_pulse": "false"}',
        '{"format_version": 2}',
    ],
)
def test_a_bad_sidecar_is_refused(video, text):
    video.with_suffix(".json").write_text(text)
    with pytest.raises(InputError, match=r"a\.json"):
        played(video)
