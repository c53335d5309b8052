import sys

import av
import cv2
import numpy as np
import pytest

from rppg_edge.errors import InputError
from rppg_edge.faces.crop import crop_face
from rppg_edge.faces.face import Face
from rppg_edge.faces.tracker import FaceTracker
from rppg_edge.frames import PIXEL_FORMATS, Frame
from tests.faces.scenes import drawn, encoded, render

FACE = Face(0, 171.3, 118.6, 110.0, 0.2)
COLOUR_FORMATS = [name for name in PIXEL_FORMATS if name != "gray"]
VIEWS = {
    "padded rows": lambda data: np.concatenate([data, data], axis=1)[:, : data.shape[1]],
    "bottom up": lambda data: data[::-1].copy()[::-1],
    "mirrored": lambda data: data[:, ::-1].copy()[:, ::-1],
    "last axis reversed": lambda data: data[..., ::-1].copy()[..., ::-1],
    "last axis padded": lambda data: np.concatenate([data, data], axis=-1)[..., : data.shape[-1]],
    "every other column": lambda data: data.repeat(2, axis=1)[:, ::2],
    "column major": np.asfortranarray,
}


@pytest.fixture(scope="module")
def picture():
    return render((drawn(), FACE.centre, FACE.size_px, FACE.roll_rad))


@pytest.mark.parametrize("pixel_format", COLOUR_FORMATS)
def test_every_colour_format_shows_the_same_picture(picture, pixel_format):
    frame, reference = Frame(encoded(picture, pixel_format), pixel_format), Frame(picture)
    assert (frame.width, frame.height) == (320, 240)
    assert np.abs(frame.to_bgr().astype(int) - picture).mean() < 1.5
    assert np.abs(crop_face(frame, FACE, 32, 1.2) - crop_face(reference, FACE, 32, 1.2)).mean() < 1
    assert np.abs(frame.sampler.scene_cells() - reference.sampler.scene_cells()).max() < 3


@pytest.mark.parametrize("pixel_format", ["nv12", "nv21", "i420", "yuyv", "uyvy"])
def test_yuv_decodes_as_opencv_does(pixel_format):
    data = encoded(np.random.default_rng(0).integers(40, 216, (26, 34, 3), np.uint8), pixel_format)
    expected = cv2.cvtColor(data, getattr(cv2, f"COLOR_YUV2BGR_{pixel_format.upper()}"))
    assert np.abs(Frame(data, pixel_format).to_bgr().astype(int) - expected).max() <= 1
    assert np.array_equal(Frame(data.reshape(len(data), -1), pixel_format).to_bgr(), Frame(data, pixel_format).to_bgr())


@pytest.mark.parametrize("pixel_format", ["nv12", "nv21", "i420"])
def test_planes_that_lie_apart_are_read_in_place(picture, pixel_format):
    joined = encoded(picture, pixel_format)
    chroma = joined[240:].reshape(2, 120, 160) if pixel_format == "i420" else [joined[240:]]
    planes = tuple(VIEWS["padded rows"](plane) for plane in (joined[:240], *chroma))
    frame, reference = Frame(planes, pixel_format), Frame(joined, pixel_format)
    assert all(np.shares_memory(plane.pixels, given) for plane, given in zip(frame.planes, planes, strict=True))
    assert np.array_equal(frame.to_bgr(), reference.to_bgr())
    assert np.array_equal(crop_face(frame, FACE, 32, 1.2), crop_face(reference, FACE, 32, 1.2))


def test_nv12_takes_a_colour_matrix_and_odd_sides():
    y, uv = np.full((15, 17), 120, np.uint8), np.full((8, 9, 2), (100, 160), np.uint8)
    expected = Frame.from_planes(y, uv[..., 0], uv[..., 1], "bt709", True).to_bgr()
    assert np.array_equal(Frame((y, uv), "nv12", matrix="bt709", full_range=True).to_bgr(), expected)
    assert not np.array_equal(Frame((y, uv), "nv12").to_bgr(), expected)


@pytest.mark.parametrize("view", ["padded rows", "mirrored"])
@pytest.mark.parametrize(("pixel_format", "white"), [("gray10", 1023), ("gray12", 4095), ("gray", 65535)])
def test_deep_gray_shows_the_same_picture(picture, pixel_format, white, view):
    gray = encoded(picture, "gray")
    deep = VIEWS[view](np.round(gray * (white / 255)).astype(np.uint16))
    frame, reference = Frame(deep, pixel_format), Frame(gray, "gray")
    assert np.array_equal(frame.to_bgr(), reference.to_bgr())
    assert np.abs(crop_face(frame, FACE, 32, 1.2) - crop_face(reference, FACE, 32, 1.2)).max() < 0.5
    assert np.abs(frame.sampler.scene_cells() - reference.sampler.scene_cells()).max() < 0.2
    tracker = FaceTracker(max_faces=1)
    (face,) = [tracker.update(frame, index / 30) for index in range(15)][-1]
    assert face.separation(FACE) < 0.1


@pytest.mark.parametrize("crop_px", [16, 128])
def test_the_crop_keeps_the_lowest_of_sixteen_bits(picture, crop_px):
    deep = encoded(picture, "gray").astype(np.uint16) * 200
    before, after = (crop_face(Frame(deep + step, "gray16"), FACE, crop_px, 1.2) for step in (0, 1))
    assert (after - before).mean() == pytest.approx(255 / 65535, rel=0.02)


def test_gray_is_full_range(picture):
    gray = encoded(picture, "gray")
    assert np.array_equal(Frame(gray[..., None], "gray").to_bgr(), np.dstack([gray] * 3))


@pytest.mark.parametrize(("matrix", "space"), [("bt601", "ITU601"), ("bt709", "ITU709")])
@pytest.mark.parametrize("full_range", [False, True])
@pytest.mark.parametrize("chroma_shape", [(8, 9), (15, 9), (15, 17)])
def test_planes_decode_as_ffmpeg_does(matrix, space, full_range, chroma_shape):
    levels = (120, 100, 160)
    source = av.VideoFrame.from_ndarray(np.stack([np.full((16, 16), v, np.uint8) for v in levels]), format="yuv444p")
    colour_range = "JPEG" if full_range else "MPEG"
    expected = source.reformat(format="bgr24", src_colorspace=space, src_color_range=colour_range).to_ndarray()[0, 0]
    planes = [np.full(shape, v, np.uint8) for shape, v in zip([(15, 17), *[chroma_shape] * 2], levels, strict=True)]
    frame = Frame.from_planes(*planes, matrix=matrix, full_range=full_range)
    assert frame.to_bgr().shape == (15, 17, 3)
    assert np.abs(frame.to_bgr().astype(int) - expected).max() <= 1
    assert np.abs(crop_face(frame, Face(0, 9, 7, 20), 8, 1.0)[..., ::-1] - expected).max() <= 1


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("pixel_format", ["bgr", "rgba", "nv12", "i420", "yuyv", "gray"])
def test_read_only_views_give_what_packed_arrays_do(picture, pixel_format, view):
    packed = encoded(picture, pixel_format)
    strided = VIEWS[view](packed)
    strided.flags.writeable = False
    frame, reference = Frame(strided, pixel_format), Frame(packed, pixel_format)
    assert np.array_equal(frame.to_bgr(), reference.to_bgr())
    assert np.allclose(crop_face(frame, FACE, 32, 1.2), crop_face(reference, FACE, 32, 1.2), atol=1e-3)
    assert np.allclose(frame.sampler.scene_cells(), reference.sampler.scene_cells(), atol=1e-3)
    tracker = FaceTracker(max_faces=1)
    (face,) = [tracker.update(frame, index / 30) for index in range(15)][-1]
    assert face.separation(FACE) < 0.1


@pytest.mark.parametrize("pixel_format", PIXEL_FORMATS)
def test_no_reference_to_the_callers_memory_is_kept(picture, pixel_format):
    data = encoded(picture, pixel_format).copy()
    tracker, references = FaceTracker(), sys.getrefcount(data)
    faces = [tracker.update(Frame(data, pixel_format), index / 30) for index in range(15)][-1]
    kept = crop_face(Frame(data, pixel_format), faces[0], 32, 1.2), Frame(data, pixel_format).to_bgr()
    assert sys.getrefcount(data) == references
    assert not any(np.shares_memory(result, data) for result in kept)


@pytest.mark.parametrize(
    ("data", "pixel_format", "cause"),
    [
        (None, "bgr", "NoneType"),
        (np.zeros((8, 8, 3), np.float32), "bgr", "float32"),
        (np.zeros((8, 8, 3), np.uint16), "bgr", "uint16"),
        (np.zeros((8, 8), np.uint8), "gray16", "uint16, not uint8"),
        (np.zeros((8, 8), ">u2"), "gray16", ">u2"),
        (np.full((8, 8), 4096, np.uint16), "gray12", "4095.*gray16"),
        (np.zeros((8, 8, 3), np.uint16), "gray10", "shape"),
        ((True, np.zeros((8, 8, 3), np.uint8)), "bgr", "tuple"),
        ((), "nv12", "planes"),
        ((np.zeros((8, 8), np.uint8), np.zeros((4, 4), np.uint8)), "nv12", r"\(4, 4\)"),
        ((np.zeros((8, 8), np.uint8), np.zeros((4, 8), np.uint8)), "i420", "twice"),
        (np.zeros((8, 8), np.uint8), "bgr", r"\(8, 8\)"),
        (np.zeros((3, 8, 8), np.uint8), "rgb", r"\(3, 8, 8\)"),
        (np.zeros((8, 8, 3), np.uint8), "gray", "shape"),
        (np.zeros((8, 8), np.uint8), "nv12", "3 / 2"),
        (np.zeros((9, 7), np.uint8), "i420", "even"),
        (np.zeros(96, np.uint8), "nv21", "shape"),
        (np.zeros((8, 7, 2), np.uint8), "yuyv", "even"),
        (np.zeros((0, 8, 3), np.uint8), "bgr", "8x0"),
        (np.zeros((0, 0), np.uint8), "i420", "0x0"),
        (np.zeros((8, 8, 3), np.uint8), "hsv", "hsv"),
        (np.broadcast_to(np.uint8(0), (90_000, 90_000, 3)), "bgr", "8192"),
        (np.broadcast_to(np.zeros(90_000, np.uint8), (900_000, 90_000)), "i420", "8192"),
    ],
)
def test_a_bad_frame_names_its_cause(data, pixel_format, cause):
    with pytest.raises(InputError, match=cause):
        Frame(data, pixel_format)


def test_mismatched_planes_are_refused():
    with pytest.raises(InputError, match="4:2:0"):
        Frame.from_planes(*(np.zeros(shape, np.uint8) for shape in [(8, 8), (3, 3), (3, 3)]))


@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (15, 17), (2, 4000), (4000, 2), (30, 30)])
def test_tiny_and_thin_frames_hold_no_face(shape):
    frame = Frame(np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8))
    tracker = FaceTracker()
    assert not any(tracker.update(frame, index / 10) for index in range(8))
    assert frame.sampler.scene_cells().shape == (6, 8, 3)


@pytest.mark.parametrize("pixel_format", ["bgr", "nv12", "i420", "yuyv"])
def test_a_shrunken_picture_shows_the_same_scene(pixel_format):
    picture = cv2.resize(np.random.default_rng(0).integers(60, 200, (4, 6, 3), np.uint8), (600, 400))
    small = Frame(encoded(picture, pixel_format), pixel_format).to_bgr(150)
    assert np.abs(small.astype(int) - cv2.resize(picture, (150, 100), interpolation=cv2.INTER_AREA)).mean() < 1.5
