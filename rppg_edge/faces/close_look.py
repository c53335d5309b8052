"""The close network's answer to "is there a face about here, and where exactly?"."""

import cmath
import math
from typing import NamedTuple

from rppg_edge.faces.face import Face
from rppg_edge.faces.network import CLOSE_WINDOW_PX, WINDOW_FACES, shipped_network
from rppg_edge.faces.patches import thumbnail
from rppg_edge.frames import Frame

# A search tries thousands of places, so a new face needs more than a followed one. In the detection benchmark,
# upright real faces score over 4, and scenes without people under 0.
_NEW_LOGIT, _FOLLOWED_LOGIT = 3.0, -0.5
_HOPELESS_LOGIT = -2.0
_MOST_COVERED_SHARE = 0.4  # the network is taught that a face is one up to here
_CENTRED = 0.15  # in face sizes. From further off, its answer is rough and worth a second look
_STEEPEST_NEW_ROLL_RAD = 0.9


class Look(NamedTuple):
    face: Face
    logit: float
    covered_share: float


def look_closely(frame: Frame, guess: Face, mirrored: bool = False) -> Look:
    """One pass of the network. It reaches 0.2 face sizes, a factor of 1.5 in size and 45 degrees from the guess."""
    step = guess.axis * WINDOW_FACES / CLOSE_WINDOW_PX
    window = thumbnail(frame, guess.centre, step, CLOSE_WINDOW_PX, CLOSE_WINDOW_PX)
    answer = shipped_network("close")(window[:, ::-1] if mirrored else window)
    return read_answer(guess, answer[0, 0].tolist(), mirrored)


def read_answer(guess: Face, answer: list[float], mirrored: bool = False) -> Look:
    """Either network's outputs for the window about a guess."""
    logit, x, y, log_size, roll_rad, covered_share = answer
    side = -1 if mirrored else 1
    centre = guess.centre + guess.axis * complex(side * x, y)
    return Look(Face.at(centre, guess.axis * cmath.exp(complex(log_size, side * roll_rad))), logit, covered_share)


def locate(frame: Frame, guess: Face) -> Face | None:
    """The uncovered face at about a place where one is expected."""
    look = look_closely(frame, guess)
    if look.logit > _HOPELESS_LOGIT and look.face.offset(guess) > _CENTRED:
        look = look_closely(frame, look.face)
    return look.face if look.logit > _FOLLOWED_LOGIT and look.covered_share < _MOST_COVERED_SHARE else None


def confirm(frame: Frame, guess: Face, roll_rad: float) -> Face | None:
    """The face at about a place that a search proposes. It must hold when centred, and in a mirror.

    `roll_rad` is the search's own. A face that is turned far from it belongs to another.
    """
    rough = look_closely(frame, guess)
    if rough.logit < _HOPELESS_LOGIT:
        return None
    first = look_closely(frame, rough.face)
    if first.logit < _FOLLOWED_LOGIT:
        return None
    second = look_closely(frame, first.face, mirrored=True)
    face = Face.at((first.face.centre + second.face.centre) / 2, (first.face.axis + second.face.axis) / 2)
    turn_rad = math.remainder(face.roll_rad - roll_rad, math.tau)
    likely = first.logit + second.logit > 2 * _NEW_LOGIT and abs(turn_rad) < _STEEPEST_NEW_ROLL_RAD
    return face if likely else None
