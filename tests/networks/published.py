"""Random VideoMAE v2 weights of the tiny size in each published layout, and the encoder written out plainly."""

import math

import torch
from torch.nn import functional

WIDTH, DEPTH, HEADS, MLP = 64, 9, 4, 128


def native_weights(seed=0):
    generator = torch.Generator().manual_seed(seed)
    layers = {"patch_embed.proj": (WIDTH, 3, 2, 4, 4), "norm": (WIDTH,)}
    shapes = {}
    for block in (f"blocks.{index}" for index in range(DEPTH)):
        layers |= {f"{block}.norm1": (WIDTH,), f"{block}.norm2": (WIDTH,), f"{block}.attn.proj": (WIDTH, WIDTH)}
        layers |= {f"{block}.mlp.fc1": (MLP, WIDTH), f"{block}.mlp.fc2": (WIDTH, MLP)}
        shapes[f"{block}.attn.qkv.weight"] = (3 * WIDTH, WIDTH)
        shapes[f"{block}.attn.q_bias"] = shapes[f"{block}.attn.v_bias"] = (WIDTH,)
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    return {
        key: torch.randn(shape, generator=generator) / (1 if len(shape) == 1 else 8) for key, shape in shapes.items()
    }


def transformers_weights(native, bare_biases):
    names = {
        "patch_embed.proj": "embeddings.patch_embeddings.projection",
        "blocks": "encoder.layer",
        "norm1": "layernorm_before",
        "norm2": "layernorm_after",
        "attn.proj": "attention.output.dense",
        "mlp.fc1": "intermediate.dense",
        "mlp.fc2": "output.dense",
        "attn": "attention.attention",
    } | ({} if bare_biases else {"q_bias": "query.bias", "v_bias": "value.bias"})
    renamed = {}
    for key, tensor in native.items():
        for old, new in names.items():
            key = key.replace(old, new)
        if "qkv" in key:
            for name, part in zip(("query", "key", "value"), tensor.chunk(3), strict=True):
                renamed[key.replace("qkv", name)] = part.clone()
        else:
            renamed[f"layer{key}" if key.startswith("norm.") else key] = tensor
    return renamed


def encode(weights, windows):
    def linear(name, x):
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def norm(name, x):
        return functional.layer_norm(x, (WIDTH,), weights[f"{name}.weight"], weights[f"{name}.bias"], 1e-6)

    kernel, bias = weights["patch_embed.proj.weight"], weights["patch_embed.proj.bias"]
    x = functional.conv3d(windows.permute(0, 4, 1, 2, 3), kernel, bias, stride=(2, 4, 4)).flatten(2).transpose(1, 2)
    waves = (math.sin, math.cos)
    x = x + torch.tensor([[waves[i % 2](n / 1e4 ** (i // 2 * 2 / WIDTH)) for i in range(WIDTH)] for n in range(128)])
    for block in (f"blocks.{index}" for index in range(DEPTH)):
        q, k, v = (norm(f"{block}.norm1", x) @ weights[f"{block}.attn.qkv.weight"].T).chunk(3, 2)
        parts = (q + weights[f"{block}.attn.q_bias"], k, v + weights[f"{block}.attn.v_bias"])
        heads = zip(*(part.chunk(HEADS, 2) for part in parts), strict=True)
        mixed = [(q @ k.mT / math.sqrt(WIDTH / HEADS)).softmax(2) @ v for q, k, v in heads]
        x = x + linear(f"{block}.attn.proj", torch.cat(mixed, 2))
        x = x + linear(f"{block}.mlp.fc2", functional.gelu(linear(f"{block}.mlp.fc1", norm(f"{block}.norm2", x))))
    return norm("norm", x)
