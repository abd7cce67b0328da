"""As much of Thrift's compact encoding as a Parquet page's header and a small footer need.

A struct is a dict from field numbers to values.
"""

from typing import Any, BinaryIO

_TRUE, _FALSE, _INT32, _INT64, _TEXT, _LIST, _STRUCT = 1, 2, 5, 6, 8, 9, 12


class Int64(int):
    """A number in a field of 64 bits. A plain int has 32."""


_TYPE_CODES = {int: _INT32, Int64: _INT64, bytes: _TEXT, list: _LIST, dict: _STRUCT}


def read_struct(file: BinaryIO) -> dict[int, Any]:
    """Read a struct that holds only integers, booleans and other such structs."""
    fields: dict[int, Any] = {}
    number = 0
    while start := _read_byte(file):
        step, type_code = divmod(start, 16)
        number = number + step if step else _read_integer(file)
        if type_code in (_TRUE, _FALSE):
            fields[number] = type_code == _TRUE
        elif type_code in (_INT32, _INT64):
            fields[number] = _read_integer(file)
        elif type_code == _STRUCT:
            fields[number] = read_struct(file)
        else:
            raise ValueError(f"a page's header has a field of the unexpected type {type_code}")
    return fields


def _read_byte(file: BinaryIO) -> int:
    return int.from_bytes(file.read(1))


def _read_integer(file: BinaryIO) -> int:
    """Seven bits to a byte, lowest first. The lowest bit of all is the sign."""
    bits = shift = 0
    while (byte := _read_byte(file)) >= 128:
        bits |= (byte - 128) << shift
        shift += 7
    bits |= byte << shift
    return (bits >> 1) ^ -(bits & 1)


def encoded(value: Any) -> bytes:
    """No number may be negative, no list empty or longer than 14, and no field's number above 15."""
    if isinstance(value, dict):
        steps = (after - before for before, after in zip([0, *value], value, strict=False))
        fields = zip(steps, value.values(), strict=True)
        return b"".join(_start(step, item) + encoded(item) for step, item in fields) + b"\0"
    if isinstance(value, list):
        return _start(len(value), value[0]) + b"".join(map(encoded, value))
    if isinstance(value, bytes):
        return _unsigned(len(value)) + value
    return _unsigned(2 * value)


def _start(count: int, value: Any) -> bytes:
    return bytes([16 * count + _TYPE_CODES[type(value)]])


def _unsigned(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([128 + number % 128]) + _unsigned(number // 128)
