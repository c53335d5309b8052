"""Windows that hold no face, mined for the ones that look most like one."""

import cmath
import math
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from rppg_edge import Face
from rppg_edge.faces.close_look import read_answer
from rppg_edge.faces.network import CLOSE_WINDOW_PX, SCAN_STRIDE_PX, WINDOW_FACES
from rppg_edge.sampling.grids import warp
from rppg_edge.support.arrays import Pixels
from rppg_training.recipes.faces.pictures import Picture

_POOL = 30_000
_SCENE_PX, _SCENES = 208, 24
_HARD_PER_SCENE = 4
_FACE_PX = CLOSE_WINDOW_PX / WINDOW_FACES
_PLACES = np.arange(0, _SCENE_PX - CLOSE_WINDOW_PX + 1, 2 * SCAN_STRIDE_PX) + CLOSE_WINDOW_PX / 2
_CENTRES = (_PLACES + 1j * _PLACES[:, None]).ravel()


class _Scene(NamedTuple):
    gray: Pixels
    faces: list[Face]

    def window(self, at: Face) -> Pixels:
        return warp(self.gray, at.x_px, at.y_px, at.axis / _FACE_PX, 1, 1, CLOSE_WINDOW_PX, CLOSE_WINDOW_PX)

    def is_free(self, centres: Any, axis: complex) -> Any:
        """Whether windows here are well off every face in place, size or roll."""
        free = np.ones_like(centres, bool)
        for face in self.faces:
            zoom = cmath.log(face.axis / axis)
            if abs(zoom.real) < 0.85 and abs(zoom.imag) < 1.5:
                free &= abs(centres - face.centre) > 0.55 * max(face.size_px, abs(axis))
        return free


class Negatives:
    """A pool of windows. A search fills it, and those that fool the close network are drawn most and kept."""

    def __init__(self, groups: list[list[Picture]], random: Generator) -> None:
        self._groups, self._random = groups, random
        self._windows = torch.zeros(_POOL, 1, CLOSE_WINDOW_PX, CLOSE_WINDOW_PX, dtype=torch.uint8)
        self._hardness = torch.zeros(_POOL)

    @torch.no_grad()
    def mine(self, networks: nn.ModuleDict) -> None:
        """As in the runtime, each network moves a window to where it looks most like a face."""
        networks.eval()
        scenes = [self._scene() for _ in range(_SCENES)]
        small = [cv2.resize(scene.gray, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA) for scene in scenes]
        answers = networks["scan"](_batch(small))
        free = torch.from_numpy(np.stack([scene.is_free(_CENTRES, _FACE_PX) for scene in scenes]))
        logits = answers[:, :1].where(free.view(_SCENES, 1, len(_PLACES), -1), -math.inf)
        peaks = logits.where(logits == nn.functional.max_pool2d(logits, 3, 1, 1), -math.inf).flatten(1)
        guesses = []
        for scene, rows, chosen in zip(scenes, answers.flatten(2).mT, peaks.topk(_HARD_PER_SCENE).indices, strict=True):
            places = [Face.at(_CENTRES[index], _FACE_PX) for index in (*chosen, self._random.integers(len(_CENTRES)))]
            for place in places[0], places[-1]:
                self._add(scene, place, 0.3)
            guesses += [(scene, _moved(place, rows[index])) for place, index in zip(places, chosen, strict=False)]
        answers = networks["close"](_batch([scene.window(guess) for scene, guess in guesses])).flatten(1)
        for (scene, guess), answer in zip(guesses, answers, strict=True):
            self._add(scene, _moved(guess, answer), 0.05 + float((answer[0] + 2).sigmoid()))
        networks.train()

    def draw(self, count: int) -> tuple[Tensor, Tensor]:
        """Windows, and their slots for `rate`."""
        slots = torch.multinomial(self._hardness, count, replacement=True)
        return self._windows[slots], slots

    def rate(self, slots: Tensor, logits: Tensor) -> None:
        self._hardness[slots] = 0.2 * self._hardness[slots] + 0.8 * logits.sigmoid() + 0.004

    def _add(self, scene: _Scene, at: Face, hardness: float) -> None:
        if scene.is_free(at.centre, at.axis):
            slot = min(self._random.integers(_POOL, size=3).tolist(), key=lambda slot: float(self._hardness[slot]))
            self._windows[slot, 0], self._hardness[slot] = torch.from_numpy(scene.window(at)), hardness

    def _scene(self) -> _Scene:
        """Part of a picture, at some size and angle."""
        random = self._random
        group = self._groups[random.integers(len(self._groups))]
        picture = group[random.integers(len(group))]
        height, width = picture.bgr.shape[:2]
        turn_rad = random.uniform(-math.pi, math.pi) if random.random() < 0.4 else random.normal(0, 0.1)
        step = cmath.rect(min(height, width) / _SCENE_PX * math.exp(random.uniform(-1.0, 0.9)), turn_rad)
        centre = complex(width * random.uniform(0.2, 0.8), height * random.uniform(0.2, 0.8))
        plane = picture.bgr if picture.bgr.ndim == 2 else picture.bgr[..., random.integers(3)]
        scene = warp(plane, centre.real, centre.imag, step, 1, 1, _SCENE_PX, _SCENE_PX)
        if not picture.faces and random.random() < 0.3:  # symmetry alone must not make a face
            scene[:, _SCENE_PX // 2 :] = scene[:, : _SCENE_PX // 2][:, ::-1]
        if not picture.faces and random.random() < 0.3:
            scene = 255 - scene
        return _Scene(
            scene,
            [
                Face.at((face.centre - centre) / step + _SCENE_PX * (0.5 + 0.5j), face.axis / step)
                for face in picture.faces
            ],
        )


def _moved(guess: Face, answer: Tensor) -> Face:
    return read_answer(guess, answer.clamp(-1, 1).tolist()).face


def _batch(pictures: list[Any]) -> Tensor:
    return torch.from_numpy(np.stack(pictures))[:, None]
