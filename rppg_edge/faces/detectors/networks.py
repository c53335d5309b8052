"""Neural detectors that give a box and the eyes: YuNet, and InsightFace's SCRFD."""

import cmath
import hashlib
import itertools
import math
import os
import sys
from abc import abstractmethod
from contextlib import redirect_stdout
from pathlib import Path

import cv2
import numpy as np

from rppg_edge.arrays import Floats, Pixels
from rppg_edge.errors import BackendError, ModelError
from rppg_edge.faces.detectors.base import Detector, Tile, smallest_face_px
from rppg_edge.faces.face import Face
from rppg_edge.faces.sampling import colour_glimpse
from rppg_edge.files import atomic_path, cache_dir
from rppg_edge.frames import Frame

_YUNET_FILE = "face_detection_yunet_2023mar.onnx"
_YUNET_SHA256 = "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4"
_YUNET_MAX_BYTES = 20_000_000

_TILE_PX, _TILE_OVERLAP_PX = 160, 48
_TILE_FACE_PX, _LEVEL_RATIO = 16, 3  # a level is sure to hold faces of 16 to 48 of its pixels whole
_CLOSE_PX, _CLOSE_FACE_PX = 96, 52
_PROPOSED_SCORE = 0.5


class _NetworkDetector(Detector):
    _tile_cost_ms: float
    _confirmed_score: float

    @abstractmethod
    def _infer(self, bgr: Pixels) -> Floats:
        """A row for each face: x, y, width, height, x and y of the eye on the left, of the other eye, score."""

    def tiles(self, width: int, height: int) -> list[Tile]:
        tiles = []
        step = smallest_face_px(width, height) / _TILE_FACE_PX
        while True:
            places = list(itertools.product(_tile_centres(width, step), _tile_centres(height, step)))
            face_px = 2 * _TILE_FACE_PX * step
            tiles += [Tile(complex(x, y), step, _TILE_PX, _TILE_PX, face_px, self._tile_cost_ms) for x, y in places]
            if len(places) == 1:
                return tiles
            step = min(step * _LEVEL_RATIO, 1.01 * max(width, height) / _TILE_PX)

    def propose(self, frame: Frame, tile: Tile) -> list[Face]:
        return self._look(frame, tile.centre, tile.step, _TILE_PX, _PROPOSED_SCORE)

    def confirm(self, frame: Frame, guess: Face, known: bool = False) -> Face | None:
        score = _PROPOSED_SCORE if known else self._confirmed_score
        faces = self._look(frame, guess.centre, guess.axis / _CLOSE_FACE_PX, _CLOSE_PX, score)
        return min((face for face in faces if face.separation(guess) < 0.5), key=guess.separation, default=None)

    def _look(self, frame: Frame, centre: complex, step: complex, side_px: int, min_score: float) -> list[Face]:
        bgr = cv2.cvtColor(colour_glimpse(frame, centre, step, side_px, side_px), cv2.COLOR_RGB2BGR)
        gain = 255 / min(max(float(bgr.max()), 64), 255)  # both networks miss faces in dim pictures
        faces = []
        for x, y, width, height, *eyes, score in self._infer((bgr * gain).clip(0, 255).astype(np.uint8)).tolist():
            if score >= min_score and height > 0:
                roll_rad = cmath.phase(complex(*eyes[2:]) - complex(*eyes[:2]))
                middle = complex(x + width / 2 - side_px / 2, y + 0.49 * height - side_px / 2)
                faces.append(Face.at(centre + step * middle, step * cmath.rect(0.98 * height, roll_rad)))
        return faces


class YuNetDetector(_NetworkDetector):
    confirm_cost_ms = 0.7
    _tile_cost_ms = 1.6
    _confirmed_score = 0.75

    def __init__(self, path: Path) -> None:
        try:
            self._nets = {
                side: cv2.FaceDetectorYN.create(str(path), "", (side, side), _PROPOSED_SCORE)
                for side in (_TILE_PX, _CLOSE_PX)
            }
            for side in self._nets:  # a foreign network fails only when it runs
                self._infer(np.zeros((side, side, 3), np.uint8))
        except cv2.error as error:
            raise ModelError(f"{path} is not a YuNet face detector; use OpenCV Zoo's {_YUNET_FILE}") from error

    def _infer(self, bgr: Pixels) -> Floats:
        rows: Floats | None = self._nets[len(bgr)].detect(bgr)[1]  # type: ignore[assignment]
        return np.empty((0, 9)) if rows is None else rows[:, [*range(8), -1]]


class InsightFaceDetector(_NetworkDetector):
    confirm_cost_ms = 1.0
    _tile_cost_ms = 2.5
    _confirmed_score = 0.6

    def __init__(self) -> None:
        try:
            import onnxruntime
            from insightface.app import FaceAnalysis
        except ImportError as error:
            raise BackendError(
                f"the insightface detector cannot be imported ({error}); pip install 'rppg-edge[insightface]'"
            ) from error
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        try:
            with redirect_stdout(sys.stderr):  # it prints, and stdout may be carrying JSON
                analysis = FaceAnalysis(
                    "buffalo_sc",
                    allowed_modules=["detection"],
                    providers=["CPUExecutionProvider"],
                    sess_options=options,
                )
                self._model = analysis.det_model
                self._model.prepare(0, det_thresh=_PROPOSED_SCORE)
        except Exception as error:  # it raises anything from AssertionError to requests' own
            raise BackendError(
                f"insightface could not load its buffalo_sc models ({type(error).__name__}); "
                "go online once, or unpack them into ~/.insightface/models/buffalo_sc"
            ) from error

    def _infer(self, bgr: Pixels) -> Floats:
        boxes, landmarks = self._model.detect(bgr, input_size=bgr.shape[:2])
        sizes = boxes[:, 2:4] - boxes[:, :2]
        return np.column_stack([boxes[:, :2], sizes, landmarks[:, :2].reshape(-1, 4), boxes[:, 4]])


def download_yunet() -> Path:
    """The cached YuNet file, fetched from Hugging Face (or HF_ENDPOINT) if it is missing or damaged."""
    import http.client
    import urllib.request

    path = cache_dir("detectors") / _YUNET_FILE
    if path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == _YUNET_SHA256:
        return path
    hub = os.environ.get("HF_ENDPOINT") or "https://huggingface.co"
    remedy = f"get {_YUNET_FILE} from OpenCV Zoo and pass its path as the detector"
    try:
        url = f"{hub.rstrip('/')}/opencv/face_detection_yunet/resolve/main/{_YUNET_FILE}"
        with urllib.request.urlopen(url, timeout=30) as response:
            content = response.read(_YUNET_MAX_BYTES)
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise BackendError(f"cannot download the yunet detector ({error}); {remedy}") from error
    if hashlib.sha256(content).hexdigest() != _YUNET_SHA256:
        raise ModelError(f"the downloaded yunet detector has the wrong SHA-256 hash; {remedy}")
    with atomic_path(path) as scratch:
        scratch.write_bytes(content)
    return path


def _tile_centres(length_px: int, step: float) -> list[float]:
    """Along one side of the frame."""
    spare = length_px / step - _TILE_PX
    count = 1 + max(0, math.ceil(spare / (_TILE_PX - _TILE_OVERLAP_PX)))
    return [length_px / 2 + step * spare * (index - (count - 1) / 2) / max(count - 1, 1) for index in range(count)]
