"""ONNX's operators from opset 18 on that pulse networks use. None changes its inputs, so results may be views.

Inputs are positional and attributes are keywords, so an attribute that is not understood raises TypeError.
"""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from rppg_edge.engines.numpy_graph import layers
from rppg_edge.engines.numpy_graph.graph import Array, computed_type

# Abramowitz and Stegun's formula 7.1.26, which is within 1.5e-7 of erf.
_ERF_SCALE, _ERF_TERMS = 0.3275911, (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592)
_ZERO = np.zeros(1, np.float32)


def _erf(x: Array) -> Any:
    t = 1 / (1 + _ERF_SCALE * np.abs(x))
    return np.sign(x) * (1 - reduce(lambda total, term: (total + term) * t, _ERF_TERMS, 0 * t) * np.exp(-x * x))


def _gelu(x: Array, *, approximate: str = "none") -> Any:
    curve = np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)) if approximate == "tanh" else _erf(x / math.sqrt(2))
    return 0.5 * x * (1 + curve)


def _softmax(x: Array, *, axis: int = -1) -> Any:
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def _divide(a: Array, b: Array) -> Any:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _clip(x: Array, least: Array | None = None, most: Array | None = None) -> Any:
    x = x if least is None else np.maximum(x, least)
    return x if most is None else np.minimum(x, most)


def _where(condition: Array, a: Array, b: Array) -> Any:
    """With one row, `active` and `reset` are single flags, and choosing by them copies nothing."""
    if condition.size == 1:
        chosen, other = (a, b) if condition.item() else (b, a)
        if chosen.ndim >= condition.ndim and (
            chosen.shape == other.shape or (other.size == 1 and other.ndim <= chosen.ndim)
        ):
            return chosen
    return np.where(condition, a, b)


def _reduce(
    function: Any, x: Array, axes: Array | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Any:
    if axes is None or not axes.size:
        return x if noop_with_empty_axes else function(x, keepdims=bool(keepdims))
    return function(x, axis=tuple(axes.tolist()), keepdims=bool(keepdims))


def _reshape(x: Array, shape: Array, *, allowzero: int = 0) -> Array:
    sizes = shape.tolist()
    if 0 in sizes and not allowzero:
        sizes = [size or x.shape[axis] for axis, size in enumerate(sizes)]
    return x.reshape(sizes)


def _slice(x: Array, starts: Array, ends: Array, axes: Array | None = None, steps: Array | None = None) -> Array:
    index = [slice(None)] * x.ndim
    for n in range(len(starts)):
        part = slice(starts.item(n), ends.item(n), None if steps is None else steps.item(n))
        index[n if axes is None else axes.item(n)] = part
    return x[tuple(index)]


def _split(x: Array, sizes: Array | None = None, *, axis: int = 0, num_outputs: int = 1) -> list[Array]:
    before, parts, first = (slice(None),) * (axis % x.ndim), [], 0
    for size in [-(-x.shape[axis] // num_outputs)] * num_outputs if sizes is None else sizes.tolist():
        parts.append(x[(*before, slice(first, first + size))])
        first += size
    return parts


def _pad(x: Array, pads: Array, fill: Array | None = None, axes: Array | None = None, *, mode: Any = "constant") -> Any:
    widths = np.zeros((x.ndim, 2), int)
    widths[slice(None) if axes is None else axes] = pads.reshape(2, -1).T
    if mode == "constant":
        return np.pad(x, widths, constant_values=0 if fill is None else fill.item())
    return np.pad(x, widths, mode)


def _resize(
    x: Array,
    _region: Array | None = None,
    scales: Array | None = None,
    sizes: Array | None = None,
    *,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    **options: Any,
) -> Array:
    if mode not in ("nearest", "linear") or options.get("antialias") or options.get("axes"):
        raise ValueError("only plain nearest and linear resizing are supported")
    for axis, old in enumerate(x.shape):
        scale = sizes.item(axis) / old if sizes is not None else np.asarray(scales).item(axis)
        new = sizes.item(axis) if sizes is not None else math.floor(old * scale)
        if new == old:
            continue
        index = np.arange(new)
        centred = (index + 0.5) / scale - 0.5
        places = {
            "half_pixel": centred,
            "pytorch_half_pixel": centred * (new > 1),
            "asymmetric": index / scale,
            "align_corners": index * (old - 1) / max(new - 1, 1),
        }[coordinate_transformation_mode].clip(0, old - 1)
        if mode == "nearest":
            nearest = {"floor": np.floor(places), "round_prefer_floor": np.ceil(places - 0.5)}[nearest_mode]
            x = x.take(nearest.astype(int), axis)
        else:
            share = (places % 1).astype(x.dtype).reshape(-1, *[1] * (x.ndim - axis - 1))
            x = x.take(places.astype(int), axis) * (1 - share) + x.take(np.ceil(places).astype(int), axis) * share
    return x


def _constant(*, value: Any = None, value_int: Any = None, value_ints: Any = None, **floats: Any) -> Any:
    if floats:
        return np.array(floats.popitem()[1], np.float32)
    return value if value is not None else np.array(value_int if value_ints is None else value_ints, np.int64)


OPERATORS: dict[str, Callable[..., Any]] = {
    "Abs": np.abs,
    "Add": np.add,
    "And": np.logical_and,
    "AveragePool": layers.average_pool,
    "BatchNormalization": layers.batch_norm,
    "Cast": lambda x, *, to, saturate=1: x.astype(computed_type(to), copy=False),
    "CastLike": lambda x, like, *, saturate=1: x.astype(like.dtype, copy=False),
    "Clip": _clip,
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "Constant": _constant,
    "ConstantOfShape": lambda shape, *, value=_ZERO: np.full(shape, value.item(), value.dtype),
    "Conv": layers.conv,
    "ConvTranspose": layers.conv_transpose,
    "Div": _divide,
    "Elu": lambda x, *, alpha=1.0: np.maximum(x, 0) + alpha * (np.exp(np.minimum(x, 0)) - 1),
    "Equal": np.equal,
    "Erf": _erf,
    "Exp": np.exp,
    "Expand": lambda x, shape: np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(shape.tolist()))),
    "Flatten": lambda x, *, axis=1: x.reshape(math.prod(x.shape[:axis]), -1),
    "Gather": lambda x, indices, *, axis=0: x.take(indices, axis),
    "Gelu": _gelu,
    "Gemm": layers.gemm,
    "GlobalAveragePool": lambda x: x.mean(tuple(range(2, x.ndim)), keepdims=True),
    "Greater": np.greater,
    "Identity": lambda x: x,
    "InstanceNormalization": layers.instance_norm,
    "LayerNormalization": layers.layer_norm,
    "LeakyRelu": lambda x, *, alpha=0.01: np.where(x > 0, x, alpha * x),
    "Less": np.less,
    "Log": np.log,
    "MatMul": np.matmul,
    "Max": lambda *parts: reduce(np.maximum, parts),
    "MaxPool": layers.max_pool,
    "Min": lambda *parts: reduce(np.minimum, parts),
    "Mul": np.multiply,
    "Neg": np.negative,
    "Not": np.logical_not,
    "Or": np.logical_or,
    "Pad": _pad,
    "Pow": lambda x, power: x ** (power.item() if power.ndim == 0 else power.astype(x.dtype)),
    "Reciprocal": np.reciprocal,
    "ReduceL2": lambda x, *axes, **options: np.sqrt(_reduce(np.sum, x * x, *axes, **options)),
    "ReduceMax": partial(_reduce, np.max),
    "ReduceMean": partial(_reduce, np.mean),
    "ReduceMin": partial(_reduce, np.min),
    "ReduceProd": partial(_reduce, np.prod),
    "ReduceSum": partial(_reduce, np.sum),
    "Relu": lambda x: np.maximum(x, 0),
    "Reshape": _reshape,
    "Resize": _resize,
    "Shape": lambda x, *, start=0, end=None: np.array(x.shape[start:end], np.int64),
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Slice": _slice,
    "Softmax": _softmax,
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Split": _split,
    "Sqrt": np.sqrt,
    "Squeeze": lambda x, axes=None: x.squeeze(None if axes is None else tuple(axes.tolist())),
    "Sub": np.subtract,
    "Tanh": np.tanh,
    "Tile": np.tile,
    "Transpose": lambda x, *, perm=None: x.transpose(perm),
    "Unsqueeze": lambda x, axes: np.expand_dims(x, tuple(axes.ravel().tolist())),
    "Where": _where,
}
