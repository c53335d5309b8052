"""Pictures that freeze, change size or lie on their side."""

from itertools import islice

import av
import cv2
import numpy as np
import pytest

from rppg_edge import Face, Frame, Monitor
from rppg_edge.painting import painted_frames
from rppg_edge.streaming.crops import mixed, small_copies
from rppg_edge.streaming.freezing import FreezeWatch
from rppg_edge.vitals.context import BACKDROP, POSE, SHOULDERS, ContextSampler

RATE_HZ = 15
FACE = Face(0, 96, 96, 90)


@pytest.fixture(scope="module")
def pictures():
    """16 s of a pulse of 75."""
    return [picture for picture, _ in islice(painted_frames(75, 16, 192, 192, face_px=90), 0, None, 30 // RATE_HZ)]


def watch(pictures):
    with Monitor() as monitor:
        return [reading for index, each in enumerate(pictures) for reading in monitor.push(each, index / RATE_HZ)]


def with_clock(picture, index):
    return cv2.putText(picture.copy(), f"{index:05}", (2, 12), cv2.FONT_HERSHEY_PLAIN, 1, (255, 255, 255))


def test_a_frozen_picture_loses_its_vitals_is_named_and_recovers(pictures):
    played = pictures[:120] + pictures[119:120] * (12 * RATE_HZ) + pictures[120:]
    readings = watch(with_clock(picture, index) for index, picture in enumerate(played))

    def between(start_s, stop_s):
        return [reading for reading in readings if start_s <= reading.time_s < stop_s]

    assert {reading.status for reading in between(7, 8)} == {"ok"}
    assert not any(reading.heart_rate_bpm or reading.respiration_bpm or reading.pulse for reading in between(10, 20))
    assert "frozen_picture" not in {reading.status for reading in between(0, 17) + between(21, 99)}
    assert {reading.status for reading in between(18, 20)} == {"frozen_picture"}
    assert (readings[-1].face_id, readings[-1].heart_rate_bpm) == (0, pytest.approx(75, abs=2))


def verdicts(pictures, faces=(FACE,)):
    """For each frame: whether the first face is stalled, and whether the picture is frozen."""
    freeze, found = FreezeWatch(), []
    for index, picture in enumerate(pictures):
        freeze.update(Frame(picture), faces, index / RATE_HZ)
        found.append((freeze.is_stalled(0), freeze.is_frozen))
    return np.array(found).T


@pytest.mark.parametrize("live_frames", range(30, 34))
def test_a_stall_is_known_within_two_seconds_and_not_after_one(pictures, live_frames):
    stalled, _ = verdicts(pictures[:live_frames] + [pictures[live_frames - 1]] * 40)
    assert 1.2 < (stalled.argmax() - live_frames + 1) / RATE_HZ < 2


@pytest.mark.parametrize("gap_s", [2, 8])
def test_a_person_who_is_repeated_until_each_keyframe_is_not_frozen(pictures, gap_s):
    stalled, frozen = verdicts(picture for picture in pictures[: 24 // gap_s] for _ in range(gap_s * RATE_HZ))
    assert stalled[-1]
    assert not frozen.any()


@pytest.mark.parametrize("options", [{"crf": "26", "g": "15"}, {"b": "60k", "g": "30"}], ids=["quality", "bit rate"])
def test_a_frozen_picture_is_known_through_keyframes_and_a_clock(pictures, options):
    encoder, decoder = av.CodecContext.create("libx264", "w"), av.CodecContext.create("h264", "r")
    encoder.width, encoder.height, encoder.pix_fmt, encoder.framerate = 192, 192, "yuv420p", RATE_HZ
    encoder.time_base = 1 / encoder.framerate
    encoder.options = {"preset": "veryfast", "tune": "zerolatency", "threads": "1"} | options
    sent = (with_clock(pictures[min(index, 30)], index) for index in range(38 * RATE_HZ))
    packets = (packet for each in sent for packet in encoder.encode(av.VideoFrame.from_ndarray(each, "bgr24")))
    stalled, frozen = verdicts(each.to_ndarray(format="bgr24") for packet in packets for each in decoder.decode(packet))
    assert stalled[8 * RATE_HZ :].all()  # the encoder goes on sharpening the picture for 3 s
    assert frozen[-1]


def test_a_poster_in_a_live_scene_and_an_empty_room_are_not_frozen(pictures):
    posters = np.array(pictures)
    posters[:, 40:150, 40:150] = posters[0, 40:150, 40:150]
    stalled, frozen = verdicts(posters)
    assert stalled[-1]
    assert not frozen.any()
    assert not verdicts(pictures[:1] * 200, faces=()).any()


def test_a_stream_that_changes_size_keeps_its_person_and_rate(pictures):
    sides_px = (192, 128, 288, 160)
    readings = watch(cv2.resize(each, (sides_px[index // 60],) * 2) for index, each in enumerate(pictures))
    assert {reading.face_id for reading in readings} == {0}
    late_bpm = [reading.heart_rate_bpm for reading in readings if reading.time_s > 8]
    assert late_bpm == pytest.approx([75] * len(late_bpm), abs=2)


@pytest.mark.parametrize("turns", range(4))
def test_the_context_follows_a_body_along_its_own_axes(turns):
    texture = cv2.resize(np.random.default_rng(0).uniform(40, 200, (20, 20)), (300, 300), interpolation=cv2.INTER_CUBIC)
    sampler, contexts = ContextSampler(), []
    for index in range(10):
        picture = texture.astype(np.float32)
        picture[170:] = cv2.warpAffine(picture, np.float32([[1, 0, 0], [0, 1, 0.1 * index]]), (300, 300))[170:]
        face = Face.at(150 + 150j, 60 * (-1j) ** turns * np.exp(0.001j * (-1) ** index))
        frame = Frame(np.rot90(picture.round().astype(np.uint8), turns).copy(), "gray")
        contexts.append(sampler.sample(frame, [face], index / 3)[0])
    np.testing.assert_allclose(60 * contexts[-1][SHOULDERS], [0, 0, 0, 0.9, 0.9, 0.9], atol=0.15)
    np.testing.assert_allclose(60 * contexts[-1][BACKDROP], 0, atol=0.05)
    assert np.ptp(np.array(contexts)[:, POSE], axis=0).max() < 0.01


@pytest.mark.parametrize("side_px", [16, 24, 72, 128, 224])
def test_the_vitals_get_the_area_means_of_any_crop(side_px):
    coarse = np.random.default_rng(0).integers(0, 256, (2, 4, 4, 3), np.uint8)
    crops = np.array([cv2.resize(each, (side_px, side_px), interpolation=cv2.INTER_CUBIC) for each in coarse])
    fine = crops.repeat(3, 1).repeat(3, 2).reshape(2, 24, side_px // 8, 24, side_px // 8, 3)
    rounding = 0.5 if side_px > 96 else 1e-3  # a large crop is halved in whole levels first
    assert np.abs(small_copies(crops) - fine.mean((2, 4)).reshape(2, -1, 3)).mean() < rounding


def test_crops_in_whole_levels_are_mixed_without_rounding():
    assert mixed(np.full((4, 4, 3), 100, np.uint8), np.full((4, 4, 3), 99, np.uint8), 0.25) == pytest.approx(99.75)
