"""Builds TensorRT engines, keeps only those that match the known answers, and caches them."""

import hashlib
import logging
import platform
import statistics
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from rppg_edge.engines.backends import TENSORRT
from rppg_edge.engines.check import check_stream
from rppg_edge.engines.cuda import device
from rppg_edge.engines.cuda.batches import batch_sizes_for
from rppg_edge.engines.cuda.builder import build_plan
from rppg_edge.engines.cuda.engine import CudaEngine
from rppg_edge.engines.cuda.engine_file import ENGINE_SUFFIXES, EngineRecord, Target, read_engine, write_engine
from rppg_edge.engines.cuda.plan import PlanProgram, load_plugin
from rppg_edge.engines.cuda.plugin.library import find_plugin, require_plugin
from rppg_edge.engines.cuda.probe import require, tensorrt_problem
from rppg_edge.engines.manifest import read_manifest, require_intact
from rppg_edge.errors import InputError, ModelError, RppgError
from rppg_edge.support.files import cache_dir

Built = tuple[bytes | memoryview, EngineRecord]
_T = TypeVar("_T")

_RECIPE = 2  # raise it whenever the same model and options would now build a different engine
_WORKSPACE_BYTES = 4 << 30
_TIMED_STEPS = 15

_log = logging.getLogger(__name__)


def export_engine(model: Path, output: Path, precision: str | None = None, cdc: str | None = None) -> EngineRecord:
    """Write an exported ONNX model's engine for this GPU to `output`, and its record to `output`.json.

    `precision` None keeps the model's own. `cdc` None takes the faster of "fold" and, where it is built, "plugin".
    """
    if output.suffix.lower() not in ENGINE_SUFFIXES:
        raise InputError(f"an engine's name must end in {' or '.join(ENGINE_SUFFIXES)}, unlike {output}")
    if not output.parent.is_dir():  # said now, not after minutes of building
        raise InputError(f"cannot write {output}: the folder {output.parent} does not exist; create it first")
    require(TENSORRT, tensorrt_problem())
    require_intact(model, read_manifest(model))

    def verified(built: Built) -> Built:
        CudaEngine(built[1].manifest, TENSORRT, loader(built, model)).close()
        return built

    plan, record = EngineCache(model, precision, cdc).open(verified)
    write_engine(output, plan, record)
    return record


def loader(built: Built, origin: Path) -> Callable[[device.Gpu], PlanProgram]:
    """Refuse an engine that was built for another TensorRT, GPU or plugin, which may load and then misbehave."""
    plan, record = built
    rebuild = "export its ONNX model again on this device, or measure with that file"
    if record.target != (target := current_target()):
        raise ModelError(f"{origin} was built for {record.target}, not {target}; {rebuild}")
    if record.plugin_sha256:
        plugin = require_plugin()
        if file_sha256(plugin) != record.plugin_sha256:
            raise ModelError(f"{origin} was built with another plugin than {plugin}; {rebuild}")
        load_plugin(plugin)
    return lambda gpu: PlanProgram(gpu, plan)


def current_target() -> Target:
    with closing(device.Gpu()) as gpu:
        return Target(import_module("tensorrt").__version__, gpu.name, gpu.architecture, platform.machine())


def file_sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(1 << 22):
            digest.update(chunk)
    return digest.hexdigest()


class EngineCache:
    """The cached engine of one model with one set of options."""

    def __init__(self, model: Path, precision: str | None = None, cdc: str | None = None) -> None:
        from rppg_edge.engines.cuda.rewrites import has_difference_convolutions

        self._model = model
        stored = read_manifest(model)
        self._manifest = replace(stored, precision=precision or stored.precision)
        self._convert = self._manifest.precision != stored.precision
        if self._convert and precision != "fp16":
            raise InputError(f"{model} holds {stored.precision}, not {precision}; export its checkpoint in {precision}")
        if cdc not in (None, "fold", "plugin"):
            raise InputError(f"cdc is fold or plugin, not {cdc!r}")
        if cdc == "plugin" and self._manifest.precision != "fp16":
            raise InputError("the plugin computes in fp16; add --precision fp16, or use --cdc fold")

        self._plugin = None
        if cdc != "fold" and self._manifest.precision == "fp16" and has_difference_convolutions(model):
            self._plugin = require_plugin() if cdc else find_plugin()
        elif cdc == "plugin":
            raise InputError(f"{stored.model} has no difference convolution for the plugin to run; leave out --cdc")
        self._forms = ([] if cdc == "plugin" else ["fold"]) + (["plugin"] if self._plugin else [])

        self._target = current_target()
        files = [model, *([model.with_name(Path(stored.weights_file).name)] if stored.weights_file else [])]
        hashes = [file_sha256(path) for path in files + ([self._plugin] if self._plugin else [])]
        key = _short_hash((_RECIPE, hashes, self._target, self._manifest.precision, self._forms))
        self.path = cache_dir("engines") / f"{key}.engine"

    def open(self, start: Callable[[Built], _T]) -> _T:
        """Call `start` on the cached engine, or on a new one if there is none or `start` fails with it."""
        # The last release of the primary context destroys it, and with it whatever TensorRT still keeps there.
        with closing(device.Gpu()):
            if self.path.exists():
                try:
                    return start(read_engine(self.path))
                except RppgError as error:
                    _log.warning("Replacing a cached engine: %s", error)
            return start(self._build())

    def _build(self) -> Built:
        what = f"{self._manifest.model} in {self._manifest.precision}"
        _log.warning("Building an engine of %s for %s. This takes minutes, once.", what, self._target)
        best: Built | None = None
        step_ms: dict[str, float] = {}
        for form in self._forms:
            try:
                plan, record = self._build_form(form)
            except RppgError as error:
                if best is None and form == self._forms[-1]:
                    raise
                _log.warning("Not using --cdc %s: %s", form, error)
                continue
            if best is None or record.step_ms[form] < min(step_ms.values()):
                best = plan, record
            step_ms |= record.step_ms
        assert best is not None
        plan, record = best[0], replace(best[1], step_ms=step_ms)
        write_engine(self.path, plan, record)
        return plan, record

    def _build_form(self, form: str) -> Built:
        from rppg_edge.engines.cuda.rewrites import graph_for_tensorrt

        plugin = self._plugin if form == "plugin" else None
        timing_cache = cache_dir("engines") / f"{_short_hash(self._target)}.timings"
        with closing(device.Gpu()) as gpu, gpu.current(), TemporaryDirectory(dir=timing_cache.parent) as folder:
            # Converted weights that needed a side file need one still.
            side_file = Path(folder) / "fp16.weights" if self._convert and self._manifest.weights_file else None
            graph = graph_for_tensorrt(self._model, self._convert, plugin is not None, side_file)
            origin = side_file.with_name(self._model.name) if side_file else self._model
            if plugin:
                load_plugin(plugin)
            # A Jetson's GPU shares its memory with everything else.
            workspace_bytes = min(_WORKSPACE_BYTES, gpu.memory_bytes // 4)
            batch_sizes = batch_sizes_for(self._manifest, gpu.memory_bytes)
            plan = build_plan(graph, origin, batch_sizes, workspace_bytes, timing_cache)
        with CudaEngine(self._manifest, TENSORRT, lambda gpu: PlanProgram(gpu, plan)) as engine:
            engine.prepare(max(engine.batch_sizes))
            step_ms = {form: _time_step_ms(engine)}
            error = max(engine.check_errors.values())
        plugin_sha256 = file_sha256(plugin) if plugin else None
        return plan, EngineRecord(self._manifest, self._target, plugin_sha256, step_ms, error)


def _short_hash(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:24]


def _time_step_ms(engine: CudaEngine) -> float:
    frames = {engine.open_row(): next(check_stream(engine.manifest.spec, 1))}
    times_s = []
    for _ in range(_TIMED_STEPS):
        start_s = time.perf_counter()
        engine.step(frames)
        times_s.append(time.perf_counter() - start_s)
    return statistics.median(times_s) * 1000
