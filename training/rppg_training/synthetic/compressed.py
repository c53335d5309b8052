"""Training clips that have been through a real codec before they are cropped."""

import random
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from fractions import Fraction

import av
import torch
import torch.nn.functional as F
from torch import Tensor

from rppg_edge.arrays import Pixels
from rppg_training.synthetic.camera import draw_framing, draw_track
from rppg_training.synthetic.clips import ClipBatch, SyntheticClips
from rppg_training.synthetic.dice import TIMELINE_HZ, Dice, sample_at
from rppg_training.synthetic.portraits import square_grid
from rppg_training.synthetic.render import Shot, View, rigid_maps
from rppg_training.synthetic.scene import Scene

_TILE_PX = 128
_TILE_FACES = 1.6
_OVERSAMPLE = 4


class CompressedClips:
    """Encoding is slow, so it runs ahead in threads and each clip serves in several batches.

    A batch depends only on its index and the seed, so that a resumed run sees the same ones.
    """

    def __init__(self, clips: SyntheticClips, reel_clips: int, batches_per_reel: int, reels_kept: int) -> None:
        self._clips = clips
        self.last_reel = sys.maxsize  # nothing past it is encoded ahead
        self._view = View(clips.portraits, _TILE_PX, _TILE_FACES)
        self._reel_clips, self._batches_per_reel, self._reels_kept = reel_clips, batches_per_reel, reels_kept
        self._workers = max(1, torch.get_num_threads() - 2)
        self._pool = ThreadPoolExecutor(self._workers)
        self._encoding: dict[int, tuple[Future[None], Tensor, Dice, Scene, Tensor]] = {}
        self._ready: dict[int, ClipBatch] = {}

    def sample(self, batch: int, index: int) -> ClipBatch:
        newest = index // self._batches_per_reel
        reels = range(max(0, newest + 1 - self._reels_kept), newest + 1)
        for reel in reels:
            if reel not in self._ready:
                for ahead in range(reel, min(reel + 2 * self._workers, self.last_reel + 1)):
                    if ahead not in self._encoding:
                        self._start(ahead)
                self._ready[reel] = self._finish(reel)
        self._ready = {reel: self._ready[reel] for reel in reels}
        chosen = random.Random(index).choices(reels, k=-(-batch // self._reel_clips))
        frames, *labels = (
            torch.cat(parts)[:batch] for parts in zip(*map(self._ready.__getitem__, chosen), strict=True)
        )
        return ClipBatch(frames.flip(3) if index % 2 else frames, *labels)

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _start(self, reel: int) -> None:
        dice, scene, times_s = self._clips.stage(self._reel_clips, 2 * reel + 1)
        at = self._view.grid.expand(dice.clips, -1, -1)
        shot = Shot(dice, self._view, scene, at, torch.zeros_like(scene.head), self._clips.conditions.severity)
        tiles = shot.frames(times_s, dice.log_uniform(0.5, 3.5)).round_().to(torch.uint8)
        # One tall video for the whole reel keeps Python out of the encoder's way.
        stacked = tiles.transpose(0, 1).flatten(1, 2)
        video = torch.empty(stacked.shape, dtype=torch.uint8, pin_memory=stacked.is_cuda).copy_(stacked)
        job = self._pool.submit(_encode_and_decode, video.numpy(), random.Random(f"{self._clips.seed} {reel}"))
        self._encoding[reel] = job, video, dice, scene, times_s

    def _finish(self, reel: int) -> ClipBatch:
        job, video, dice, scene, times_s = self._encoding.pop(reel)
        job.result()
        spec = self._clips.spec
        tiles = video.to(dice.device, non_blocking=True).unflatten(1, (dice.clips, _TILE_PX)).permute(1, 0, 4, 2, 3)
        side_px = spec.crop_px * _OVERSAMPLE
        at = draw_framing(dice, square_grid(side_px, spec.crop_margin, dice.device).flatten(0, 1))
        track = sample_at(draw_track(dice, scene), times_s * TIMELINE_HZ)
        grid = torch.baddbmm(at.flatten(1)[:, None], track, rigid_maps(at).flatten(2)) * (2 / _TILE_FACES)
        fine = F.grid_sample(
            tiles.flatten(0, 1).float(), grid.view(-1, side_px, side_px, 2), padding_mode="border", align_corners=False
        )
        crops = F.avg_pool2d(fine, _OVERSAMPLE).permute(0, 2, 3, 1).unflatten(0, (dice.clips, -1))
        return self._clips.label(dice, scene, crops, times_s)


def _draw_codec(rng: random.Random) -> tuple[str, str, dict[str, str]]:
    keyframes = {"g": str(rng.choice([12, 15, 25, 30, 30, 50, 60, 250, 250, 250, 250]))}
    crf = str(rng.randint(13, 26))
    kind = rng.random()
    if kind < 0.72:
        preset = rng.choice(["ultrafast", "superfast", "veryfast", "veryfast", "faster", "medium"])
        return "libx264", "yuv420p", keyframes | {"crf": crf, "preset": preset, "bf": rng.choice("0333")}
    if kind < 0.82:
        quiet = "log-level=none:pools=none:frame-threads=1"
        return "libx265", "yuv420p", keyframes | {"crf": crf, "preset": "ultrafast", "x265-params": quiet}
    quantiser = str(rng.randint(2, 7))
    codec, pixel_format = ("mjpeg", "yuvj420p") if kind < 0.93 else ("mpeg4", "yuv420p")
    return codec, pixel_format, keyframes | {"qmin": quantiser, "qmax": quantiser}


def _encode_and_decode(video: Pixels, rng: random.Random) -> None:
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
