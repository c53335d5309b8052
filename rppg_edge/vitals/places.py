"""Where in the picture a rhythm shows. A pulse is in the skin alone, in blood's colour, and in step all over it."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from rppg_edge.support.arrays import Flags, Floats, median
from rppg_edge.vitals import policy
from rppg_edge.vitals.tones import Phasors, ToneMeter, solved

HEAD_PX = 24  # crops are kept at this size
_ALL_COLOURS = np.ones(3, np.float32)  # a product sums so short an axis ten times as fast as `sum`
_NEIGHBOURS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
_PADDED_DFT = np.exp(-1j * np.pi / HEAD_PX * np.outer(np.arange(2 * HEAD_PX), np.arange(HEAD_PX))).astype(np.complex64)
# How far from the skin's colour a patch must be, in natural logarithms, to be something else. Skin in shadow is not.
_OTHER_TINT, _OTHER_BRIGHTNESS = 0.25, 0.9
_REGIONS = ("eyes", "hair", "other_hair", "around", "other_around")


class Patches(NamedTuple):
    """The colours of a window: first the crop's pixels, then the scene's cells. They have their own, slower rate."""

    rgb: Floats  # (N, patches, 3)
    levels: Floats  # the usual colour of each
    in_room: Flags  # the cells that lie away from the head, and could show a flicker; there may be none
    seen: Flags
    rate_hz: float


class Places:
    """The parts of one window's picture, in which any rhythm can then be measured."""

    def __init__(self, patches: Patches, crop_margin: float) -> None:
        self._patches, levels = patches, patches.levels[: HEAD_PX**2]
        self._layout = layout = _layout(crop_margin)
        self._usable = policy.follows_light(levels)
        unlikeness = _unlikeness(levels, layout.skin)
        # Eyes, brows, lips or a beard. And a patch beside skin may hold some.
        eyes = layout.face * (unlikeness >= np.sort(unlikeness[layout.face > 0])[-int(layout.face.sum()) // 8])
        other = cv2.erode(unlikeness.reshape(HEAD_PX, HEAD_PX), _NEIGHBOURS).ravel() > 1
        regions = eyes, layout.hair, other * layout.hair, layout.around, other * layout.around
        self._regions = np.array(regions)
        self._colourfulness = float(np.ptp(np.log(layout.skin @ np.abs(levels) + 4)))

    def evidence(self, rate_bpm: float, stronger_bpm: Sequence[float]) -> dict[str, float]:
        rgb, levels, is_room, seen, rate_hz = self._patches
        everywhere = ToneMeter(rate_bpm, rate_hz, seen, stronger_bpm).measure(rgb, levels)
        amplitudes = everywhere[:, : HEAD_PX**2]
        in_skin = self._layout.skin @ amplitudes[0]
        in_room = _in_room(everywhere[:, HEAD_PX**2 :].compress(is_room, 1), in_skin)
        return self._colour(in_skin) | self._in_head(amplitudes, in_skin) | self._bands(amplitudes) | in_room

    def _colour(self, in_skin: Phasors) -> dict[str, float]:
        red, _, blue = (in_skin * in_skin[1].conj() / (abs(in_skin[1]) ** 2 + 1e-20)).tolist()
        return {
            "red": min(max(red.real, -1), 2),
            "blue": min(max(blue.real, -1), 2),
            "colour_lag": min(math.hypot(red.imag, blue.imag), 1),
            "colourfulness": min(self._colourfulness, 0.2),
        }

    def _in_head(self, amplitudes: Phasors, in_skin: Phasors) -> dict[str, float]:
        """Each region's share of the skin's rhythm, drawn towards 0 as far as noise leaves it in doubt."""
        face = self._layout.face
        # Read in the colour where motion makes least noise.
        beside = amplitudes[1:, face > 0].reshape(-1, 3)
        noise = (beside.T @ beside.conj()).real.astype(np.float64)
        colour = solved(noise, np.eye(3), 0.003 * noise.trace() + 1e-20) @ in_skin.conj()
        shares = amplitudes @ (colour / (colour @ in_skin + 1e-20)).astype(np.complex64)
        weights = self._weights(_power(shares[1:]).sum(0))
        regions = self._regions * weights
        totals = regions.sum(1)
        means = shares @ regions.T / (totals + 1e-30)
        sureness = (totals > 0) / (1 + _power(means[1:]).mean(0) / 0.25**2)
        evidence = dict(zip(_REGIONS, (means[0].real.clip(-1, 2) * sureness).tolist(), strict=True))
        evidence |= {f"{name}_sureness": sure for name, sure in zip(_REGIONS, sureness.tolist(), strict=True)}
        # No pulse is equally deep all over a face.
        face = weights * face / (weights @ face + 1e-30)
        spread, *beside_spreads = (_power(shares - (shares @ face)[:, None]) @ face).tolist()
        noise_spread = sum(beside_spreads) / len(beside_spreads)
        return evidence | {
            "unevenness": math.log(min(max(spread - noise_spread, 0), 10) + 0.01),
            "patch_noise": math.log(min(noise_spread, 100) + 0.003),
        }

    def _bands(self, amplitudes: Phasors) -> dict[str, float]:
        """A rolling shutter turns flicker into bands, of any width, along either axis of a turned camera."""
        weighted = amplitudes[0] * self._weights(_power(amplitudes[1:]).sum(0) @ _ALL_COLOURS)[:, None]
        sizes = np.abs(weighted.T).sum(1) + 1e-20
        waves = np.abs(_PADDED_DFT @ weighted[:, sizes.argmax()].reshape(HEAD_PX, HEAD_PX) @ _PADDED_DFT.T)
        return {"band": float(waves.max() / sizes.max()), "flat": float(waves[0, 0] / sizes.max())}

    def _weights(self, noise: Floats) -> Floats:
        """Each patch by its own noise, of which a few rates give only a rough idea."""
        weights: Floats = self._usable / (noise + (median(noise) + 1e-14))
        return weights


def _in_room(amplitudes: Phasors, in_skin: Phasors) -> dict[str, float]:
    """A lamp moves most of the background; an arm with the same pulse, or a screen, moves a part."""
    if not amplitudes.size:
        return {"room_share": 0.0, "room_lit": 0.0}
    skin_power = float(_power(in_skin).sum()) + 1e-20
    powers = _power(amplitudes) @ _ALL_COLOURS
    lit = powers[0] > 0.1 * skin_power + 8 * powers[1:].mean(0)
    share = float(median((amplitudes[0] @ in_skin.conj()).real)) / skin_power
    return {"room_share": min(max(share, -1), 2), "room_lit": float(lit.mean())}


def _power(phasors: Phasors) -> Floats:
    power: Floats = (phasors * phasors.conj()).real
    return power


def _unlikeness(levels: Floats, skin: Floats) -> Floats:
    """How far each patch's colour is from this face's own cheeks. Above 1 it is not skin."""
    offset = np.log((np.abs(levels) + 4) / (skin @ np.abs(levels) + 4))
    brightness = offset @ _ALL_COLOURS / 3
    tint = np.sqrt(np.square(offset - brightness[:, None]) @ _ALL_COLOURS)
    unlikeness: Floats = np.maximum(tint / _OTHER_TINT, np.abs(brightness) / _OTHER_BRIGHTNESS)
    return unlikeness


@lru_cache(maxsize=8)
def skin_weights(crop_px: int, crop_margin: float) -> Floats:
    """Weights over a crop's flattened pixels that average the cheeks, nose and forehead."""
    line = (np.arange(crop_px) + 0.5 - crop_px / 2) * (crop_margin / crop_px)
    x, y = np.meshgrid(line, line)
    inside = np.exp(-((x / 0.3) ** 4)) * (np.exp(-(((y - 0.08) / 0.11) ** 4)) + np.exp(-(((y + 0.36) / 0.09) ** 4)))
    weights: Floats = (inside / inside.sum()).astype(np.float32).ravel()
    return weights


class _Layout(NamedTuple):
    """Weights over a crop's pixels."""

    skin: Floats
    face: Floats
    hair: Floats  # the top of the crop, in the middle
    around: Floats  # all that is beside or above the face


@lru_cache(maxsize=8)
def _layout(crop_margin: float) -> _Layout:
    line = (np.arange(HEAD_PX) + 0.5 - HEAD_PX / 2) * (crop_margin / HEAD_PX)
    x, y = (np.ravel(axis) for axis in np.meshgrid(line, line))
    face = np.hypot(x / 0.34, y / 0.5) < 1
    hair = (y < max(-0.53, line[2])) & (y > -0.7) & (np.abs(x) < 0.25)
    around = (np.hypot(x / 0.45, y / 0.55) > 1) & ((y < 0) | (np.abs(x) > 0.35))
    masks = (mask.astype(np.float32) for mask in (face, hair, around))
    return _Layout(skin_weights(HEAD_PX, crop_margin), *masks)
