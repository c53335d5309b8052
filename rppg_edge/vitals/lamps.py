"""Tells a lamp's rhythm from a pulse by where it shows. A pulse is in the skin alone, and in step all over it."""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from rppg_edge.support.arrays import Flags, Floats, median
from rppg_edge.vitals import policy
from rppg_edge.vitals.evidence import skin_weights
from rppg_edge.vitals.tones import Phasors

HEAD_PX = 24  # crops are kept at this size
_ALL_COLOURS = np.ones(3, np.float32)  # a product sums so short an axis ten times as fast as `sum`
_NEIGHBOURS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
_PADDED_DFT = np.exp(-1j * np.pi / HEAD_PX * np.outer(np.arange(2 * HEAD_PX), np.arange(HEAD_PX))).astype(np.complex64)


def follows_light(levels: Floats) -> Flags:
    """Which patches (..., 3) could show a flicker. One that is black or clipped proves nothing by showing none."""
    able: Flags = (levels[..., 1] > policy.BLACK_LEVEL) & (levels[..., 1] < policy.CLIPPED_LEVEL)
    return able


def lights_most_cells(amplitudes: Phasors, least_power: float, together: bool) -> bool:
    """A lamp moves most of the background; an arm with the same pulse, or a screen, moves a part.

    Takes what `ToneMeter` measured. If their mean shows the tone, the cells may be faint as long as they move
    `together`. Under bands each has its own phase, and must show the tone by itself.
    """
    tone = amplitudes[0]
    if together and np.square(median(np.array([tone.real, tone.imag]), 1)).sum() > least_power / 2:
        return True
    powers = _power(amplitudes) @ _ALL_COLOURS
    return bool(np.mean(powers[0] > np.maximum(least_power, policy.TONE_PROMINENCE * powers[1:].mean(0))) > 0.5)


def lights_head(amplitudes: Phasors, levels: Floats, crop_margin: float) -> bool:
    """Whether the tone that `ToneMeter` measured in a face's crop travels across it, or is in more than its skin."""
    layout = _layout(crop_margin)
    usable = follows_light(levels)
    if _travels(amplitudes[0] * _weights(_power(amplitudes[1:]) @ _ALL_COLOURS, usable)[:, None]):
        return True
    shares = _shares_of_skin(amplitudes, layout)
    weights = _weights(_power(shares[1:]), usable)
    deep = np.abs(layout.skin @ amplitudes[0]).max() > policy.DEEP_SHARE
    most_error = policy.DEEP_FLICKER_ERROR if deep else policy.HAIR_FLICKER_ERROR

    def is_lit(region: Flags) -> bool:
        share, error = _share_in(shares, weights * region)
        return error < most_error and share > policy.HAIR_FLICKER_SHARE

    unlikeness = _unlikeness(levels, layout.skin)
    features = layout.face & (unlikeness >= np.sort(unlikeness[layout.face])[-layout.face.sum() // 8])
    share, error = _share_in(shares, weights * features)
    most_in_features = share + 2 * error  # eyes, brows, lips or a beard
    if most_in_features < policy.HAIR_FLICKER_SHARE:
        return False
    # A patch beside skin may hold some.
    other = cv2.erode(unlikeness.reshape(HEAD_PX, HEAD_PX), _NEIGHBOURS).ravel() > 1
    if is_lit(other & layout.hair) or is_lit(other & layout.around):
        return True
    # Hair can have the colour of skin. But no pulse is equally deep all over a face, in its eyes, and above it.
    face = weights * layout.face / (weights @ layout.face + 1e-30)
    spread, *beside = _power(shares - (shares @ face)[:, None]) @ face
    even = spread < policy.EVEN_SPREAD_SHARE**2 + policy.EVEN_NOISE_TIMES * np.mean(beside)
    return bool(even) and most_in_features > policy.EYES_FLICKER_SHARE and is_lit(features) and is_lit(layout.hair)


def _power(phasors: Phasors) -> Floats:
    power: Floats = (phasors * phasors.conj()).real
    return power


def _share_in(shares: Phasors, weights: Floats) -> tuple[float, float]:
    """The weighted mean of the part that is in step with the skin, and its error."""
    if not (total := weights.sum()):
        return 0.0, np.inf
    share, *beside = shares @ (weights / total)
    return share.real, np.sqrt(np.sort(np.abs(beside) ** 2)[:-1].mean())  # one rate beside may hold a tone of its own


def _weights(noise_powers: Floats, usable: Flags) -> Floats:
    """Each patch by its own noise, of which a few rates give only a rough idea."""
    noise = noise_powers.sum(0)
    weights: Floats = usable / (noise + (median(noise) + 1e-14))
    return weights


def _shares_of_skin(amplitudes: Phasors, layout: "_Layout") -> Phasors:
    """Each patch's amplitude over the skin's (rates, patches), read in the colour where motion makes least noise."""
    in_skin, beside = layout.skin @ amplitudes[0], amplitudes[1:, layout.face].reshape(-1, 3)
    noise = (beside.T @ beside.conj()).real.astype(np.float64)
    colour = np.linalg.solve(noise + np.eye(3) * (0.003 * noise.trace() + 1e-20), in_skin).conj()
    shares: Phasors = amplitudes @ (colour / (colour @ in_skin + 1e-20)).astype(np.complex64)
    return shares


def _travels(weighted: Phasors) -> bool:
    """A rolling shutter turns flicker into bands, of any width, along either axis of a turned camera."""
    sizes = np.abs(weighted.T).sum(1)
    colour = weighted[:, sizes.argmax()].reshape(HEAD_PX, HEAD_PX)
    waves = np.abs(_PADDED_DFT @ colour.astype(np.complex64) @ _PADDED_DFT.T)
    return bool(waves.max() > max(policy.BAND_SHARE * sizes.max(), policy.BAND_OVER_FLAT * waves[0, 0]))


def _unlikeness(levels: Floats, skin: Floats) -> Floats:
    """How far each patch's colour is from this face's own cheeks. Above 1 it is not skin."""
    offset = np.log((np.abs(levels) + 4) / (skin @ np.abs(levels) + 4))
    brightness = offset @ _ALL_COLOURS / 3
    tint = np.sqrt(np.square(offset - brightness[:, None]) @ _ALL_COLOURS)
    unlikeness: Floats = np.maximum(tint / policy.OTHER_TINT, np.abs(brightness) / policy.OTHER_BRIGHTNESS)
    return unlikeness


class _Layout(NamedTuple):
    skin: Floats  # weights
    face: Flags
    hair: Flags  # the top of the crop, in the middle
    around: Flags  # all that is beside or above the face


@lru_cache(maxsize=8)
def _layout(crop_margin: float) -> _Layout:
    line = (np.arange(HEAD_PX) + 0.5 - HEAD_PX / 2) * (crop_margin / HEAD_PX)
    x, y = (np.ravel(axis) for axis in np.meshgrid(line, line))
    hair = (y < max(-0.53, line[2])) & (y > -0.7) & (np.abs(x) < 0.25)
    around = (np.hypot(x / 0.45, y / 0.55) > 1) & ((y < 0) | (np.abs(x) > 0.35))
    return _Layout(skin_weights(HEAD_PX, crop_margin), np.hypot(x / 0.34, y / 0.5) < 1, hair, around)
