import cv2
import pytest

from rppg_edge.faces.detectors import open_detector
from rppg_edge.frames import Frame
from tests.faces.scenes import cut_out, drawn


@pytest.fixture(params=["drawn", "photographed"])
def people(request):
    if request.param == "drawn":
        return drawn(1, 0.1), drawn(2, 0.7)
    folder, detector = request.getfixturevalue("shared") / "data/portraits", open_detector()
    pictures = [cv2.imread(str(path)) for path in sorted(folder.glob("*.jpg"))[6:8]]
    return [cut_out(picture, detector.detect(Frame(picture))[0]) for picture in pictures]
