"""COHFACE (Heusch et al.): 20 fps video, with the sensors in HDF5."""

from functools import cache, partial
from pathlib import Path

from rppg_training.datasets.labels import Labels, ppg_signal
from rppg_training.datasets.layouts.tree import Tree
from rppg_training.datasets.recording import Recording

_TEST_SUBJECTS = range(25, 41)  # without the protocol files: the last 16 of 40


def find(tree: Tree) -> list[Recording]:
    test_subjects = cache(_test_subjects)
    recordings = []
    # A data.mkv, which reaches 30 fps by repeating frames, leaves the tree with its folder.
    for folder, match in tree.claim(r"(\d+)/([0-3])", r"data\.hdf5", r"data\.avi").items():
        subject, session, sensors = int(match[1]), int(match[2]), folder / "data.hdf5"
        recordings.append(
            Recording(
                "cohface",
                f"{subject}/{session}",
                str(subject),
                folder / "data.avi",
                (sensors,),
                partial(_read_labels, sensors),
                split="test" if subject in test_subjects(folder.parents[1]) else "train",
                groups={"light": "lamp" if session < 2 else "daylight"},
            )
        )
    return recordings


def _test_subjects(root: Path) -> set[int]:
    protocol = root / "protocols" / "all" / "test.txt"
    if not protocol.is_file():
        return set(_TEST_SUBJECTS)
    subjects = (line.split("/")[0] for line in protocol.read_text("utf-8-sig").split())
    return {int(subject) for subject in subjects if subject.isdecimal()}


def _read_labels(path: Path) -> Labels:
    import h5py

    with path.open("rb") as file, h5py.File(file) as sensors:
        return Labels(ppg_signal(sensors["time"][()].ravel(), sensors["pulse"][()].ravel()))
