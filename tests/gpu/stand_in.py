"""A stand-in for the `tensorrt` module, whose contexts compute with ONNX Runtime on the addresses they are given.

Those are device addresses where the stream is a real one. test_real_bindings.py holds every public name and
signature here to NVIDIA's own bindings. Like them, it reports failure by returning None or False.
"""

import ctypes
import json
from enum import IntEnum
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from tests.gpu.host_gpu import HostGpu

__version__ = "10.3.0"

# What tests set and read.
# `faults` maps "fold" or "plugin" to "wrong", "wrong in wide batches", "slow" or "unbuildable".
_lab = SimpleNamespace()


def _reset():
    _lab.__dict__.update(builds=[], faults={}, plugin_loaded=False, unloadable_builds=0, clock_s=0.0)


NetworkDefinitionCreationFlag = IntEnum("NetworkDefinitionCreationFlag", {"STRONGLY_TYPED": 1})
BuilderFlag = IntEnum("BuilderFlag", ["TF32"])
MemoryPoolType = IntEnum("MemoryPoolType", ["WORKSPACE"])
TensorIOMode = IntEnum("TensorIOMode", ["INPUT", "OUTPUT"])
ExecutionContextAllocationStrategy = IntEnum("ExecutionContextAllocationStrategy", ["STATIC", "USER_MANAGED"])


class ILogger:
    Severity = IntEnum("Severity", ["INTERNAL_ERROR", "ERROR", "WARNING"])

    def log(self, severity, msg):
        raise NotImplementedError


class IProgressMonitor:
    def phase_start(self, phase_name, parent_phase, num_steps):
        raise NotImplementedError

    def step_complete(self, phase_name, step):
        raise NotImplementedError

    def phase_finish(self, phase_name):
        raise NotImplementedError


class INetworkDefinition:
    @property
    def num_inputs(self):
        return len(self._model.graph.input)

    def get_input(self, index):
        entry = self._model.graph.input[index]
        return SimpleNamespace(name=entry.name, shape=_shape(entry))


class OnnxParser:
    num_errors = 0

    def __init__(self, network, logger):
        self._network = network

    def parse(self, model, path=None):
        self._network._model = parsed = onnx.load_from_string(model)
        onnx.load_external_data_for_model(parsed, str(Path(path).parent))
        self._network._form = "plugin" if any(node.domain for node in parsed.graph.node) else "fold"
        self.num_errors = int(self._network._form == "plugin" and not _lab.plugin_loaded)
        return not self.num_errors

    def get_error(self, index):
        return "Plugin not found"


class IOptimizationProfile:
    def set_shape(self, input, min, opt, max):
        assert min == opt == max
        self.__dict__.setdefault("_shapes", {})[input] = min


class ITimingCache:
    def serialize(self):
        return self._timings


class IBuilderConfig:
    progress_monitor = None

    def set_memory_pool_limit(self, pool, pool_size):
        assert pool_size > 0

    def clear_flag(self, flag):
        self._cleared = flag

    def add_optimization_profile(self, profile):
        self.__dict__.setdefault("_profiles", []).append(profile._shapes)
        return len(self._profiles) - 1

    def create_timing_cache(self, serialized_timing_cache):
        assert not serialized_timing_cache.replace(b"timed;", b""), "TensorRT may crash on a damaged cache"
        cache = ITimingCache()
        cache._timings = serialized_timing_cache
        return cache

    def set_timing_cache(self, cache, ignore_mismatch):
        self._cache = cache
        return True


class Builder:
    def __init__(self, logger):
        self._logger = logger

    def create_network(self, flags=0):
        assert flags == 1 << NetworkDefinitionCreationFlag.STRONGLY_TYPED
        return INetworkDefinition()

    def create_builder_config(self):
        return IBuilderConfig()

    def create_optimization_profile(self):
        return IOptimizationProfile()

    def build_serialized_network(self, network, config):
        assert config._cleared == BuilderFlag.TF32
        _lab.builds.append(SimpleNamespace(form=network._form, model=network._model, timings=config._cache._timings))
        config._cache._timings += b"timed;"
        config.progress_monitor.phase_start("Building engine", None, 1)
        assert config.progress_monitor.step_complete("Building engine", 0)
        config.progress_monitor.phase_finish("Building engine")
        fault = _lab.faults.get(network._form)
        if fault == "unbuildable":
            self._logger.log(ILogger.Severity.ERROR, "Could not find any implementation\nfor node 7")
            return None
        header = {"profiles": config._profiles, "form": network._form, "fault": fault, "build": len(_lab.builds)}
        return json.dumps(header).encode() + b"\n" + network._model.SerializeToString()


class Runtime:
    def __init__(self, logger):
        pass

    def deserialize_cuda_engine(self, serialized_engine):
        header, _, model = bytes(serialized_engine).partition(b"\n")
        engine = ICudaEngine()
        engine._plan = plan = SimpleNamespace(**json.loads(header))
        if plan.build <= _lab.unloadable_builds or (plan.form == "plugin" and not _lab.plugin_loaded):
            return None
        engine._model = onnx.load_from_string(model)
        engine._tensors = {entry.name: entry for entry in (*engine._model.graph.input, *engine._model.graph.output)}
        if plan.form == "plugin":
            _expand_plugin_nodes(engine._model)
        return engine


class ICudaEngine:
    device_memory_size_v2 = 1024

    @property
    def num_io_tensors(self):
        return len(self._tensors)

    @property
    def num_optimization_profiles(self):
        return len(self._plan.profiles)

    def get_tensor_name(self, index):
        return list(self._tensors)[index]

    def get_tensor_mode(self, name):
        return TensorIOMode.INPUT if name in self._plan.profiles[0] else TensorIOMode.OUTPUT

    def get_tensor_shape(self, name):
        return _shape(self._tensors[name])

    def get_tensor_dtype(self, name):
        return helper.tensor_dtype_to_np_dtype(self._tensors[name].type.tensor_type.elem_type)

    def get_tensor_profile_shape(self, name, profile_index):
        return [self._plan.profiles[profile_index][name]] * 3

    def create_execution_context(self, strategy=ExecutionContextAllocationStrategy.STATIC):
        context = IExecutionContext()
        context._engine, context._profile, context._run = self, self._plan.profiles[0], None
        context._shapes, context._addresses = {}, {}
        context._has_memory = strategy != ExecutionContextAllocationStrategy.USER_MANAGED
        return context


class IExecutionContext:
    def set_optimization_profile_async(self, profile_index, stream_handle):
        self._profile = self._engine._plan.profiles[profile_index]
        return True

    def set_device_memory(self, memory, size):
        self._has_memory = memory % 256 == 0 and size >= self._engine.device_memory_size_v2

    def set_input_shape(self, name, shape):
        self._shapes[name] = list(shape)
        return self._shapes[name] == self._profile[name]

    def set_tensor_address(self, name, memory):
        self._addresses[name] = memory
        return memory % 256 == 0

    def execute_async_v3(self, stream_handle):
        ready = self._shapes == self._profile and set(self._addresses) == set(self._engine._tensors)
        if not (ready and self._has_memory and stream_handle):
            return False
        host = HostGpu.open_gpus.get(stream_handle)
        if host is None:
            _require_context_of(stream_handle)
        self._run = self._run or self._compile(stream_handle if host is None else None)
        if host is None:
            self._run()
        else:
            host.queue.append(self._run)
        return True

    def _compile(self, stream):
        engine, batch = self._engine, self._shapes["frames"][0]
        options, run_options = onnxruntime.SessionOptions(), onnxruntime.RunOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        options.add_free_dimension_override_by_name("batch", batch)
        run_options.add_run_config_entry("disable_synchronize_execution_providers", "1")
        cuda = ("CUDAExecutionProvider", {"user_compute_stream": str(stream), "use_tf32": "0"})
        providers = [cuda if stream else "CPUExecutionProvider"]
        session = onnxruntime.InferenceSession(engine._model.SerializeToString(), options, providers)
        binding = session.io_binding()
        for name, address in self._addresses.items():
            bind = binding.bind_input if name in self._shapes else binding.bind_output
            shape = (batch, *engine.get_tensor_shape(name)[1:])
            bind(name, "cuda" if stream else "cpu", 0, engine.get_tensor_dtype(name).type, shape, address)
        fault, pulse = engine._plan.fault, self._addresses["pulse"]

        def run():
            session.run_with_iobinding(binding, run_options)
            _lab.clock_s += 0.005 if fault == "slow" else 0.001
            if fault == "wrong" or (fault == "wrong in wide batches" and batch > 1):
                ctypes.memset(pulse, 0, 4 * batch * engine.get_tensor_shape("pulse")[1])

        return run


def _shape(entry):
    return tuple(size.dim_value or -1 for size in entry.type.tensor_type.shape.dim)


def _require_context_of(stream):
    """TensorRT launches in whichever context is current."""
    from cuda.bindings import driver

    assert int(driver.cuCtxGetCurrent()[1]) == int(driver.cuStreamGetCtx(stream)[1])


def _expand_plugin_nodes(model):
    """Standard operators for what docs/plugin.md says that the node computes."""
    from benchmarks.gpu.tdconv_reference import unpack

    graph = model.graph
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    makers = {node.output[0]: node for node in graph.node}
    nodes = []
    for node in graph.node:
        if not node.domain:
            nodes.append(node)
            continue
        attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
        assert (attributes["plugin_version"], attributes["plugin_namespace"]) == (b"1", b"rppg_edge")
        grid = [attributes[axis] for axis in ("frames", "rows", "columns")]
        tokens, packed, bias, *residual = node.input
        assert attributes["has_residual"] == len(residual)
        ins, outs, name = constants[makers[tokens].input[1]][-1], len(constants[bias]), node.name
        arrays = {
            "grid": np.array([-1, *grid, ins]),
            "flat": np.array([-1, np.prod(grid), outs]),
            "weight": unpack(constants[packed], outs, ins),
            "bias": constants[bias].astype(np.float16),
        }
        graph.initializer.extend(numpy_helper.from_array(array, name + key) for key, array in arrays.items())
        steps = [
            ("Reshape", [name + "grid"], {}),
            ("Transpose", [], {"perm": [0, 4, 1, 2, 3]}),
            ("Conv", [name + "weight", name + "bias"], {"pads": [1] * 6}),
            ("Relu", [], {}),
            ("Transpose", [], {"perm": [0, 2, 3, 4, 1]}),
            ("Reshape", [name + "flat"], {}),
            ("Add" if residual else "Identity", residual, {}),
        ]
        values = [tokens, *(f"{name}step{n}" for n in range(len(steps) - 1)), node.output[0]]
        nodes += [
            helper.make_node(op, [values[n], *others], [values[n + 1]], **options)
            for n, (op, others, options) in enumerate(steps)
        ]
    expanded = [onnx.NodeProto.FromString(node.SerializeToString()) for node in nodes]
    del graph.node[:]
    graph.node.extend(expanded)
