"""Cameras of one large model, on the CPU and on the stand-in for a GPU."""

import os
import signal
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest

from benchmarks.systems.programs import eventually
from rppg_edge.engines.check import TOLERANCES, pulse_error
from rppg_edge.engines.select import open_engine
from rppg_edge.engines.sharing import EngineServer, RemoteEngine
from rppg_edge.errors import BackendError, InputError
from rppg_edge.support.channel import Channel
from tests.gpu.conftest import host_gpu, lab  # noqa: F401
from tests.gpu.test_streaming import face_steps, on_cpu

AS_IF_LARGE = """
    from rppg_edge.engines import sharing

    sharing.SMALL_MODEL_MACS = 0
"""
STAND_IN = """
    from rppg_edge.engines.cuda import device
    from tests.gpu import host_gpu, stand_in

    class NotedGpu(host_gpu.HostGpu):
        def __init__(self):
            super().__init__()
            with open(__file__ + ".contexts", "a") as notes:
                print(__import__("os").getpid(), file=notes)

    stand_in._reset()
    sys.modules["tensorrt"], device.Gpu, device.driver_problem = stand_in, NotedGpu, lambda: None
"""


@pytest.fixture
def address():
    with TemporaryDirectory() as folder:  # pytest's own can be too long for a socket
        yield Path(folder) / "engine"


@pytest.mark.usefixtures("host_gpu", "lab")
def test_callers_fill_batches_together_and_each_gets_its_own_answer(address, monkeypatch):
    with open_engine("lite", "tensorrt") as engine, EngineServer(engine, address), ExitStack() as stack:
        streams, widths, step = [face_steps(engine.manifest.spec, seed, 6) for seed in range(5)], [], engine._step

        def slow_step(frames):
            widths.append(len(frames))
            time.sleep(0.05)
            return step(frames)

        def camera(steps):
            with RemoteEngine(address) as remote:
                row = remote.open_row()
                return np.concatenate([remote.step({row: crops})[row] for crops in steps])

        monkeypatch.setattr(engine, "_step", slow_step)
        stalled = stack.enter_context(socket.socket(socket.AF_UNIX))
        stalled.connect(str(address))
        stalled.sendall(struct.pack("II", 8, 1000) + b"{")  # and it never finishes that message
        with ThreadPoolExecutor(len(streams)) as pool:
            pulses = list(pool.map(camera, streams))
        eventually(lambda: not engine._places)  # none of them closed its row
    assert max(widths) > 1
    for pulse, expected in zip(pulses, on_cpu("lite", streams), strict=True):
        assert pulse_error(pulse, np.concatenate(expected)) < TOLERANCES["fp32"]


def test_whole_levels_and_floats_cross_unchanged(address):
    with open_engine("lite") as engine, EngineServer(engine, address), RemoteEngine(address) as remote:
        floats = face_steps(engine.manifest.spec, 0, 4)
        levels = [step.astype(np.uint8) for step in floats]
        streams, rows = [levels, [*levels[:2], *floats[2:]]], [remote.open_row(), remote.open_row()]
        pulses = [remote.step(dict(zip(rows, steps, strict=True))) for steps in zip(*streams, strict=True)]
    np.testing.assert_array_equal([[each[row] for each in pulses] for row in rows], on_cpu("lite", streams))


def test_a_bad_call_fails_alone_and_a_failed_engine_is_named(address):
    with pytest.raises(BackendError, match="not running"):
        RemoteEngine(address)
    with open_engine("lite") as engine, EngineServer(engine, address) as server, RemoteEngine(address) as remote:
        row, crops = remote.open_row(), face_steps(engine.manifest.spec, 0, 1)[0]
        with pytest.raises(InputError, match="shape"):
            remote.step({row: crops[1:]})
        assert server.failure is None
        engine.close()
        with pytest.raises(BackendError, match="shared engine failed"):
            remote.step({row: crops})
        assert server.failure


def test_messages_arrive_whole_however_they_are_cut():
    dice = np.random.default_rng(0)
    sent = [({"text": "ü" * size}, dice.bytes(size * dice.integers(3))) for size in dice.integers(0, 40, 30).tolist()]
    with ExitStack() as stack:
        source, tap, feed, end = map(stack.enter_context, (*socket.socketpair(), *socket.socketpair()))
        for message, data in sent:
            Channel(source).send(message, [data])
        source.close()
        wire, receiver, received = iter(b"".join(iter(lambda: tap.recv(1 << 16), b""))), Channel(end), []
        while piece := bytes(islice(wire, dice.integers(1, 60))):
            feed.sendall(piece)
            received += iter(lambda: receiver.receive_within(0), None)
    assert [(message, bytes(data)) for message, data in received] == sent


@pytest.mark.parametrize("backend", ["onnx-cpu", "tensorrt"])
def test_a_camera_s_stall_or_crash_and_the_engine_s_crash_are_survived(serve, clip, tmp_path, backend):
    def readings(name):
        return sum(service.camera(name)["readings"].values())

    def goes_on(name):
        before = readings(name)
        eventually(lambda: readings(name) > before and service.get(f"readings?camera={name}"))

    patch = STAND_IN if backend == "tensorrt" else AS_IF_LARGE
    camera = f'source = "{clip}"\nloop = true\nbackend = "{backend}"\n'
    service = serve(f"[cameras.a]\n{camera}[cameras.b]\n{camera}", patch, XDG_CACHE_HOME=str(tmp_path))
    eventually(lambda: readings("a") and readings("b"))
    (engine,) = service.get("health")["engines"]
    assert (engine["backend"], engine["state"]) == (backend, "running")
    victim, _ = workers = set(service.workers()) - {engine["pid"]}
    if backend == "tensorrt":
        with_a_context = set(map(int, (tmp_path / "sitecustomize.py.contexts").read_text().split()))
        assert with_a_context & {engine["pid"], *workers} == {engine["pid"]}

    os.kill(victim, signal.SIGSTOP)
    try:
        (stalled,) = eventually(lambda: [name for name in "ab" if "not answer" in str(service.camera(name)["error"])])
        other = "b" if stalled == "a" else "a"
        goes_on(other)
    finally:
        with suppress(ProcessLookupError):
            os.kill(victim, signal.SIGKILL)
    goes_on(stalled)
    assert service.camera(other)["restarts"] == service.get("health")["engines"][0]["restarts"] == 0

    os.kill(engine["pid"], signal.SIGKILL)
    eventually(lambda: all(service.camera(name)["restarts"] > (name == stalled) for name in "ab"))
    goes_on("a")
    goes_on("b")
    assert service.get("health")["engines"][0]["restarts"] == 1
