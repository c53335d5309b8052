import os
import subprocess
from pathlib import Path

import pytest

from rppg_edge.errors import BackendError
from rppg_edge.support.cmake import find_cmake
from rppg_plugin import SOURCE_DIR
from rppg_plugin.build import build_kernel, build_plugin
from rppg_plugin.toolchain import find_nvcc

_ROOTS = [Path(root) for root in os.environ.get("RPPG_EDGE_TEST_TENSORRT_ROOTS", "").split(os.pathsep) if root]


@pytest.fixture(scope="session")
def nvcc():
    try:
        find_cmake()
        return find_nvcc()
    except BackendError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def gpu_arch():
    import torch

    if not torch.cuda.is_available() or torch.cuda.get_device_capability() < (8, 0):
        pytest.skip("needs a GPU from sm_80 on, and torch built for CUDA")
    return "{}{}".format(*torch.cuda.get_device_capability())


@pytest.fixture(scope="session")
def gpu_library(gpu_arch, nvcc, tmp_path_factory):
    return build_kernel(tmp_path_factory.mktemp("kernel"), [gpu_arch])


@pytest.fixture(scope="session", params=_ROOTS or [None], ids=lambda root: root and root.name)
def tensorrt_root(request):
    if request.param is None:
        pytest.skip("set RPPG_EDGE_TEST_TENSORRT_ROOTS to folders with TensorRT's include/, joined by colons")
    return request.param


@pytest.fixture(scope="session")
def plugin_builder(tensorrt_root, nvcc, tmp_path_factory):
    """Builds into a cache of its own, so that other tests still find no plugin."""

    def build(arch):
        folder = tmp_path_factory.mktemp("plugin")
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("XDG_CACHE_HOME", str(folder))
            return build_plugin(folder, [arch], tensorrt_root)

    return build


@pytest.fixture(scope="session")
def compile_program(nvcc, tmp_path_factory):
    def compile_(name, *options):
        program = tmp_path_factory.mktemp("program") / name
        source = Path(__file__).parent / "native" / f"{name}.cpp"
        subprocess.run([nvcc, "-std=c++17", "-I", SOURCE_DIR / "kernel", source, *options, "-o", program], check=True)
        return program

    return compile_
