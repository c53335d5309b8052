"""Enough of protobuf's wire format to read an ONNX file without the `onnx` package. Damage raises ValueError."""

import io
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, BinaryIO

_VARINT, _SIZED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}  # by wire type

Message = dict[int, list[Any]]  # by field number; a missing field is empty


def walk(file: BinaryIO, end: int) -> Iterator[tuple[int, int, bool]]:
    """Yield each field's number, its value or else its size, and whether it is a size. `file` is then at its bytes."""
    while file.tell() < end:
        number, wire_type = divmod(_read_varint(file), 8)
        if not number or wire_type not in (_VARINT, _SIZED, *_FIXED_BYTES):
            raise ValueError("not a protobuf message")
        value = _FIXED_BYTES.get(wire_type) or _read_varint(file)
        sized = wire_type != _VARINT
        following = file.tell() + (value if sized else 0)
        if following > end:
            raise ValueError("cut short")
        yield number, value, sized
        file.seek(following)


def parse(data: bytes) -> Message:
    """Whole numbers as signed integers, and everything else as bytes."""
    file, message = io.BytesIO(data), defaultdict[int, list[Any]](list)
    for number, value, sized in walk(file, len(data)):
        message[number].append(file.read(value) if sized else _signed(value))
    return message


def integers(values: list[Any]) -> list[int]:
    """A repeated field's numbers, which a writer may or may not have packed into bytes."""
    numbers = []
    for value in values:
        if isinstance(value, int):
            numbers.append(value)
            continue
        file = io.BytesIO(value)
        while file.tell() < len(value):
            numbers.append(_signed(_read_varint(file)))
    return numbers


def _signed(value: int) -> int:
    return value - (value >> 63 << 64)


def _read_varint(file: BinaryIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        if not (byte := file.read(1)):
            break
        value |= (byte[0] & 127) << shift
        if byte[0] < 128:
            return value
    raise ValueError("unfinished number")
