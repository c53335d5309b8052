"""Whether a face is the person whom a track has been following. It is no face recognition: it holds for seconds."""

import math
from collections import deque

import cv2
import numpy as np

from rppg_edge.faces.face import Face
from rppg_edge.frames import Frame
from rppg_edge.support.arrays import Floats

# Set, with the two weights, on clips of some 35 people: 98% of pairs of people filmed before one backdrop are further
# apart than this, and about 97% of views of one person, 3 s apart, are closer.
SAME_PERSON = 0.55
OTHER_TINT = 0.08  # of the skin, in log ratios of its colours. In those clips one person's stayed under 0.06
_COLOUR_WEIGHT = 5.0
_GRAY_PATTERN_WEIGHT = 1.3  # without colour, the pattern of light and shade must do all the work

_CELLS, _SPAN = 16, 1.4  # in face sizes: hair and ears tell people apart
_SAMPLES = 4 * _CELLS
_LEAST_CONTRAST = 0.05  # in log levels; under it a pattern is noise
_VIEWS, _NEW_VIEW = 32, 0.15
_SETTLED_S = 2.5
# Between outlines. In the training footage, one person's stayed under 0.36 and two speakers' were over 0.56.
_OTHER_OUTLINE, _OUTLINE_COLOUR = 0.52, 0.6
_FORMER_S = 10.0  # a dissolve that takes much longer than this passes for one person
_ESTRANGED_S = 1.0  # a grimace or a bowed head is over sooner
_OUTLINES = 64

_Y, _X = (np.mgrid[:_CELLS, :_CELLS] - (_CELLS - 1) / 2) * _SPAN / _CELLS
_HEAD = np.clip(3 * (1 - np.hypot(_X / 0.55, (_Y + 0.08) / 0.68)), 0, 1).ravel()
_HEAD /= _HEAD.sum()
_ROOT_HEAD = np.sqrt(_HEAD)
_SKIN = np.hypot(_X / 0.3, _Y / 0.35).ravel() < 1
_TO_TINT = _SKIN / _SKIN.sum() / np.maximum(_ROOT_HEAD, 1e-6) / _COLOUR_WEIGHT


def view_of(frame: Frame, face: Face) -> Floats:
    """A head's pattern of light and its colours, as a vector that the strength of the light does not change."""
    samples = frame.sampler.colour([(face.centre, face.axis * _SPAN / _SAMPLES)], _SAMPLES, _SAMPLES)[0]
    cells = cv2.resize(samples, (_CELLS, _CELLS), interpolation=cv2.INTER_AREA)
    light = cv2.GaussianBlur(np.log(np.maximum(cells, 0) + 4), (3, 3), 0.55).reshape(-1, 3).T
    level = light.mean(axis=0)
    colour, pattern = (light - level) * _ROOT_HEAD, (level - level @ _HEAD) * _ROOT_HEAD
    weight = 1.0 if abs(colour).max() > 1e-3 else _GRAY_PATTERN_WEIGHT
    pattern *= weight / math.hypot(np.linalg.norm(pattern), _LEAST_CONTRAST)
    return np.concatenate([pattern, _COLOUR_WEIGHT * colour.ravel()], dtype=np.float32)


class Likeness:
    """The latest distinct views of one person, and the outlines of earlier ones."""

    def __init__(self, view: Floats, time_s: float) -> None:
        self._views = deque([(-math.inf, view)], _VIEWS)
        self._first_s = self._outlined_s = time_s
        self._outlines, self._outlines_s = _outline_of(view)[None], np.array([-math.inf])
        self._unlike_s = math.inf  # since when every view has been unlike the person's former ones
        self.is_estranged = False  # the face has slowly become another's

    @property
    def is_in_doubt(self) -> bool:
        return self._unlike_s < math.inf

    def distance(self, view: Floats) -> float:
        return float(np.linalg.norm([known - view for _, known in self._views], axis=1).min())

    def has_other_tint(self, view: Floats, time_s: float) -> bool:
        """View by view, a track could creep onto someone who passes in front, so the newest views do not count."""
        settled = [known for seen_s, known in self._views if time_s - seen_s > _SETTLED_S] or [self._views[0][1]]
        tints = (np.array(settled) - view).reshape(len(settled), 4, -1)[:, 1:] @ _TO_TINT
        return bool(np.linalg.norm(tints, axis=1).min() > OTHER_TINT)

    def add(self, view: Floats, time_s: float) -> None:
        if self.distance(view) > _NEW_VIEW:
            self._views.append((time_s, view))
        outline = _outline_of(view)
        distances, is_first = np.linalg.norm(self._outlines - outline, axis=1), time_s - self._first_s < _SETTLED_S
        if not is_first and distances[self._outlines_s < time_s - _FORMER_S].min() > _OTHER_OUTLINE:
            self._unlike_s = min(self._unlike_s, time_s)
            self.is_estranged = time_s - self._unlike_s >= _ESTRANGED_S
            return
        self._unlike_s = math.inf
        if distances.min() > _NEW_VIEW and time_s - self._outlined_s > _FORMER_S / _VIEWS:
            self._outlined_s = time_s
            self._outlines = np.concatenate([self._outlines[1 - _OUTLINES :], outline[None]])
            self._outlines_s = np.append(self._outlines_s[1 - _OUTLINES :], -math.inf if is_first else time_s)


def _outline_of(view: Floats) -> Floats:
    """What a view shares with its mirror image, less its overall tint: turning and the light hardly change that."""
    pictures = view.reshape(4, _CELLS, _CELLS)
    outline = (pictures + pictures[..., ::-1]).reshape(4, -1) / 2
    outline[1:] = _OUTLINE_COLOUR * (outline[1:] - np.outer(outline[1:] @ _ROOT_HEAD, _ROOT_HEAD))
    return outline.ravel()
