import cv2
import pytest

from rppg_edge.painting import draw_face


@pytest.fixture(scope="session")
def portraits(tmp_path_factory):
    folder = tmp_path_factory.mktemp("portraits")
    for seed in range(8):
        cv2.imwrite(str(folder / f"person {seed}.png"), draw_face(200, seed))
    return folder
