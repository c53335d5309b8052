import os
import sys

import pytest
from filelock import FileLock

from rppg_edge.engines.cuda import device, probe
from rppg_edge.engines.cuda.plugin import library
from rppg_edge.engines.select import find_model
from tests.gpu import stand_in
from tests.gpu.host_gpu import HostGpu


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """Exports each architecture once, at a small size and with random weights. "lite" is the shipped FP32 file."""
    folder = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        folder = folder.parent  # which this run's workers share

    def find(name):
        if name == "lite":
            return find_model(name)
        with FileLock(folder / f"{name}.lock"):
            if not (path := folder / f"{name}.onnx").exists():
                export(name, path)
        return path

    def export(name, path):
        import torch

        from rppg_export.exporter import write_step_graph
        from rppg_training.networks.tda_phys import TdaPhys, TdaPhysConfig
        from rppg_training.networks.up_phys import UpPhys, UpPhysConfig

        torch.manual_seed(0)
        network = {
            "up-phys": lambda: UpPhys(UpPhysConfig(crop_px=32, width=16)),
            "tda-phys": lambda: TdaPhys(TdaPhysConfig("tiny", adapters=3)),
        }[name]()
        for name_in_network, weight in network.named_parameters():
            if name_in_network.endswith("norm.bias"):  # zero in a new network, which would hide a lost bias
                weight.data.normal_(0, 0.2)
        write_step_graph(network.eval(), path, "fp16", "unused.weights")

    return find


@pytest.fixture(scope="session")
def cuda():
    if problem := probe.onnx_cuda_problem():
        pytest.skip(problem)
    import onnxruntime

    onnxruntime.preload_dlls()


@pytest.fixture
def host_gpu(monkeypatch):
    monkeypatch.setattr(device, "Gpu", HostGpu)
    monkeypatch.setattr(device, "driver_problem", lambda: None)
    monkeypatch.setattr(HostGpu, "open_gpus", {})
    return HostGpu


@pytest.fixture
def lab(monkeypatch, tmp_path):
    """The stand-in as `tensorrt`, with an empty cache. It has no plugin until `lab.install_plugin()`."""

    def install_plugin(content=b"a library"):
        (tmp_path / "plugin.so").write_bytes(content)
        monkeypatch.setenv("RPPG_EDGE_PLUGIN", str(tmp_path / "plugin.so"))

    stand_in._reset()
    stand_in._lab.install_plugin = install_plugin
    monkeypatch.setitem(sys.modules, "tensorrt", stand_in)
    monkeypatch.setattr(library, "load_plugin", lambda *_: setattr(stand_in._lab, "plugin_loaded", True))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("RPPG_EDGE_PLUGIN", raising=False)
    return stand_in._lab


@pytest.fixture(
    params=[
        pytest.param(("tensorrt", "host_gpu", "lab"), id="stand-in-on-host"),
        pytest.param(("tensorrt", "cuda", "lab"), id="stand-in-on-gpu", marks=pytest.mark.gpu),
        pytest.param(("tensorrt", "real_tensorrt"), id="tensorrt", marks=pytest.mark.gpu),
        pytest.param(("onnx-cuda", "cuda"), id="onnx-cuda", marks=pytest.mark.gpu),
    ]
)
def backend(request):
    name, *fixtures = request.param
    for fixture in fixtures:
        request.getfixturevalue(fixture)
    return name


@pytest.fixture
def real_tensorrt():
    if problem := probe.tensorrt_problem():
        pytest.skip(problem)
