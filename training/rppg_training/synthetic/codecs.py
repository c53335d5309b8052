"""What real codecs leave of a video."""

import random
from fractions import Fraction

import av

from rppg_edge.arrays import Pixels


def _draw_codec(rng: random.Random) -> tuple[str, str, dict[str, str]]:
    keyframes = {"g": str(rng.choice([12, 15, 25, 30, 30, 50, 60, 250, 250, 250, 250]))}
    crf = str(rng.randint(14, 26))
    kind = rng.random()
    if kind < 0.72:
        preset = rng.choice(["ultrafast", "superfast", "veryfast", "veryfast", "faster", "medium", "medium"])
        return "libx264", "yuv420p", keyframes | {"crf": crf, "preset": preset, "bf": rng.choice("0333")}
    if kind < 0.82:
        quiet = "log-level=none:pools=none:frame-threads=1"
        return "libx265", "yuv420p", keyframes | {"crf": crf, "preset": "ultrafast", "x265-params": quiet}
    quantiser = str(rng.randint(2, 7))
    codec, pixel_format = ("mjpeg", "yuvj420p") if kind < 0.93 else ("mpeg4", "yuv420p")
    return codec, pixel_format, keyframes | {"qmin": quantiser, "qmax": quantiser}


def encode_and_decode(video: Pixels, rng: random.Random) -> None:
    """Replace RGB frames (T, H, W, 3) with what a codec leaves of them."""
    codec, pixel_format, options = _draw_codec(rng)
    encoder = av.CodecContext.create(codec, "w")
    assert isinstance(encoder, av.VideoCodecContext)
    # What survives a codec depends on how many blocks the face covers, and enlarging here costs the GPU nothing.
    height, width = video.shape[1:3]
    zoom = rng.choice([1, 1.5, 2, 2.5] if options.get("preset", "").endswith("fast") else [1, 1.5])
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
