"""Small fitted networks that turn evidence into chances. The same ones serve every model."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from rppg_edge.engines.manifest import require_version
from rppg_edge.readings import Status
from rppg_edge.support.arrays import Floats
from rppg_edge.vitals import policy
from rppg_edge.vitals.evidence import Rhythm, rhythms_of
from rppg_edge.vitals.window import Window

FORMAT_VERSION = 1
SHIPPED = Path(__file__).parents[1] / "weights" / "judge.npz"
# That a rhythm is the heart rate, and then each reason why it might not be.
OUTCOMES = (
    Status.OK,
    Status.NO_PULSE,
    Status.TOO_MUCH_MOTION,
    Status.UNSTABLE_LIGHT,
    Status.OUT_OF_RANGE,
    Status.IRREGULAR_RHYTHM,
)


@dataclass(frozen=True)
class Panel:
    """A few perceptrons whose scores are averaged, so that no one's quirk decides."""

    names: tuple[str, ...]
    layers: tuple[Floats, ...]  # each (members, inputs + 1, outputs), with the bias last

    def chances(self, evidence: Mapping[str, float]) -> Floats:
        values: Floats = np.array([[evidence[name] for name in self.names]], np.float32)
        for number, layer in enumerate(self.layers):
            values = (np.maximum(values, 0) if number else values) @ layer[:, :-1] + layer[:, -1:]
        scores = values.mean(0)[0]
        odds: Floats = np.exp(scores - scores.max())
        return odds / odds.sum()


@cache
def shipped_panel(name: str) -> Panel:
    """`name` is "rate" or "hrv"."""
    with np.load(SHIPPED) as file:
        require_version(int(file["format_version"]), FORMAT_VERSION, SHIPPED)
        layers = tuple(file[key] for key in sorted(file) if key.startswith(f"{name}.layer"))
        return Panel(tuple(file[f"{name}.names"].tolist()), layers)


@dataclass(frozen=True)
class Verdict:
    status: Status
    confidence: float = 0.0
    rhythm: Rhythm | None = None  # only with OK


def judge(window: Window) -> Verdict:
    """The strongest rhythm that is likely to be the heart rate, or else the likeliest reason against them all."""
    against, confidence = np.zeros(len(OUTCOMES) - 1), 0.0
    for rhythm in rhythms_of(window):
        chances = shipped_panel("rate").chances(rhythm.evidence)
        if chances[0] >= policy.LEAST_CONFIDENCE:
            in_range = policy.is_in_range(rhythm.rate_bpm)
            return Verdict(Status.OK, float(chances[0]), rhythm) if in_range else Verdict(Status.OUT_OF_RANGE)
        against += chances[1:]
        confidence = max(confidence, float(chances[0]))
    return Verdict(OUTCOMES[1 + int(against.argmax())], confidence)
