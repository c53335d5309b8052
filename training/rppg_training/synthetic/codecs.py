"""What real codecs leave of a video."""

import random
from fractions import Fraction

import av

from rppg_edge.support.arrays import Pixels

# What is listed twice is drawn twice as often.
_UP_TO_H264, _UP_TO_H265, _UP_TO_MJPEG = 0.72, 0.82, 0.93  # running shares of the clips; the rest are MPEG-4
_CRF, _QUANTISER = (14, 26), (2, 7)  # of the first two, and of the others
_KEYFRAME_GAPS = (12, 15, 25, 30, 30, 50, 60, 250, 250, 250, 250)
_PRESETS = ("ultrafast", "superfast", "veryfast", "veryfast", "faster", "medium", "medium")
_ZOOMS = (1, 1.5, 2, 2.5)  # of a tile before it is encoded; a slow encoder gets only the first two


def _draw_codec(rng: random.Random) -> tuple[str, str, dict[str, str]]:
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


def encode_and_decode(video: Pixels, rng: random.Random) -> None:
    """Replace RGB frames (T, H, W, 3) with what a codec leaves of them."""
    codec, pixel_format, options = _draw_codec(rng)
    encoder = av.CodecContext.create(codec, "w")
    assert isinstance(encoder, av.VideoCodecContext)
    # What survives a codec depends on how many blocks the face covers, and enlarging here costs the GPU nothing.
    height, width = video.shape[1:3]
    zoom = rng.choice(_ZOOMS if options.get("preset", "").endswith("fast") else _ZOOMS[:2])
    encoder.height, encoder.width = round(height * zoom), round(width * zoom)
    encoder.pix_fmt, encoder.options, encoder.thread_count = pixel_format, options, 1
    encoder.time_base, encoder.framerate = Fraction(1, 30), Fraction(30)
    packets = []
    for index, picture in enumerate(video):
        frame = av.VideoFrame.from_numpy_buffer(picture, "rgb24")
        frame.pts = index
        packets += encoder.encode(frame)
    packets += encoder.encode(None)
    decoder = av.CodecContext.create({"libx264": "h264", "libx265": "hevc"}.get(codec, codec), "r")
    assert isinstance(decoder, av.VideoCodecContext)
    decoder.thread_count = 1
    decoded = (frame for packet in [*packets, None] for frame in decoder.decode(packet))
    converter = av.video.reformatter.VideoReformatter()
    for picture, frame in zip(video, decoded, strict=True):
        picture[:] = converter.reformat(frame, width, height, "rgb24", interpolation="AREA").to_ndarray()
