"""One recording to cached crops, by the same steps as the live monitor."""

import os
from array import array
from pathlib import Path

import cv2
import numpy as np

from rppg_edge.engines.manifest import StreamSpec
from rppg_edge.errors import InputError
from rppg_edge.faces.crop import crop_face
from rppg_edge.faces.tracker import FaceTracker
from rppg_edge.resampling import LONGEST_GAP_S, Resampler
from rppg_training.datasets.cache import CROP_TYPE, STEPS_PER_LEVEL, CachedRecording
from rppg_training.datasets.labels import Labels
from rppg_training.datasets.recording import Recording, UnusableRecordingError

_HOLD_S = 3.0  # how long the last box stands in for a lost face


def crop_recording(recording: Recording, spec: StreamSpec, detector: str, crops_path: Path) -> CachedRecording:
    """Write the crops as they come, so memory holds one frame and 12 bytes for each earlier one."""
    labels = recording.read_labels()
    tracker = FaceTracker(detector, max_faces=1)
    resampler = Resampler(spec.frame_rate_hz, origin_s=0.0)
    times_s, tracks = array("d"), array("i")
    face, track, count = None, -1, 0
    seen_s = cropped_s = previous_s = -np.inf
    with crops_path.open("wb") as file:
        for frame, time_s, boxes in recording.play(labels):
            try:
                seen = next((found for found in tracker.update(frame, time_s, boxes) if found.visible), None)
            except InputError as error:  # a labelled box that fits no face
                raise UnusableRecordingError(f"at {time_s:.2f} s, {error}") from error
            if seen:
                track += face is None or seen.face_id != face.face_id or seen_s != previous_s
                face, seen_s = seen, time_s
            previous_s, count = time_s, count + 1
            if face is None or time_s - seen_s > _HOLD_S:
                continue
            if time_s - cropped_s > LONGEST_GAP_S:
                resampler = Resampler(spec.frame_rate_hz, origin_s=0.0)
            cropped_s = time_s
            for sample_s, crop in resampler.push(crop_face(frame, face, spec.crop_px, spec.crop_margin), time_s):
                steps = cv2.addWeighted(crop, STEPS_PER_LEVEL, crop, 0, 0, dtype=cv2.CV_16U)  # rounds, in one pass
                file.write(steps.astype(CROP_TYPE, copy=False).data)
                times_s.append(sample_s)
                tracks.append(track if seen else -1)
        file.flush()
        os.fsync(file.fileno())  # or a power cut could leave an index that points at zeros
    return CachedRecording(
        recording.dataset,
        recording.name,
        recording.subject,
        recording.has_pulse,
        {**recording.groups, **labels.groups},
        spec.frame_rate_hz,
        spec.crop_px,
        spec.crop_margin,
        crops_path,
        span_s=(0.0, previous_s * count / max(count - 1, 1)),
        time_s=np.array(times_s),
        track=np.array(tracks, np.int32),
        labels=Labels(labels.ppg, labels.heart_rate_bpm),
    )
