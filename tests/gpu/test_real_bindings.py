"""NVIDIA's own code, as far as it runs without a GPU."""

import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

_PACKAGES = {"tensorrt_rtx": "tensorrt-rtx-cu13", "tensorrt_bindings": "--no-deps tensorrt-cu12-bindings==10.3.0"}


def require(module):
    if not (spec := find_spec(module)):
        pytest.skip(f"needs `pip install {_PACKAGES[module]}`")
    return Path(spec.origin).parent


def run(*arguments, **environment):
    command = [sys.executable, "-m", "tests.gpu.real_bindings", *arguments]
    root = Path(__file__).parents[2]
    child = subprocess.run(command, cwd=root, env=os.environ | environment, capture_output=True, text=True)
    assert child.returncode == 0, child.stdout + child.stderr
    return child.stdout


def test_nvidias_parser_and_builder_accept_every_fp16_graph(model, tmp_path):
    """The shipped FP32 file goes through the product's own conversion."""
    require("tensorrt_rtx")
    paths = [model(name) for name in ("lite", "up-phys", "tda-phys")]
    output = run("build", "tensorrt_rtx", tmp_path / "timings", *paths)
    plan_bytes = dict(re.findall(r"^built (\S+) (\d+)$", output, re.MULTILINE))
    assert all(int(plan_bytes[path.name]) > 10_000 for path in paths)
    assert re.search(r"TensorRT could not read .*\(.*pars.*\); export the model again", output, re.IGNORECASE)


def test_the_stand_in_has_the_signatures_of_tensorrt_rtx():
    require("tensorrt_rtx")
    assert "matches IExecutionContext execute_async_v3" in run("compare", "tensorrt_rtx")


def test_the_stand_in_has_the_signatures_of_standard_tensorrt(tmp_path):
    """Its bindings install without its libraries, and import against empty ones."""
    bindings = require("tensorrt_bindings") / "tensorrt.so"
    if not (shutil.which("cc") and shutil.which("nm")):
        pytest.skip("needs a C compiler and nm")
    needed = subprocess.check_output(["nm", "--dynamic", "--undefined-only", bindings], text=True)
    source = "".join(f"void {name}() {{}}" for name in re.findall(r"U ((?:create|get|init)[A-Z]\w+)$", needed, re.M))
    for library in set(re.findall(rb"libnv\w+\.so\.\d+", bindings.read_bytes())):
        command = ["cc", "-shared", "-x", "c", "-", "-o", tmp_path / library.decode()]
        subprocess.run(command, input=source, text=True, check=True)
    output = run("compare", "tensorrt_bindings", LD_LIBRARY_PATH=str(tmp_path))
    assert "matches IExecutionContext execute_async_v3" in output
