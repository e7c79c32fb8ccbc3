"""Reading one SSH public key, as `ssh-keygen` or PuTTYgen wrote it. No message repeats what was given."""

import base64
import hashlib
import re
from dataclasses import dataclass

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat, load_ssh_public_key
from django.core.exceptions import ValidationError

MAX_KEY_LENGTH = 32 * 1024  # Room for a private key too, so that it gets its own warning.
MIN_RSA_BITS = 2048
MAX_RSA_BITS = 16384  # OpenSSH's own limit.

_TYPES = {
    "ssh-ed25519",
    "ssh-rsa",
    "ecdsa-sha2-nistp256",
    "ecdsa-sha2-nistp384",
    "ecdsa-sha2-nistp521",
    "sk-ssh-ed25519@openssh.com",
    "sk-ecdsa-sha2-nistp256@openssh.com",
}
_PRIVATE = re.compile(r"BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY|PuTTY-User-Key-File|b3BlbnNzaC1rZXktdjE")  # "openssh-key-v1"
_TYPE_AND_KEY = re.compile(r"(?<!\S)(?:ssh|ecdsa|sk)-\S+\s+AAAA")
_RFC_4716_BEGIN, _RFC_4716_END = "---- BEGIN SSH2 PUBLIC KEY ----", "---- END SSH2 PUBLIC KEY ----"
_MAKE_ANOTHER = "Make another with: ssh-keygen -t ed25519"
_DAMAGED = "This key is damaged or cut short. Copy the whole of the .pub file, on one line."


@dataclass(frozen=True)
class PublicKey:
    key_type: str
    blob: bytes
    comment: str

    @property
    def line(self) -> str:
        return f"{self.key_type} {base64.b64encode(self.blob).decode()}"

    @property
    def fingerprint(self) -> str:
        return f"SHA256:{base64.b64encode(hashlib.sha256(self.blob).digest()).decode().rstrip('=')}"


def is_private(text: str) -> bool:
    return bool(_PRIVATE.search(text))


def refuse_private_key(text: str) -> None:
    if is_private(text):
        raise ValidationError(
            "This is a private key, which should never leave your computer. It was not stored. "
            "Give the public one, from the file whose name ends in .pub."
        )


def parse(text: str) -> PublicKey:
    refuse_private_key(text)
    if len(text) > MAX_KEY_LENGTH:
        raise ValidationError("This is too long to be a public key.")
    lines = [line.strip() for line in text.lstrip("\ufeff").splitlines()]  # A script may send a file's mark along.
    text = "\n".join(line for line in lines if line and not line.startswith("#"))
    if len(_TYPE_AND_KEY.findall(text)) + text.count(_RFC_4716_BEGIN) > 1:
        raise ValidationError("These are several keys. Add one at a time.")
    key = _from_rfc_4716(text) if text.startswith(_RFC_4716_BEGIN) else _from_openssh(text)
    _check(key)
    return key


def _from_openssh(text: str) -> PublicKey:
    if not (found := _TYPE_AND_KEY.search(text)):
        raise ValidationError("This is not an SSH public key. One starts with its type, such as ssh-ed25519.")
    if found.start():
        raise ValidationError("Leave out the options or other text before the key's type, such as ssh-ed25519.")
    key_type, encoded, *comment = text.split()
    return PublicKey(key_type, _decode(encoded), " ".join(comment))


def _from_rfc_4716(text: str) -> PublicKey:
    lines = text.replace("\\\n", "").split("\n")  # A backslash continues a header.
    if lines[-1] != _RFC_4716_END:
        raise ValidationError(_DAMAGED)
    headers = {name.lower(): value for name, colon, value in (line.partition(":") for line in lines) if colon}
    blob = _decode("".join(line for line in lines[1:-1] if ":" not in line))
    key_type = blob[4 : 4 + int.from_bytes(blob[:4], "big")].decode(errors="replace")
    return PublicKey(key_type, blob, " ".join(headers.get("comment", "").split()).strip('"'))


def _decode(encoded: str) -> bytes:
    try:
        return base64.b64decode(encoded, validate=True)
    except ValueError:
        raise ValidationError(_DAMAGED) from None


def _check(key: PublicKey) -> None:
    if "-cert-" in key.key_type:
        raise ValidationError("This is a certificate. Give the key itself, from the .pub file without “-cert”.")
    if key.key_type == "ssh-dss":
        raise ValidationError(f"OpenSSH no longer accepts DSA keys. {_MAKE_ANOTHER}")
    if key.key_type not in _TYPES:
        raise ValidationError(f"Give an Ed25519, ECDSA or RSA key. {_MAKE_ANOTHER}")
    try:
        loaded = load_ssh_public_key(key.line.encode())
    except (ValueError, UnsupportedAlgorithm, NotImplementedError):
        raise ValidationError(_DAMAGED) from None
    if isinstance(loaded, RSAPublicKey):
        if not MIN_RSA_BITS <= loaded.key_size <= MAX_RSA_BITS:
            raise ValidationError(
                f"An RSA key needs {MIN_RSA_BITS} to {MAX_RSA_BITS} bits, and this has {loaded.key_size}. "
                f"{_MAKE_ANOTHER}"
            )
        # Padded numbers would give one key several fingerprints.
        if loaded.public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode() != key.line:
            raise ValidationError(_DAMAGED)
