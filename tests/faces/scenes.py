"""Frames with heads at known poses, and those frames in every pixel format."""

import cmath
from functools import cache

import av
import cv2
import numpy as np

from rppg_edge.faces.tracker import FaceTracker
from rppg_edge.frames import Frame
from rppg_edge.painting.heads import draw_background, draw_head

SPRITE_PX = 240
MIDDLE = 160 + 120j


@cache
def drawn(seed=0, tone=0.3):
    """BGRA, with the face in the middle half."""
    colour, cover, _ = draw_head(SPRITE_PX, seed, tone)
    return np.dstack([colour, 255 * cover.reshape(SPRITE_PX, SPRITE_PX)]).clip(0, 255).astype(np.uint8)


def cut_out(portrait, face):
    """An oval of a photograph, laid out like `drawn`."""
    sprite = cv2.warpAffine(
        portrait, _placing(face.centre, face.axis), (SPRITE_PX,) * 2, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    )
    cover = cv2.ellipse(np.zeros(sprite.shape[:2], np.uint8), ((120, 112), (128, 176), 0), 255, -1)
    return np.dstack([sprite, cv2.blur(cover, (5, 5))])


@cache
def wall(width, height):
    return draw_background(width, height)


def render(*heads, width=320, height=240):
    """Each head is a sprite, its centre as x + iy, its size and perhaps its roll. Later ones are in front."""
    picture = wall(width, height)
    for sprite, centre, size_px, *roll_rad in heads:
        if size_px < 60:
            sprite = cv2.GaussianBlur(sprite, (0, 0), 45 / size_px)
        layer = cv2.warpAffine(sprite, _placing(centre, cmath.rect(size_px, sum(roll_rad))), (width, height))
        cover = layer[..., 3].astype(np.float32)
        picture = cv2.blendLinear(cv2.cvtColor(layer, cv2.COLOR_BGRA2BGR), picture, cover, 255 - cover)
    return picture.copy()


def _placing(centre, axis):
    step = axis / (SPRITE_PX / 2)
    shift = centre - step * (SPRITE_PX - 1) / 2 * (1 + 1j) - (0.5 + 0.5j)
    return np.array([[step.real, -step.imag, shift.real], [step.imag, step.real, shift.imag]])


def follow(scene, seconds, rate_hz=30, boxes=lambda time_s: None, **options):
    """Each time, with the faces that a new tracker reports in `scene(time_s)`."""
    tracker = FaceTracker(**options)
    times_s = np.arange(round(seconds * rate_hz)) / rate_hz
    return [(time_s, tracker.update(Frame(scene(time_s)), time_s, boxes(time_s))) for time_s in times_s.tolist()]


def still(_time_s):
    return render((drawn(), MIDDLE, 100))


def with_noise(picture, levels, time_s):
    random = np.random.default_rng(round(time_s * 1000))
    return (picture + levels * random.standard_normal(picture.shape, np.float32)).clip(0, 255).astype(np.uint8)


def slip_px(history, pose):
    """How far the square's corners stray from the points of the head that they first covered."""
    corners = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j]) / 2
    on_head = [
        (faces[0].centre + faces[0].axis * corners - pose(time_s)[0]) / cmath.rect(1, pose(time_s)[2]) / pose(time_s)[1]
        for time_s, faces in history
        if faces
    ]
    return 100 * np.abs(np.array(on_head) - on_head[0]).max()


def ids_of(history):
    return {face.face_id for _, faces in history for face in faces}


def decoded(path):
    with av.open(str(path)) as container:
        for picture in container.decode(video=0):
            yield Frame(picture.to_ndarray(format="bgr24")), picture.time


def encoded(bgr, pixel_format):
    """By OpenCV's conversions, which are limited-range BT.601."""
    height, width = bgr.shape[:2]
    if pixel_format in ("rgb", "bgra", "rgba", "gray"):
        return cv2.cvtColor(bgr, getattr(cv2, f"COLOR_BGR2{pixel_format.upper()}"))
    if pixel_format == "bgr":
        return bgr
    i420 = cv2.cvtColor(bgr, cv2.COLOR_BGR2YUV_I420)
    y, (u, v) = i420[:height], i420[height:].reshape(2, height // 2, width // 2)
    chroma = np.dstack([v, u] if pixel_format == "nv21" else [u, v]).reshape(height // 2, width)
    if pixel_format == "yuyv":
        return np.dstack([y, chroma.repeat(2, axis=0)])
    if pixel_format == "uyvy":
        return np.dstack([chroma.repeat(2, axis=0), y])
    return i420 if pixel_format == "i420" else np.vstack([y, chroma])
