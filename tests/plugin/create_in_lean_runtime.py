"""Loads the plugin and creates it as the ONNX parser would. A process of its own keeps TensorRT out of the tests'."""

import ctypes
import json
import sys
from pathlib import Path

import numpy as np
import tensorrt_lean_bindings as trt

from rppg_edge.engines.cuda.plugin.library import load_plugin
from rppg_edge.errors import BackendError

library, op_type, attributes = Path(sys.argv[1]), sys.argv[2], json.loads(sys.argv[3])
report = {
    "built_for": ctypes.CDLL(str(library)).rppg_plugin_tensorrt_major(),
    "runtime": int(trt.__version__.split(".")[0]),
    "created": {},
}
try:
    load_plugin(trt, library)
    load_plugin(trt, library)
except BackendError as error:
    report["refusal"] = str(error)
else:
    creator = trt.get_plugin_registry().get_creator(
        op_type, attributes["plugin_version"], attributes["plugin_namespace"]
    )
    for dtype, field_type in (("int32", trt.PluginFieldType.INT32), ("int64", trt.PluginFieldType.INT64)):
        values = {field.name: np.array([attributes[field.name]], dtype) for field in creator.field_names}
        fields = [trt.PluginField(name, value, field_type) for name, value in values.items()]
        plugin = creator.create_plugin("layer", trt.PluginFieldCollection(fields), trt.TensorRTPhase.BUILD)
        report["created"][dtype] = plugin.get_capability_interface(trt.PluginCapabilityType.CORE).plugin_name
print(json.dumps(report))
