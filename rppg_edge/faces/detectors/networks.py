"""Neural detectors that give a box and the eyes: YuNet, and InsightFace's SCRFD."""

import cmath
import hashlib
import math
import os
import sys
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path

import cv2
import numpy as np

from rppg_edge.engines.onnxruntime_loader import load_onnxruntime
from rppg_edge.errors import BackendError, ModelError
from rppg_edge.faces.detectors.base import SIZE_REACH, OpenedDetector, Region
from rppg_edge.faces.face import Face
from rppg_edge.frames import Frame
from rppg_edge.support.arrays import Floats, Pixels
from rppg_edge.support.files import atomic_path, cache_dir

_YUNET_FILE = "face_detection_yunet_2023mar.onnx"
_YUNET_SHA256 = "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4"
_YUNET_MAX_BYTES = 20_000_000

_FACE_PX = 36  # a region is scaled so that its faces are about this size
_STRIDE_PX = 32  # both networks want sides that are multiples of this
_LEAST_SCORE = 0.6


class _NetworkDetector(OpenedDetector):
    @abstractmethod
    def _infer(self, bgr: Pixels) -> Floats:
        """A row for each face: x, y, width, height, x and y of the eye on the left, of the other eye, score."""

    def _find(self, frame: Frame, region: Region) -> Iterator[Face]:
        step = region.axis / _FACE_PX
        sides_px = (side_px / abs(step) + SIZE_REACH * _FACE_PX for side_px in region.turned_sides_px)
        columns, rows = (_STRIDE_PX * math.ceil(side_px / _STRIDE_PX) for side_px in sides_px)
        bgr = cv2.cvtColor(frame.sampler.colour([(region.centre, step)], columns, rows)[0], cv2.COLOR_RGB2BGR)
        gain = 255 / min(max(float(bgr.max()), 64), 255)  # both networks miss faces in dim pictures
        found = self._infer((bgr * gain).clip(0, 255).astype(np.uint8))
        for x, y, width, height, *eyes, score in found.tolist():
            middle = complex(x + width / 2 - columns / 2, y + 0.49 * height - rows / 2)
            # A face that this picture cuts off is whole in another region, or at another size.
            whole = 2 * abs(middle.real) + width < columns and 2 * abs(middle.imag) + height < rows
            if score >= _LEAST_SCORE and height > _FACE_PX / 2 and whole:
                roll_rad = cmath.phase(complex(*eyes[2:]) - complex(*eyes[:2]))
                yield Face.at(region.centre + step * middle, step * cmath.rect(0.98 * height, roll_rad))


class YuNetDetector(_NetworkDetector):
    name = "yunet"

    def __init__(self, path: Path) -> None:
        self._path = path
        self._nets: dict[tuple[int, int], cv2.FaceDetectorYN] = {}  # by size: changing one's size is slow
        try:
            self._infer(np.zeros((_STRIDE_PX, _STRIDE_PX, 3), np.uint8))  # a foreign network fails only when it runs
        except cv2.error as error:
            raise ModelError(f"{path} is not a YuNet face detector; use OpenCV Zoo's {_YUNET_FILE}") from error

    def _infer(self, bgr: Pixels) -> Floats:
        size = bgr.shape[1], bgr.shape[0]
        if size not in self._nets:
            self._nets[size] = cv2.FaceDetectorYN.create(str(self._path), "", size, _LEAST_SCORE)
        rows: Floats | None = self._nets[size].detect(bgr)[1]  # type: ignore[assignment]
        return np.empty((0, 9)) if rows is None else rows[:, [*range(8), -1]]


class InsightFaceDetector(_NetworkDetector):
    name = "insightface"

    def __init__(self) -> None:
        onnxruntime = load_onnxruntime()  # before insightface imports it, which would abort on some boards

        try:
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
                self._model.prepare(0, det_thresh=_LEAST_SCORE)
        except Exception as error:  # it raises anything from AssertionError to requests' own
            raise BackendError(
                f"insightface could not load its buffalo_sc models ({type(error).__name__}); "
                "go online once, or unpack them into ~/.insightface/models/buffalo_sc"
            ) from error

    def _infer(self, bgr: Pixels) -> Floats:
        boxes, landmarks = self._model.detect(bgr, input_size=bgr.shape[1::-1])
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
