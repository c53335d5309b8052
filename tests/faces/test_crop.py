import cv2
import numpy as np
import pytest

from rppg_edge.faces.crop import crop_face
from rppg_edge.faces.face import Face
from rppg_edge.frames import Frame
from tests.faces.scenes import drawn, encoded, render


def noise(height, width):
    return np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)


@pytest.mark.parametrize("seed", range(20))
def test_a_crop_is_the_area_mean_with_edges_replicated(seed):
    random = np.random.default_rng(seed)
    picture, cell = noise(40, 50), random.integers(4, 24)  # in quarter pixels
    left, top = random.integers(-150, 220, 2)
    quarters = np.pad(picture.repeat(4, 0).repeat(4, 1), ((200, 400), (200, 400), (0, 0)), mode="edge")
    expected = quarters[200 + top :, 200 + left :][: 8 * cell, : 8 * cell].reshape(8, cell, 8, cell, 3).mean((1, 3))
    crop = crop_face(Frame(picture), Face(0, left / 4 + cell, top / 4 + cell, cell), 8, 2.0)
    assert crop.dtype == np.float32
    assert np.abs(crop - expected[..., ::-1]).max() < 0.03


@pytest.mark.parametrize(("size_px", "crop_px"), [(100, 32), (100, 33), (30, 128), (150, 224), (700, 32), (1300, 32)])
@pytest.mark.parametrize("roll_rad", [0.0, 0.5])
def test_every_cell_is_read_from_its_place(size_px, crop_px, roll_rad):
    rows, columns = np.mgrid[:2000, :2000].astype(np.int16)
    stride = 8 if size_px > 200 else 1  # red and green are x and y
    ramps = np.dstack([(columns - 1000) // stride, (rows - 1000) // stride, rows * 0]) + 128
    face = Face(0, 1003.3, 998.6, size_px, roll_rad)
    crop = crop_face(Frame(ramps.clip(0, 255).astype(np.uint8), "rgb"), face, crop_px, 1.1)
    line = ((np.arange(crop_px) + 0.5) / crop_px - 0.5) * 1.1
    expected = face.centre + face.axis * (line + 1j * line[:, None])
    read = (crop[..., 0] - 127.5 + 1j * (crop[..., 1] - 127.5)) * stride + (1000 + 1000j)
    rounding_px = 0.7 * stride * (crop_px > 48 or size_px > 1000)  # half a level each way, for fine or thinned crops
    assert np.abs(read - expected).max() < 0.05 * max(1, size_px / crop_px) + rounding_px


@pytest.mark.parametrize("pixel_format", ["bgr", "i420"])
@pytest.mark.parametrize(("low_px", "high_px"), [(20, 45), (120, 150), (250, 290), (510, 560)])
def test_a_crop_never_jumps_as_the_box_grows_and_moves(low_px, high_px, pixel_format):
    frame = Frame(encoded(noise(1100, 1100), pixel_format), pixel_format)

    def crop(size_px):
        return crop_face(frame, Face(0, 640 + size_px / 30, 650 - size_px / 70, size_px, 0.1), 32, 1.2)

    # Bisect towards the largest change: it shrinks with the interval unless there is a step.
    sizes = np.linspace(low_px, high_px, 60)
    steps = np.abs(np.diff([crop(size_px) for size_px in sizes], axis=0)).mean((1, 2, 3))
    low_px, high_px = sizes[steps.argmax() :][:2]
    for _ in range(10):
        middle_px = (low_px + high_px) / 2
        if np.abs(crop(middle_px) - crop(low_px)).mean() > np.abs(crop(middle_px) - crop(high_px)).mean():
            high_px = middle_px
        else:
            low_px = middle_px
    # Places are rounded to 1/32 of a sample. Two ways of reading this noise differ by 3 levels or more.
    assert np.abs(crop(high_px) - crop(low_px)).mean() < 0.8


@pytest.mark.parametrize("pixel_format", ["bgr", "i420", "yuyv"])
@pytest.mark.parametrize("size_px", [256, 512, 896])
def test_a_fine_crop_of_a_large_face_is_close_to_the_area_mean(size_px, pixel_format):
    picture = cv2.resize(noise(40, 40) // 2 + 60, (1000, 1000), interpolation=cv2.INTER_CUBIC)
    frame = Frame(encoded(picture, pixel_format), pixel_format)
    expected = cv2.resize(np.float32(picture[51:, 33:][:size_px, :size_px]), (64, 64), interpolation=cv2.INTER_AREA)
    crop = crop_face(frame, Face(0, 33 + size_px / 2, 51 + size_px / 2, size_px), 64, 1.0)
    assert np.abs(crop - expected[..., ::-1]).mean() < {"bgr": 1.0, "i420": 1.6, "yuyv": 2.0}[pixel_format]


@pytest.mark.parametrize("pixel_format", ["bgr", "i420"])
@pytest.mark.parametrize(("size_px", "crop_px"), [(90, 24), (150, 24), (280, 24), (700, 24), (280, 128), (700, 128)])
def test_a_tenth_of_a_level_survives_the_rounding_of_a_thinned_region(size_px, crop_px, pixel_format):
    picture = encoded(noise(1000, 1000) // 32 + 100, pixel_format)
    raised = picture.copy()
    raised[:1000] += np.random.default_rng(1).random(raised[:1000].shape) < 0.1
    face = Face(0, 500.3, 499.1, size_px, 0.05)
    before, after = (crop_face(Frame(each, pixel_format), face, crop_px, 1.35) for each in (picture, raised))
    assert (after - before).mean() == pytest.approx(0.1 if pixel_format == "bgr" else 0.1 * 255 / 219, rel=0.1)


def test_scene_cells_are_the_colours_of_an_even_grid():
    cells = noise(6, 8)
    frame = Frame(cv2.resize(cells, (1280, 720), interpolation=cv2.INTER_NEAREST), "rgb")
    assert np.abs(frame.sampler.scene_cells() - cells).max() < 1e-3


@pytest.mark.parametrize("crop_px", [32, 128])
def test_the_crop_of_a_swaying_head_holds_far_stiller_than_a_pulse(crop_px):
    poses = [(160 + 120j + 9 * np.sin(phase), 120 + 2 * np.cos(phase), 0.06 * np.sin(2 * phase)) for phase in range(12)]
    crops = np.array(
        [
            crop_face(Frame(render((drawn(), *pose))), Face(0, pose[0].real, pose[0].imag, *pose[1:]), crop_px, 1.2)
            for pose in poses
        ]
    )
    cells = crops.reshape(12, 32, crop_px // 32, 32, crop_px // 32, 3).mean((2, 4))[:, 6:26, 9:23]
    assert cells.std(axis=0).mean() < 0.25
    assert np.log(cells.mean((1, 2))).std(axis=0).max() < 2e-4  # a tenth of a pulse


@pytest.mark.parametrize("pixel_format", ["nv12", "i420", "yuyv"])
@pytest.mark.parametrize("face", [Face(0, 501.2, 398.7, 200, 0.3), Face(0, 30, 790, 200), Face(0, 500, 400, 700, -0.1)])
def test_large_yuv_faces_give_the_crop_that_bgr_does(pixel_format, face):
    picture = cv2.resize(noise(8, 10) // 2 + 60, (1000, 800), interpolation=cv2.INTER_CUBIC)
    crop = crop_face(Frame(encoded(picture, pixel_format), pixel_format), face, 32, 1.2)
    assert np.abs(crop - crop_face(Frame(picture), face, 32, 1.2)).mean() < 0.5


@pytest.mark.parametrize("seed", range(40))
def test_any_face_on_planes_of_any_size_gives_their_colour(seed):
    random = np.random.default_rng(seed)
    height, width = np.exp(random.uniform(0, 7, 2)).astype(int)
    chroma = np.full(((height + 1) // 2 if seed % 2 else height, (width + 1) // 2), 128, np.uint8)
    frame = Frame.from_planes(np.full((height, width), 77, np.uint8), chroma, chroma, full_range=True)
    face = Face(0, *random.uniform(0, (width, height)), np.exp(random.uniform(2, 7.5)), random.uniform(-1, 1))
    # Cells hundreds of pixels outside the frame lose some float32 precision.
    assert np.abs(crop_face(frame, face, int(random.choice([32, 128])), 1.2) - 77).max() < 0.2
