import os
import shutil
import subprocess
import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from rppg_edge.engines.manifest import Manifest, StreamSpec
from rppg_edge.engines.rows import SeparateRowsEngine
from rppg_edge.errors import InputError
from rppg_edge.monitor import Monitor
from rppg_edge.sources import open_source
from rppg_training.datasets import build_cache, find_recordings, open_cache
from tests.datasets import samples

SPEC = StreamSpec(30.0, 16, 1.2, 1, 0)


def build(folder, spec=SPEC, workers=1, **options):
    return build_cache(find_recordings(folder), spec, folder / ".cache", workers=workers, **options)


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob(".cache/*/*")}


class RecordingEngine(SeparateRowsEngine):
    backend = "test"
    manifest = Manifest("test", SPEC)

    def _start_stream(self):
        self.crops = []
        return lambda frames: self.crops.append(frames[0].copy()) or np.zeros(1, np.float32)


def test_the_cache_holds_what_the_monitor_gives_its_model(tmp_path):
    video = samples.write_video(tmp_path / "a.mp4", samples.times(24, 2))
    (cached,) = build(tmp_path)
    engine = RecordingEngine()
    with Monitor(engine=engine, max_faces=1) as monitor, open_source(video) as source:
        for frame, time_s in source:
            monitor.push(frame, time_s)
    assert len(cached) > 50
    assert cached.frames(0, 1).dtype == np.float32
    np.testing.assert_allclose(cached.frames(0, len(cached)), engine.crops, atol=0.51 / 256, rtol=0)


def test_stretches_end_at_gaps_and_where_the_face_or_the_labels_do(tmp_path):
    time_s = np.delete(samples.times(30, 9), range(60, 90))
    video = samples.write_video(tmp_path / "a.mp4", time_s, absent_s=(5, 6))
    samples.write_table(video.with_suffix(".csv"), time_s=samples.times(50, 8), ppg=samples.wave(samples.times(50, 8)))
    (cached,) = build(tmp_path)

    def seconds(ranges):
        return np.array([cached.time_s[[start, stop - 1]] for start, stop in ranges])

    np.testing.assert_allclose(seconds(cached.runs), [(0, 9)], atol=0.5)
    np.testing.assert_allclose(seconds(cached.stretches), [(0, 2), (3, 5), (6, 9)], atol=0.5)
    np.testing.assert_allclose(seconds(cached.labelled_stretches), [(0, 2), (3, 5), (6, 8)], atol=0.5)
    section = cached.section(70, 100)
    np.testing.assert_array_equal(section.frames(5, 10), cached.frames(75, 80))
    np.testing.assert_array_equal(section.ppg, cached.ppg[70:100])
    with pytest.raises(IndexError):
        section.frames(20, 31)


def test_label_boxes_replace_detection(tmp_path):
    video = samples.write_video(tmp_path / "a.mp4", samples.times(30, 1))
    x, y, side, _ = samples.BOX
    samples.write_table(
        video.with_suffix(".csv"), x=[x - 16] * 30, y=[y + 8] * 30, width=[side] * 30, height=[side] * 30
    )
    (cached,) = build(tmp_path, replace(SPEC, crop_px=8, crop_margin=1.0))
    rgb = samples.frames(samples.times(30, 1))[0][..., ::-1]

    def error(left, top):
        region = rgb[int(top) :, int(left) :][:side, :side].reshape(8, 7, 8, 7, 3).mean(axis=(1, 3))
        return np.abs(cached.frames(0, 1)[0] - region).mean()

    assert error(x - 16, y + 8) < error(x, y) / 4


def test_a_bad_box_names_its_recording(tmp_path):
    video = samples.write_video(tmp_path / "a.mp4", samples.times(30, 1))
    samples.write_table(video.with_suffix(".csv"), **dict.fromkeys(("x", "y", "width", "height"), [0.3] * 30))
    with pytest.raises(InputError, match=r"cannot use .*a\.mp4: at 0.00 s, .*box"):
        build(tmp_path)


def test_only_what_is_missing_or_broken_is_cropped_again(tmp_path):
    for name in "abcd":
        samples.write_plain(tmp_path, name, seconds=1)
    whole, unfinished, cut, garbled = first = build(tmp_path)
    expected = whole.frames(0, len(whole))
    unfinished.crops_path.with_name("index.npz").rename(unfinished.crops_path.with_name(".partial.npz"))
    os.truncate(cut.crops_path, 1000)
    os.truncate(garbled.crops_path.with_name("index.npz"), 100)
    before = stamps(tmp_path)
    for cached in build(tmp_path):
        np.testing.assert_array_equal(cached.frames(0, len(cached)), expected)
    after = stamps(tmp_path)
    assert [after[each.crops_path] == before[each.crops_path] for each in first] == [True, False, False, False]
    assert len(after) == 8


def test_a_changed_file_or_spec_is_never_served_stale(tmp_path):
    table = samples.write_plain(tmp_path, "a", seconds=1).with_suffix(".csv")
    samples.write_table(table, heart_rate_bpm=[60])
    assert build(tmp_path)[0].heart_rate_bpm[0] == 60
    status = table.stat()
    samples.write_table(table, heart_rate_bpm=[90])
    os.utime(table, ns=(status.st_atime_ns, status.st_mtime_ns))  # the same size and date
    assert build(tmp_path)[0].heart_rate_bpm[0] == 90
    samples.write_video(tmp_path / "a.mp4", samples.times(30, 2))
    (cached,) = build(tmp_path)
    assert cached.span_s[1] == pytest.approx(2, abs=0.01)
    assert len(stamps(tmp_path)) == 2
    assert build(tmp_path, replace(SPEC, crop_px=8))[0].frames(0, 1).shape == (1, 8, 8, 3)
    assert np.diff(build(tmp_path, replace(SPEC, frame_rate_hz=20))[0].time_s) == pytest.approx(0.05)
    assert np.abs(build(tmp_path, replace(SPEC, crop_margin=1.8))[0].frames(0, 1) - cached.frames(0, 1)).mean() > 5


def test_an_unusable_recording_stops_the_run_unless_skipped(tmp_path, caplog):
    samples.write_plain(tmp_path, "good", seconds=2)
    samples.write_plain(tmp_path, "short", seconds=1)
    samples.write_video(tmp_path / "empty-room.mp4", samples.times(30, 1), absent_s=(0, 9))
    (tmp_path / "junk.mp4").write_bytes(b"\1\2\3" * 99)
    with pytest.raises(InputError, match=r"empty-room\.mp4: no face was found.*--skip-unusable"):
        build(tmp_path)
    assert [cached.name for cached in build(tmp_path, workers=2, skip_unusable=True, min_seconds=1.5)] == ["good"]
    for cause in ("empty-room.mp4: no face", "junk.mp4: it is not a video", "short.mp4: its longest part"):
        assert cause in caplog.text


def test_a_copied_cache_is_read_without_videos_or_a_decoder(tmp_path):
    video = samples.write_plain(tmp_path, "a", seconds=1, subject="s1")
    (cached,) = build(tmp_path)
    total = cached.frames(0, 9).sum()
    shutil.move(tmp_path / ".cache", tmp_path / "moved")
    video.unlink()
    script = (
        "import sys; sys.modules['av'] = sys.modules['torch'] = None\n"
        "from rppg_edge.engines.manifest import StreamSpec\n"
        "from rppg_training.datasets import open_cache\n"
        f"(cached,) = open_cache(sys.argv[1], {SPEC!r}); print(cached.subject, cached.frames(0, 9).sum())"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path / "moved"], text=True) == f"s1 {total!s}\n"
    with pytest.raises(InputError, match="no 32 px crops"):
        open_cache(tmp_path / "moved", replace(SPEC, crop_px=32))


def test_memory_does_not_grow_with_the_video(tmp_path):
    samples.write_plain(tmp_path / "warm-up", "a", seconds=1)
    samples.write_plain(tmp_path / "long", "a")
    build(tmp_path / "warm-up")
    tracemalloc.start()
    try:
        (cached,) = build(tmp_path / "long", replace(SPEC, crop_px=128))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < cached.crops_path.stat().st_size / 4
