import functools
import http.server
import sys
import threading
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from rppg_edge.errors import BackendError, InputError, ModelError
from rppg_edge.faces.detectors import open_detector
from rppg_edge.faces.detectors.base import search_levels
from rppg_edge.faces.face import Face
from rppg_edge.frames import Frame
from tests.faces.scenes import drawn, follow, ids_of, render

YUNET = "face_detection_yunet_2023mar.onnx"


@pytest.fixture(scope="module")
def detector():
    return open_detector()


@pytest.mark.parametrize("tone", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("roll_deg", [-20, -8, 0, 25])
def test_a_detector_gives_the_place_size_and_roll(detector, tone, roll_deg):
    picture = render((drawn(1, tone), 90 + 72j, 80, np.radians(roll_deg)), width=160, height=140)
    (face,) = detector.detect(Frame(picture))
    assert abs(face.centre - (90 + 72j)) < 5
    assert face.size_px == pytest.approx(80, rel=0.15)
    assert np.degrees(face.roll_rad) == pytest.approx(roll_deg, abs=5)


def test_yunet_agrees_on_the_square(detector, shared):
    yunet = open_detector(shared / "models" / YUNET)
    differences = []
    for path in sorted((shared / "data/portraits").glob("*.jpg"))[::12]:
        frame = Frame(cv2.resize(cv2.imread(str(path)), (128, 128), interpolation=cv2.INTER_AREA))
        for ours, theirs in zip(detector.detect(frame)[:1], yunet.detect(frame)[:1], strict=False):
            differences.append(((theirs.centre - ours.centre) / ours.axis, np.log(theirs.axis / ours.axis)))
    assert len(differences) >= 34  # of 38, profiles included
    assert np.abs(np.median(np.array(differences).view(float), axis=0)).max() < 0.06


def test_yunet_starts_and_keeps_tracks(shared):
    picture = render((drawn(1), 150 + 200j, 150, 0.4), (drawn(2, 0.9), 500 + 300j, 60), width=640, height=480)
    threads = cv2.getNumThreads()
    history = follow(lambda _: picture, 4, rate_hz=10, detector=shared / "models" / YUNET)
    assert cv2.getNumThreads() == threads
    assert ids_of(history) == {face.face_id for face in history[-1][1]} == {0, 1}


@pytest.mark.parametrize("answer", [[Face(0, 160, 120, 100)], np.array([[110, 70, 100, 100]])], ids=["faces", "boxes"])
@pytest.mark.parametrize("heads", [[(drawn(), 160 + 120j, 100)], []], ids=["a face", "no face to the network"])
def test_a_callers_detector_starts_and_keeps_a_track(answer, heads):
    class Mine:
        def detect(self, frame, region):
            assert 0 < region.x_px < region.x_px + region.width_px < frame.width or region.face_px > 50
            return answer

    picture = render(*heads)
    history = follow(lambda _: picture, 6, rate_hz=10, detector=Mine())
    assert all([(face.face_id, face.visible) for face in faces] == [(0, True)] for _, faces in history)
    assert abs(history[-1][1][0].centre - (160 + 120j)) < 6
    assert open_detector(Mine()).name == "Mine"


def test_what_is_no_detector_or_answers_nonsense_is_refused():
    with pytest.raises(InputError, match=r"detect\(frame, region\)"):
        open_detector(object())
    with pytest.raises(InputError, match="cannot be a face"):
        open_detector(SimpleNamespace(detect=lambda *_: [Face(0, np.nan, 0, 50)])).detect(Frame(render()))


@pytest.mark.parametrize("seed", range(10))
def test_the_search_covers_every_place_and_size(seed):
    random = np.random.default_rng(seed)
    width, height = random.integers(64, 4000, 2).tolist()
    regions = [region for level in search_levels(width, height) for region in level]
    for size_px in np.geomspace(max(20.1, min(width, height) / 23.9), min(width, height), 20):
        x, y = random.uniform(size_px * 0.4, (width - size_px * 0.4, height - size_px * 0.4))
        assert any(
            0 <= x - region.x_px <= region.width_px
            and 0 <= y - region.y_px <= region.height_px
            and 0.7 < size_px / region.face_px < 1.42
            for region in regions
        )


def test_an_unknown_name_or_a_foreign_file_is_refused(tmp_path):
    with pytest.raises(InputError, match="builtin, yunet, insightface"):
        open_detector("retina")
    (tmp_path / "notes.onnx").write_text("not a network")
    with pytest.raises(ModelError, match="not a YuNet"):
        open_detector(tmp_path / "notes.onnx")


@pytest.fixture
def hub_file(tmp_path, monkeypatch):
    """Where a hub on loopback serves YuNet from."""
    path = tmp_path / "hub/opencv/face_detection_yunet/resolve/main" / YUNET
    path.parent.mkdir(parents=True)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "hub")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        yield path
        server.shutdown()


def test_a_missing_or_altered_download_leaves_nothing(hub_file, tmp_path):
    with pytest.raises(BackendError, match="404"):
        open_detector("yunet")
    hub_file.write_bytes(b"something else")
    with pytest.raises(ModelError, match="hash"):
        open_detector("yunet")
    assert not list((tmp_path / "cache").rglob("*.onnx"))


def test_yunet_is_downloaded_once(hub_file, shared):
    hub_file.write_bytes((shared / "models" / YUNET).read_bytes())
    open_detector("yunet")
    hub_file.unlink()
    assert len(open_detector("yunet").detect(Frame(render((drawn(), 160 + 120j, 100))))) == 1


def test_insightface_names_its_extra_when_absent(monkeypatch):
    monkeypatch.setitem(sys.modules, "insightface.app", None)
    with pytest.raises(BackendError, match=r"rppg-edge\[insightface\]"):
        open_detector("insightface")


def test_insightface_rows_become_squares_and_its_chatter_stays_off_stdout(monkeypatch, capsys):
    class FaceAnalysis:
        """Finds the white rectangle, and answers in the layout of insightface's SCRFD."""

        def __init__(self, *_, **__):
            print("download_path:")
            self.det_model = SimpleNamespace(prepare=lambda *_, **__: None, detect=self.detect)

        def detect(self, bgr, input_size):
            x, y, width, height = cv2.boundingRect((bgr[..., 0] > 128).astype(np.uint8))
            marks = [[x + width * share, y + height / 3] for share in (0.3, 0.7, 0.5, 0.35, 0.65)]
            count = int(height > 0)
            return np.array([[x, y, x + width, y + height, 0.9]])[:count], np.array([marks])[:count]

    monkeypatch.setitem(sys.modules, "insightface.app", SimpleNamespace(FaceAnalysis=FaceAnalysis))
    picture = np.zeros((240, 320, 3), np.uint8)
    picture[60:160, 200:276] = 255
    (face,) = open_detector("insightface").detect(Frame(picture))
    assert (face.x_px, face.y_px, face.size_px, face.roll_rad) == pytest.approx((238, 110, 100, 0), abs=4)
    assert capsys.readouterr().out == ""
