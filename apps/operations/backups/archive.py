"""The backup file: a header, then frames of compressed JSON, each vouched for in its place, then an end mark."""

import hashlib
import json
import secrets
import struct
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain, count
from pathlib import Path
from typing import IO, Any, Self

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

from apps.core.errors import Refusal
from apps.operations.backups.schema import Migrations

Record = dict[str, Any]

FORMAT = 1
_NAME = b"gShare backup"
_SIGNATURE = _NAME + b"\r\n\0"  # Whatever converts line endings changes this.
_HEADER = struct.Struct(">16sH?16s")  # The signature, the format, whether it is encrypted, and a salt.
_LENGTH = struct.Struct(">I")
_MOST_FRAME_BYTES = 256 * 2**20
_END: Record = {"end": True}

_CUT_SHORT = "The backup is cut short. Copy it again, or use another."
_DAMAGED = "The backup is damaged. Copy it again, or use another."


class BadBackup(Refusal):
    code = "bad_backup"


class _Checksums:
    def __init__(self, header: bytes) -> None:
        self._header = header

    def wrap(self, number: int, data: bytes) -> bytes:
        return self._digest(number, data) + data

    def unwrap(self, number: int, frame: bytes) -> bytes:
        if frame[:32] != self._digest(number, data := frame[32:]):
            raise BadBackup(_DAMAGED)
        return data

    def _digest(self, number: int, data: bytes) -> bytes:
        return hashlib.sha256(self._header + number.to_bytes(12) + data).digest()


class _Encryption:
    """The salt gives each file its own key, so a frame's number can be its nonce."""

    def __init__(self, header: bytes, passphrase: str) -> None:
        *_, salt = _HEADER.unpack(header)
        key = Scrypt(salt, length=32, n=2**15, r=8, p=3).derive(passphrase.encode(errors="surrogateescape"))
        self._header, self._cipher = header, AESGCM(key)

    def wrap(self, number: int, data: bytes) -> bytes:
        return self._cipher.encrypt(number.to_bytes(12), data, self._header)

    def unwrap(self, number: int, frame: bytes) -> bytes:
        try:
            return self._cipher.decrypt(number.to_bytes(12), frame, self._header)
        except InvalidTag:
            raise BadBackup(_DAMAGED if number else "The passphrase is wrong, or the backup is damaged.") from None


def write(file: IO[bytes], records: Iterable[Record], *, passphrase: str = "") -> None:
    header = _HEADER.pack(_SIGNATURE, FORMAT, bool(passphrase), secrets.token_bytes(16))
    wrapper = _Encryption(header, passphrase) if passphrase else _Checksums(header)
    file.write(header)
    for number, record in enumerate(chain(records, [_END])):
        text = json.dumps(record, separators=(",", ":")).encode()
        if len(text) > _MOST_FRAME_BYTES:
            raise Refusal(f"A row of {record.get('table')} is too large for a backup.")
        frame = wrapper.wrap(number, zlib.compress(text))
        file.write(_LENGTH.pack(len(frame)) + frame)


def read(file: IO[bytes], *, passphrase: str = "") -> Iterator[Record]:
    """Only a reader who gets to the end knows that the file is whole."""
    header = file.read(_HEADER.size)
    if not _is_encrypted(header):
        wrapper: _Checksums | _Encryption = _Checksums(header)
    elif passphrase:
        wrapper = _Encryption(header, passphrase)
    else:
        raise BadBackup("The backup is encrypted. Set GSHARE_BACKUP_PASSPHRASE, or pass --passphrase-file.")
    for number in count():
        (length,) = _LENGTH.unpack(_exactly(file, _LENGTH.size))
        if length > _MOST_FRAME_BYTES:
            raise BadBackup(_DAMAGED)
        record = _parse(wrapper.unwrap(number, _exactly(file, length)))
        if record == _END:
            break
        yield record
    if file.read(1):
        raise BadBackup("Something was added after the backup's end. Copy it again, or use another.")


def _is_encrypted(header: bytes) -> bool:
    if not header:
        raise BadBackup("The file is empty. With kubectl exec, standard input needs -i.")
    if _NAME not in header:
        raise BadBackup("This is not a file that `gshare backup` wrote. If it was packed since, unpack it first.")
    if len(header) < _HEADER.size:
        raise BadBackup(_CUT_SHORT)
    signature, version, is_encrypted, _ = _HEADER.unpack(header)
    if signature != _SIGNATURE:
        raise BadBackup("The backup was changed as if it were text. Copy it as binary, and without a terminal (-t).")
    if version > FORMAT:
        raise BadBackup(f"The backup has format {version}, which needs a newer gShare. This one reads {FORMAT}.")
    return bool(is_encrypted)


def _exactly(file: IO[bytes], length: int) -> bytes:
    if len(data := file.read(length)) < length:
        raise BadBackup(_CUT_SHORT)
    return data


def _parse(data: bytes) -> Record:
    try:
        record = json.loads(zlib.decompressobj().decompress(data, _MOST_FRAME_BYTES))
    except (zlib.error, ValueError):
        raise BadBackup(_DAMAGED) from None
    if not isinstance(record, dict):
        raise BadBackup(_DAMAGED)
    return record


def may_replace(path: Path) -> bool:
    """A slip of the hand must not put a backup in the place of the database, or of a device."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_NAME)) in (_NAME, b"")


@dataclass(frozen=True)
class Manifest:
    """A backup's first record."""

    made_at: datetime
    migrations: Migrations
    secret_key: str = field(repr=False)

    @classmethod
    def of(cls, record: Record) -> Self:
        migrations = frozenset((app, name) for app, name in record["migrations"])
        return cls(datetime.fromisoformat(record["made_at"]), migrations, record["secret_key"])

    def to_record(self) -> Record:
        return {
            "made_at": self.made_at.isoformat(),
            "migrations": sorted(self.migrations),
            "secret_key": self.secret_key,
        }
