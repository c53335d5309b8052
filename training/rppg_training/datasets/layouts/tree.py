"""One walk of a folder, which every layout then searches."""

import re
from itertools import islice
from pathlib import Path

from rppg_edge.sources.folders import walk


class Tree:
    """The files below `root`, or beside it if it is a file."""

    def __init__(self, root: Path) -> None:
        self.root = root if root.is_dir() else root.parent
        self.folders = dict(islice(walk(self.root), None if root.is_dir() else 1))

    def matching(self, folder_pattern: str, name_pattern: str) -> dict[Path, re.Match[str]]:
        """The folders whose path ends like `folder_pattern` and that hold a file named like `name_pattern`."""
        ending, name = re.compile(f"/(?:{folder_pattern})$", re.I), re.compile(name_pattern, re.I)
        matches = {folder: ending.search(folder.as_posix()) for folder in self.folders}
        return {
            each: match for each, match in matches.items() if match and any(map(name.fullmatch, self.folders[each]))
        }

    def claim(self, folder_pattern: str, label_pattern: str, video_pattern: str) -> dict[Path, re.Match[str]]:
        """Take a dataset's folders out of the tree, if any of them has that dataset's label file.

        A folder that has lost its video or its labels is included, so that it is reported and not passed over.
        """
        if not self.matching(folder_pattern, label_pattern):
            return {}
        claimed = self.matching(folder_pattern, f"{label_pattern}|{video_pattern}")
        for folder in claimed:
            del self.folders[folder]
        return claimed
