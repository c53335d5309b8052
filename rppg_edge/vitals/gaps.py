"""Windows in which the face was out of sight for a while."""

import numpy as np

from rppg_edge.support.arrays import Flags

_MARGIN_S = 0.2  # beside a loss, where a model still answers for the stand-in picture or the jump after it
_SHORTEST_PART_S = 1.5  # a beat at the slowest rate


def parts_of(seen: Flags) -> list[slice]:
    """The unbroken runs of seen samples."""
    if seen.all():
        return [slice(0, len(seen))]
    edges = np.flatnonzero(np.diff(seen, prepend=False, append=False)).tolist()
    return [slice(start, stop) for start, stop in zip(edges[::2], edges[1::2], strict=True)]


def usable(seen: Flags, rate_hz: float) -> Flags:
    """The seen samples that are clear of a loss, in runs long enough to hold a beat."""
    if seen.all():
        return seen
    margin, kept = round(_MARGIN_S * rate_hz), np.zeros_like(seen)
    for part in parts_of(seen):
        start, stop = part.start + margin * (part.start > 0), part.stop - margin * (part.stop < len(seen))
        if stop - start >= _SHORTEST_PART_S * rate_hz:
            kept[start:stop] = True
    return kept
