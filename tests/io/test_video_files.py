import os
import shutil
import socket
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

from rppg_edge import InputError, SourceError, measure, open_source
from rppg_edge.sources.stamps import mend_stray_times
from rppg_edge.sources.writer import VideoWriter, read_tags
from tests.io.tools import RATE_BPM, VARIANTS, cut, read, remux, write, write_silence

COLOURS = np.array([[(40, 90, 200), (200, 60, 50)], [(70, 190, 80), (150, 170, 220)]], np.uint8)
QUADRANTS = COLOURS.repeat(24, axis=0).repeat(32, axis=1)


def quadrant_colours(bgr):
    height, width = bgr.shape[:2]
    return bgr[height // 4 :: height // 2, width // 4 :: width // 2].astype(int)


def times_of(source, **options):
    return [time_s for _, time_s in read(source, **options)]


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_clip_gives_its_rate_however_it_was_saved(variant, frames, clip, tmp_path):
    result = measure(VARIANTS[variant](frames, clip, tmp_path))
    assert [face.heart_rate_bpm for face in result.faces] == [pytest.approx(RATE_BPM, abs=1)]
    assert ["cut off" in warning for warning in result.warnings] == [True] * (variant == "cut-off")


def test_a_real_clip_gives_its_rate_with_no_warning(shared):
    result = measure(shared / "data/clips/contact.mp4")
    assert (result.frames, result.warnings) == (354, ())
    assert result.duration_s == pytest.approx(11.8, abs=0.02)
    assert result.heart_rate_bpm == pytest.approx(75.4, abs=2)


@pytest.mark.parametrize(
    "pixel_format",
    ["yuv420p", "yuv422p", "yuv444p", "yuv411p", "yuv440p", "yuva420p", "yuv422p10le", "bgr0", "bgra", "gbrp12le"],
)
def test_colours_survive_every_pixel_format(pixel_format, tmp_path):
    [(bgr, _)] = read(write(tmp_path / "a.mkv", [(QUADRANTS, 0)], "ffv1", pixel_format=pixel_format))
    assert np.abs(quadrant_colours(bgr) - COLOURS).max() <= 3


@pytest.mark.parametrize("depth", ["yuv444p", "yuv444p10le"])
@pytest.mark.parametrize("full_range", [False, True])
@pytest.mark.parametrize(("tag", "red", "blue"), [(1, 0.2126, 0.0722), (6, 0.299, 0.114)])
def test_matrix_and_range_tags_are_followed(tag, red, blue, full_range, depth, tmp_path):
    b, g, r = np.moveaxis(QUADRANTS / 255, 2, 0)
    y = red * r + (1 - red - blue) * g + blue * b
    black, luma, chroma = (0, 255, 255) if full_range else (16, 219, 224)
    planes = np.stack(
        [black + luma * y, 128 + chroma * (b - y) / (2 - 2 * blue), 128 + chroma * (r - y) / (2 - 2 * red)]
    )
    with av.open(tmp_path / "a.mkv", "w") as container:
        stream = container.add_stream("ffv1", 30, width=64, height=48, pix_fmt=depth)
        picture = av.VideoFrame(64, 48, depth)
        for plane, values in zip(picture.planes, planes, strict=True):
            plane.update(values.round().astype(np.uint8) if depth == "yuv444p" else (4 * values).astype(np.uint16))
        codec = stream.codec_context
        codec.colorspace, codec.color_range = picture.colorspace, picture.color_range = tag, 1 + full_range
        container.mux([*stream.encode(picture), *stream.encode(None)])
    [(bgr, _)] = read(tmp_path / "a.mkv")
    assert np.abs(quadrant_colours(bgr) - COLOURS).max() <= 3


@pytest.mark.parametrize("pixel_format", ["yuv420p", "yuv422p"])
@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("quarters", range(4))
def test_display_tags_turn_and_mirror_the_picture(quarters, mirrored, pixel_format, tmp_path):
    plain = write(tmp_path / "a.mp4", [(QUADRANTS, 0)], pixel_format=pixel_format)
    [(bgr, _)] = read(remux(plain, tmp_path / "b.mp4", turn=(90 * quarters, mirrored)))
    expected = np.rot90(QUADRANTS, quarters)[:, :: -1 if mirrored else 1]
    assert bgr.shape == expected.shape
    assert np.abs(quadrant_colours(bgr) - quadrant_colours(expected)).max() <= 5


@pytest.mark.parametrize(("aspect", "shape"), [("3/2", (48, 96, 3)), ("2/3", (72, 64, 3))])
def test_pixels_come_out_square(aspect, shape, tmp_path):
    [(bgr, _)] = read(write(tmp_path / "a.mp4", [(QUADRANTS, 0)], options={"x264-params": f"sar={aspect}"}))
    assert bgr.shape == shape
    assert np.abs(quadrant_colours(bgr) - COLOURS).max() <= 5


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.flv"])
def test_uneven_times_are_kept(name, frames, tmp_path):
    times_s = np.cumsum(np.random.default_rng(0).uniform(0.01, 0.09, 40))
    stamped = [(bgr, 1.7e9 + time_s) for (bgr, _), time_s in zip(frames, times_s, strict=False)]
    with open_source(write(tmp_path / name, stamped, options={"preset": "veryfast"})) as source:
        assert [time_s for _, time_s in source] == pytest.approx(times_s - times_s[0], abs=0.001)
    assert not source.warnings


@pytest.mark.parametrize(("codec", "options"), [("libx264", {"x264-params": "b-adapt=0"}), ("mpeg4", {"bf": "2"})])
def test_an_avi_with_reordered_frames_has_ordered_times(codec, options, frames, tmp_path):
    path = write(tmp_path / "a.avi", frames[:40], codec, options=options)
    assert times_of(path) == pytest.approx(np.arange(40) / 30, abs=0.001)


def test_a_stream_without_timestamps_needs_its_rate(clip, tmp_path):
    raw = remux(clip, tmp_path / "a.h264")
    with pytest.raises(SourceError, match=r"no timestamps.*--fps"):
        open_source(raw)
    assert measure(raw, frame_rate_hz=30).heart_rate_bpm == pytest.approx(RATE_BPM, abs=1)


def test_a_given_rate_overrides_a_wrong_header(clip):
    assert measure(clip, frame_rate_hz=25).heart_rate_bpm == pytest.approx(RATE_BPM * 25 / 30, abs=1)


@pytest.mark.parametrize("kept", [0.5, 0.97])
@pytest.mark.parametrize("kind", ["mp4", "fragmented-mp4", "mkv", "mkv-with-sound", "ts", "avi"])
def test_a_cut_off_file_is_read_and_reported(kind, kept, frames, clip, tmp_path):
    flags = {"mp4": "faststart", "fragmented-mp4": "frag_keyframe+empty_moov"}
    if kind == "avi":
        path = write(tmp_path / "a.avi", frames[:120], "mjpeg")
    elif kind in flags:
        path = remux(clip, tmp_path / "a.mp4", options={"movflags": flags[kind]})
    else:
        path = remux(clip, tmp_path / f"a.{kind.split('-')[0]}", sound_first="sound" in kind)
    with open_source(path) as source:
        whole = len(list(source))
    assert not source.warnings
    with open_source(cut(path, kept)) as source:
        assert len(list(source)) == pytest.approx(kept * whole, rel=0.1)
    assert "cut off" in source.warnings[0]


def test_damage_in_the_middle_is_read_past_and_reported(frames, tmp_path):
    path = write(tmp_path / "a.mp4", frames[:90], options={"g": "15"})
    data = bytearray(path.read_bytes())
    data[len(data) // 3 : len(data) // 2] = bytes(len(data) // 2 - len(data) // 3)
    path.write_bytes(data)
    with open_source(path) as source:
        assert list(source)[-1][1] == pytest.approx(89 / 30, abs=0.001)
    assert "damaged" in source.warnings[0]


@pytest.mark.parametrize("name", ["0", "rtsp:a.mp4", "12:30:05.mp4", "a ! b.mp4", "-x.mp4", "%03d.mp4", b"caf\xe9.mp4"])
def test_a_name_is_only_a_name(name, frames, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.move(write("plain.mp4", frames[:3]), name := os.fsdecode(name))
    assert len(read(name)) == 3


def test_a_playlist_cannot_make_a_connection(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/a.ts"
        (tmp_path / "a.m3u8").write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{url}\n#EXT-X-ENDLIST\n")
        with pytest.raises(SourceError):
            read(tmp_path / "a.m3u8")
        with pytest.raises(BlockingIOError):
            listener.accept()


def playlist(path, segment):
    path.write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:12\n#EXTINF:12,\n{segment}\n#EXT-X-ENDLIST\n")
    return path


def test_a_playlist_reads_only_its_own_folder(frames, tmp_path):
    (folder := tmp_path / "upload").mkdir()
    shutil.copy(write(tmp_path / "private.ts", frames[:9]), folder / "own.ts")
    (folder / "link.ts").symlink_to(tmp_path / "private.ts")
    assert len(read(playlist(folder / "a.m3u8", "own.ts"))) == 9
    second = "own.ts\n#EXTINF:12,\n../private.ts"
    for segment in ("../private.ts", tmp_path / "private.ts", f"file:{tmp_path}/private.ts", "link.ts", second):
        with pytest.raises(SourceError, match="outside its folder"):
            read(playlist(folder / "a.m3u8", segment))
    (folder / "b.ffconcat").write_text("ffconcat version 1.0\nfile a.m3u8\n")
    with pytest.raises(SourceError):
        read(folder / "b.ffconcat")


@pytest.mark.parametrize("stray", [0, 200, 359])
def test_one_frame_stamped_far_ahead_changes_nothing(stray, clip, tmp_path):
    with av.open(clip) as old, av.open(tmp_path / "a.mkv", "w") as new:
        video = new.add_stream_from_template(old.streams.video[0])
        for index, packet in enumerate(each for each in old.demux() if each.size):
            packet.pts, packet.stream = packet.pts + (index == stray) * int(4867 / packet.time_base), video
            new.mux(packet)
    result = measure(tmp_path / "a.mkv")
    assert [face.heart_rate_bpm for face in result.faces] == [pytest.approx(RATE_BPM, abs=1)]
    assert result.duration_s == pytest.approx(12, abs=0.01)
    assert ["1 frame(s) had a stray timestamp" in warning for warning in result.warnings] == [True]


@pytest.mark.parametrize("seed", range(30))
def test_stray_times_are_mended_and_true_gaps_and_resets_are_kept(seed):
    random = np.random.default_rng(seed)
    true_s = 100 + np.arange(90) / random.uniform(8, 60)
    true_s[60:] += random.choice([-50, 0, 0.7, 3600])
    stamps_s, start, count = true_s.copy(), random.integers(3, 45), random.integers(0, 9)
    stamps_s[start : start + count] += random.choice([-1, 1]) * 10 ** random.uniform(0.5, 6)
    warnings = []
    order, mended_s = zip(*mend_stray_times(enumerate(stamps_s), warnings.append), strict=True)
    assert (order, len(warnings)) == (tuple(range(90)), count > 0)
    assert mended_s == pytest.approx(true_s, abs=1e-9)


def test_a_tag_that_is_not_utf_8_does_no_harm(frames, tmp_path):
    path = write(tmp_path / "a.mp4", frames[:3], kind="cafe")
    path.write_bytes(path.read_bytes().replace(b"cafe", "café".encode("latin-1")))
    assert len(read(path)) == 3
    assert read_tags(path)["COMMENT"].startswith("rppg-edge caf")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("codec", ["ffv1", "mjpeg", "mpeg4", "libx264", "libx264rgb", "libx265", "libvpx-vp9"])
def test_ffmpeg_is_given_no_option_that_it_does_not_take(codec, frames, tmp_path):
    assert len(read(write(tmp_path / "a.mkv", frames[:3], codec))) == 3


@pytest.mark.parametrize(
    ("others", "is_default"),
    [
        ((64, 48, 1), False),
        ((64, 48, 40), False),
        ((64, 48, 40), True),
        ((1280, 720, 1), True),
        ((480, 360, 40), False),
    ],
)
@pytest.mark.parametrize("name", ["a.mkv", "a.mp4"])
def test_the_main_stream_is_read_though_another_comes_first(others, is_default, name, tmp_path):
    with av.open(tmp_path / name, "w") as container:
        streams = {}
        for (width, height, count), default in ((others, is_default), ((352, 288, 40), not is_default)):
            stream = container.add_stream("mpeg4", 30, width=width, height=height)
            stream.disposition = av.stream.Disposition.default if default else av.stream.Disposition(0)
            streams[stream] = av.VideoFrame.from_ndarray(np.zeros((height, width, 3), np.uint8)), count
        for stream, (picture, count) in streams.items():
            for picture.pts in range(count):
                container.mux(stream.encode(picture))
            container.mux(stream.encode(None))
    with open_source(tmp_path / name) as source:
        assert [(frame.width, frame.height) for frame, _ in source] == [(352, 288)] * 40
    assert not source.warnings


def write_sound(path):
    with av.open(path, "w") as container:
        write_silence(container, container.add_stream("aac", 8000, layout="mono"), 1)


@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("a.mp4", Path.touch, "empty"),
        ("a.mp4", lambda path: path.write_text("words\n" * 500), "not a video"),
        ("a.txt", lambda path: path.write_text("words\n" * 500), "not a video"),
        ("a.csv", lambda path: path.write_text("1,2\n" * 500), "not a video"),
        ("a.m4a", write_sound, "only sound"),
        ("a.png", lambda path: cv2.imwrite(str(path), QUADRANTS), "still picture"),
        ("50%d.png", lambda path: cv2.imwrite(str(path), QUADRANTS), "still picture"),
        ("a.jpg", lambda path: cv2.imwrite(str(path), QUADRANTS), "still picture"),
        ("a", Path.mkdir, "no pictures"),
        ("a.mp4", lambda path: None, "no such file"),
        ("a.mp4", lambda path: cut(write(path, [(QUADRANTS, 0)]), 0.4), "cut off before its index"),
        ("a.mkv", lambda path: write(path, [(np.zeros((16, 9000, 3), np.uint8), 0)], "ffv1"), "9000x16.*8192"),
    ],
)
def test_bad_input_gets_one_line_with_its_name_and_cause(name, make, cause, tmp_path, capfd):
    make(tmp_path / name)
    with pytest.raises(SourceError, match=cause) as failure:
        read(tmp_path / name)
    assert str(tmp_path / name) in str(failure.value)
    assert "\n" not in str(failure.value)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("options", [{"frame_rate_hz": 0}, {"frame_rate_hz": float("nan")}, {"timeout_s": -1}])
def test_impossible_options_are_refused(options, clip):
    with pytest.raises(InputError, match="positive"):
        open_source(clip, **options)


def test_frames_stay_valid_while_they_are_held(frames, clip):
    with open_source(clip) as source:
        held = list(source)
    for (frame, _), (bgr, _) in zip(held[::40], read(clip)[::40], strict=True):
        assert np.array_equal(frame.to_bgr(), bgr)


def test_a_second_loop_carries_on_and_a_closed_source_is_empty(clip):
    with open_source(clip) as source:
        first = iter(source)
        assert [next(first)[1], next(iter(source))[1], next(first)[1]] == pytest.approx([0, 1 / 30, 2 / 30])
    assert list(first) == list(source) == []


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    path = write(tmp_path / "a.mp4", [(QUADRANTS, 0)])
    before = path.read_bytes()
    with pytest.raises(ZeroDivisionError):
        write(path, ((QUADRANTS, 1 / (60 - index)) for index in range(61)))
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], before)


def test_the_writer_takes_odd_sizes_new_sizes_and_a_clock_set_back(tmp_path):
    odd = QUADRANTS[1:, 1:]
    result = read(write(tmp_path / "a.mp4", [(odd, 9.0), (QUADRANTS[::2, ::2], 9.1), (odd, 2.0), (odd, 2.1)]))
    assert [time_s for _, time_s in result] == pytest.approx([0, 0.1, 0.1 + 1 / 30, 0.2 + 1 / 30])
    assert all(np.abs(quadrant_colours(bgr) - COLOURS).max() <= 6 for bgr, _ in result)


@pytest.mark.parametrize("name", ["a.unknown", "a.webm"])
def test_the_writer_refuses_a_container_that_cannot_hold_the_codec(name, tmp_path):
    with pytest.raises(InputError, match=r"\.mp4"):
        VideoWriter(tmp_path / name)
    assert not list(tmp_path.iterdir())
