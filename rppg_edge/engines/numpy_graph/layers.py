"""Products, convolutions, pools and norms. Parameters are named as ONNX names its inputs and attributes."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from rppg_edge.engines.numpy_graph.graph import Array

Sizes = Sequence[int]
_ALL = slice(None)

_MOST_WINDOW_VALUES = 1 << 22  # that a convolution copies at once


def gemm(a: Array, b: Array, c: Any = 0, *, alpha: float = 1, beta: float = 1, transA: int = 0, transB: int = 0) -> Any:
    return alpha * ((a.T if transA else a) @ (b.T if transB else b)) + beta * c


def _windows(
    x: Array,
    fill: float,
    *,
    kernel_shape: Sizes,
    strides: Sizes = (),
    pads: Sizes = (),
    dilations: Sizes = (),
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
) -> Array:
    """A view of (N, C, *sides) as (N, C, *kernel, *output sides)."""
    if ceil_mode or auto_pad not in ("NOTSET", "VALID"):
        raise ValueError("only explicit padding is supported")
    rank = len(kernel_shape)
    if any(pads):
        sides = list(zip(pads[:rank], x.shape[2:], pads[rank:], strict=True))
        padded = np.full((*x.shape[:2], *map(sum, sides)), fill, x.dtype)
        padded[(_ALL, _ALL, *(slice(before, before + side) for before, side, _ in sides))] = x
        x = padded
    x = np.ascontiguousarray(x)
    outputs, tap_bytes, output_bytes = [], [], []
    for axis, taps in enumerate(kernel_shape):
        stride, dilation = strides[axis] if strides else 1, dilations[axis] if dilations else 1
        outputs.append((x.shape[2 + axis] - (taps - 1) * dilation - 1) // stride + 1)
        tap_bytes.append(x.strides[2 + axis] * dilation)
        output_bytes.append(x.strides[2 + axis] * stride)
    shape = (*x.shape[:2], *kernel_shape, *outputs)
    return np.ndarray(shape, x.dtype, x.data, 0, (*x.strides[:2], *tap_bytes, *output_bytes))


def _by_channel(values: Array, rank: int) -> Array:
    return values.reshape((-1,) + (1,) * (rank - 2))


def conv(x: Array, weight: Array, bias: Array | None = None, *, group: int = 1, **geometry: Any) -> Array:
    geometry["kernel_shape"] = weight.shape[2:]
    windows = _windows(x, 0, **geometry)
    kernels = weight.reshape(group, len(weight) // group, -1)
    sides = windows.shape[x.ndim :]

    def convolve(part: Array) -> Any:
        return np.matmul(kernels, np.ascontiguousarray(part).reshape(len(x), group, kernels.shape[2], -1))

    if windows.size <= _MOST_WINDOW_VALUES:
        products = convolve(windows)
    else:
        parts = np.array_split(windows, min(sides[0], math.ceil(windows.size / _MOST_WINDOW_VALUES)), x.ndim)
        products = np.concatenate([convolve(part) for part in parts], -1)
    result: Array = products.reshape(len(x), len(weight), *sides)
    if bias is not None:
        result += _by_channel(bias, x.ndim)
    return result


def conv_transpose(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    *,
    group: int = 1,
    strides: Sizes = (),
    pads: Sizes = (),
    output_padding: Sizes = (),
    **geometry: Any,
) -> Array:
    """The convolution, with a mirrored kernel, of the input spread out among zeros."""
    axes = range(x.ndim - 2)
    ones, zeros = [1 for _ in axes], [0 for _ in axes]
    strides, pads, extra = strides or ones, pads or zeros * 2, output_padding or zeros
    reach = [(weight.shape[2 + n] - 1) * geometry.get("dilations", ones)[n] for n in axes]
    lengths = [(x.shape[2 + n] - 1) * strides[n] + 1 for n in axes]
    spread = np.zeros((*x.shape[:2], *(lengths[n] + 2 * reach[n] + extra[n] for n in axes)), x.dtype)
    spread[(_ALL, _ALL, *(slice(reach[n], reach[n] + lengths[n], strides[n]) for n in axes))] = x
    spread = spread[(_ALL, _ALL, *(slice(pads[n], -pads[len(axes) + n] or None) for n in axes))]
    kernels = weight.reshape(group, -1, *weight.shape[1:]).swapaxes(1, 2)
    kernels = np.flip(kernels.reshape(-1, *kernels.shape[2:]), tuple(2 + n for n in axes))
    return conv(spread, kernels, bias, group=group, **geometry)


def _pool(combine: np.ufunc, x: Array, fill: float, geometry: dict[str, Any]) -> Any:
    """Tap by tap, since NumPy reduces along short axes slowly."""
    windows = _windows(x, fill, **geometry)
    return reduce(combine, (windows[(_ALL, _ALL, *tap)] for tap in np.ndindex(*geometry["kernel_shape"])))


def max_pool(x: Array, *, storage_order: int = 0, **geometry: Any) -> Any:
    return _pool(np.maximum, x, -np.inf, geometry)


def average_pool(x: Array, *, count_include_pad: int = 0, **geometry: Any) -> Any:
    count = math.prod(geometry["kernel_shape"])
    if not count_include_pad and any(geometry.get("pads", ())):
        count = _pool(np.add, np.ones_like(x[:1, :1]), 0, geometry)
    return _pool(np.add, x, 0, geometry) / count


def _standardise(x: Array, first_axis: int, epsilon: float) -> Any:
    axes = tuple(range(first_axis % x.ndim, x.ndim))
    centred = x - x.mean(axes, keepdims=True)
    return centred / np.sqrt(np.square(centred).mean(axes, keepdims=True) + epsilon)


def layer_norm(
    x: Array, scale: Array, bias: Any = 0, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Any:
    return _standardise(x, axis, epsilon) * scale + bias


def instance_norm(x: Array, scale: Array, bias: Array, *, epsilon: float = 1e-5) -> Any:
    return _standardise(x, 2, epsilon) * _by_channel(scale, x.ndim) + _by_channel(bias, x.ndim)


def batch_norm(
    x: Array, scale: Array, bias: Array, mean: Array, variance: Array, *, epsilon: float = 1e-5, **_training: float
) -> Any:
    gain = scale / np.sqrt(variance + epsilon)
    return x * _by_channel(gain, x.ndim) + _by_channel(bias - mean * gain, x.ndim)
