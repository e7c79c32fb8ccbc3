"""Prometheus's remote write 1.0, as bytes."""

import struct
from collections.abc import Iterator, Mapping, Sequence

import cramjam

Labels = tuple[tuple[str, str], ...]  # Sorted by name, with no empty value.
Point = tuple[int, float | None]  # Milliseconds, and a value. None ends the series.
Timelines = Mapping[Labels, Sequence[Point]]  # Each one oldest first.

HEADERS = {
    "Content-Encoding": "snappy",
    "Content-Type": "application/x-protobuf",
    "X-Prometheus-Remote-Write-Version": "0.1.0",
}
MAX_REQUEST_BYTES = 2**20  # Before compression. Prometheus 3 refuses 32 MiB, and proxies often much less.

# Receivers tell this NaN from any other by its bits, which a float need not keep.
_STALE_MARKER = struct.pack("<Q", 0x7FF0000000000002)


def requests(timelines: Timelines) -> Iterator[tuple[Timelines, bytes]]:
    """Share the series out among requests, and yield those of each with its body."""
    part: dict[Labels, Sequence[Point]] = {}
    message = bytearray()
    for labels, points in timelines.items():
        encoded = _field(1, _series(labels, points))
        if part and len(message) + len(encoded) > MAX_REQUEST_BYTES:
            yield part, _compressed(message)
            part, message = {}, bytearray()
        part[labels] = points
        message += encoded
    if part:
        yield part, _compressed(message)


def _series(labels: Labels, points: Sequence[Point]) -> bytes:
    named = (_field(1, _field(1, name.encode()) + _field(2, value.encode())) for name, value in labels)
    timed = (_field(2, b"\x09" + _double(value) + b"\x10" + _varint(at)) for at, value in points)
    return b"".join([*named, *timed])


def _double(value: float | None) -> bytes:
    return _STALE_MARKER if value is None else struct.pack("<d", value)


def _field(number: int, content: bytes) -> bytes:
    return bytes([number << 3 | 2]) + _varint(len(content)) + content


def _varint(number: int) -> bytes:
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def _compressed(message: bytearray) -> bytes:
    return bytes(cramjam.snappy.compress_raw(message))  # Plain `compress` is the framed format, which gets a 400.
