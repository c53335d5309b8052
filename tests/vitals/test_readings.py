import json
import pickle

from rppg_edge import FaceSummary, Reading, Status

VITALS = ["status", "heart_rate_bpm", "confidence", "respiration_bpm", "rmssd_ms", "sdnn_ms"]


def test_released_keys_keep_their_order():
    reading = Reading(3, 1.5, Status.OK, 72.0, 0.9)
    summary = FaceSummary(3, Status.OK, 72.0, 0.9, readings=(reading,))
    assert list(reading.to_dict())[:11] == ["face_id", "time_s", *VITALS, "pulse", "pulse_times_s", "beat_times_s"]
    assert list(summary.to_dict())[:8] == ["face_id", *VITALS, "readings"]
    assert json.loads(json.dumps(summary.to_dict()))["readings"][0]["heart_rate_bpm"] == 72
    assert pickle.loads(pickle.dumps(summary)) == summary
    assert not hasattr(reading, "__dict__")


def test_the_person_is_never_asked_to_set_up_the_camera():
    for status in Status:
        assert status.guidance
        assert not any(word in status.guidance.lower() for word in ("compress", "exposure", "frame rate", "max_faces"))
    assert "Compress" in Status.NO_PULSE.advice
