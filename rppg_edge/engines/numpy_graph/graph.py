"""Reads an ONNX file's nodes and weights. The numbers in brackets are the fields of onnx.proto."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rppg_edge.engines.protobuf import Message, integers, parse

Array = NDArray[Any]

_STORED_TYPES = {1: "<f4", 2: "u1", 3: "i1", 6: "<i4", 7: "<i8", 9: "?", 10: "<f2", 11: "<f8"}


@dataclass(frozen=True)
class Node:
    operator: str
    inputs: list[str]  # an optional one that is left out has an empty name
    outputs: list[str]
    attributes: dict[str, Any]


@dataclass(frozen=True)
class Graph:
    nodes: list[Node]  # each after those that it reads
    weights: dict[str, Array]
    inputs: dict[str, Array]  # zeros, for one row


def computed_type(onnx_type: int) -> np.dtype[Any]:
    """FP16 is widened, as ONNX Runtime does on a CPU: NumPy has no fast arithmetic for it."""
    stored = np.dtype(_STORED_TYPES[onnx_type])
    return np.dtype(np.float32) if stored == np.float16 else stored


def read_graph(path: Path) -> Graph:
    graph = parse(parse(path.read_bytes())[7][0])
    weights = {_text(tensor[8]): _array(tensor, path.parent) for tensor in map(parse, graph[5])}
    inputs = {_text(entry[1]): entry for entry in map(parse, graph[11])}
    return Graph(
        [_node(parse(node), path.parent) for node in graph[1]],
        weights,
        {name: _zeros(entry) for name, entry in inputs.items() if name not in weights},
    )


def _text(field: list[bytes]) -> str:
    return b"".join(field).decode()


def _node(node: Message, folder: Path) -> Node:
    attributes = {_text(entry[1]): _attribute(entry, folder) for entry in map(parse, node[5])}
    operator = ".".join(filter(None, (_text(node[7]), _text(node[4]))))
    return Node(operator, [name.decode() for name in node[1]], [name.decode() for name in node[2]], attributes)


def _attribute(entry: Message, folder: Path) -> Any:
    floats = np.frombuffer(b"".join(entry[2] + entry[7]), "<f4").tolist()
    match entry[20][0]:
        case 1:
            return floats[0] if floats else 0.0
        case 2:
            return entry[3][0] if entry[3] else 0
        case 3:
            return _text(entry[4])
        case 4:
            return _array(parse(entry[5][0]), folder)
        case 6:
            return floats
        case 7:
            return integers(entry[8])
    return None  # such as a branch's graph, whose operator is refused by its name


def _array(tensor: Message, folder: Path) -> Array:
    shape, stored = integers(tensor[1]), np.dtype(_STORED_TYPES[tensor[2][0]])
    if place := {_text(entry[1]): _text(entry[2]) for entry in map(parse, tensor[13])}:
        side_file = folder / Path(place["location"]).name
        values = np.fromfile(side_file, stored, math.prod(shape), offset=int(place.get("offset", 0)))
    elif numbers := integers(tensor[5] + tensor[7]):
        values = np.array(numbers, "<u2").view(stored) if stored == np.float16 else np.array(numbers, stored)
    else:
        values = np.frombuffer(b"".join(tensor[9] + tensor[4] + tensor[10]), stored)
    return values.reshape(shape).astype(computed_type(tensor[2][0]), copy=False)


def _zeros(entry: Message) -> Array:
    tensor_type = parse(parse(entry[2][0])[1][0])
    sizes = [parse(axis)[1] for axis in parse(tensor_type[2][0])[1]]
    return np.zeros([size[0] if size else 1 for size in sizes], computed_type(tensor_type[1][0]))
