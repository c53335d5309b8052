"""What real codecs leave of a video."""

import math
import random
from collections.abc import Iterable, Iterator
from fractions import Fraction

import av

from rppg_edge.support.arrays import Pixels

# What is listed twice is drawn twice as often.
_UP_TO_H264, _UP_TO_H265, _UP_TO_MJPEG = 0.72, 0.82, 0.93  # running shares of the clips; the rest are MPEG-4
_CRF, _QUANTISER = (14, 26), (2, 7)  # of the first two, and of the others
_KEYFRAME_GAPS = (12, 15, 25, 30, 30, 50, 60, 250, 250, 250, 250)
_PRESETS = ("ultrafast", "superfast", "veryfast", "veryfast", "faster", "medium", "medium")
_ZOOMS = (1, 1.5, 2, 2.5)  # of a tile before it is encoded; a slow encoder gets only the first two
# An IP camera has few bits, no B-frames and a fixed gap between keyframes, which may be coarser or finer than the rest.
_CAMERA_CHANCE, _CAMERA_GAPS, _CAMERA_CRF, _KEYFRAME_RATIOS = 0.4, (10, 60), (19, 32), (0.9, 2.2)

Codec = tuple[str, str, dict[str, str]]  # an encoder, its pixel format and its options


def draw_camera_codec(rng: random.Random) -> Codec:
    gap = round(math.exp(rng.uniform(*map(math.log, _CAMERA_GAPS))))
    options = {
        "g": gap,
        "crf": rng.randint(*_CAMERA_CRF),
        "bf": 0,
        "sc_threshold": 0,
        "preset": rng.choice(_PRESETS[:4]),
    }
    options["x264-params"] = f"ipratio={rng.uniform(*_KEYFRAME_RATIOS):.2f}"
    return "libx264", "yuv420p", {name: str(value) for name, value in options.items()}


def draw_codec(rng: random.Random) -> Codec:
    if rng.random() < _CAMERA_CHANCE:
        return draw_camera_codec(rng)
    keyframes = {"g": str(rng.choice(_KEYFRAME_GAPS))}
    crf = str(rng.randint(*_CRF))
    kind = rng.random()
    if kind < _UP_TO_H264:
        preset = rng.choice(_PRESETS)
        return "libx264", "yuv420p", keyframes | {"crf": crf, "preset": preset, "bf": rng.choice("0333")}
    if kind < _UP_TO_H265:
        quiet = "log-level=none:pools=none:frame-threads=1"
        return "libx265", "yuv420p", keyframes | {"crf": crf, "preset": "ultrafast", "x265-params": quiet}
    quantiser = str(rng.randint(*_QUANTISER))
    codec, pixel_format = ("mjpeg", "yuvj420p") if kind < _UP_TO_MJPEG else ("mpeg4", "yuv420p")
    return codec, pixel_format, keyframes | {"qmin": quantiser, "qmax": quantiser}


def through_codec(pictures: Iterable[Pixels], codec: Codec, zoom: float = 1) -> Iterator[av.VideoFrame]:
    """What a codec leaves of RGB pictures, which it first enlarges by `zoom`."""
    name, pixel_format, options = codec
    encoder = av.CodecContext.create(name, "w")
    decoder = av.CodecContext.create({"libx264": "h264", "libx265": "hevc"}.get(name, name), "r")
    assert isinstance(encoder, av.VideoCodecContext) and isinstance(decoder, av.VideoCodecContext)
    encoder.pix_fmt, encoder.options, encoder.thread_count, decoder.thread_count = pixel_format, dict(options), 1, 1
    encoder.time_base, encoder.framerate = Fraction(1, 30), Fraction(30)
    packets = []
    for index, picture in enumerate(pictures):
        if not index:
            encoder.height, encoder.width = round(picture.shape[0] * zoom), round(picture.shape[1] * zoom)
        frame = av.VideoFrame.from_numpy_buffer(picture, "rgb24")
        frame.pts = index
        packets += encoder.encode(frame)
    for packet in [*packets, *encoder.encode(None), None]:
        yield from decoder.decode(packet)


def encode_and_decode(video: Pixels, rng: random.Random) -> None:
    """Replace RGB frames (T, H, W, 3) with what a codec leaves of them."""
    codec = draw_codec(rng)
    # What survives a codec depends on how many blocks the face covers, and enlarging here costs the GPU nothing.
    zoom = rng.choice(_ZOOMS if codec[2].get("preset", "").endswith("fast") else _ZOOMS[:2])
    height, width = video.shape[1:3]
    converter = av.video.reformatter.VideoReformatter()
    for picture, frame in zip(video, through_codec(video, codec, zoom), strict=True):
        picture[:] = converter.reformat(frame, width, height, "rgb24", interpolation="AREA").to_ndarray()
