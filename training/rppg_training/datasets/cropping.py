"""One recording to cached crops, by the same steps as the live monitor."""

import os
from array import array
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from rppg_edge import InputError
from rppg_edge.engines.manifest import StreamSpec
from rppg_edge.faces.crop import crop_faces
from rppg_edge.faces.tracker import FaceTracker
from rppg_edge.streaming.resampling import Bridge
from rppg_training.datasets.cache import CROP_TYPE, STEPS_PER_LEVEL, CachedRecording
from rppg_training.datasets.labels import Labels
from rppg_training.datasets.recording import Recording, UnusableRecordingError


def crop_recording(recording: Recording, spec: StreamSpec, detector: str, crops_path: Path) -> CachedRecording:
    """Write the crops as they come, so memory holds one frame and 12 bytes for each earlier one."""
    labels = recording.read_labels()
    tracker = FaceTracker(detector, max_faces=1)
    bridges: dict[int, Bridge[Any]] = {}
    times_s, tracks = array("d"), array("i")
    previous_s, count = -np.inf, 0
    with crops_path.open("wb") as file:
        for frame, time_s, boxes in recording.play(labels):
            try:
                faces = tracker.update(frame, time_s, boxes)
            except InputError as error:  # a labelled box that fits no face
                raise UnusableRecordingError(f"at {time_s:.2f} s, {error}") from error
            previous_s, count = time_s, count + 1
            for face_id, crop in crop_faces(frame, faces, spec).items():
                if face_id not in bridges:
                    bridges = {face_id: Bridge(spec.frame_rate_hz, origin_s=0.0)}
                for sample_s, values, seen in bridges[face_id].push(crop, time_s):
                    steps = cv2.addWeighted(values, STEPS_PER_LEVEL, values, 0, 0, dtype=cv2.CV_16U)  # rounds too
                    file.write(steps.astype(CROP_TYPE, copy=False).data)
                    times_s.append(sample_s)
                    tracks.append(face_id if seen else -1)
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
