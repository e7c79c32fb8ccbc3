import json
import re
from pathlib import Path

from gsharectl.errors import Exit, Failure

NONE_FOUND = "There is no public key in ~/.ssh. Make one with `ssh-keygen -t ed25519`, then run `gsharectl keys add`."
_OPENSSH = r"[\w@.-]+\s+AAAA[A-Za-z0-9+/=]+([ \t].*)?"
_RFC_4716 = r"---- BEGIN SSH2 PUBLIC KEY ----\n((?!----).*\n)+---- END SSH2 PUBLIC KEY ----"


def default_public_key() -> Path | None:
    """One that ssh offers without being told to."""
    paths = (Path.home() / ".ssh" / f"id_{kind}.pub" for kind in ("ed25519", "ecdsa", "ed25519_sk", "ecdsa_sk", "rsa"))
    return next(filter(Path.is_file, paths), None)


def checked_public_key(data: bytes) -> str:
    lines = data.decode(json.detect_encoding(data), errors="replace").splitlines()  # As the server reads an upload.
    text = "\n".join(line for line in map(str.strip, lines) if line and not line.startswith("#"))
    # Checked here too, so that a private key given by mistake never leaves this computer.
    if not re.fullmatch(f"{_OPENSSH}|{_RFC_4716}", text):
        raise Failure(Exit.USAGE, "That is not one SSH public key. Give the file whose name ends in .pub.")
    return text
