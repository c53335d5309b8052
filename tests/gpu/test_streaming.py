"""Both GPU backends against the CPU's, which runs each row alone."""

import gc
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest

from rppg_edge import Monitor
from rppg_edge.engines.check import TOLERANCES, check_engine, check_stream, pulse_error
from rppg_edge.engines.select import open_engine
from rppg_edge.errors import InputError, ModelError


def face_steps(spec, seed, count):
    """A stream that differs from every other seed's, so that a state given to the wrong face shows."""
    gain = np.random.default_rng(seed).uniform(0.5, 1.2, 3).astype(np.float32)
    steps = list(check_stream(spec, (count + seed % 5) * spec.step_frames))[seed % 5 :]
    return [np.roll(step, seed, 2) * gain for step in steps]


def on_cpu(path, streams):
    with open_engine(path, "onnx-cpu") as engine:
        rows = [engine.open_row() for _ in streams]
        return [[engine.step({row: x})[row] for x in steps] for row, steps in zip(rows, streams, strict=True)]


@pytest.mark.parametrize("name", ["lite", "up-phys", "tda-phys"])
def test_faces_that_join_pause_and_leave_read_as_they_do_alone(backend, model, name):
    chance = random.Random(1)
    with open_engine(model(name), backend) as engine:
        assert engine.backend == backend
        joins = [0, 2, 2, 4, *(chance.randint(5, 7) for _ in range(max(engine.batch_sizes))), 13, 14, 20]
        streams = [face_steps(engine.manifest.spec, seed, chance.randint(9, 12)) for seed in range(len(joins))]
        rows, pulses, widest = {}, [[] for _ in streams], 0
        for tick in range(200):
            rows |= {face: engine.open_row() for face, joined in enumerate(joins) if joined == tick}
            share = (1, 0.15, 0.6, 1)[tick % 4]
            due = [face for face in rows if chance.random() < share]
            results = engine.step({rows[face]: streams[face][len(pulses[face])] for face in due})
            assert set(results) == {rows[face] for face in due}
            widest = max(widest, len(due))
            for face in due:
                pulses[face].append(results[rows[face]])
                if len(pulses[face]) == len(streams[face]):
                    engine.close_row(rows.pop(face))
        assert not rows and widest > max(engine.batch_sizes)
        assert set(engine.check_errors) == set(engine.batch_sizes)
        tolerance = TOLERANCES[engine.manifest.precision]
    for pulse, expected in zip(pulses, on_cpu(model(name), streams), strict=True):
        assert pulse_error(np.concatenate(pulse), np.concatenate(expected)) < tolerance


def test_cameras_share_an_engine_from_their_own_threads(backend, model):
    with open_engine(model("lite"), backend) as engine:
        streams = [face_steps(engine.manifest.spec, seed, 15) for seed in range(6)]

        def camera(faces):
            rows = [engine.open_row() for _ in faces]
            results = [engine.step(dict(zip(rows, steps, strict=True))) for steps in zip(*faces, strict=True)]
            return [np.concatenate([result[row] for result in results]) for row in rows]

        with ThreadPoolExecutor(3) as pool:
            cameras = list(pool.map(camera, [streams[:1], streams[1:3], streams[3:]]))
        check_engine(engine)  # after the threads that first ran its batches have ended
    pulses = [pulse for faces in cameras for pulse in faces]
    for pulse, expected in zip(pulses, on_cpu(model("lite"), streams), strict=True):
        assert pulse_error(pulse, np.concatenate(expected)) < TOLERANCES["fp32"]


def test_cameras_that_wait_for_the_gpu_fill_one_batch(host_gpu, lab, model):
    with open_engine(model("lite"), "tensorrt") as engine, ExitStack() as stack:
        for _ in range(5):
            stack.enter_context(Monitor(engine=engine, max_faces=1, detector=None))
        (gpu,), widths, run = host_gpu.open_gpus.values(), [], engine._step
        allocations, streams = len(gpu._blocks), [face_steps(engine.manifest.spec, seed, 1) for seed in range(5)]

        def slow_step(frames):
            widths.append(len(frames))
            while sum(widths) + len(engine._calls._waiting) < 5:
                time.sleep(0.001)
            return run(frames)

        engine._step = slow_step
        with ThreadPoolExecutor(5) as pool:
            results = list(pool.map(lambda steps: engine.step({engine.open_row(): steps[0]}), streams))
        assert sum(widths) == 5 and len(widths) <= 2
        assert len(gpu._blocks) == allocations
    for result, (expected,) in zip(results, on_cpu(model("lite"), streams), strict=True):
        assert pulse_error(*result.values(), expected) < TOLERANCES["fp32"]


def test_a_face_with_broken_crops_harms_neither_its_neighbours_nor_its_successor(backend, model):
    with open_engine(model("lite"), backend) as engine:
        steps = face_steps(engine.manifest.spec, 0, 8)
        rows, pulses = [engine.open_row() for _ in range(3)], {}
        for index, step in enumerate(steps + steps):
            if index == len(steps):
                engine.close_row(rows[0])
                rows[0] = engine.open_row()
            frames = dict.fromkeys(rows, step) | ({rows[0]: step * np.nan} if index < len(steps) else {})
            for row, pulse in engine.step(frames).items():
                pulses.setdefault(row, []).append(pulse)
    expected = np.concatenate(on_cpu(model("lite"), [steps])[0])
    for row in rows:
        assert pulse_error(np.concatenate(pulses[row][: len(steps)]), expected) < TOLERANCES["fp32"]


def test_a_refused_call_advances_no_row_and_a_closed_engine_refuses_all(backend, model):
    engine = open_engine(model("lite"), backend)
    step = face_steps(engine.manifest.spec, 0, 1)[0]
    first, second = engine.open_row(), engine.open_row()
    with pytest.raises(InputError, match="shape"):
        engine.step({first: step, second: step[1:]})
    np.testing.assert_array_equal(engine.step({first: step})[first], engine.step({second: step})[second])
    engine.close()
    engine.close()
    engine.close_row(first)
    for call in (engine.open_row, lambda: engine.step({second: step})):
        with pytest.raises(InputError, match="closed"):
            call()


def test_staging_in_parts_gives_the_same_pulse(backend, model, monkeypatch):
    with open_engine(model("lite"), backend) as engine:
        steps = [face_steps(engine.manifest.spec, seed, 1)[0] for seed in range(21)]
        plain = engine.step({engine.open_row(): step for step in steps})
        monkeypatch.setattr("rppg_edge.engines.cuda.batches._SHARED_COPY_BYTES", 0)
        threaded = engine.step({engine.open_row(): step for step in reversed(steps)})
    for row, pulse in plain.items():
        np.testing.assert_allclose(threaded[41 - row], pulse, atol=1e-4)


def test_after_prepare_no_smaller_call_sets_anything_up(host_gpu, lab, model):
    with open_engine(model("lite"), "tensorrt") as engine:
        engine.prepare(7)
        (gpu,), chance = host_gpu.open_gpus.values(), random.Random(0)
        allocations, step = len(gpu._blocks), face_steps(engine.manifest.spec, 0, 1)[0]
        rows = [engine.open_row() for _ in range(7)]
        for count in (*range(1, 8), *range(7, 0, -1)):
            engine.step(dict.fromkeys(chance.sample(rows, count), step))
        assert len(gpu._blocks) == allocations


def test_an_engine_dropped_without_closing_frees_its_gpu(host_gpu, lab, model):
    engine = open_engine(model("lite"), "tensorrt")
    assert len(host_gpu.open_gpus) == 1
    del engine
    gc.collect()
    assert not host_gpu.open_gpus


def test_a_batch_size_that_gives_wrong_answers_is_refused_and_the_others_go_on(host_gpu, lab, model):
    with open_engine(model("lite"), "tensorrt") as engine:
        engine._program._engine._plan.fault = "wrong in wide batches"
        frames = {engine.open_row(): face_steps(engine.manifest.spec, 0, 1)[0] for _ in range(4)}
        (gpu,), allocations = host_gpu.open_gpus.values(), set()
        for _ in range(2):
            with pytest.raises(ModelError, match="wrong answers"):
                engine.step(frames)
            allocations.add(len(gpu._blocks))
        assert len(allocations) == 1
        assert check_engine(engine) < TOLERANCES["fp32"]


def test_tensorrt_runs_plainly_and_says_so_where_a_graph_cannot_be_captured(host_gpu, lab, model, monkeypatch, caplog):
    monkeypatch.setattr(host_gpu, "refuses_capture", True)
    with open_engine(model("lite"), "tensorrt") as engine:
        assert check_engine(engine) < TOLERANCES["fp32"]
    assert "without a CUDA graph" in caplog.text
