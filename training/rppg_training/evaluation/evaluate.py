"""A model and some recordings in, a report out."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from rppg_edge import BackendError, Engine, InputError, open_engine
from rppg_edge.engines.backends import NUMPY, ONNX_CPU
from rppg_edge.engines.manifest import SMALL_MODEL_MACS
from rppg_edge.engines.select import CHECKPOINT_SUFFIXES, CLASSICAL_MODELS, find_model
from rppg_edge.faces.detectors import open_detector
from rppg_training.datasets.build import fill_cache, reject, why_unusable
from rppg_training.datasets.cache import CachedRecording
from rppg_training.datasets.parallel import run_each
from rppg_training.datasets.recording import Recording, UnusableRecordingError
from rppg_training.evaluation.offline import Predict, score_cached
from rppg_training.evaluation.prediction import predict_pulse, stream_pulse
from rppg_training.evaluation.report import PROTOCOLS, Report
from rppg_training.evaluation.scores import Scores, VideoResult, score
from rppg_training.evaluation.stream import score_stream
from rppg_training.evaluation.windows import MIN_WINDOW_S

if TYPE_CHECKING:
    from rppg_training.networks.streaming import Network

TORCH_BACKENDS = ("torch-cpu", "torch-cuda")


def score_network(network: "Network", cached: Iterable[CachedRecording], protocol: str = "clips") -> Scores:
    """Score a network in memory, on its own device. Recordings without labels or without a pulse are left out."""
    if protocol not in ("clips", "whole-video"):
        raise InputError(f"cached crops cannot be scored under {protocol!r}; use clips or whole-video")
    labelled = (each for each in cached if each.has_pulse and each.labels.reference)
    return score([score_cached(partial(predict_pulse, network), each, protocol) for each in labelled])


def evaluate(
    recordings: Sequence[Recording],
    model: str | Path = "lite",
    protocol: str | None = None,
    *,
    backend: str = "auto",
    backbone_weights: str | None = None,
    detector: str = "auto",
    cache_dir: Path | None = None,
    workers: int | None = None,
    skip_unusable: bool = False,
) -> Report:
    """`model` is a checkpoint, an exported model, a shipped name or "pos".

    The protocol defaults to "clips" for the papers' datasets, and to "stream" for plain folders.
    """
    protocol = protocol or ("stream" if all(each.dataset == "plain" for each in recordings) else "clips")
    if protocol not in PROTOCOLS:
        raise InputError(f"there is no protocol {protocol!r}; use one of: {', '.join(PROTOCOLS)}")
    # The published estimators give a rate for anything, so only the Monitor can be asked about a pulse-free video.
    streamed = [place for place, each in enumerate(recordings) if protocol == "stream" or not each.has_pulse]
    cropped = sorted(set(range(len(recordings))) - set(streamed))
    if not skip_unusable:  # streaming cannot resume, so bad labels must not wait for their turn
        _check_labels(recordings[place] for place in streamed)
    detector_name = open_detector(detector).name
    engine, predict = _open_model(model, backend, backbone_weights)
    sha256 = _model_sha256(model)

    def outcomes() -> Iterator[tuple[int, VideoResult | str]]:
        ready = {}
        chosen = [recordings[place] for place in cropped]
        for index, entry in fill_cache(chosen, engine.manifest.spec, cache_dir, detector, workers):
            if isinstance(entry, str):
                yield cropped[index], entry
            elif cause := why_unusable(entry, need_labels=True, min_seconds=0.0):
                yield cropped[index], cause
            else:
                ready[cropped[index]] = entry
        for place, cached in tqdm(ready.items(), "Scoring", unit="video", disable=None if ready else True):
            yield place, score_cached(predict, cached, protocol)
        # A small model runs on one core, so each process opens its own. Others use the whole machine already.
        small = engine.backend in (NUMPY, ONNX_CPU) and engine.manifest.macs_per_frame < SMALL_MODEL_MACS
        source = partial(open_engine, model, engine.backend) if small else engine
        jobs = {place: (source, recordings[place], detector) for place in streamed}
        yield from run_each(score_stream, jobs, workers if small else 1, "Streaming")

    videos, skipped = {}, {}
    with engine:
        for place, outcome in outcomes():
            if isinstance(outcome, VideoResult) and outcome.has_pulse and not outcome.windows:
                outcome = f"its labels leave no window to score; label all of it, and at least {MIN_WINDOW_S:g} s"
            if isinstance(outcome, str):
                reject(recordings[place], outcome, skip_unusable)
                skipped[recordings[place].name] = outcome
            else:
                videos[place] = outcome
    if not videos:
        raise InputError(f"none of the {len(recordings)} recordings is usable; fix the causes named above")
    in_order = [videos[place] for place in sorted(videos)]
    beyond_test = sorted({each.dataset for each in recordings if each.split in ("train", "unused")})
    options = {"protocol": protocol, "backend": backend, "detector": detector, "skip_unusable": skip_unusable}
    return Report(str(model), engine.backend, protocol, in_order, skipped, beyond_test, detector_name, sha256, options)


def _model_sha256(model: str | Path) -> str | None:
    """Of the model's own file, which holds a checksum of any weights that are kept beside it."""
    if str(model) in CLASSICAL_MODELS:
        return None
    digest = hashlib.sha256()
    with find_model(model).open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def require_model(model: str | Path) -> None:
    """Raise if the model is missing, or cannot be opened with what is installed."""
    if str(model) not in CLASSICAL_MODELS:
        find_model(model)
    if Path(model).suffix.lower() in CHECKPOINT_SUFFIXES and not find_spec("torch"):
        raise BackendError(f'{model} is a checkpoint, which needs torch; export it, or run `pip install ".[train]"`')


def _check_labels(recordings: Iterable[Recording]) -> None:
    for recording in recordings:
        try:
            recording.read_labels(required=True)
        except UnusableRecordingError as error:
            reject(recording, str(error), skip=False)


def _open_model(model: str | Path, backend: str, backbone_weights: str | None) -> tuple[Engine, Predict]:
    if Path(model).suffix.lower() not in CHECKPOINT_SUFFIXES:
        if backbone_weights:
            raise InputError(f"{model} is not a checkpoint; leave out --backbone-weights")
        engine = open_engine(model, backend)
        return engine, partial(stream_pulse, engine)
    import torch

    from rppg_training.checkpoints import load_checkpoint
    from rppg_training.evaluation.engine import NetworkEngine

    available = TORCH_BACKENDS if torch.cuda.is_available() else TORCH_BACKENDS[:1]
    if backend not in ("auto", *available):
        raise InputError(f"a checkpoint runs here on {' or '.join(available)}, not {backend}; use that, or export it")
    network = load_checkpoint(model, backbone_weights)
    network.to((available[-1] if backend == "auto" else backend).removeprefix("torch-"))
    return NetworkEngine(network), partial(predict_pulse, network)
