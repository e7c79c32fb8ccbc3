"""The files that every pod finds in /run/gshare, so that an image needs nothing of gShare's."""

import json
from collections.abc import Sequence
from importlib import resources

from apps.runtimes import relay, ssh
from apps.runtimes.volumes import Identity

FOLDER = "/run/gshare"
HOME = f"/home/{ssh.USER}"
ACCOUNTS = "passwd"
TRUST = "trust"
EMPTY = "empty"
RELAY_SETTINGS = "relay.json"
PARKING_SETTINGS = "parking/settings.json"
PARKING_ADDRESS = "\0gshare-parking"  # A pod has such sockets to itself.

_SOURCES = {
    "launch.py": resources.files("apps.runtimes").joinpath("jupyter_script.py").read_text("utf-8"),
    "shell": resources.files(__name__).joinpath("shell").read_text("utf-8"),
}
_TRUST_SOURCE = resources.files(__name__).joinpath(TRUST).read_text("utf-8")
_UMASK_KEEPERS = ("keep-umask-x86_64.so", "keep-umask-aarch64.so")  # Built from keep_umask.c.
# Only for pods that run under HAMi's library.
FOR_SHARES = {EMPTY: b"", **{name: resources.files(__name__).joinpath(name).read_bytes() for name in _UMASK_KEEPERS}}
_PARKING_SOURCES = {
    f"parking/{name}.py": resources.files("apps.runtimes.parking").joinpath(f"{name}_script.py").read_text("utf-8")
    for name in ("cells", "driver", "helper", "processes")
}


def for_parking(cards: Sequence[str], share_mib: int | None) -> dict[str, str]:
    settings = {"address": PARKING_ADDRESS, "cards": list(cards), "share_mib": share_mib}
    return {**_PARKING_SOURCES, PARKING_SETTINGS: json.dumps(settings)}


def contents(identity: Identity, ca_bundle: str = "") -> dict[str, str]:
    """By path within the folder."""
    trust = {TRUST: _TRUST_SOURCE, "ca.pem": ca_bundle} if ca_bundle else {}
    return {ACCOUNTS: _passwd(identity), **_SOURCES, "relay.py": relay.SOURCE, **trust}


def _passwd(identity: Identity) -> str:
    """It replaces the image's, which may have no name for the UID. OpenSSH, git and PyTorch all need one."""
    return (
        "root:x:0:0:root:/root:/bin/sh\n"
        "nobody:x:65534:65534:nobody:/nonexistent:/bin/false\n"
        f"{ssh.USER}:x:{identity.uid}:{identity.gid}::{HOME}:{FOLDER}/shell\n"
    )
