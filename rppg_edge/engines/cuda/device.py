"""CUDA memory, streams and graphs, through the driver API."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any

import numpy as np

from rppg_edge.errors import BackendError
from rppg_edge.support.arrays import Pixels


def _checked(result: tuple[Any, ...]) -> Any:
    """The bindings return a status, then the call's value if it has one."""
    if result[0]:
        raise BackendError(f"CUDA reports {result[0].name}; free some GPU memory, or run `rppg-edge doctor`")
    return result[-1]


def driver_problem() -> str | None:
    """Why no GPU can be opened, if none can. Needs cuda-bindings."""
    try:
        (status,) = import_module("cuda.bindings.driver").cuInit(0)
    except RuntimeError:
        return "there is no NVIDIA driver; install it (JetPack has it), and start a container with `--gpus all`"
    if status:
        return f"the NVIDIA driver offers no GPU ({status.name}); check `nvidia-smi` and CUDA_VISIBLE_DEVICES"
    return None


class Gpu:
    """The first visible GPU, two streams on it, and everything allocated through them.

    It works in the primary context, which torch and ONNX Runtime use too, and only inside `current`, so a context
    that the application holds is left as it was.
    """

    def __init__(self) -> None:
        cuda = self._cuda = import_module("cuda.bindings.driver")
        _checked(cuda.cuInit(0))
        self._device = _checked(cuda.cuDeviceGet(0))
        self.name: str = _checked(cuda.cuDeviceGetName(256, self._device)).split(b"\0")[0].decode()
        self.architecture = f"sm_{self._read('COMPUTE_CAPABILITY_MAJOR')}{self._read('COMPUTE_CAPABILITY_MINOR')}"
        self.memory_bytes: int = _checked(cuda.cuDeviceTotalMem(self._device))
        self.cuda_version = "{}.{}".format(*divmod(_checked(cuda.cuDriverGetVersion()) // 10, 100))
        self._context = _checked(cuda.cuDevicePrimaryCtxRetain(self._device))
        self._owned = ExitStack()
        with self.current():
            # Non-blocking streams neither wait for the application's default stream nor hold it up.
            flags = cuda.CUstream_flags.CU_STREAM_NON_BLOCKING
            self._stream = self._own(cuda.cuStreamCreate(flags), cuda.cuStreamDestroy)
            self._upload_stream = self._own(cuda.cuStreamCreate(flags), cuda.cuStreamDestroy)
            untimed = cuda.CUevent_flags.CU_EVENT_DISABLE_TIMING
            self._uploaded = self._own(cuda.cuEventCreate(untimed), cuda.cuEventDestroy)
        self.stream = int(self._stream)

    def _read(self, attribute: str) -> int:
        key = getattr(self._cuda.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{attribute}")
        return int(_checked(self._cuda.cuDeviceGetAttribute(key, self._device)))

    def _own(self, created: tuple[Any, ...], release: Callable[[Any], object]) -> Any:
        handle = _checked(created)
        self._owned.callback(release, handle)
        return handle

    @contextmanager
    def current(self) -> Iterator[None]:
        """Every method below but `close` must be called inside this block."""
        _checked(self._cuda.cuCtxPushCurrent(self._context))
        try:
            yield
        finally:
            self._cuda.cuCtxPopCurrent()

    def allocate(self, size_bytes: int, fill: int = 0) -> int:
        """The address of device memory with every byte set to `fill`, aligned to 256 bytes."""
        address = self._own(self._cuda.cuMemAlloc(max(size_bytes, 1)), self._cuda.cuMemFree)
        _checked(self._cuda.cuMemsetD8Async(address, fill, size_bytes, self._stream))
        self.synchronize()  # the upload stream may write here next
        return int(address)

    def allocate_pinned(self, size_bytes: int) -> Pixels:
        """Zeroed, page-locked host memory. The array must not outlive `close`."""
        address = self._own(self._cuda.cuMemHostAlloc(size_bytes, 0), self._cuda.cuMemFreeHost)
        ctypes.memset(address, 0, size_bytes)
        return np.frombuffer(memoryview((ctypes.c_uint8 * size_bytes).from_address(address)), np.uint8)

    def copy(self, target: int, source: int, size_bytes: int) -> None:
        """Queue a copy between any two device or pinned addresses."""
        _checked(self._cuda.cuMemcpyAsync(target, source, size_bytes, self._stream))

    def upload(self, target: int, source: int, size_bytes: int) -> None:
        """A copy that overlaps the work already queued. Work queued later waits for it."""
        _checked(self._cuda.cuMemcpyAsync(target, source, size_bytes, self._upload_stream))
        _checked(self._cuda.cuEventRecord(self._uploaded, self._upload_stream))
        _checked(self._cuda.cuStreamWaitEvent(self._stream, self._uploaded, 0))

    def capture(self, enqueue: Callable[[], None]) -> Callable[[], None]:
        """Record what `enqueue` queues as a CUDA graph, without running it. The result queues the graph."""
        cuda = self._cuda
        # Relaxed, so that a backend's arena may grow meanwhile and the application's other threads are not affected.
        _checked(cuda.cuStreamBeginCapture(self._stream, cuda.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED))
        try:
            enqueue()
        finally:
            graph = self._own(cuda.cuStreamEndCapture(self._stream), cuda.cuGraphDestroy)
        runnable = self._own(cuda.cuGraphInstantiate(graph, 0), cuda.cuGraphExecDestroy)

        def launch() -> None:
            _checked(cuda.cuGraphLaunch(runnable, self._stream))

        return launch

    def synchronize(self) -> None:
        _checked(self._cuda.cuStreamSynchronize(self._stream))

    def close(self) -> None:
        with self.current():
            self._owned.close()
        self._cuda.cuDevicePrimaryCtxRelease(self._device)
