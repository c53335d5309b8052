"""Whether fine-tuning helped, judged on footage that it never saw."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from rppg_edge.vitals.spectrum import estimate_rate_bpm, snr_db
from rppg_training.datasets import CachedRecording
from rppg_training.networks.streaming import Network
from rppg_training.recipes.finetuning.labelled import labelled_pulse, labelled_rate_bpm
from rppg_training.recipes.finetuning.lite import disturbed
from rppg_training.recipes.finetuning.segments import frames_of, output_of, photograph, seen_pulse
from rppg_training.synthetic.dice import Dice

_FLAT_SNR_DB = -20.0  # of an output that has no peak at all; noise alone gives about -8
_SLACK_DB = 0.5  # either SNR may fall this far, if the other rises further
_INVENTED_SLACK_DB = 2.0
_HARMLESS_LEVEL = 0.15
_RATES_BPM = (48, 160)
_SLACK_BPM = 2.0
_FEWEST_DISTURBED_CLIPS = 16  # each hazard comes by chance


@dataclass(frozen=True)
class Scores:
    """None where a score does not apply."""

    snr_db: float  # at the labelled rate, or else at each output's own peak
    painted_snr_db: float | None  # at a known rate, so that a clean artefact cannot pass for a pulse
    pulse_level: float | None  # the output's RMS, which is a calibrated network's confidence
    pulse_free_level: float | None
    pulse_free_snr_db: float | None  # for a network whose output's size means nothing
    mae_bpm: float | None = None  # against the labels, over the segments whose output has a peak


@dataclass(frozen=True)
class Comparison:
    before: Scores
    after: Scores

    def fault(self) -> str | None:
        """Why the fine-tuned weights must not be used, if there is a reason."""
        before, after = self.before, self.after
        gain_db, painted_gain_db = after.snr_db - before.snr_db, _rise(before.painted_snr_db, after.painted_snr_db)
        if not gain_db >= -min(_SLACK_DB, max(painted_gain_db, 0)):
            return "the pulse in the held-out footage got less clear"
        if painted_gain_db < -min(_SLACK_DB, max(gain_db, 0)):
            return "pulses of known rate, painted on the held-out footage, got less clear"
        if _rise(before.mae_bpm, after.mae_bpm) > _SLACK_BPM:
            return "the rates in the held-out footage got further from their labels"
        if _rise(before.pulse_free_snr_db, after.pulse_free_snr_db) > _INVENTED_SLACK_DB:
            return "the model draws a clearer rhythm from clips without a pulse"
        if (after.pulse_free_level or 0) > max(_HARMLESS_LEVEL, 1.1 * (before.pulse_free_level or 0)):
            return "the model lost its calibration, and is surer of clips without a pulse"
        if (after.pulse_level or 0) < 0.85 * (before.pulse_level or 0):
            return "the model lost its calibration, and is less sure of real pulses"
        return None


def _rise(first: float | None, second: float | None) -> float:
    return 0.0 if first is None or second is None else second - first


def compare(
    before: Network,
    after: Network,
    segments: Sequence[CachedRecording],
    pulse_free: Sequence[CachedRecording],
    calibrated: bool,
    labelled: bool = False,
) -> Comparison:
    """Both networks see the same clips. Only `before` has a say in how those are made."""
    rate_hz = before.spec.frame_rate_hz
    snrs_db: tuple[dict[str, list[float]], ...] = (defaultdict(list), defaultdict(list))
    levels: tuple[dict[str, list[float]], ...] = (defaultdict(list), defaultdict(list))
    errors_bpm: tuple[list[float], ...] = ([], [])
    for kind, frames, known_bpm in _trials(before, segments, pulse_free, calibrated, labelled):
        for side, network in enumerate((before, after)):
            pulse = output_of(network, frames).numpy()
            own_bpm = estimate_rate_bpm(pulse, rate_hz)
            if kind == "real" and known_bpm and own_bpm:
                errors_bpm[side].append(abs(own_bpm - known_bpm))
            rate_bpm = known_bpm or own_bpm
            snrs_db[side][kind].append(snr_db(pulse, rate_hz, rate_bpm) if rate_bpm else _FLAT_SNR_DB)
            levels[side][kind].append(float(pulse.std()))

    def scores(snr: dict[str, list[float]], level: dict[str, list[float]], errors: list[float]) -> Scores:
        return Scores(
            snr_db=float(np.mean(snr["real"])),
            painted_snr_db=float(np.mean(snr["painted"])) if snr["painted"] else None,
            pulse_level=float(np.mean(level["real"])) if calibrated else None,
            pulse_free_level=float(np.sqrt(np.mean(np.square(level["free"])))) if calibrated else None,
            pulse_free_snr_db=None if calibrated else float(np.mean(snr["free"])),
            mae_bpm=float(np.mean(errors)) if errors else None,
        )

    return Comparison(*map(scores, snrs_db, levels, errors_bpm))


def _trials(
    network: Network,
    segments: Sequence[CachedRecording],
    pulse_free: Sequence[CachedRecording],
    calibrated: bool,
    labelled: bool,
) -> Iterator[tuple[str, Tensor, float | None]]:
    """Each clip with its kind and, if that is known, its rate."""
    generator = torch.Generator().manual_seed(0)
    for segment in pulse_free:
        yield "free", frames_of(segment), None
    for number, segment in enumerate(segments):
        frames, seen = (
            frames_of(segment),
            labelled_pulse(network, segment) if labelled else seen_pulse(network, segment, calibrated),
        )
        rate_bpm = float(torch.empty(()).uniform_(*_RATES_BPM, generator=generator))
        rhythm = math.sqrt(2) * torch.sin(
            torch.arange(len(frames)) * (math.tau * rate_bpm / 60 / segment.frame_rate_hz)
        )
        still = photograph(frames, generator)
        yield "real", frames, labelled_rate_bpm(segment) if labelled else None
        yield "free", still, None
        if seen:
            yield "painted", seen.painted_on(seen.without_pulse(), rhythm), rate_bpm
        # Only a calibrated network can be asked to stay silent; from the others the runtime's guards take these.
        if calibrated:
            dice = Dice(math.ceil(_FEWEST_DISTURBED_CLIPS / len(segments)), number, torch.device("cpu"))
            stills = still.repeat(dice.clips, 1, 1, 1, 1)
            for clip in disturbed(dice, stills, torch.zeros(dice.clips, dtype=torch.bool), network.spec):
                yield "free", clip, None
