"""Just enough protobuf and snappy to send Prometheus samples."""

import struct

import requests

HEADERS = {
    "Content-Encoding": "snappy",
    "Content-Type": "application/x-protobuf",
    "X-Prometheus-Remote-Write-Version": "0.1.0",
}


def send(url, samples_by_labels):
    """Each key is a sorted tuple of label pairs, and each value a list of milliseconds and numbers, oldest first."""
    message = b"".join(_field(1, _series(labels, samples)) for labels, samples in samples_by_labels.items())
    if message:
        reply = requests.post(f"{url}/api/v1/write", _snappy(message), headers=HEADERS, timeout=30)
        assert reply.ok, reply.text


def _series(labels, samples):
    named = (_field(1, _field(1, name.encode()) + _field(2, value.encode())) for name, value in labels)
    timed = (_field(2, b"\x09" + struct.pack("<d", value) + b"\x10" + _varint(at)) for at, value in samples)
    return b"".join([*named, *timed])


def _field(number, content):
    return _varint(number << 3 | 2) + _varint(len(content)) + content


def _varint(number):
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])


def _snappy(data):
    """One literal, with a four-byte length: valid, though it compresses nothing."""
    return _varint(len(data)) + b"\xfc" + struct.pack("<I", len(data) - 1) + data
