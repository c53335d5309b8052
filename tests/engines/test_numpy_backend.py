"""The NumPy backend against ONNX Runtime, and the boards on which it stands in for it."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

from rppg_edge.doctor.self_test import self_test
from rppg_edge.engines import onnxruntime_loader
from rppg_edge.engines.check import check_engine, check_stream, play_check_stream, pulse_error
from rppg_edge.engines.numpy_graph import layers
from rppg_edge.engines.numpy_graph.engine import Interpreter
from rppg_edge.engines.numpy_graph.graph import read_graph
from rppg_edge.engines.numpy_graph.operators import OPERATORS
from rppg_edge.engines.select import open_engine
from rppg_edge.errors import BackendError, ModelError
from tests.engines.graphs import write_summing_model

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def ints(*values):
    return np.array(values, np.int64)


def scalar(value):
    return np.array(value, np.float32)


MAP, CLIP, FLAGS = floats(2, 4, 7, 6), floats(1, 4, 5, 6, 7), floats(7, 6) > 0
UNARY = "Abs Elu Erf Exp Flatten GlobalAveragePool Identity LeakyRelu Neg Reciprocal Relu Shape Sigmoid Softmax"
CASES = [
    *((name, [MAP], {}) for name in (*UNARY.split(), "Softplus", "Tanh", "Transpose", "ReduceSum")),
    *((name, [np.abs(MAP)], {}) for name in ("Log", "Sqrt")),
    *((name, [MAP, floats(7, 1)], {}) for name in ("Add", "Sub", "Mul", "Div", "Max", "Min", "Less", "Greater")),
    *((f"Reduce{kind}", [MAP, ints(1, -1)], {"keepdims": 0}) for kind in ("L2", "Max", "Mean", "Min", "Prod")),
    *((name, [FLAGS, FLAGS[::-1]], {}) for name in ("And", "Or", "Equal")),
    *(("Gelu", [MAP], {"approximate": kind}) for kind in ("none", "tanh")),
    ("Not", [FLAGS], {}),
    ("Div", [ints(7, -7, 7), ints(2, 2, -2)], {}),
    ("Pow", [MAP, np.array(2)], {}),
    ("Elu", [MAP], {"alpha": 0.3}),
    ("Softmax", [MAP * 100], {"axis": 1}),
    ("Cast", [MAP * 3], {"to": 7}),
    ("CastLike", [ints(1, 2), MAP], {}),
    ("Clip", [MAP, None, scalar(0.5)], {}),
    ("Clip", [MAP, scalar(-0.5)], {}),
    ("Concat", [MAP, MAP[:, :1]], {"axis": -3}),
    ("Constant", [], {"value_ints": [-1, 2**40]}),
    ("Constant", [], {"value_float": 0.25}),
    ("Constant", [], {"value": helper.make_tensor("", onnx.TensorProto.INT32, [2], [-3, 4])}),
    ("ConstantOfShape", [ints(2, 3)], {}),
    ("ConstantOfShape", [ints(2)], {"value": numpy_helper.from_array(ints(5))}),
    ("Expand", [floats(3, 1), ints(2, 1, 4)], {}),
    ("Gather", [MAP, np.array(-1)], {"axis": 2}),
    ("Tile", [MAP, ints(1, 2, 1, 3)], {}),
    ("Reshape", [MAP, ints(0, -1, 3)], {}),
    ("Squeeze", [CLIP, ints(0)], {}),
    ("Unsqueeze", [MAP, ints(-1, 1)], {}),
    ("Slice", [MAP, ints(1, -2), ints(2**63 - 1, -(2**63)), ints(-1, 2), ints(2, -1)], {}),
    ("Slice", [MAP, ints(1), ints(9)], {}),
    ("Split", [MAP], {"axis": 2, "num_outputs": 2}),
    ("Split", [MAP, ints(1, 5)], {"axis": -1}),
    ("Where", [FLAGS, MAP, scalar(0)], {}),
    *(("Where", [np.array([[flag]]), scalar(1), floats(1, 3)], {}) for flag in (True, False)),
    *(("Pad", [MAP, ints(0, 0, 1, 2, 0, 0, 3, 0)], {"mode": mode}) for mode in ("constant", "edge", "reflect")),
    ("Pad", [MAP, ints(1, 2), scalar(3), ints(-1)], {}),
    ("MatMul", [floats(2, 300, 40), floats(40, 50)], {}),
    ("MatMul", [floats(50, 40), floats(2, 40, 300)], {}),
    ("Gemm", [floats(3, 4), floats(5, 4), floats(5)], {"transB": 1, "alpha": 2.0}),
    ("Conv", [floats(1, 3, 20), floats(5, 3, 3), floats(5)], {"dilations": [4]}),
    ("Conv", [MAP, floats(6, 2, 3, 2)], {"group": 2, "pads": [1, 0, 2, 1], "strides": [2, 1]}),
    ("Conv", [CLIP, floats(3, 4, 3, 3, 3), floats(3)], {"pads": [1] * 6}),
    ("ConvTranspose", [CLIP, floats(4, 3, 4, 1, 1), floats(3)], {"strides": [2, 1, 1], "pads": [1, 0, 0] * 2}),
    ("ConvTranspose", [MAP, floats(4, 3, 2, 3)], {"group": 2, "strides": [2, 3], "output_padding": [1, 2]}),
    ("MaxPool", [CLIP], {"kernel_shape": [1, 2, 3], "strides": [1, 2, 2], "pads": [0, 1, 1] * 2}),
    *(("AveragePool", [MAP], {"kernel_shape": [3, 2], "pads": [1] * 4, "count_include_pad": n}) for n in (0, 1)),
    ("BatchNormalization", [MAP, floats(4), floats(4), floats(4), floats(4) ** 2], {"epsilon": 0.1}),
    ("InstanceNormalization", [CLIP, floats(4), floats(4)], {}),
    ("LayerNormalization", [MAP, floats(7, 6), floats(7, 6)], {"axis": -2}),
    *(
        ("Resize", [MAP, None, *size], {"mode": mode, "coordinate_transformation_mode": places, "nearest_mode": rule})
        for size in ([scalar([1, 1, 2, 0.5])], [None, ints(2, 4, 11, 5)])
        for mode, places, rule in (
            ("nearest", "asymmetric", "floor"),
            ("linear", "half_pixel", "floor"),
            ("linear", "align_corners", "floor"),
        )
    ),
]


@pytest.mark.parametrize(("operator", "arrays", "attributes"), CASES, ids=[case[0] for case in CASES])
def test_each_operator_agrees_with_onnx_runtime(tmp_path, monkeypatch, operator, arrays, attributes):
    monkeypatch.setattr(layers, "_MOST_WINDOW_VALUES", 10_000)  # so that the 3-D convolution goes in parts
    names = ["" if array is None else f"x{n}" for n, array in enumerate(arrays)]
    outputs = ["y", "z"] if operator == "Split" else ["y"]
    graph = helper.make_graph(
        [helper.make_node(operator, names, outputs, **attributes)],
        "one node",
        [],
        [onnx.ValueInfoProto(name=name) for name in outputs],
        [numpy_helper.from_array(array, name) for name, array in zip(names, arrays, strict=True) if name],
    )
    model = helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", 20 if operator == "Gelu" else 18)], ir_version=10
    )
    onnx.save(model, path := tmp_path / "node.onnx")
    expected = onnxruntime.InferenceSession(path).run(outputs, {})
    for ours, theirs in zip(Interpreter(read_graph(path), outputs).run({}), expected, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=2e-5)


def test_no_operator_is_untested():
    assert {case[0] for case in CASES} == set(OPERATORS)


@pytest.mark.parametrize("model", ["lite", Path(__file__).parents[1] / "export/stored/format1.onnx"])
def test_stored_models_give_their_known_answers(model):
    with open_engine(model, "numpy") as engine:
        assert engine.backend == "numpy" and check_engine(engine) < 1e-3


def test_threads_share_it_and_it_keeps_no_hold_on_their_frames():
    with open_engine("lite", "numpy") as engine, open_engine("lite", "onnx-cpu") as reference:

        def play(_):
            row, pulses = engine.open_row(), []
            for frames in check_stream(engine.manifest.spec, 160):
                pulses.append(engine.step({row: frames})[row])
                frames[:] = np.nan
            return np.concatenate(pulses)

        with ThreadPoolExecutor(3) as pool:
            for pulse in pool.map(play, range(3)):
                assert pulse_error(pulse, play_check_stream(reference, 160)) < 1e-3


def test_a_graph_that_it_cannot_run_or_gets_wrong_is_refused(tmp_path, monkeypatch):
    with pytest.raises(ModelError, match="wrong answers on numpy"):
        open_engine(write_summing_model(tmp_path / "off.onnx", gain=1.01), "numpy")
    monkeypatch.delitem(OPERATORS, "Where")
    with pytest.raises(BackendError, match=r"lacks the operator Where.*use onnx-cpu"):
        open_engine("lite", "numpy")


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's record of each thread")
def test_the_default_model_wakes_no_blas_thread():
    program = """
import os, time
from pathlib import Path
from rppg_edge.engines import check, select
def times_slept():
    tasks = [task for task in Path("/proc/self/task").iterdir() if task.name != str(os.getpid())]
    while any((task / "stat").read_text().split()[2] == "R" for task in tasks):  # they spin once, on import
        time.sleep(0.02)
    return [(task / "status").read_text().split("voluntary_ctxt_switches:")[1].split()[0] for task in tasks]
before = times_slept()
check.check_engine(select.open_engine("lite", "numpy"))
assert times_slept() == before
"""
    subprocess.run([sys.executable, "-c", program], env=os.environ | {"OPENBLAS_NUM_THREADS": "2"}, check=True)


@pytest.fixture
def board(tmp_path, monkeypatch):
    """An Arm board with twelve cores, and an ONNX Runtime whose import fails the test."""

    def set_up(online, version):
        (tmp_path / "present").write_text("0-11\n")
        (tmp_path / "online").write_text(f"{online}\n")
        (tmp_path / "onnxruntime.py").write_text(f'__version__ = "{version}"\nraise SystemExit("it was imported")')
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.delitem(sys.modules, "onnxruntime")
        monkeypatch.setattr(onnxruntime_loader, "CPU_FOLDER", tmp_path)
        monkeypatch.setattr("platform.machine", lambda: "aarch64")

    return set_up


@pytest.mark.parametrize(
    ("online", "version", "safe"),
    [("0-11", "1.23.2", True), ("0-7", "1.32.0", True), ("0-7", "1.23.2", False), ("0-3,5,8-11", "1.20.0", False)],
)
def test_only_an_old_onnx_runtime_with_cores_off_is_avoided(board, online, version, safe):
    board(online, version)
    assert (onnxruntime_loader.onnxruntime_problem() is None) == safe


def test_with_cores_off_numpy_runs_and_everything_else_explains(board, tmp_path, caplog):
    board("0-7", "1.23.2")
    for model in ("lite", write_summing_model(tmp_path / "large.onnx", macs_per_frame=10**9)):
        assert open_engine(model).backend == "numpy"
    assert "Using numpy, not onnx-cpu: only 8 of 12 cores" in caplog.text
    for backend, state in (("onnx-cpu", "warning"), ("onnx-cuda", "absent")):
        with pytest.raises(BackendError, match=r"8 of 12 cores.*--backend numpy.*nvpmodel"):
            open_engine("lite", backend)
        finding = self_test(backend, "lite")
        assert finding.state == state and "8 of 12 cores" in finding.detail
