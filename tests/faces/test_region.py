import math

import cv2
import numpy as np
import pytest

from rppg_edge import InputError, Monitor
from rppg_edge.faces.region import checked_region
from tests.faces.scenes import drawn, follow, ids_of, render

LEFT_HALF = 0, 0, 0.5, 1


@pytest.mark.parametrize("scale", [1, 2])
@pytest.mark.parametrize("boxed", [False, True])
@pytest.mark.parametrize(("region", "place"), [(LEFT_HALF, 100), ((0.7, 0.4, 0.1, 0.2), 240), ((0, 0, 1, 0.01), None)])
def test_only_faces_centred_in_the_region_are_followed(region, place, boxed, scale):
    picture = render((drawn(), 100 + 120j, 90), (drawn(1), 240 + 120j, 90))
    picture = cv2.resize(picture, None, fx=scale, fy=scale)
    boxes = scale * np.array([[55, 75, 90, 90], [195, 75, 90, 90]]) if boxed else None
    with Monitor(region=region, max_faces=1) as monitor:
        for index in range(20):
            monitor.push(picture, index / 10, boxes=boxes)
        assert [face.x_px / scale for face in monitor.faces] == pytest.approx([place] if place else [], abs=8)
        assert not monitor.left_out


def test_a_face_on_the_edge_keeps_its_id_and_one_that_leaves_ends():
    def scene(time_s):
        return render((drawn(), 155 + 120j - 12 * math.cos(3 * time_s) + 60 * max(time_s - 3, 0), 90))

    history = follow(scene, 4.5, rate_hz=15, region=checked_region(LEFT_HALF))
    assert ids_of(history) == {0}
    assert all(bool(faces) == (time_s < 3) for time_s, faces in history if 0.3 < time_s < 3 or time_s > 4)


@pytest.mark.parametrize(
    "region",
    [
        *((0, 0, 1), "0011", b"\0\0\1\1", 1, (0, 0, 0, 1), (-0.1, 0, 1, 1), (0.5, 0, 0.6, 1), (100, 50, 200, 200)),
        *((0, 0, math.nan, 1), (0, 0, True, True), ("0", 0, 1, 1), np.zeros((4, 4)), (0, 0, 10**400, 1)),
    ],
)
def test_a_bad_region_is_refused_in_one_line(region):
    with pytest.raises(InputError, match=r"\Aregion .* shares of the frame.*\Z"):
        Monitor(region=region)


def test_rounding_does_not_spoil_a_region():
    assert checked_region(np.float32([0.1, 0.7, 0.9, 0.3])) == pytest.approx((0.1, 0.7, 0.9, 0.3))
