"""A step graph simple enough to know by heart: each sample is the sum of all frames' means since the reset."""

from dataclasses import replace

import numpy as np
import onnx

from rppg_edge.engines.check import check_stream
from rppg_edge.engines.manifest import METADATA_KEY, Manifest, StreamSpec, compute_checksum

SPEC = StreamSpec(30.0, 8, 1.0, 1, 0)
_TEXT = """
<ir_version: 10, opset_import: ["" : 18]>
step (float[batch,1,8,8,3] frames, bool[batch] active, bool[batch] reset, float[batch] "state.sum")
    => (float[batch,1] pulse, float[batch] "next.sum")
<int64[4] inner = {1, 2, 3, 4}, int64[1] last = {1}, float zero = {0}, float gain = {GAIN}>
{
    mean = ReduceMean <keepdims = 0> (frames, inner)
    scaled = Mul(mean, gain)
    before = Where(reset, zero, "state.sum")
    total = Add(before, scaled)
    "next.sum" = Where(active, total, "state.sum")
    pulse = Unsqueeze(total, last)
}
"""


def write_summing_model(path, gain=1.0, **changes):
    model = onnx.parser.parse_model(_TEXT.replace("GAIN", str(gain)))
    onnx.save(model, path)
    known = np.cumsum([frames.mean(dtype=float) for frames in check_stream(SPEC, 16)])
    manifest = Manifest("sum", SPEC, known_pulse=tuple(known), checksum=compute_checksum(path, None))
    onnx.helper.set_model_props(model, {"author": "test", METADATA_KEY: replace(manifest, **changes).to_json()})
    onnx.save(model, path)
    return path


def grey(level):
    return np.full(SPEC.step_shape, level, np.float32)
