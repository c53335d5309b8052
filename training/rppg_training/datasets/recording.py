"""One video with its labels, whichever dataset it came from."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from rppg_edge import Frame, InputError, RppgError
from rppg_edge.support.arrays import Floats
from rppg_training.datasets.footage import video_frames
from rppg_training.datasets.labels import Labels

NO_LABELS = "it has no labels; add its pulse waveform or heart rate"
_SPARE_FRAMES = 3  # loggers start and stop a moment apart from the camera
_BOX_AGE_S = 0.5
_FRAME_RATES_HZ = (1, 1000)


class UnusableRecordingError(InputError):
    """The message is the cause alone; whoever catches it names the recording."""


@dataclass(frozen=True)
class Recording:
    """Holds paths only, so it is cheap to list and to send to another process."""

    dataset: str
    name: str
    subject: str
    path: Path  # the video, or the folder of its frames
    label_files: tuple[Path, ...] = ()
    label_reader: Callable[[], Labels] = Labels
    frame_reader: Callable[[Path], Iterator[tuple[Frame, float]]] = video_frames
    split: str | None = None  # "train", "test" or "unused" in the papers' split; None where there is none
    has_pulse: bool = True
    use_boxes: bool = True  # those in the labels, instead of detection
    groups: Mapping[str, str] = field(default_factory=dict)
    label_settings: object = None  # whatever else the labels depend on, for the cache

    def read_labels(self, required: bool = False) -> Labels:
        """If `required`, a recording with a pulse must have its waveform or its rate."""
        try:
            labels = self.label_reader()
            if required and self.has_pulse and labels.reference is None:
                raise InputError(NO_LABELS)
            return labels
        except (RppgError, FileNotFoundError) as error:
            raise UnusableRecordingError(_cause(error)) from error
        except ImportError:
            raise
        except Exception as error:  # NumPy, SciPy, h5py and json each fail in their own way on a damaged file
            names = ", ".join(path.name for path in self.label_files) or self.path.name
            raise UnusableRecordingError(f"cannot read {names} ({_cause(error)}); copy it again") from error

    def play(self, labels: Labels) -> Iterator[tuple[Frame, float, Floats | None]]:
        """Frames at rising true times, each with its labelled box in a list of one or none (None: detect it)."""
        times_s, count, played, time_s = labels.frame_times_s, 0, 0, -np.inf
        try:
            for frame, stamp_s in self.frame_reader(self.path):
                true_s = stamp_s if times_s is None else float(times_s[min(count, len(times_s) - 1)])
                if true_s > time_s:
                    time_s, played = true_s, played + 1
                    yield frame, time_s, _box_at(labels, time_s) if self.use_boxes else None
                count += 1
        except (RppgError, OSError) as error:
            raise UnusableRecordingError(_cause(error)) from error
        if times_s is not None and abs(count - len(times_s)) > max(_SPARE_FRAMES, count // 100):
            raise UnusableRecordingError(f"it has {count} frames but {len(times_s)} frame times; copy it again")
        if count - played > max(_SPARE_FRAMES, count // 5):
            raise UnusableRecordingError(
                f"time stands still or runs backward in {count - played} of its {count} frames; correct its times"
            )
        if not _FRAME_RATES_HZ[0] * time_s <= count - 1 <= _FRAME_RATES_HZ[1] * time_s:
            raise UnusableRecordingError(f"its {count} frames span {time_s:.4g} s; check the unit of its times")
        reference = labels.reference
        if reference and not np.isfinite(reference.at(np.linspace(0, time_s, count))).any():
            first_s, last_s = reference.time_s[[0, -1]]
            raise UnusableRecordingError(
                f"its labels span {first_s:.1f} to {last_s:.1f} s and its video 0 to {time_s:.1f} s; "
                "count label times in seconds from the first frame"
            )


def refuse(cause: str) -> Labels:
    """The label reader of a recording that is known to be unusable."""
    raise InputError(cause)


def _box_at(labels: Labels, time_s: float) -> Floats | None:
    if labels.boxes is None or labels.box_times_s is None:
        return None
    first = max(int(np.searchsorted(labels.box_times_s, time_s)) - 1, 0)
    distances_s = np.abs(labels.box_times_s[first : first + 2] - time_s)
    box: Floats = labels.boxes[first + int(distances_s.argmin()), None]
    return box if distances_s.min() <= _BOX_AGE_S and np.isfinite(box).all() else box[:0]


def _cause(error: Exception) -> str:
    if isinstance(error, FileNotFoundError) and error.filename:
        return f"{error.filename} is missing; copy it again"
    return str(error) if isinstance(error, RppgError) else f"{type(error).__name__}: {error}"
