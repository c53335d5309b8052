"""TensorRT."""

from pathlib import Path

from rppg_edge.engines.backends import TENSORRT
from rppg_edge.engines.cuda.engine import CudaEngine, note_precision
from rppg_edge.engines.cuda.engine_cache import Built, EngineCache, loader
from rppg_edge.engines.cuda.engine_file import ENGINE_SUFFIXES, read_engine
from rppg_edge.engines.cuda.probe import require, tensorrt_problem


class TensorRtEngine(CudaEngine):
    """Opens an engine that `rppg-edge export` wrote, or an ONNX model, whose engine is built once and cached.

    An ONNX model runs at its own precision.
    """

    def __init__(self, path: str | Path) -> None:
        require(TENSORRT, tensorrt_problem())
        origin = Path(path)

        def start(built: Built) -> None:
            self.record = built[1]
            CudaEngine.__init__(self, self.record.manifest, TENSORRT, loader(built, origin))

        if origin.suffix.lower() in ENGINE_SUFFIXES:
            start(read_engine(origin))
        else:
            EngineCache(origin).open(start)
        note_precision(self.manifest)
