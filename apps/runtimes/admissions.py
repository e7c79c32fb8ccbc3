"""What the control plane tells a gateway about a visit. `workers/gateway` reads it, and `apps.sessions` writes it."""

import hashlib
from dataclasses import dataclass, field

OWN_PATH = ".gshare/"  # Under a session's address, the gateway answers this itself.
ENTER_PATH = f"{OWN_PATH}enter"
SSH_PATH = f"{OWN_PATH}ssh"
CLASS_PATH = f"{OWN_PATH}class"  # A student's hand and messages. With ".js", the script that shows them in JupyterLab.
# On the console's address too. Under paths, an Ingress sends only /s to the gateway.
FILES_PATH = f"/s/{OWN_PATH}files/"
MOST_DESKS = 10_000  # Students that a gateway asks about at once.
CHALLENGE = "gShare-Link"  # The WWW-Authenticate of its refusals, by which a gateway is recognised.
SITE = "site"  # Stands in place of a cluster's id, for the control plane's own gateway.


@dataclass(frozen=True)
class RelayRoute:
    """The way to a run's relay, or to a file server, which greets as a relay does."""

    run_id: str  # Or the file server's id.
    namespace: str
    # A socket's path, or a pod's IP address. Without one, the way is through this cluster's API server.
    relay_address: str
    cluster_id: str
    credential: str = field(repr=False)
    countersign: str = field(repr=False)


@dataclass(frozen=True)
class Admission(RelayRoute):
    """One person's way into one run's apps, or one of its ports."""

    id: str
    cookie_digest: str  # Empty unless it is a browser's.
    url: str  # The address that it opens, and all below it. It ends in "/".
    port: int  # Or `relay.APP`, which opens every port too.
    # Where cookies are shared with other addresses, each of the run's gets this before its name.
    cookie_prefix: str = field(repr=False)
    app_path: str  # JupyterLab's `base_url`, or empty for a job, which has none.
    app_token: str = field(repr=False)
    has_cards: bool = False  # Then it may be parked.
    is_in_class: bool = False  # It is a person's own visit to their session from a group's template.


@dataclass(frozen=True)
class FileGrant:
    """What a ticket to a folder's files allows just now."""

    size_bytes: int  # What the folder may hold, or 0.
    only_path: str  # The digest of the one path that a download link is for. Empty for any other ticket.


def digest_of_path(path: str) -> str:
    return hashlib.sha256(path.encode(errors="surrogateescape")).hexdigest()


def digest(secret: str) -> str:
    # 256 random bits cannot be guessed, so a slow hash would buy nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
