import hashlib
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from rppg_edge.engines import select
from rppg_edge.engines.check import check_engine, check_stream, pulse_error
from rppg_edge.engines.manifest import StreamSpec
from rppg_edge.engines.select import open_engine
from rppg_edge.errors import BackendError, InputError, ModelError
from tests.engines.graphs import grey, write_summing_model


@pytest.fixture
def model(tmp_path):
    return write_summing_model(tmp_path / "sum.onnx")


def test_rows_keep_their_own_state_as_they_come_and_go(model):
    random, sums, results = np.random.default_rng(0), {}, []
    with open_engine(model) as engine:
        for _ in range(300):
            if random.random() < 0.15:
                sums[engine.open_row()] = 0
            if sums and random.random() < 0.1:
                engine.close_row(gone := random.choice(list(sums)))
                del sums[gone]
            levels = {row: random.integers(256) for row in sums if random.random() < 0.6}
            pulses = engine.step({row: grey(level) for row, level in levels.items()})
            assert pulses.keys() == levels.keys()
            for row, level in levels.items():
                sums[row] += level
                results.append((pulses[row], sums[row]))
    assert len(results) > 300
    assert all(pulse.tolist() == [total] for pulse, total in results)  # so later steps overwrote none


def test_threads_share_an_engine(model):
    def play(level):
        row = engine.open_row()
        return [engine.step({row: grey(level)})[row][0] for _ in range(200)][-1]

    with open_engine(model) as engine, ThreadPoolExecutor(4) as pool:
        assert list(pool.map(play, range(8))) == [200 * level for level in range(8)]


def test_a_refused_call_advances_no_row(model):
    with open_engine(model) as engine:
        row, other = engine.open_row(), engine.open_row()
        with pytest.raises(InputError, match="shape"):
            engine.step({row: grey(1), other: grey(1)[:, :1]})
        with pytest.raises(InputError, match="not open"):
            engine.step({row: grey(1), 99: grey(1)})
        assert engine.step({row: grey(5)})[row] == [5]
    with pytest.raises(InputError, match="closed"):
        engine.open_row()


@pytest.mark.parametrize(("side", "digest"), [(24, "032345616a27d1da"), (128, "60f9710b7da79dc0")])
def test_the_check_stream_never_changes(side, digest):
    for step in (1, 4):
        frames = np.concatenate(list(check_stream(StreamSpec(30.0, side, 1.0, step, 0), 28)))
        assert hashlib.sha256(frames.astype("<f4").tobytes()).hexdigest()[:16] == digest


def test_the_check_passes_right_answers_and_refuses_wrong_ones(model, tmp_path):
    assert check_engine(open_engine(model)) < 1e-5
    with pytest.raises(ModelError, match="wrong answers on onnx-cpu"):
        check_engine(open_engine(write_summing_model(tmp_path / "off.onnx", gain=1.01)))
    with pytest.raises(ModelError, match="no known answers"):
        check_engine(open_engine("pos"))
    assert pulse_error(np.array([0, np.nan]), [0, 1]) == np.inf


@pytest.mark.parametrize(
    ("macs", "failing", "expected"),
    [(10**6, [], "onnx-cpu"), (10**9, [], "tensorrt"), (10**9, ["tensorrt"], "onnx-cuda")],
)
def test_auto_takes_the_fastest_backend_and_names_each_that_it_passes_over(
    tmp_path, monkeypatch, caplog, macs, failing, expected
):
    def open_backend(backend, path):
        if backend in failing:
            raise BackendError("no driver")
        return backend

    monkeypatch.setattr(select, "is_installed", lambda backend: True)
    monkeypatch.setattr(select, "_open", open_backend)
    model = write_summing_model(tmp_path / "sum.onnx", macs_per_frame=macs)
    assert open_engine(model) == expected
    assert caplog.messages == [f"Not using {backend}: no driver" for backend in failing]
    for backend in failing:
        with pytest.raises(BackendError, match="no driver"):
            open_engine(model, backend)


@pytest.mark.parametrize(
    ("name", "backend", "error", "words"),
    [
        ("pos", "tensorrt", BackendError, "NumPy"),
        ("pos", "cuda", InputError, "onnx-cuda"),
        ("lightt", "auto", ModelError, "neither a file nor a built-in model.*pos"),
        ("a.safetensors", "auto", ModelError, "is a checkpoint.*rppg-edge export"),
        ("a.engine", "onnx-cpu", BackendError, "TensorRT engine"),
    ],
)
def test_wrong_requests_name_the_remedy(tmp_path, monkeypatch, name, backend, error, words):
    monkeypatch.chdir(tmp_path)
    if "." in name:
        (tmp_path / name).touch()
    with pytest.raises(error, match=words):
        open_engine(name, backend)


def test_running_a_model_imports_neither_torch_nor_onnx(model):
    code = (
        "import sys; from rppg_edge.engines import select, check; import rppg_edge.cli.export;"
        "check.check_engine(select.open_engine(sys.argv[1])); assert not {'torch', 'onnx', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, model], check=True)
